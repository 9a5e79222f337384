"""What a report knows of one cohort, whether a study trained its models or bundles brought them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl

from acnegrade.blocks import model_label
from acnegrade.cohorts.groups import person_by_photo
from acnegrade.detectors.spec import Detector
from acnegrade.evaluation.detection import boxes_to_check
from acnegrade.methods.spec import Method, Run
from acnegrade.report.card import ModelCard
from acnegrade.scale import Scale
from acnegrade.schema import Cohort
from acnegrade.store.records import Record, read_record, read_registration
from acnegrade.store.tables import (
    Label,
    read_boxes,
    read_duplicates,
    read_facts,
    read_frame,
    read_labels,
)
from acnegrade.workflow.study import Study

CURVE_FILE = "learning_curve.json"
NO_GRADE = "it has only a count or boxes"
SOURCES = {
    "acne04": "ACNE04, of Wu, Wen, Liang, Lai, She, Cheng and Yang (ICCV 2019), whose "
    "dermatologists graded the photos and boxed the lesions",
    "demo": "synthetic faces that acnegrade drew",
}


@dataclass(frozen=True)
class DetectorResults:
    spec: Detector
    folds: Mapping[int, Record]  # its scores in each

    @property
    def counts(self) -> bool:
        """Whether it has learnt to count lesions, in every fold."""
        return all(scores["learnt"] != "grades" for scores in self.folds.values())


@dataclass(frozen=True)
class CohortResults:
    """A part with a default may be absent, and the report then leaves out what rests on it."""

    name: str
    cohort: Cohort
    scale: Scale
    coverage: float  # that the bundles' sets of plausible grades aim at
    labels: Mapping[str, Label]  # also of the photos with no grade
    persons: Mapping[str, str]  # who each of those photos shows
    by_visit: bool  # whether the grades were given to visits
    intake: Record
    audit: Record
    # A cohort that is only audited lacks these.
    models: Mapping[str, Method] = field(default_factory=dict)  # without the ablations
    statistics: Record = field(default_factory=dict)
    untested: Mapping[str, str] = field(default_factory=dict)  # each unscored photo's reason
    guards: Mapping[str, Record] = field(default_factory=dict)  # their scores, by model and stress
    # Only a study has these. Without one, the audit has no folds and the statistics no validation.
    study: Study | None = None
    runs: Sequence[Run[Any]] = ()
    registration: Record = field(default_factory=lambda: {"fits": [], "common": []})
    masks: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    detectors: Mapping[str, DetectorResults] = field(default_factory=dict)
    boxes_to_check: Sequence[Record] = ()
    stressed: Mapping[str, Record] = field(default_factory=dict)  # as `guards`
    responsiveness: Mapping[str, Record] = field(default_factory=dict)  # by model
    transfers: Sequence["CohortResults"] = ()  # other cohorts, with these models' scores on them
    curve: Record | None = None
    # Only bundles that were made elsewhere have these.
    cards: Mapping[str, ModelCard] = field(default_factory=dict)
    outcomes: Mapping[str, Record] = field(default_factory=dict)  # refusals, deferrals, training

    @property
    def synthetic(self) -> bool:
        return self.cohort.synthetic

    @property
    def marked(self) -> bool:
        """Whether its tables and figures must say that they rest on synthetic photos."""
        return self.synthetic or any(outcome["synthetic"] for outcome in self.outcomes.values())

    @property
    def grades(self) -> tuple[str, ...]:
        return self.scale.grades

    @property
    def origin(self) -> str:
        return describe_origin(self.name, self.cohort.layout, self.cohort.source, self.intake)

    @property
    def left_out(self) -> dict[str, str]:
        """The photos that have a grade and are not scored, each with the reason."""
        return {photo: reason for photo, reason in self.untested.items() if reason != NO_GRADE}

    @property
    def is_chosen(self) -> bool:
        """Whether validation may choose among the models: no other fold tests its photos."""
        validation = self.statistics["validation"]
        return bool(validation) and not validation["tested_in_other_folds"]

    @cached_property
    def ranking(self) -> list[str]:
        """The models, automatic ones first, by their accuracy on validation or as given."""
        validation = self.statistics["validation"]

        def rank(name: str) -> tuple[bool, float]:
            privileged = name in self.statistics["privileged"]
            if not self.is_chosen:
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

    def from_methods(self, part: str, ablations: bool = True) -> Iterator[Any]:
        """Yield what the function of this name yields in each method's own report.py."""
        by_kind: dict[type[Method], list[Run[Any]]] = {}
        for run in self.runs:
            if (run.spec.folder() / "report.py").exists() and (ablations or not run.spec.ablates):
                by_kind.setdefault(type(run.spec), []).append(run)
        for kind, runs in by_kind.items():
            if function := getattr(kind.module("report"), part, None):
                yield from function(runs)


def read_results(study: Study, name: str) -> CohortResults:
    """Read what a study's stages wrote about one of its cohorts."""
    config, path = study.config, partial(_path, study, name)

    def guards(kind: str, part: str = "models", **names: object) -> Record:
        if not study.bundled_models(name):
            return {}
        return dict(read_record(path(kind, **names), "guard_scores").get(part, {}))

    audited = _read_audited(study, name)
    if name not in study.graded:
        return audited

    statistics, runs = read_record(path("statistics"), "statistics"), []
    for model, fold in study.runs(name):
        spec, label = study.models[model], model_label(model, statistics)
        fitted = Path(study.fitted(type(spec), model, fold).get("fitted", ""))
        runs.append(Run(model, label, spec, audited.scale, fold, fitted))
    folds: dict[str, dict[int, Record]] = {}
    for _, detector, fold in study.detector_runs(name):
        scores = path("detector_scores", detector=detector, fold=fold)
        folds.setdefault(detector, {})[fold] = read_record(scores, "detector_scores")
    transfers = [
        replace(
            _read_audited(study, target),
            statistics=read_record(path("transfer_statistics", target=target), "statistics"),
            guards=guards("transfer_guards", target=target),
        )
        for target in study.transfer_targets(name)
    ]
    maps, curve = list(map(Path, study.held_out_maps(name))), None
    if config.learning_curve.report and study.curve_model.cohort == name:
        curve = read_record(path("learning_curve") / CURVE_FILE, "learning_curve")
    return replace(
        audited,
        models={run.name: run.spec for run in runs if not run.spec.ablates},
        statistics=statistics,
        untested=_untested(audited, read_frame(path("splits"), "splits")),
        guards=guards("guard_scores"),
        runs=runs,
        masks={
            mask: read_frame(path("mask_quality", mask=mask), "mask_quality")
            for cohort, mask in study.mask_runs()
            if cohort == name
        },
        detectors={d: DetectorResults(config.detectors[d], scores) for d, scores in folds.items()},
        boxes_to_check=boxes_to_check(read_boxes(path("rater_boxes")), path("photos"), maps),
        stressed=guards("stress_scores") if config.stress.report else {},
        responsiveness=guards("guard_scores", "responsiveness"),
        transfers=transfers,
        curve=curve,
    )


def _read_audited(study: Study, name: str) -> CohortResults:
    config, path = study.config, partial(_path, study, name)
    labels = read_labels(path("labels"), ungraded=True)
    return CohortResults(
        name=name,
        cohort=config.cohorts[name],
        scale=config.cohort_scale(name),
        coverage=config.bundles.coverage,
        labels=labels,
        persons=person_by_photo(name, labels, read_duplicates(path("duplicates"))),
        by_visit=bool(read_facts(path("labels"), "labels")["by_visit"]),
        intake=read_record(path("intake"), "intake"),
        audit=read_record(path("audit"), "audit"),
        study=study,
        registration=read_registration(path("registration")),
    )


def _path(study: Study, cohort: str, kind: str, **names: object) -> Path:
    return Path(study.path(kind, cohort=cohort, **names))


def _untested(results: CohortResults, splits: pl.DataFrame) -> dict[str, str]:
    """Say why a study does not score each of the photos that it uses otherwise."""
    common, leaked = set(results.registration["common"]), set(results.audit["leaked"])
    tested = set(splits.filter(split="test")["photo"]) - leaked
    searched = "" if results.audit["near_duplicates"] else " (altered copies were not looked for)"

    def reason(photo: str) -> str:
        if results.labels[photo]["grade"] is None:
            return NO_GRADE
        if results.cohort.common_only and photo not in common:
            return "a crop of its subject was not registered"
        return f"it is leaked{searched}" if photo in leaked else "it is in no test split"

    return {photo: reason(photo) for photo in results.labels if photo not in tested}


def describe_origin(name: str, layout: str, source: str | None, intake: Record) -> str:
    """Say which data these are, where they are from, and what is known to be wrong with them."""
    given = "; ".join(text.rstrip(". ") for text in (SOURCES.get(layout), source) if text)
    said = f"Source: {given}." if given else "Its source is not stated."
    caveats = _acne04_caveats(intake) if layout == "acne04" else ()
    return " ".join([f"The data are the cohort {name}.", said, *caveats])


def _acne04_caveats(intake: Record) -> Iterator[str]:
    changes = []
    if absent := len(intake["absent"]):
        changes.append(f"lacks {absent} of the {intake['listed']} listed photos")
    if size := intake["photo_size"]:
        changes.append(
            f"has every photo at {size[0]}×{size[1]} pixels (most originals are 3112×3456)"
        )
    if changes:
        yield f"This copy {' and '.join(changes)}, so its figures are not the published benchmark."
    yield "ACNE04 has no subject ids, and many people appear in it more than once."
    if found := (intake["subjects"] or {}).get("found"):
        yield f"Its {found} subjects here are those of `subjects.csv`, which may have errors."
