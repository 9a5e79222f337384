"""The type and range of every setting. config.yaml says what each one means."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from acnegrade.scale import Scale

RATER = "rater"
RESNET_YOLO = "resnet18"
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]*"


def _no_repeats(values: tuple[object, ...]) -> tuple[object, ...]:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice")
    return values


def _rising(pair: tuple[int, int]) -> tuple[int, int]:
    if pair[0] > pair[1]:
        raise ValueError("the lower limit comes first")
    return pair


Name = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]
Location = Annotated[Path, AfterValidator(Path.expanduser)]
Share = Annotated[float, Field(ge=0, le=1)]
ProperShare = Annotated[float, Field(gt=0, lt=1)]
Byte = Annotated[int, Field(ge=0, le=255)]
ByteRange = Annotated[tuple[Byte, Byte], AfterValidator(_rising)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Seeds = Annotated[tuple[Seed, ...], Field(min_length=1), AfterValidator(_no_repeats)]
Fold = Annotated[int, Field(ge=0, le=4)]
Precision = Literal["fp32", "bf16"]
YoloSide = Annotated[int, Field(ge=64, multiple_of=32)]


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False
    )


class Drawing(Settings):
    subjects: PositiveInt
    duplicates: NonNegativeInt
    size: Annotated[int, Field(ge=64)]
    seed: Seed


class Cohort(Settings):
    layout: Literal["csv", "acne04", "demo"]
    folder: Location
    table: Location | None
    boxes: Location | None
    scale: Name
    first_grade: Annotated[int, Field(ge=0, le=1)] | None
    lesion_types: Annotated[tuple[str, ...], Field(min_length=1)] | None
    folds: Annotated[tuple[Fold, ...], Field(min_length=1), AfterValidator(_no_repeats)]
    validation_share: ProperShare
    test_share: ProperShare
    split_seed: Seed
    allow_missing_photos: bool
    drawing: Drawing

    @property
    def synthetic(self) -> bool:
        return self.layout == "demo"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.layout == "csv" and self.table is None:
            raise ValueError("the csv layout needs a `table`")
        if self.layout != "csv" and (self.table or self.boxes):
            raise ValueError("`table` and `boxes` belong to the csv layout")
        if self.layout != "acne04" and self.folds != (0,):
            raise ValueError("only the acne04 layout has `folds`")
        return self


class Encoder(Settings):
    weights: str
    architecture: str | None
    size: Annotated[int, Field(ge=16)]
    precision: Precision


class DetectorTraining(Settings):
    tile: YoloSide | None
    empty_tiles: Share
    epochs: PositiveInt
    batch: PositiveInt
    learning_rate: PositiveFloat
    mosaic: Share
    precision: Precision
    seed: Seed


class Detector(Settings):
    architecture: str
    backbone: str
    weights: str | None
    train: bool
    image_size: YoloSide
    training: DetectorTraining
    confidence_floor: ProperShare
    nms_iou: ProperShare
    max_boxes: PositiveInt

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.train and self.weights is None:
            raise ValueError("`train: false` needs `weights`")
        if self.architecture != RESNET_YOLO and not self.architecture.endswith((".yaml", ".yml")):
            raise ValueError(f"`architecture` is {RESNET_YOLO} or a YAML file, like yolo11n.yaml")
        if self.train and (self.training.tile or 0) > self.image_size:
            raise ValueError("`training.tile` is larger than `image_size`")
        return self


class Mask(Settings):
    mode: Literal["afss", "afss_filled", "none"]
    cr: ByteRange
    cb: ByteRange
    max_side: Annotated[int, Field(ge=64)]
    opening: PositiveInt
    dilation: NonNegativeInt
    feather: NonNegativeFloat
    background: Byte
    min_coverage: Share


class Augmentation(Settings):
    views: NonNegativeInt
    flip: Share
    rotation: Annotated[float, Field(ge=0, le=180)]
    brightness: Share
    contrast: Share
    seed: Seed


class Training(Settings):
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    batch: PositiveInt
    epochs: PositiveInt
    warmup_epochs: NonNegativeInt
    dropout: Annotated[float, Field(ge=0, lt=1)]


class GlobalHeadSettings(Training):
    width: PositiveInt


class FusionSettings(Training):
    patch_width: PositiveInt
    width: PositiveInt
    blocks: PositiveInt
    heads: PositiveInt
    count_cap: PositiveInt
    count_smoothing: Share
    count_weight: NonNegativeFloat
    consistency_weight: NonNegativeFloat
    anchor_weight: NonNegativeFloat

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.width % self.heads:
            raise ValueError("`width` must be a multiple of `heads`")
        return self


class Model(Settings):
    kind: Literal["global", "count_rule", "lens_grf"]
    cohort: Name
    encoder: Name
    mask: Name
    boxes: Name
    confidence: Share
    max_lesions: PositiveInt
    patch_encoder: Name
    prior_smoothing: ProperShare
    seeds: Seeds
    global_head: GlobalHeadSettings
    fusion: FusionSettings

    @property
    def uses_faces(self) -> bool:
        return self.kind != "count_rule"

    @property
    def uses_boxes(self) -> bool:
        return self.kind != "global"

    @property
    def privileged(self) -> bool:
        return self.uses_boxes and self.boxes == RATER

    @property
    def detector(self) -> str | None:
        return self.boxes if self.uses_boxes and not self.privileged else None


class Statistics(Settings):
    resamples: Annotated[int, Field(ge=100, le=1_000_000)]
    seed: Seed
    comparisons: tuple[tuple[Name, Name], ...] | None


class Config(Settings):
    study: Name
    results: Location
    cache: Location
    data: Location
    device: Literal["auto", "cpu", "cuda"]
    run: Annotated[tuple[Name, ...], Field(min_length=1), AfterValidator(_no_repeats)]
    models: dict[Name, Model]
    cohorts: dict[Name, Cohort]
    encoders: dict[Name, Encoder]
    detectors: dict[Name, Detector]
    masks: dict[Name, Mask]
    scales: dict[Name, Scale]
    augmentation: Augmentation
    statistics: Statistics
