"""What each job is told. A job takes settings from nowhere else, so a change reruns just it."""

import json
from pathlib import Path
from typing import TypeVar

from acnegrade.config.schema import (
    Augmentation,
    Config,
    DensitySettings,
    DetectorTraining,
    FusionSettings,
    GlobalHeadSettings,
    Precision,
    Reading,
    Settings,
)
from acnegrade.scale import Scale
from acnegrade.versions import STAGES

S = TypeVar("S", bound=Settings)


def encode(stage: str, settings: Settings | None = None, files: str | None = None) -> str:
    """A rule's one param. `files` fingerprints the user's files, which are not listed as inputs."""
    values = settings.model_dump(mode="json") if settings else {}
    return json.dumps({"files": files, "values": values, "version": STAGES[stage]}, sort_keys=True)


def taken_from(settings: Settings, kind: type[S], /, **further: object) -> S:
    """A job with those of its values that some settings hold."""
    return kind(**{**settings.model_dump(include=set(kind.model_fields)), **further})


def files_of(param: str) -> str:
    return str(json.loads(param)["files"])


def decode(param: str, kind: type[S]) -> S:
    return kind.model_validate(json.loads(param)["values"])


class ScanJob(Settings):
    folder: Path


class LabelsJob(Reading):
    """Its paths are complete, and for ACNE04 `table` is the folder of the split files."""

    scale: Scale
    folds: tuple[int, ...]


class SketchesJob(Settings):
    size: int
    precision: Precision


class DuplicatesJob(Settings):
    cohorts: tuple[str, ...]
    neighbours: int


class SplitsJob(Settings):
    cohort: str
    file: Path | None  # where drawn splits are kept; None for given ones
    fold_count: int
    folds: tuple[int, ...]
    validation_share: float
    seed: int
    by_content: bool


class AuditJob(Settings):
    cohort: str
    scales: dict[str, Scale]  # of every cohort; their labels come in the order of their names
    near_duplicates: bool
    oracles: dict[str, tuple[str | None, bool]]  # each one's rater, and whether it trains on them


class EncoderWeightsJob(Settings):
    weights: str
    architecture: str | None


class DetectorWeightsJob(Settings):
    architecture: str
    backbone: str
    weights: str | None
    seed: int


class FacesJob(Settings):
    size: int
    precision: Precision
    augmentation: Augmentation


class Lessons(Settings):
    cohort: str  # the one that the detector is for
    fold: int | None  # None if it learns from other cohorts only
    learns_from: tuple[str, ...]

    @property
    def cohorts(self) -> list[str]:
        return sorted({self.cohort, *self.learns_from})


class DetectorJob(Lessons):
    zooms: dict[str, float | None]  # by cohort
    image_size: int
    training: DetectorTraining


class TokensJob(Settings):
    size: int
    precision: Precision
    layers: tuple[int, ...] | None
    tile: int | None
    zoom: float | None


class DensityJob(Lessons):
    source: str
    density: DensitySettings
    max_boxes: int


class DetectionsJob(Settings):
    source: str
    image_size: int
    zoom: float | None  # None: the photo's long side becomes `image_size`
    confidence_floor: float
    nms_iou: float
    max_boxes: int


class LesionsJob(Settings):
    rater: str | None
    confidence: float
    max_lesions: int
    size: int
    precision: Precision
    augmentation: Augmentation


class GlobalJob(Settings):
    fold: int
    scale: Scale
    seeds: tuple[int, ...]
    head: GlobalHeadSettings


class ModelJob(Settings):
    model: str
    fold: int
    scale: Scale
    synthetic: bool
    privileged: bool


class CountRuleJob(ModelJob):
    rater: str | None
    confidence: float
    prior_smoothing: float


class OrdinalJob(ModelJob):
    thresholds: str
    prior_smoothing: float


class FusionJob(ModelJob):
    prior_smoothing: float
    fusion: FusionSettings


class StatisticsJob(Settings):
    models: tuple[str, ...]
    scale: Scale
    synthetic: bool
    privileged: tuple[str, ...]
    comparisons: tuple[tuple[str, str], ...]
    resamples: int
    seed: int


class ReportJob(Settings):
    config: Config
