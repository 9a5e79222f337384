"""What a report knows of one cohort."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from acnegrade.blocks import model_label
from acnegrade.evaluation.detection import boxes_to_check
from acnegrade.methods.spec import Method, Run
from acnegrade.report.written_card import WrittenCard
from acnegrade.scale import Scale
from acnegrade.schema import Cohort
from acnegrade.store.records import Record, read_record, read_registration
from acnegrade.store.tables import read_boxes, read_frame
from acnegrade.workflow.paths import RESULTS
from acnegrade.workflow.study import Study

# MERGED report.origin: Which data these are: their name, their source, and what is known to be wrong with them.

SOURCES = {
    "acne04": "ACNE04, of Wu, Wen, Liang, Lai, She, Cheng and Yang (ICCV 2019), whose "
    "dermatologists graded the photos and boxed the lesions",
    "demo": "synthetic faces that acnegrade drew",
}


def origin(name: str, layout: str, source: str | None, intake: Record) -> str:
    given = "; ".join(text.rstrip(". ") for text in (SOURCES.get(layout), source) if text)
    said = f"Source: {given}." if given else "Its source is not stated."
    caveats = _of_acne04(intake) if layout == "acne04" else ()
    return " ".join([f"The data are the cohort {name}.", said, *caveats])


def _of_acne04(intake: Record) -> Iterator[str]:
    changes = []
    if absent := len(intake["absent"]):
        changes.append(f"lacks {absent} of the {intake['listed']} listed photos")
    if size := intake.get("photo_size"):
        changes.append(
            f"has every photo at {size[0]}×{size[1]} pixels (most originals are 3112×3456)"
        )
    if changes:
        yield f"This copy {' and '.join(changes)}, so its figures are not the published benchmark."
    yield "ACNE04 has no subject ids, and many people appear in it more than once."


# MERGED report.results: What a report knows of one cohort, whether a study trained its models or bundles brought them.


@dataclass(frozen=True)
class CohortResults:
    """Every report has the cohort's intake, labels, audit, statistics and guard scores.
    What only training gives is empty here, and `StudyResults` fills it in. Without training,
    the audit has no folds, and the statistics have no validation."""

    folder: Path  # laid out as workflow/paths.py says
    name: str
    cohorts: Mapping[str, Cohort]  # the settings of this one, and of those that it transfers to
    scale: Scale
    models: Mapping[str, Method]  # without the ablations; none if the cohort is only audited
    coverage: float  # that the bundles' sets of plausible grades aim at

    def path(self, kind: str, **names: object) -> Path:
        return self.folder / RESULTS[kind].path.format(cohort=self.name, **names)

    def record(self, kind: str, stored_as: str | None = None, **names: object) -> Record:
        return read_record(self.path(kind, **names), stored_as or kind)

    def frame(self, kind: str, **names: object) -> pl.DataFrame:
        return read_frame(self.path(kind, **names), kind)

    @property
    def cohort(self) -> Cohort:
        return self.cohorts[self.name]

    @property
    def synthetic(self) -> bool:
        return self.cohort.synthetic

    @property
    def marked(self) -> bool:
        """Whether its tables and figures must say that they rest on synthetic photos."""
        return self.synthetic

    @property
    def grades(self) -> tuple[str, ...]:
        return self.scale.grades

    @cached_property
    def intake(self) -> Record:
        return self.record("intake")

    @cached_property
    def audit(self) -> Record:
        return self.record("audit")

    @cached_property
    def statistics(self) -> Record:
        return self.record("statistics")

    @cached_property
    def ranking(self) -> list[str]:
        """Automatic models first, by their accuracy on validation. Where there is none, or other
        folds test its photos, nothing may choose, and the given order stands."""
        validation = self.statistics["validation"]

        def rank(name: str) -> tuple[bool, float]:
            privileged = name in self.statistics["privileged"]
            if not validation or validation["tested_in_other_folds"]:
                return privileged, 0
            return privileged, -validation["models"][name]["metrics"]["accuracy"]["value"]

        return sorted(self.models, key=rank)

    @property
    def leader(self) -> str:
        """The model that the report is about."""
        return str((self.statistics["primary"] or self.ranking)[0])

    @property
    def plotted(self) -> list[str]:
        """The models that get plots of their own: the leader, and its first automatic rival."""
        rivals = (name for name in self.ranking if name not in self.statistics["privileged"])
        names = dict.fromkeys([self.leader, *(self.statistics["primary"] or ()), *rivals])
        return list(names)[:2]

    def guards(self, kind: str, **names: object) -> dict[str, Record]:
        """Return the guards' scores by model and stress."""
        return dict(self.record(kind, "guard_scores", **names)["models"])

    @cached_property
    def registration(self) -> Record:
        return {"fits": [], "common": []}

    @cached_property
    def masks(self) -> dict[str, pl.DataFrame]:
        return {}

    @cached_property
    def transfers(self) -> dict[str, Record]:
        """The statistics on each other cohort."""
        return {}

    @cached_property
    def stressed(self) -> dict[str, Record]:
        """The guards' scores by model and stress, if the report is to show them."""
        return {}

    def from_methods(self, part: str, ablations: bool = True) -> Iterator[Any]:
        """What the function of this name yields in each method's own report.py, if it has one."""
        yield from ()


# MERGED report.bundle_results: What `acnegrade evaluate` knows beyond a cohort's results: the bundles, and what they skipped.


@dataclass(frozen=True)
class BundleResults(CohortResults):
    cards: Mapping[str, WrittenCard]
    outcomes: Mapping[str, Record]  # each bundle's refusals, deferrals and training photos
    untested: Mapping[str, str]  # the graded photos that are not scored, each with the reason

    @property
    def marked(self) -> bool:
        return any(outcome["synthetic"] for outcome in self.outcomes.values())


# MERGED report.study_results: What a study knows of a cohort beyond that: all that comes from training on it.


@dataclass(frozen=True)
class StudyResults(CohortResults):
    study: Study

    @classmethod
    def from_study(cls, study: Study, name: str) -> "StudyResults":
        config, run = study.config, (model for model, _ in study.runs(name))
        return cls(
            folder=study.folder,
            name=name,
            cohorts=config.cohorts,
            scale=config.scale_of(name),
            models={model: study.models[model] for model in run if not study.models[model].ablates},
            coverage=config.bundles.coverage,
            study=study,
        )

    @property
    def has_curve(self) -> bool:
        return self.study.config.learning_curve.report and self.study.curved.cohort == self.name

    def guards(self, kind: str, **names: object) -> dict[str, Record]:
        return super().guards(kind, **names) if self.study.bundled(self.name) else {}

    @cached_property
    def registration(self) -> Record:
        return read_registration(self.path("registration"))

    @cached_property
    def masks(self) -> dict[str, pl.DataFrame]:
        names = (mask for cohort, mask in self.study.mask_runs() if cohort == self.name)
        return {name: self.frame("mask_quality", mask=name) for name in names}

    @cached_property
    def transfers(self) -> dict[str, Record]:
        targets = self.study.transfer_targets(self.name)
        return {t: self.record("transfer_statistics", "statistics", target=t) for t in targets}

    @cached_property
    def stressed(self) -> dict[str, Record]:
        return self.guards("stress_scores") if self.study.config.stress.report else {}

    def from_methods(self, part: str, ablations: bool = True) -> Iterator[Any]:
        by_kind: dict[type[Method], list[Run[Any]]] = {}
        for name, fold in self.study.runs(self.name):
            spec = self.study.models[name]
            if (spec.folder() / "report.py").exists() and (ablations or not spec.ablates):
                fitted = Path(self.study.fitted(type(spec), name, fold).get("fitted", ""))
                run = Run(name, model_label(name, self.statistics), spec, self.scale, fold, fitted)
                by_kind.setdefault(type(spec), []).append(run)
        for kind, runs in by_kind.items():
            if function := getattr(kind.module("report"), part, None):
                yield from function(runs)

    @cached_property
    def detectors(self) -> dict[str, dict[int, Record]]:
        """Return each detector's scores in each fold."""
        scores: dict[str, dict[int, Record]] = {}
        for _, name, fold in self.study.detector_runs(self.name):
            scores.setdefault(name, {})[fold] = self.record(
                "detector_scores", detector=name, fold=fold
            )
        return scores

    @cached_property
    def boxes_to_check(self) -> list[Record]:
        if not (maps := list(map(Path, self.study.held_out_maps(self.name)))):
            return []
        return boxes_to_check(read_boxes(self.path("rater_boxes")), self.path("photos"), maps)

    def is_map(self, detector: str) -> bool:
        return self.study.config.detectors[detector].maps

    def density_map(self, model: str) -> str | None:
        """The model's detector, if that makes a map."""
        detector = self.study.inputs[model].detector
        return detector if detector and self.is_map(detector) else None

    def counts(self, detector: str) -> bool:
        """Tell whether the detector has learnt to count lesions, in every fold."""
        return all(scores["learnt"] != "grades" for scores in self.detectors[detector].values())
