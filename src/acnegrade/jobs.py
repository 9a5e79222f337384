"""What each job is told. A job takes settings from nowhere else, so a change reruns just it."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from pydantic import Field

from acnegrade.scale import Scale
from acnegrade.schema import Augmentation, CohortFiles, Encoder, LearnFrom, Stress
from acnegrade.settings import EncoderPrecision, Settings

S = TypeVar("S", bound=Settings)


def taken_from(settings: Settings, kind: type[S], /, **further: object) -> S:
    """A job with those of its values that some settings hold."""
    return kind(**{**settings.model_dump(include=set(kind.model_fields)), **further})


class Withdrawn(Settings):
    marks: dict[str, Path]  # of the subjects who withdrew and of their photos, each with its file


class ScanJob(Settings):
    folder: Path
    withdrawn: Withdrawn | None = None


class LabelsJob(CohortFiles):
    """Its paths are complete, and for ACNE04 `table` is the folder of the split files."""

    cohort: str
    scale: Scale
    folds: tuple[int, ...]
    withdrawn: Withdrawn | None


class EncoderJob(Settings):
    size: int
    precision: EncoderPrecision


class DuplicatesJob(Settings):
    cohorts: tuple[str, ...]
    neighbours: int


class LearnableJob(Settings):
    cohort: str
    scale: Scale
    drawn_folds: int | None  # None where the splits are given


class SplitsJob(Settings):
    cohort: str
    file: Path | None  # where drawn splits are kept; None for given ones
    fold_count: int
    folds: tuple[int, ...]
    validation_share: float
    seed: int
    by_content: bool
    learn_from: LearnFrom = LearnFrom()
    edit_token: str | None = None  # changes when a user edits the file


class AuditJob(Settings):
    cohort: str
    scales: dict[str, Scale]  # of every cohort; their labels come in the order of their names
    near_duplicates: bool
    oracles: dict[str, tuple[str | None, bool]]  # each one's rater, and whether it trains on them


class EncoderWeightsJob(Settings):
    weights: str
    architecture: str | None
    # A study's encoder is checked against its patch. A bundle's runs as it was trained.
    name: str = ""
    size: int | None = None
    tile: int | None = None


class FacesJob(EncoderJob):
    augmentation: Augmentation


class TokensJob(EncoderJob):
    layers: tuple[int, ...] | None
    tile: int | None
    zoom: float | None
    skip_skinless: bool = False
    worsened_views: int = 0

    @classmethod
    def from_encoder(cls, encoder: Encoder, lesion_size: float | None) -> "TokensJob":
        zoom = lesion_size and encoder.lesion_pixels and encoder.lesion_pixels / lesion_size
        return taken_from(encoder, cls, zoom=None if encoder.face_finder else zoom)


class PatchesJob(FacesJob):
    rater: str | None
    confidence: float
    max_lesions: int


class DetectorScoresJob(Settings):
    fold: int
    grades: int
    confidence: float


class Transfer(Settings):
    cohort: str  # that the models were trained on
    scale: Scale
    mapping: tuple[int, ...]  # each of its grades' place on the other cohort's scale
    helpers: tuple[str, ...] = ()  # other cohorts that their detectors learnt from


class StatisticsJob(Settings):
    models: tuple[str, ...]
    scale: Scale
    synthetic: bool
    privileged: tuple[str, ...]
    comparisons: tuple[tuple[str, str], ...]
    resamples: int
    seed: int
    cohort: str = ""
    primary: tuple[str, str] | None = None
    ablations: dict[str, str] = Field(default_factory=dict)  # each one's parent
    max_lesions: dict[str, int] = Field(default_factory=dict)  # of each model that has a limit
    unit: str = "photo"  # or visit, or auto: as the grades were given
    counting: tuple[str, ...] = ()  # the models that grade by a count alone
    combine: str = "highest"
    subgroups: tuple[str, ...] | None = None
    adapt_criterion: bool = False
    source: Transfer | None = None

    def grades_of_counts(self, counts: Iterable[float]) -> list[int] | None:
        """By the limits that the models know, or else the cohort's own. None if neither has any."""
        if self.source and self.source.scale.count_limits:
            return [self.source.mapping[self.source.scale.grade_of(int(n))] for n in counts]
        return [self.scale.grade_of(int(n)) for n in counts] if self.scale.count_limits else None


class FoldJob(Settings):
    fold: int


class BundleScoresJob(Settings):
    encoders: Path  # the study's folder of fetched encoders
    cohort: str
    source: Transfer | None  # None: each fold is tried on its own test photos
    grades: int
    synthetic: bool
    stress: Stress | None
    resamples: int
    seed: int


class GradingJob(Settings):
    encoders: Path  # the study's folder of fetched encoders
    photos: Path
    table: Path | None
    routing: Path | None
    review: bool
    withdrawn: Withdrawn | None
