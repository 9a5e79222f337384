"""What each job is told. A job takes settings from nowhere else, so a change reruns just it."""

import json
from pathlib import Path
from typing import Literal, TypeVar

from acnegrade.config.schema import (
    Augmentation,
    Config,
    DetectorTraining,
    FusionSettings,
    GlobalHeadSettings,
    Precision,
    Settings,
)
from acnegrade.scale import Scale
from acnegrade.versions import STAGES

S = TypeVar("S", bound=Settings)


def encode(stage: str, settings: Settings | None = None, files: str | None = None) -> str:
    """A rule's one param. `files` fingerprints the user's files, which are not listed as inputs."""
    values = settings.model_dump(mode="json") if settings else {}
    return json.dumps({"files": files, "values": values, "version": STAGES[stage]}, sort_keys=True)


def decode(param: str, kind: type[S]) -> S:
    return kind.model_validate(json.loads(param)["values"])


class ScanJob(Settings):
    folder: Path


class LabelsJob(Settings):
    layout: Literal["csv", "acne04"]
    table: Path  # for ACNE04, the folder of its split files
    boxes: Path | None
    scale: Scale
    first_grade: int | None
    lesion_types: tuple[str, ...] | None
    folds: tuple[int, ...]
    validation_share: float
    test_share: float
    split_seed: int
    allow_missing_photos: bool


class AuditJob(Settings):
    cohort: str
    oracles: dict[str, bool]  # the models on the rater's boxes, and whether each trains on them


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


class DetectorJob(Settings):
    fold: int
    image_size: int
    training: DetectorTraining


class DetectionsJob(Settings):
    source: str
    image_size: int
    confidence_floor: float
    nms_iou: float
    max_boxes: int


class LesionsJob(Settings):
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
    confidence: float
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
