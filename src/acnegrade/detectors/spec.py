"""What every detector declares. The workflow reads this, so it loads without NumPy or torch."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple

from pydantic import BeforeValidator, Field, PositiveInt, SerializeAsAny

from acnegrade.kinds import Kind
from acnegrade.scale import Scale
from acnegrade.settings import Name, OneOrMore, Settings


class CrossFitting(NamedTuple):
    folds: int = 1
    seed: int = 0


class FirstWeights(NamedTuple):
    """What training starts from. It is fetched ahead, since compute nodes may have no network."""

    settings: dict[str, object]  # those of the detector that decide them
    local: Path | None  # the user's file or folder, if they come from one


class Detector(Kind):
    threads: ClassVar[int] = 1  # that its jobs ask for
    maps: ClassVar[bool] = False  # it gives a density map beside its boxes
    finetunes: ClassVar[bool] = False  # a site can go on training it
    needs_boxes: ClassVar[bool] = True  # false: it learns from counts and grades too
    learns_from: ClassVar[tuple[str, ...]] = ("train",)  # these splits of its own cohort
    training_only: ClassVar[set[str]] = set()  # settings that a bundle leaves out, such as paths

    cohorts: OneOrMore[Name] | None = None
    train: bool = True
    max_boxes: PositiveInt = 300

    @property
    def cross_fitting(self) -> CrossFitting:
        return CrossFitting()

    @property
    def token_encoders(self) -> tuple[str, ...]:
        """Name the encoders whose grids of tokens it reads."""
        return ()

    @property
    def learns_types(self) -> bool:
        """Say whether it tells lesions apart, where the cohort has `count_types`."""
        return False

    @property
    def first_weights(self) -> FirstWeights | None:
        return None

    @property
    def lowest_confidence(self) -> float:
        return 0

    def faults(self) -> Iterator[str]:
        if not self.train and self.first_weights is None:
            yield f"a {self.kind} detector is always trained."

    def training_cohorts(self, cohort: str) -> tuple[str, ...]:
        """Name the cohorts whose boxes it learns from, when it is made for `cohort`."""
        return (self.cohorts or (cohort,)) if self.train else ()

    def holds_out_all_of(self, cohort: str) -> bool:
        """Tell whether every photo of the cohort is searched by weights that have not seen it."""
        return self.cross_fitting.folds > 1 or cohort not in self.training_cohorts(cohort)


AnyDetector = Annotated[SerializeAsAny[Detector], BeforeValidator(Detector.parse_kind)]


class FetchJob(Settings):
    detector: AnyDetector


class DetectorJob(FetchJob):
    name: str
    cohort: str  # the one that the detector is for
    fold: int | None  # None if it learns from other cohorts only
    lesion_sizes: dict[str, float | None]  # of that cohort, and of those that it learns from
    scales: dict[str, Scale] = Field(default_factory=dict)  # of the same cohorts
    types: tuple[str, ...] = ()  # of lesion, that it is to tell apart
