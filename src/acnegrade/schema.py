"""The type and range of the settings that belong to no kind. config.yaml says what they mean."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from acnegrade.settings import (
    AnyCase,
    Byte,
    Distinct,
    EncoderPrecision,
    Location,
    Locations,
    Name,
    OneOrMore,
    ProperShare,
    Range,
    Seed,
    Settings,
    Share,
    Text,
)
from acnegrade.text import normalise_name

RATER = "rater"
UNGRADED = "ungraded"  # the split of a photo with only a count or boxes, which teaches detectors
MEDIAN = "median"
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
Column = Literal["image", "grade", "count", "subject", "visit", "view", "split"]
COLUMNS: tuple[Column, ...] = get_args(Column)
OwnNames = Mapping[Column, str | tuple[str, ...]]
Groups = dict[str, tuple[str, ...]]  # each lesion type, with the classes of box that it gathers
SUBJECT = re.compile(r"(subject|patient|participant|person) ?(id|no\.?|number|code)?|u?subjid|mrn")


@dataclass(frozen=True)
class Columns:
    """What a user's table calls each of our columns."""

    declared: dict[Column, tuple[str, ...]]

    @classmethod
    def from_names(cls, own: OwnNames) -> "Columns":
        """Only `image` may have several names, one for each view."""
        declared = {
            key: (names,) if isinstance(names, str) else names for key, names in own.items()
        }
        for key, names in declared.items():
            if len(names) > 1 and key != "image":
                raise ValueError(
                    f"`{key}` is given as {' and as '.join(names)}, but only `image` may have "
                    "several columns"
                )
            if len(set(map(normalise_name, names))) < len(names):
                raise ValueError(f"a column is given twice for `{key}`")
        return cls(declared)

    def __getitem__(self, key: Column) -> str:
        return self.declared.get(key, (key,))[0]

    @property
    def images(self) -> tuple[str, ...]:
        return self.declared.get("image", ("image",))

    @property
    def names(self) -> list[str]:
        return [name for key in COLUMNS for name in self.declared.get(key, (key,))]


def count_column(lesion_type: str) -> str:
    """Return the name of a lesion type's count, in the tables that are written or read."""
    return f"count_{lesion_type}"


def _as_groups(given: object) -> object:
    """Give each lesion type its classes. In a plain list, each class is a type of its own."""
    if isinstance(given, list | tuple) and all(isinstance(name, str | int) for name in given):
        return dict.fromkeys(given, ())
    if isinstance(given, dict):
        return {
            n: [names] if isinstance(names, str | int) else names or ()
            for n, names in given.items()
        }
    return given or {}


def _distinct(groups: Groups) -> Groups:
    if len(groups) == 1:
        raise ValueError(
            "name two types or more. To count one kind of lesion alone, set `lesion_types`"
        )
    times = Counter(
        alias for name in groups for alias in set(map(normalise_name, [name, *groups[name]]))
    )
    if twice := [name for name in times if times[name] > 1]:
        raise ValueError(f"`{twice[0]}` belongs to two types")
    return dict(sorted(groups.items()))  # a job's settings are sorted on their way


CountTypes = Annotated[
    dict[Text, tuple[Text, ...]], BeforeValidator(_as_groups), AfterValidator(_distinct)
]


class Drawing(Settings):
    subjects: PositiveInt
    duplicates: NonNegativeInt
    size: Annotated[int, Field(ge=64, le=8000)]
    seed: Seed
    framing: Annotated[float, Field(ge=0.2, le=1)] = 1
    external: bool = False
    by_type: bool = False


class Rater(Settings):
    grade: Text | None = None
    boxes: Locations | None = None
    crops: Location | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.boxes is None and (self.crops or not self.grade):
            raise ValueError("a rater needs `grade` or `boxes`, and `crops` need `boxes`")
        return self


class LearnFrom(Settings):
    """The most training and validation photos that a fold has: in all, and with each label."""

    photos: Annotated[int, Field(ge=8)] | None = None
    counts: NonNegativeInt | None = None
    boxes: NonNegativeInt | None = None


class CohortFiles(Settings):
    """How a cohort's own files are read."""

    layout: Annotated[Literal["own", "acne04", "demo"], AnyCase]
    folder: Location
    table: Location | None
    sheet: Text | None
    columns: dict[Annotated[Column, AnyCase], Text | OneOrMore[Text]]
    first_grade: Annotated[int, Field(ge=0, le=1)] | None
    grade_is_of: Annotated[Literal["auto", "photo", "visit"], AnyCase] = "auto"
    raters: dict[Text, Rater]
    reference: Text | None
    reference_boxes: Text | None
    box_suffix: Annotated[Literal["xml", "txt", "json"], AnyCase] | None
    no_boxes_means: Annotated[Literal["auto", "no_lesions", "not_annotated"], AnyCase] = "auto"
    rescale_boxes: bool
    lesion_types: Annotated[tuple[Text, ...], Field(min_length=1)] | None
    rename_types: dict[Text, Text | None]
    count_types: CountTypes = Field(default_factory=dict)
    trust_box_classes: bool = False
    allow_missing_photos: bool
    skip_bad_photos: bool
    skip_bad_boxes: bool
    real_values: tuple[float, ...] = ()
    splits: Annotated[Literal["auto", "given", "drawn"], AnyCase]

    @field_validator("columns")
    @classmethod
    def _check_columns(cls, columns: OwnNames) -> OwnNames:
        Columns.from_names(columns)
        return columns

    @property
    def by_visit(self) -> bool:
        """Tell whether a grade is that of a visit's views together."""
        if self.grade_is_of == "auto":
            return len(Columns.from_names(self.columns).images) > 1
        return self.grade_is_of == "visit"


class Splitting(Settings):
    """How a cohort is split into folds."""

    fold_count: Annotated[int, Field(ge=2, le=100)]
    validation_share: ProperShare
    split_seed: Seed
    learn_from: LearnFrom = LearnFrom()


class Cohort(Splitting, CohortFiles):
    source: Text | None = None
    note: Text | None
    boxes: Locations | None
    scale: Name
    lesion_size: Annotated[float, Field(ge=2)] | None
    folds: OneOrMore[NonNegativeInt] | None
    common_only: bool
    audit_with: tuple[Name, ...]
    drawing: Drawing
    unit: Annotated[Literal["auto", "photo", "visit"], AnyCase]
    combine: Annotated[Literal["mean", "highest", "summed_count"], AnyCase]
    transfer_to: Distinct[Name]
    mapping: dict[Text, Text] | None
    adapt_criterion: bool

    @property
    def synthetic(self) -> bool:
        return self.layout == "demo"

    @property
    def box_raters(self) -> list[str]:
        """Who drew boxes, the reference first. The cohort's own `boxes` are by `rater`."""
        names = [RATER] if self.boxes or self.layout == "acne04" else []
        names += [name for name, rater in self.raters.items() if rater.boxes]
        return sorted(names, key=lambda name: name != (self.reference_boxes or self.reference))

    @property
    def holds_back(self) -> bool:
        return self.learn_from != LearnFrom()

    @property
    def has_crops(self) -> bool:
        return any(rater.crops for rater in self.raters.values())

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.layout == "acne04" and (self.table or self.boxes):
            raise ValueError("the acne04 layout has its own `table` and `boxes`")
        if {RATER, MEDIAN} & self.raters.keys():
            raise ValueError(f"no rater can be named `{RATER}` or `{MEDIAN}`")
        if self.reference_boxes not in (None, *self.box_raters):
            raise ValueError("`reference_boxes` must name a rater who has `boxes`")
        graders = [rater for rater in self.raters.values() if rater.grade]
        if graders and self.table is None:
            raise ValueError("a rater's `grade` is a column, so it needs a `table`")
        if self.reference == MEDIAN and not graders:
            raise ValueError(f"`reference: {MEDIAN}` needs `raters` who each have a `grade`")
        if self.common_only and not self.has_crops:
            raise ValueError("`common_only` needs a rater with `crops`")
        return self


class EncoderSource(Settings):
    """Where an encoder's weights come from."""

    weights: str
    architecture: str | None


class Encoding(Settings):
    """How an encoder is run to give one vector for each image."""

    size: Annotated[int, Field(ge=16)]
    precision: EncoderPrecision


class GridEncoding(Encoding):
    """How an encoder is run to give a grid of tokens."""

    layers: OneOrMore[PositiveInt] | None
    tile: Annotated[int, Field(ge=16)] | None
    skip_skinless: bool = False
    worsened_views: Annotated[int, Field(ge=0, le=8)] = 0


class Encoder(GridEncoding, EncoderSource):
    lesion_pixels: Annotated[float, Field(ge=4)] | None
    face_finder: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _usual_precision(cls, values: object) -> object:
        if isinstance(values, dict) and values.get("precision") is None:
            return values | {"precision": "auto" if values.get("layers") else "fp32"}
        return values

    @field_validator("face_finder", "worsened_views", mode="before")
    @classmethod
    def _is_no_switch(cls, value: object) -> object:
        if isinstance(value, bool):
            raise ValueError(
                "it is no switch. Write `face_finder: finder` or null, and a number of views"
            )
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.tile and self.size % self.tile:
            raise ValueError("`size` must be a multiple of `tile`")
        return self


class Mask(Settings):
    mode: Annotated[Literal["afss", "afss_filled", "none"], AnyCase]
    cr: Range[Byte]
    cb: Range[Byte]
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


class Statistics(Settings):
    resamples: Annotated[int, Field(ge=100, le=1_000_000)]
    seed: Seed
    primary: tuple[Name, Name] | None
    comparisons: tuple[tuple[Name, Name], ...] | None
    subgroups: tuple[Text, ...] | None


class GuardSettings(Settings):
    coverage: ProperShare
    sensitivity: ProperShare
    flagged_share: Annotated[float, Field(gt=0, lt=0.5)]


class Bundles(GuardSettings):
    models: Distinct[Name] | None
    include_encoders: bool


class Stresses(Settings):
    shrink: ProperShare | None
    blur: Annotated[float, Field(gt=0, le=0.1)] | None
    jpeg: Annotated[int, Field(ge=1, le=95)] | None
    cast: ProperShare | None
    dim: ProperShare | None
    shake: Annotated[float, Field(gt=0, le=0.1)] | None = None
    shadow: ProperShare | None = None
    tilt: Annotated[float, Field(ge=-180, le=180)] | None = None


class Stress(Stresses):
    report: bool
    photos: PositiveInt


class LearningCurve(Settings):
    report: bool
    model: Name
    photos: OneOrMore[Annotated[int, Field(ge=8)]]
    folds: OneOrMore[NonNegativeInt] | None


Region = Literal["forehead", "left_cheek", "right_cheek", "nose", "chin"]  # the subject's own left


class Grading(Settings):
    photos: Location | None
    table: Location | None
    routing: Location | None
    review: bool
    real_values: tuple[float, ...] = ()
    leave_out: tuple[Annotated[Region, AnyCase], ...] = ()
    count_outside: bool = False
    mirrored: bool = False


class Audit(Settings):
    near_duplicates: bool
    encoder: Name
    neighbours: Annotated[int, Field(ge=1, le=1000)]


class Registration(Settings):
    max_side: Annotated[int, Field(ge=64)]
    min_matches: Annotated[int, Field(ge=4)]
    min_inliers: Annotated[int, Field(ge=4)]
    min_inlier_ratio: Share
    max_error: PositiveFloat
    scale: Range[PositiveFloat]
    max_rotation: Annotated[float, Field(ge=0, le=180)]
    min_agreement: Share
    pictures: bool


class UsualRun(Settings):
    demo: tuple[Name, ...]
    own: tuple[Name, ...]
