"""One photo's boxes, from a detector or a rater alike, and their counts by lesion type.

A model counts all lesions first and then divides that count, so its typed counts add up to it.
"""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acnegrade.dtypes import Float32Array, Floats, Integers

# The most that a detector was taught. Without boxes, its own only mark peaks and have no true size.
# With grades alone, their number is no count of lesions either.
Learnt = Literal["boxes", "counts", "grades"]


@dataclass(frozen=True, eq=False)
class Boxes:
    corners: Float32Array  # (boxes, 4): x0, y0, x1, y1; in the upright photo's pixels by default
    confidence: Float32Array  # (boxes,); a rater's is 1
    lesion_type: NDArray[np.object_]  # (boxes,): a name, or None where the source tells none

    @classmethod
    def of(cls, rows: ArrayLike = (), types: Iterable[str | None] | None = None) -> "Boxes":
        """Build boxes from rows of four corners and a confidence."""
        values = np.asarray(rows, np.float32).reshape(-1, 5)
        names = [None] * len(values) if types is None else list(types)
        return cls(values[:, :4], values[:, 4], np.array(names, object))

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, chosen: slice | NDArray[Any]) -> "Boxes":
        return Boxes(self.corners[chosen], self.confidence[chosen], self.lesion_type[chosen])

    @property
    def rows(self) -> Float32Array:
        """Return the corners and the confidence of each box: (boxes, 5)."""
        return np.column_stack([self.corners, self.confidence])

    @property
    def centres(self) -> Float32Array:
        return (self.corners[:, :2] + self.corners[:, 2:]) / np.float32(2)

    @property
    def sizes(self) -> Float32Array:
        return self.corners[:, 2:] - self.corners[:, :2]

    @property
    def areas(self) -> Float32Array:
        return np.asarray(self.sizes.prod(axis=1))

    @property
    def typical_side(self) -> float | None:
        """Return the median side of a square of each box's area."""
        return float(np.median(np.sqrt(self.areas))) if len(self) else None

    def with_corners(self, corners: ArrayLike) -> "Boxes":
        return replace(self, corners=np.asarray(corners, np.float32))

    def times(self, x: float, y: float) -> "Boxes":
        """Multiply the coordinates, to go from shares of a photo to its pixels, say."""
        return self.with_corners(self.corners * np.array([x, y, x, y], np.float32))

    def over(self, x: float, y: float) -> "Boxes":
        """Divide the coordinates, to go from a photo's pixels to shares of it, say."""
        return self.with_corners(self.corners / np.array([x, y, x, y], np.float32))

    def ranked(self, confidence: float = 0) -> "Boxes":
        """Return those at or above a confidence, most confident first.

        Ties go to the larger box and then by position, so the order in a file never matters.
        """
        kept = self[self.confidence >= np.float32(confidence)]
        x0, y0, x1, y1 = kept.corners.T
        return kept[np.lexsort((y1, x1, y0, x0, -kept.areas, -kept.confidence))]

    def have_type(self, types: Container[str]) -> NDArray[np.bool_]:
        """Tell whether each has one of these types: (boxes,)"""
        return np.array([name in types for name in self.lesion_type], bool)

    def contain(self, points: Float32Array) -> NDArray[np.bool_]:
        """Tell whether each point lies in any of them: (points, 2) -> (points,)"""
        within = (self.corners[:, :2] <= points[:, None]) & (points[:, None] <= self.corners[:, 2:])
        return np.asarray(np.any(within.all(axis=2), axis=1))

    def iou(self, other: "Boxes") -> Float32Array:
        """Return the intersection over union of every pair: (these, other)."""
        near = np.maximum(self.corners[:, None, :2], other.corners[None, :, :2])
        far = np.minimum(self.corners[:, None, 2:], other.corners[None, :, 2:])
        shared = (far - near).clip(min=0).prod(axis=2)
        return np.asarray(shared / (self.areas[:, None] + other.areas - shared), np.float32)


def count_by_type(boxes: Boxes, types: Iterable[str]) -> dict[str, int]:
    return {name: int((boxes.lesion_type == name).sum()) for name in types}


def apportion(count: int, weights: ArrayLike) -> Integers:
    """Divide a count into whole numbers by the largest remainders; equally if all weights are 0."""
    parts = np.asarray(weights, float) + 1e-12
    exact = count * parts / parts.sum()
    whole: Integers = np.floor(exact).astype(np.int64)
    whole[np.argsort(whole - exact, kind="stable")[: count - whole.sum()]] += 1
    return whole


def split_count(count: int | None, weights: Mapping[str, float]) -> dict[str, int]:
    """Share a count out among the types. The result is empty without a count, or without types."""
    if count is None or not weights:
        return {}
    return dict(zip(weights, apportion(count, list(weights.values())).tolist(), strict=True))


def sum_by_type(typed_counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for counts in typed_counts:
        total.update(counts)
    return dict(total)


def assign_types(
    boxes: Boxes, chances: Floats, types: Sequence[str], weights: ArrayLike | None = None
) -> Boxes:
    """Give each box its likeliest type, by `chances` (boxes, types). With `weights`, the types
    get the likeliest boxes in those proportions, so that a rare type is not outvoted every time."""
    chosen = chances.argmax(axis=1)
    if weights is not None:
        chosen = _cheapest(-np.log(chances + 1e-9), apportion(len(boxes), weights))
    return replace(boxes, lesion_type=np.array([*types], object)[chosen])


def _cheapest(costs: Floats, quotas: Integers) -> Integers:
    """Choose the types that fill the quotas at the least cost, by successive shortest paths. Each
    step hands one box too many on to a type with too few, maybe by way of other types."""
    chosen, types = costs.argmin(axis=1), range(len(quotas))
    while (excess := np.bincount(chosen, minlength=len(quotas)) - quotas).any():
        extra = costs - costs[np.arange(len(costs)), chosen, None]
        by_type = [np.where((chosen == kind)[:, None], extra, np.inf) for kind in types]
        mover, price = np.argmin(by_type, axis=1), np.min(by_type, axis=1)  # (from, to)
        totals = np.where(excess > 0, 0, np.inf)
        paths = [[kind] for kind in types]
        for _, start, end in product(types, repeat=3):
            if totals[start] + price[start, end] < totals[end] and end not in paths[start]:
                totals[end], paths[end] = totals[start] + price[start, end], [*paths[start], end]
        for start, end in pairwise(paths[np.where(excess < 0, totals, np.inf).argmin()]):
            chosen[mover[start, end]] = end
    return np.asarray(chosen)
