"""Gathers what the stages found out about each cohort."""

from dataclasses import dataclass
from pathlib import Path
from statistics import median

from acnegrade.config.schema import Detector
from acnegrade.store.records import Record, read_record, read_registration
from acnegrade.store.tables import read_table
from acnegrade.workflow.study import Study


@dataclass(frozen=True)
class MaskSummary:
    name: str
    median_coverage: float
    flagged: list[str]
    lesions: int
    lesions_kept: int


@dataclass(frozen=True)
class DetectorSummary:
    name: str
    fold: int
    settings: Detector
    scores: Record


@dataclass(frozen=True)
class CohortResults:
    name: str
    intake: Record
    synthetic: bool
    grades: tuple[str, ...]
    audit: Record
    registration: Record
    statistics: Record  # empty for a cohort that is only audited
    masks: list[MaskSummary]
    detectors: list[DetectorSummary]
    graders: list[tuple[str, int, Record]]  # each ordinal model, fold and choice
    fused: bool
    assumes_half_faces: bool


def gather(study: Study, cohort: str) -> CohortResults:
    def record(kind: str, **names: object) -> Record:
        return read_record(Path(study.path(kind, cohort=cohort, **names)), kind)

    settings = study.config.cohorts[cohort]
    models = [model for model in study.models.values() if model.cohort == cohort]
    return CohortResults(
        name=cohort,
        intake=record("intake"),
        audit=record("audit"),
        registration=read_registration(Path(study.path("registration", cohort=cohort))),
        statistics=record("statistics") if models else {},
        synthetic=settings.synthetic,
        grades=study.config.scales[settings.scale].grades,
        masks=[
            _mask_summary(mask, Path(study.path("mask_quality", cohort=cohort, mask=mask)))
            for its_cohort, mask in study.mask_runs()
            if its_cohort == cohort
        ],
        detectors=[
            DetectorSummary(
                name,
                fold,
                study.config.detectors[name],
                record("detector_scores", detector=name, fold=fold),
            )
            for its_cohort, name, fold in study.detector_runs()
            if its_cohort == cohort
        ],
        graders=[
            (name, fold, record("grader", model=name, fold=fold))
            for name, model, fold in study.runs()
            if model.cohort == cohort and model.kind == "ordinal"
        ],
        fused=any(model.kind == "lens_grf" for model in models),
        assumes_half_faces=(settings.layout, settings.scale) == ("own", "hayashi")
        and any(
            model.uses_boxes and (model.kind, model.thresholds) != ("ordinal", "refitted")
            for model in models
        ),
    )


def weights_used(study: Study) -> list[tuple[str, str, str]]:
    """The name, source and hash of every encoder, and of each detector's first weights."""
    used = []
    for name in study.encoders():
        folder = Path(study.path("encoder_weights", encoder=name))
        record = read_record(folder / "encoder.json", "encoder")
        used.append((name, record["source"], record["sha256"]))
    for name in study.detectors("yolo"):
        folder = Path(study.path("detector_weights", detector=name))
        record = read_record(folder / "detector.json", "detector")
        used.append((name, record["source"], record["identity"]))
    return used


def _mask_summary(name: str, table: Path) -> MaskSummary:
    rows = read_table(table, "mask_quality")
    return MaskSummary(
        name,
        median_coverage=median(row["coverage"] for row in rows),
        flagged=[row["photo"] for row in rows if row["little_skin"]],
        lesions=sum(row["lesions"] or 0 for row in rows),
        lesions_kept=sum(row["lesions_kept"] or 0 for row in rows),
    )
