"""The settings of the jobs that take many. Other jobs take theirs as plain arguments.

A job is told only what its result depends on, so a change reruns just the jobs that it bears on.
What it takes from the config as it stands, it inherits from that part of the schema.
"""

from collections.abc import Iterable
from pathlib import Path

from pydantic import Field

from acnegrade.scale import Scale
from acnegrade.schema import (
    Augmentation,
    CohortFiles,
    EncoderSource,
    Encoding,
    Grading,
    GridEncoding,
    Splitting,
    Stress,
)
from acnegrade.settings import Settings


class Withdrawn(Settings):
    marks: dict[str, Path]  # of the subjects who withdrew and of their photos, each with its file


class LabelsJob(CohortFiles):
    """A cohort's files, with whole paths. For ACNE04, `table` is the folder of the split files."""

    cohort: str
    scale: Scale
    folds: tuple[int, ...]
    withdrawn: Withdrawn | None
    subjects: Path | None = None  # a table of whom ACNE04's photos show, which its release lacks
    keep_counted: bool = Field(False, exclude=True)  # a photo with a count and no grade is not bad


class SplitsJob(Splitting):
    cohort: str
    file: Path | None  # where drawn splits are kept; None for given ones
    folds: tuple[int, ...]
    by_content: bool
    edit_token: str | None = None  # changes when a user edits the file


class AuditJob(Settings):
    cohort: str
    scales: dict[str, Scale]  # of every cohort; their labels come in the order of their names
    near_duplicates: bool
    oracles: dict[str, tuple[str | None, bool]]  # each one's rater, and whether it trains on them


class EncoderWeightsJob(EncoderSource):
    # A study's encoder is checked against its patch. A bundle's runs as it was trained.
    name: str = ""
    size: int | None = None
    tile: int | None = None


class FacesJob(Encoding):
    augmentation: Augmentation


class TokensJob(GridEncoding):
    lesion_pixels: float | None = None
    lesion_size: float | None = None  # the cohort's, if it declares one


class PatchesJob(FacesJob):
    rater: str | None
    confidence: float
    max_lesions: int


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
        """Grade counts by the limits that the models know, or else by the cohort's own, if any."""
        if self.source and self.source.scale.count_limits:
            return [self.source.mapping[self.source.scale.grade_of(int(n))] for n in counts]
        return [self.scale.grade_of(int(n)) for n in counts] if self.scale.count_limits else None


class BundleScoresJob(Settings):
    encoders: Path  # the study's folder of fetched encoders
    cohort: str
    source: Transfer | None  # None: each fold is tried on its own test photos
    grades: int
    synthetic: bool
    stress: Stress | None
    resamples: int
    seed: int


class GradingJob(Grading):
    encoders: Path  # the study's folder of fetched encoders
    photos: Path
    withdrawn: Withdrawn | None
