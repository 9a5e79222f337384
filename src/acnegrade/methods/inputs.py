"""What a method can ask for. The rules, the targets and a bundle's contents follow from it."""

from typing import NamedTuple

from acnegrade.config.schema import RATER
from acnegrade.methods.global_head.settings import GlobalHeadSettings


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
        """Whether the model is given a rater's boxes of the test photos."""
        return self.lesions is not None and self.lesions.source == RATER

    @property
    def detector(self) -> str | None:
        return self.lesions.source if self.lesions and not self.privileged else None
