"""What a method can ask for. The rules, the targets and a bundle's contents follow from it."""

from typing import Annotated, NamedTuple

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from acnegrade.scale import Scale
from acnegrade.schema import RATER
from acnegrade.settings import InnerFolds, Precision, ProperShare, Settings

EVALUATION_BATCH = 32


class LoopSettings(Settings):
    """The settings of the training loop, with the published values as their defaults."""

    learning_rate: PositiveFloat = 1e-4
    weight_decay: NonNegativeFloat = 0.01
    batch: PositiveInt = 8
    epochs: PositiveInt = 40
    warmup_epochs: NonNegativeInt = 5
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.25
    precision: Precision = "fp32"  # bf16: mixed precision


class GlobalHeadSettings(LoopSettings):
    width: PositiveInt = 768
    inner_folds: InnerFolds = 4  # give later stages out-of-fold outputs; 1: no cross-fitting
    # CG-HAF's aids to training:
    balanced: bool = False  # draw each grade equally often
    count_bins: Annotated[int, Field(ge=2, le=1000)] = 65
    count_sigma: NonNegativeFloat = 0  # of the label distribution over counts; 0: plain labels
    count_weight: NonNegativeFloat = 0
    agreement_weight: NonNegativeFloat = 0
    teacher_weight: NonNegativeFloat = 0
    teacher_decay: ProperShare = 0.99


class GlobalJob(Settings):
    fold: int
    scale: Scale
    seeds: tuple[int, ...]
    head: GlobalHeadSettings


class Faces(NamedTuple):
    """An embedding of each masked photo."""

    encoder: str
    mask: str


class GlobalHead(NamedTuple):
    """The outputs of a head that is trained on the faces first. Models that agree share one."""

    seeds: tuple[int, ...]
    settings: GlobalHeadSettings


class Lesions(NamedTuple):
    """A method's request for each photo's boxes."""

    source: str  # a detector's name, or RATER
    rater: str | None = None  # whose; None: the cohort's reference
    confidence: float = 0  # boxes under this are dropped
    of_training_photos: bool = True  # false: only held-out photos need them


class Patches(NamedTuple):
    """An embedding of each of the most confident boxes."""

    encoder: str
    most: int


class Inputs(NamedTuple):
    faces: Faces | None = None
    global_head: GlobalHead | None = None  # needs `faces`
    lesions: Lesions | None = None
    patches: Patches | None = None  # needs `lesions`
    density: bool = False  # the map behind the boxes; needs `lesions` from a detector that maps

    @property
    def privileged(self) -> bool:
        """Tell whether the model is given a rater's boxes of the test photos."""
        return self.lesions is not None and self.lesions.source == RATER

    @property
    def detector(self) -> str | None:
        return self.lesions.source if self.lesions and not self.privileged else None
