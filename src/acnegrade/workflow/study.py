"""A study: which results it needs, and the path of each."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from acnegrade.config.schema import RATER, Config, Model
from acnegrade.workflow.paths import PATHS
from acnegrade.workflow.settings import JobSettings
from acnegrade.workflow.sources import Source

ALL_FOLDS = "all"  # stands for the fold in the path of a result that no fold changes

T = TypeVar("T")


class Study:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.folder = config.results / config.study
        self.settings = JobSettings(config)
        self.models = {name: config.models[name] for name in config.run}
        self._owners: dict[str, dict[str, str]] = {}
        self.graded = _unique(model.cohort for model in self.models.values())
        helping = [
            name
            for cohort in self.graded
            for name in (*config.cohorts[cohort].audit_with, *config.cohorts[cohort].transfer_to)
        ]
        for model in self.models.values():
            helping += config.teachers(model.detector, model.cohort) if model.detector else ()
        self.sources = {
            name: Source(name, config, Path(self.path("drawn", cohort=name)))
            for name in _unique(self.graded + helping)
        }

    def check(self) -> None:
        """Look for the user's files, so that a wrong path is told before any job starts."""
        for source in self.sources.values():
            source.check()
            source.check_outputs()
            _ = source.scan_settings, source.labels_settings
        self.runs()
        for encoder in self.encoders():
            self.settings.encoder_weights(encoder)
        for detector in self.detectors("yolo"):
            self.settings.detector_weights(detector)

    def path(self, kind: str, **names: object) -> str:
        """The path of a result or, with no names, its pattern."""
        return str(self.folder / (PATHS[kind].format(**names) if names else PATHS[kind]))

    def log(self, name: str) -> str:
        return str(self.folder / "logs" / f"{name}.log")

    def benchmark(self, name: str) -> str:
        return str(self.folder / "benchmarks" / f"{name}.tsv")

    # What one job reads

    def shard(self, kind: str) -> str:
        return str(self.folder / "shards/{shard}" / PATHS[kind])

    def shards(self, kind: str, names: Mapping[str, str]) -> list[str]:
        """The outputs of the jobs that fill the cache ahead of the one that writes the result."""
        numbers = range(self.config.shards) if self.config.shards > 1 else ()
        return [
            str(self.folder / f"shards/{n}" / PATHS[kind].format(**dict(names.items())))
            for n in numbers
        ]

    def drawn(self, cohort: str) -> list[str]:
        return [self.path("drawn", cohort=cohort)] if self.config.cohorts[cohort].synthetic else []

    def of_all(self, kind: str) -> list[str]:
        return [self.path(kind, cohort=cohort) for cohort in sorted(self.sources)]

    def sketches(self) -> list[str]:
        return self.of_all("sketches") if self.config.audit.near_duplicates else []

    def splits(self, cohort: str) -> list[str]:
        """Only a cohort that has models is split."""
        return [self.path("splits", cohort=cohort)] if cohort in self.graded else []

    def splits_settings(self, cohort: str) -> str:
        return self.sources[cohort].splits_settings(Path(self.path("splits", cohort=cohort)))

    def common_cohort(self, cohort: str) -> list[str]:
        wanted = self.config.cohorts[cohort].common_only
        return [self.path("registration", cohort=cohort)] if wanted else []

    def of_teachers(self, kind: str, cohort: str, detector: str) -> list[str]:
        return [self.path(kind, cohort=name) for name in self.config.teachers(detector, cohort)]

    def fold_splits(self, cohort: str, fold: str) -> list[str]:
        return [] if fold == ALL_FOLDS else self.splits(cohort)

    def detector(self, cohort: str, detector: str, fold: object) -> str:
        kind = "detector" if self.config.detectors[detector].train else "detector_weights"
        return self.path(kind, cohort=cohort, detector=detector, fold=fold)

    def tokens(self, cohort: str, detector: str) -> list[str]:
        """Each encoder's store of each cohort that a density detector reads, by cohort name."""
        cohorts = sorted({cohort, *self.config.teachers(detector, cohort)})
        encoders = self.config.detectors[detector].density.encoders
        return [self.path("tokens", cohort=c, encoder=name) for name in encoders for c in cohorts]

    def density(self, name: str, fold: object) -> str:
        cohort, detector = self.models[name].cohort, self.models[name].boxes
        fold = self.boxes_fold(cohort, detector, fold)
        return self.path("density", cohort=cohort, detector=detector, fold=fold)

    def of_cohort(self, kind: str, model: str) -> str:
        return self.path(kind, cohort=self.models[model].cohort)

    def faces(self, name: str) -> str:
        model = self.models[name]
        return self.path("faces", cohort=model.cohort, encoder=model.encoder, mask=model.mask)

    def patch_weights(self, name: str) -> str:
        return self.path("encoder_weights", encoder=self.models[name].patch_encoder)

    def boxes(self, name: str, fold: object) -> str:
        model = self.models[name]
        if model.boxes == RATER:
            return self.of_cohort("rater_boxes", name)
        return self.detections(model.cohort, model.boxes, fold)

    def detections(self, cohort: str, detector: str, fold: object) -> str:
        fold = self.boxes_fold(cohort, detector, fold)
        return self.path("detections", cohort=cohort, detector=detector, fold=fold)

    def lesions(self, name: str, fold: object) -> str:
        def recipe(other: str, model: Model) -> object:
            inputs = model.kind, model.cohort, model.boxes, model.patch_encoder
            return inputs, self.settings.lesions(other)

        model = self.models[name]
        fold = self.boxes_fold(model.cohort, model.boxes, fold)
        return self.path("lesions", cohort=model.cohort, model=self._owner(name, recipe), fold=fold)

    def of_global_head(self, kind: str, name: str, fold: object) -> str:
        def recipe(other: str, model: Model) -> object:
            return model.uses_faces, self.faces(other), self.settings.global_head(other, "0")

        return self.path(kind, model=self._owner(name, recipe), fold=fold)

    def _owner(self, name: str, recipe: Callable[[str, Model], object]) -> str:
        """Models that need the same result share one, filed under the first of them in `run`."""
        if (owners := self._owners.get(recipe.__qualname__)) is None:
            first: dict[object, str] = {}
            owners = {n: first.setdefault(recipe(n, model), n) for n, model in self.models.items()}
            self._owners[recipe.__qualname__] = owners
        return owners[name]

    def boxes_fold(self, cohort: str, source: str, fold: object) -> object:
        learns_here = source != RATER and cohort in self.config.teachers(source, cohort)
        return fold if learns_here else ALL_FOLDS

    # What the whole study needs

    def runs(self) -> list[tuple[str, Model, int]]:
        return [
            (name, model, fold)
            for name, model in self.models.items()
            for fold in self.sources[model.cohort].folds
        ]

    def detector_runs(self) -> list[tuple[str, str, int]]:
        """Each cohort, detector and fold."""
        return _unique((m.cohort, m.detector, fold) for _, m, fold in self.runs() if m.detector)

    def detectors(self, kind: str) -> list[str]:
        names = _unique(name for _, name, _ in self.detector_runs())
        return [name for name in names if self.config.detectors[name].kind == kind]

    def mask_runs(self) -> list[tuple[str, str]]:
        return _unique((m.cohort, m.mask) for m in self.models.values() if m.uses_faces)

    def encoders(self) -> list[str]:
        used, audit = (
            [e for name in self.models for e in self.config.encoders_of(name)],
            self.config.audit,
        )
        return _unique(used + [audit.encoder] * audit.near_duplicates)

    def predictions(self, cohort: str) -> list[str]:
        return [
            self.path("predictions", model=name, fold=fold)
            for name, model, fold in self.runs()
            if model.cohort == cohort
        ]

    def pattern_of(self, *kinds: str) -> str:
        """A wildcard constraint for the models or detectors of these kinds."""
        names = [name for name, model in self.models.items() if model.kind in kinds]
        names += [name for kind in kinds for name in self.detectors(kind)]
        return "|".join(name.replace(".", r"\.") for name in names) or "(?!)"


def _unique(items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))
