"""What every detector learns from, and what it does: fit, load and find."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes, Learnt
from acnegrade.cohorts.folds import SEEN_BY_ALL
from acnegrade.cohorts.photos import Photo
from acnegrade.detectors.origin import Origin
from acnegrade.detectors.spec import Detector
from acnegrade.dtypes import Float32Array
from acnegrade.features.window import Frame
from acnegrade.kinds import subclasses_in
from acnegrade.runtime import Runtime
from acnegrade.scale import Scale
from acnegrade.store.cache import Cache

D = TypeVar("D", bound=Detector)
FEWEST_TO_COUNT = 10


class Example(NamedTuple):
    """A photo whose lesions are marked."""

    cohort: str
    photo: Photo
    boxes: Boxes
    inner_fold: int


@dataclass(frozen=True)
class Rating:
    """A grade or a count, with no word on where the lesions lie."""

    cohort: str
    photos: tuple[Photo, ...]  # one, or the views of a visit that was graded as a whole
    grade: int | None
    count: int | None  # it has this or the grade
    inner_fold: int


class TypeLabel(NamedTuple):
    """What is known of the types of a photo's lesions."""

    cohort: str
    photo: Photo
    boxes: Boxes  # those that have a type
    counts: dict[str, int]  # of some types or all; empty where the boxes say as much
    total: int | None  # its count of all lesions
    inner_fold: int


@dataclass(frozen=True)
class TrainingSet:
    examples: list[Example]
    inner_folds: list[int]  # each needs weights of its own, which have not seen its examples
    lesion_sizes: Mapping[str, float | None]  # by cohort
    tokens: Mapping[str, Mapping[str, Path]]  # the stores, by encoder and then by cohort
    first_weights: Path | None  # the folder that `fetch` wrote
    rated: list[Rating]  # the photos without boxes, unless the spec says that it `needs_boxes`
    scales: Mapping[str, Scale]  # by cohort
    types: tuple[str, ...] = ()  # of lesion; none unless the spec says that it `learns_types`
    typed: Sequence[TypeLabel] = ()  # the photos that teach them

    @property
    def photos(self) -> list[tuple[str, Photo]]:
        """List each photo once, with its cohort."""
        boxed = ((example.cohort, example.photo) for example in self.examples)
        others = ((unit.cohort, photo) for unit in self.rated for photo in unit.photos)
        return list(dict.fromkeys([*boxed, *others]))

    @property
    def learnt(self) -> Learnt:
        """Tell the most that the labels teach. Among many grades, a handful of counts would not
        put the sum on their scale."""
        counts = sum(unit.count is not None for unit in self.rated)
        if counts < len(self.rated) and len(self.examples) + counts < FEWEST_TO_COUNT:
            return "grades"
        return "boxes" if self.examples else "counts"


class Tokens(NamedTuple):
    """One encoder's grids, from a study's store or straight from the encoder."""

    recipe: object
    read: Callable[[Sequence[Photo]], Iterable[NDArray[np.float16]]]


@dataclass(frozen=True)
class Search:
    """The photos to look at, and what is known of them."""

    photos: Sequence[Photo]
    lesion_size: float | None  # a typical box's side, where the cohort declares it
    tokens: Mapping[str, Tokens]  # by encoder
    cache: Cache
    frames: Mapping[Photo, Frame] = field(default_factory=dict)  # if the tokens are of faces alone


@dataclass(frozen=True)
class Found:
    boxes: Boxes
    density: Float32Array | None = None  # (rows, columns): the lesions expected in each cell
    embedding: Float32Array | None = None  # goes with a map; the shift monitor watches it
    type_sums: dict[str, float] = field(default_factory=dict)  # each type's part of the map's sum
    frame: Frame | None = None  # the part of the photo that was searched, if a face finder chose it

    def density_row(self, inner_fold: int = SEEN_BY_ALL) -> dict[str, NDArray[Any]]:
        assert self.density is not None
        sums = np.array(list(self.type_sums.values()), np.float32)
        return {
            **({"type_sums": sums} if self.type_sums else {}),
            **({"frame": self.frame.array} if self.frame else {}),
            "density": self.density,
            "count": np.asarray(self.density.sum(), np.float32),
            "embedding": np.asarray(self.embedding),
            "lesion_size": np.asarray(self.boxes.typical_side, np.float32),
            "inner_fold": np.asarray(inner_fold, np.int32),
        }


class Finder(ABC, Generic[D]):
    learnt: Learnt = "boxes"  # one that can learn from less says so in `load`
    types: tuple[str, ...] = ()  # one that learnt to tell lesions apart names them in `load`

    def __init__(self, spec: D, runtime: Runtime) -> None:
        self.spec, self.runtime = spec, runtime

    def fetch(self, folder: Path) -> Origin:
        """Put the first weights into a folder. Only a spec with `first_weights` needs this."""
        raise NotImplementedError

    @abstractmethod
    def fit(self, training: TrainingSet, folder: Path) -> Origin:
        """Train, and save into a folder. A bundle keeps the .safetensors files at its top."""

    def finetune(self, training: TrainingSet, files: Mapping[str, Path]) -> None:
        """Go on training the weights in these files, and replace them by one set for each inner
        fold. Only a spec that `finetunes` needs this."""
        raise NotImplementedError

    @abstractmethod
    def load(self, files: Mapping[str, Path], identity: str, inner_fold: int) -> None:
        """Take up what `fit` saved, by its names in the folder. Unless `inner_fold` is
        SEEN_BY_ALL, use the weights that have not seen that inner fold."""

    @abstractmethod
    def find(self, search: Search) -> Iterable[Found]:
        """Yield the lesions of each photo, in order and in its pixels."""


def create_finder(spec: Detector, runtime: Runtime) -> Finder[Any]:
    [kind] = subclasses_in(spec.module("model"), Finder)  # type: ignore[type-abstract]
    return kind(spec, runtime)
