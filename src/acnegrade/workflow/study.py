"""A study: which results it needs, the path of each, and the last files of each named target."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from acnegrade.errors import UserError
from acnegrade.inference.description import OTHER_PHOTOS
from acnegrade.methods.inputs import Inputs
from acnegrade.methods.spec import Method
from acnegrade.schema import RATER
from acnegrade.settings import did_you_mean
from acnegrade.store.output_folder import DONE_FILE
from acnegrade.workflow.config import Config
from acnegrade.workflow.paths import RESULTS
from acnegrade.workflow.sources import CohortSource

ALL_FOLDS = "all"  # stands for the fold in the path of a result that no fold changes
REPORTED = ("weights", "audit", "masks", "statistics", "guards", "transfer")  # targets
T = TypeVar("T")


class Study:
    """The models that a config runs, and the detectors and cohorts that they need."""

    def __init__(self, config: Config) -> None:
        self.config, self.models = config, config.running
        self.folder = config.results / config.study
        self.inputs = {name: model.inputs() for name, model in self.models.items()}
        used = (needed.detector for needed in self.inputs.values())
        self.detectors = {name: config.detectors[name] for name in used if name}
        self.graded = _unique(model.cohort for model in self.models.values())
        cohorts = list(self.graded)
        for name in self.graded:
            entry = config.cohorts[name]
            cohorts += [*entry.audit_with, *entry.transfer_to, *config.helper_cohorts(name)]
        self.sources = {
            n: CohortSource(n, config, Path(self.path("drawn", cohort=n))) for n in cohorts
        }

    def path(self, kind: str, **names: object) -> str:
        """Return the path of a result or, with no names, its pattern."""
        pattern = RESULTS[kind].path
        return str(self.folder / (pattern.format(**names) if names else pattern))

    def marker(self, kind: str, **names: object) -> str:
        """Return the file that is a rule's output in place of a folder that may hold a user's
        files, since Snakemake deletes a job's outputs before it starts."""
        return f"{self.path(kind, **names)}/{DONE_FILE}"

    def log(self, name: str) -> str:
        return f"{self.path('logs')}/{name}.log"

    def benchmark(self, name: str) -> str:
        return f"{self.path('benchmarks')}/{name}.tsv"

    def shard(self, kind: str) -> str:
        return f"{self.path('shards')}/{{shard}}/{RESULTS[kind].path}"

    def shards(self, kind: str, wildcards: Mapping[str, str]) -> list[str]:
        """Return the outputs of the jobs that fill the cache for the one that writes a result."""
        names = dict(wildcards.items())
        if self.config.shards == 1 or "shard" in names:
            return []
        own = RESULTS[kind].path.format(**names)
        return [f"{self.path('shards')}/{number}/{own}" for number in range(self.config.shards)]

    # Cohorts

    def cohort_paths(self, kind: str, cohorts: Iterable[str] | None = None) -> list[str]:
        names = sorted(self.sources) if cohorts is None else cohorts
        return [self.path(kind, cohort=name) for name in names]

    def demo_files(self, cohort: str) -> list[str]:
        return [self.path("drawn", cohort=cohort)] if self.config.cohorts[cohort].synthetic else []

    def learnable_check(self, cohort: str) -> list[str]:
        return [self.path("learnable", cohort=cohort)] if cohort in self.graded else []

    # Detectors

    def detector_fold(self, cohort: str, source: str, fold: object) -> object:
        learns_here = source != RATER and cohort in self.detectors[source].training_cohorts(cohort)
        return fold if learns_here else ALL_FOLDS

    def detector_path(self, kind: str, cohort: str, name: str, fold: object) -> str:
        if kind == "detector" and not self.detectors[name].train:
            kind = "detector_weights"
        fold = self.detector_fold(cohort, name, fold)
        return self.path(kind, cohort=cohort, detector=name, fold=fold)

    def tokens(self, detector: str, cohorts: Iterable[str]) -> list[str]:
        encoders = self.detectors[detector].token_encoders
        return [self.path("tokens", cohort=c, encoder=name) for name in encoders for c in cohorts]

    def frames(self, cohort: str, encoders: Iterable[str]) -> str | list[str]:
        """Return the table of faces that these encoders go by, if they have one."""
        finder = next(iter(self.config.face_finders(encoders)), None)
        return self.path("frames", cohort=cohort, encoder=finder) if finder else []

    def token_boxes(self, cohort: str, name: str) -> str | list[str]:
        """Return the boxes that give an encoder its grafts and size, unless some are held back."""
        encoder, held = self.config.encoders[name], self.config.cohorts[cohort].learn_from.boxes
        is_used = (encoder.worsened_views or encoder.lesion_pixels) and held is None
        return self.path("rater_boxes", cohort=cohort) if is_used else []

    def held_out_maps(self, cohort: str) -> list[str]:
        """Return each fold's maps by the first detector that has not seen the photos it maps."""
        runs = [
            run
            for run in self.detector_runs(cohort)
            if (detector := self.detectors[run[1]]).maps and detector.holds_out_all_of(cohort)
        ]
        if self.config.cohorts[cohort].holds_back:  # such maps are poor on purpose
            return []
        return _unique(self.detector_path("density", *run) for run in runs if run[1] == runs[0][1])

    def training_files(self, cohort: str, name: str) -> dict[str, str | list[str]]:
        """Return the files that a detector is trained from."""
        cohorts = self.detectors[name].training_cohorts(cohort)
        files: dict[str, str | list[str]] = {
            "photos": self.cohort_paths("photos", cohorts),
            "labels": self.cohort_paths("labels", cohorts),
            "boxes": self.cohort_paths("rater_boxes", cohorts),
            "tokens": self.tokens(name, cohorts),
            "duplicates": self.path("duplicates"),
        }
        if cohort in cohorts:
            files["splits"] = self.path("splits", cohort=cohort)
        if self.detectors[name].first_weights:
            files["weights"] = self.path("detector_weights", detector=name)
        return files

    # Models

    def model_files(self, name: str, fold: object) -> dict[str, str]:
        """Return the files that a model is fitted from: its cohort's tables, and its features."""
        cohort, inputs = self.models[name].cohort, self.inputs[name]
        files = {kind: self.path(kind, cohort=cohort) for kind in ("photos", "labels", "splits")}
        if inputs.faces:
            files["faces"] = self.path("faces", cohort=cohort, **inputs.faces._asdict())
        if inputs.global_head:
            files["global_head"] = self.global_head_path("global_outputs", name, fold)
        if inputs.privileged:
            files["boxes"] = self.path("rater_boxes", cohort=cohort)
        if inputs.detector:
            files["boxes"] = self.detector_path("detections", cohort, inputs.detector, fold)
        if inputs.detector and inputs.density:
            files["density"] = self.detector_path("density", cohort, inputs.detector, fold)
        if inputs.lesions and inputs.patches:
            owner = self._owner(name, lambda needed: (needed.lesions, needed.patches))
            boxes_fold = self.detector_fold(cohort, inputs.lesions.source, fold)
            files["patches"] = self.path("lesions", cohort=cohort, model=owner, fold=boxes_fold)
        return files

    def fitted(
        self, kind: type[Method], name: str = "{model}", fold: object = "{fold}"
    ) -> dict[str, str]:
        """Return the file that a method saves, by the name of its argument, if it has one."""
        predictions = Path(self.path("predictions", model=name, fold=fold))
        return {"fitted": str(predictions.with_name(kind.fitted_file))} if kind.fitted_file else {}

    def global_head_path(self, kind: str, name: str, fold: object) -> str:
        owner = self._owner(name, lambda needed: (needed.faces, needed.global_head))
        return self.path(kind, model=owner, fold=fold)

    def _owner(self, name: str, part: Callable[[Inputs], object]) -> str:
        """Models that need the same result share one, filed under the first of them in `run`."""
        cohort, wanted = self.models[name].cohort, part(self.inputs[name])
        alike = (other for other, needed in self.inputs.items() if part(needed) == wanted)
        return next(other for other in alike if self.models[other].cohort == cohort)

    # Bundles

    def bundled_models(self, cohort: str | None = None, privileged: bool = False) -> list[str]:
        """List the models that get a bundle, of one cohort or of all."""
        names = self.config.bundles.models
        if names is None:
            names = tuple(name for name, model in self.models.items() if not model.ablates)
        names = tuple(name for name in names if cohort in (None, self.models[name].cohort))
        return [name for name in names if privileged or not self.inputs[name].privileged]

    def transfer_targets(self, cohort: str) -> tuple[str, ...]:
        return self.config.cohorts[cohort].transfer_to if self.bundled_models(cohort) else ()

    def bundles(self, cohort: str, target: str | None = None) -> list[str]:
        """Return a cohort's bundles. Oracles join a transfer to a cohort that has boxes."""
        oracles = bool(target and self.config.cohorts[target].box_raters)
        return [self.marker("bundle", model=name) for name in self.bundled_models(cohort, oracles)]

    def bundle_files(self, name: str) -> dict[int, dict[str, str]]:
        """Return each fold's trained parts, and the files that its guards are fitted on."""
        method, inputs, by_fold = type(self.models[name]), self.inputs[name], {}
        cohort, detector = self.models[name].cohort, inputs.detector
        for fold in self.sources[cohort].folds:
            files = by_fold[fold] = self.model_files(name, fold) | self.fitted(method, name, fold)
            files["predictions"] = self.path("predictions", model=name, fold=fold)
            if inputs.global_head:
                files["global_heads"] = self.global_head_path("global_heads", name, fold)
            if detector:
                files["detector"] = self.detector_path("detector", cohort, detector, fold)
                others = sorted(set(self.detectors[detector].training_cohorts(cohort)) - {cohort})
                files |= {
                    OTHER_PHOTOS + other: self.path("photos", cohort=other) for other in others
                }
            if detector and self.detectors[detector].maps:
                files["density"] = self.detector_path("density", cohort, detector, fold)
        return by_fold

    def auto_stores(self, name: str) -> dict[str, tuple[str, str]]:
        """Return the kind and the path of a store of features for each encoder that has a choice to
        make. That tells which precision it took for `auto`, and at which side it made its grids."""
        cohort, inputs, stores = self.models[name].cohort, self.inputs[name], {}
        files = self.model_files(name, self.sources[cohort].folds[0])
        if inputs.faces:
            stores[inputs.faces.encoder] = "faces", files["faces"]
        if inputs.patches:
            stores[inputs.patches.encoder] = "lesions", files["patches"]
        for encoder in self.detectors[inputs.detector].token_encoders if inputs.detector else ():
            stores[encoder] = "tokens", self.path("tokens", cohort=cohort, encoder=encoder)
        auto = {name for name in stores if self.config.encoders[name].precision == "auto"}
        return {n: store for n, store in stores.items() if n in auto or store[0] == "tokens"}

    def bundle_frames(self, name: str) -> str | list[str]:
        detector = self.config.model_detector(model := self.models[name])
        return self.frames(model.cohort, detector.token_encoders if detector else ())

    def bundle_inputs(self, name: str) -> list[str]:
        encoders = self.config.model_encoders(self.models[name])
        files = [file for files in self.bundle_files(name).values() for file in files.values()]
        files += [store for _, store in self.auto_stores(name).values()]
        return _unique(files + [self.path("encoder_weights", encoder=e) for e in encoders])

    # The learning curve

    @property
    def curve_model(self) -> Method:
        """The model that the curve is drawn for. Most studies never ask for one, so its settings
        are checked here."""
        name, where = self.config.learning_curve.model, "config, learning_curve.model"
        if (model := self.models.get(name)) is None:
            raise UserError(f"{where}: `run` has no model {did_you_mean(name, self.models)}")
        inputs, detector = model.inputs(), self.config.model_detector(model)
        if inputs.faces or inputs.patches or not detector:
            raise UserError(f"{where}: `{name}` must grade from a detector alone, as `best` does.")
        if detector.training_cohorts(model.cohort) != (model.cohort,):
            raise UserError(f"{where}: the detector of `{name}` must learn from its cohort alone.")
        return model

    def curve_points(self) -> list[str]:
        cohort, wanted = self.curve_model.cohort, self.config.learning_curve.folds
        folds = self.sources[cohort].folds
        if wanted and not set(wanted) <= set(folds):
            raise UserError(f"config, learning_curve.folds: the cohort runs only {list(folds)}.")
        return [self.path("curve_points", cohort=cohort, fold=fold) for fold in wanted or folds[:1]]

    # The whole study

    def runs(self, cohort: str | None = None) -> list[tuple[str, int]]:
        """List each model and fold."""
        models = ((n, m) for n, m in self.models.items() if cohort in (None, m.cohort))
        return [(name, fold) for name, model in models for fold in self.sources[model.cohort].folds]

    def detector_runs(self, cohort: str | None = None) -> list[tuple[str, str, int]]:
        """List each cohort, detector and fold."""
        runs = ((self.models[n].cohort, self.inputs[n].detector, f) for n, f in self.runs(cohort))
        return _unique((home, name, fold) for home, name, fold in runs if name)

    def mask_runs(self) -> list[tuple[str, str]]:
        """List each cohort and mask."""
        used = ((self.models[name].cohort, needed.faces) for name, needed in self.inputs.items())
        return _unique((cohort, faces.mask) for cohort, faces in used if faces)

    def encoders(self) -> list[str]:
        audit = self.config.audit
        names = [
            name for model in self.models.values() for name in self.config.model_encoders(model)
        ]
        return _unique([*names, audit.encoder] if audit.near_duplicates else names)

    def pretrained_detectors(self) -> list[str]:
        return [name for name, detector in self.detectors.items() if detector.first_weights]

    # Targets

    def target_files(self, target: str) -> list[str]:
        """Return the last files of a named target. The rules alone say what leads to them."""
        path, runs, detectors, bundled = (
            self.path,
            self.runs(),
            self.detector_runs(),
            self.bundled_models(),
        )
        if target == "learning_curve":
            self.curve_points()  # so that its folds are checked
            return [path("learning_curve", cohort=self.curve_model.cohort)]
        with_bundles = [cohort for cohort in self.graded if self.bundled_models(cohort)]
        files = {
            "weights": [path("encoder_weights", encoder=name) for name in self.encoders()]
            + [path("detector_weights", detector=name) for name in self.pretrained_detectors()],
            "audit": self.cohort_paths("audit") + self.cohort_paths("quality", self.graded),
            "masks": [path("mask_quality", cohort=c, mask=mask) for c, mask in self.mask_runs()],
            "detections": [self.detector_path("detections", *run) for run in detectors],
            "features": [
                file
                for run in runs
                for name, file in self.model_files(*run).items()
                if name in ("faces", "patches", "density")
            ],
            "train": [path("predictions", model=name, fold=fold) for name, fold in runs],
            "statistics": self.cohort_paths("statistics", self.graded)
            + [path("detector_scores", cohort=c, detector=d, fold=f) for c, d, f in detectors],
            "bundles": [self.marker("bundle", model=name) for name in bundled],
            "fold_bundles": [
                self.marker("fold_bundle", model=n, fold=f) for n, f in runs if n in bundled
            ],
            "guards": self.cohort_paths("guard_scores", with_bundles),
            "transfer": [
                path("transfer_statistics", cohort=cohort, target=other)
                for cohort in self.graded
                for other in self.transfer_targets(cohort)
            ],
            "stress": self.cohort_paths("stress_scores", with_bundles),
            "grade": [self.marker("grades", model=name) for name in bundled],
            "report": [path("report"), path("headline")],
        }
        return _unique(files[target])

    def reported_files(self) -> list[str]:
        """Return the results that the report is written from."""
        optional = [
            name for name in ("stress", "learning_curve") if getattr(self.config, name).report
        ]
        return _unique(file for name in (*REPORTED, *optional) for file in self.target_files(name))


def _unique(items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))
