"""What a detector learns from."""

from dataclasses import dataclass
from typing import NamedTuple

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Photo


class Example(NamedTuple):
    """A photo whose lesions are marked."""

    cohort: str
    photo: Photo
    boxes: Boxes
    inner_fold: int


@dataclass(frozen=True)
class Rated:
    """A grade or a count, with no word on where the lesions lie."""

    cohort: str
    photos: tuple[Photo, ...]  # one, or the views of a visit that was graded as a whole
    grade: int | None
    count: int | None  # it has this or the grade
    inner_fold: int


class Typed(NamedTuple):
    """What is known of the types of a photo's lesions."""

    cohort: str
    photo: Photo
    boxes: Boxes  # those that have a type
    counts: dict[str, int]  # of some types or all; empty where the boxes say as much
    total: int | None  # its count of all lesions
    inner_fold: int
