"""One photo's boxes, from a detector or a rater alike."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acnegrade.dtypes import Float32Array

# The most that a detector was taught. Without boxes, its own only mark peaks and have no true size.
# With grades alone, their number is no count of lesions either.
Learnt = Literal["boxes", "counts", "grades"]


@dataclass(frozen=True, eq=False)
class Boxes:
    corners: (
        Float32Array  # (boxes, 4): x0, y0, x1, y1, in pixels of the upright photo unless stated
    )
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
        """The median side of a square of each box's area."""
        return float(np.median(np.sqrt(self.areas))) if len(self) else None

    def at(self, corners: ArrayLike) -> "Boxes":
        """The same lesions, with other corners."""
        return replace(self, corners=np.asarray(corners, np.float32))

    def times(self, x: float, y: float) -> "Boxes":
        """Stretched: from shares of a photo to its pixels, say."""
        return self.at(self.corners * np.array([x, y, x, y], np.float32))

    def over(self, x: float, y: float) -> "Boxes":
        """The opposite of `times`."""
        return self.at(self.corners / np.array([x, y, x, y], np.float32))

    def ranked(self, confidence: float = 0) -> "Boxes":
        """Those at or above a confidence, most confident first.

        Ties go to the larger box and then by position, so the order in a file never matters.
        """
        kept = self[self.confidence >= np.float32(confidence)]
        x0, y0, x1, y1 = kept.corners.T
        return kept[np.lexsort((y1, x1, y0, x0, -kept.areas, -kept.confidence))]

    def are_of(self, types: Container[str]) -> NDArray[np.bool_]:
        """Whether each has one of these types: (boxes,)"""
        return np.array([name in types for name in self.lesion_type], bool)

    def hold(self, points: Float32Array) -> NDArray[np.bool_]:
        """Whether each point lies in any of them: (points, 2) -> (points,)"""
        within = (self.corners[:, :2] <= points[:, None]) & (points[:, None] <= self.corners[:, 2:])
        return np.asarray(np.any(within.all(axis=2), axis=1))

    def iou(self, other: "Boxes") -> Float32Array:
        """Intersection over union of every pair: (these, other)."""
        near = np.maximum(self.corners[:, None, :2], other.corners[None, :, :2])
        far = np.minimum(self.corners[:, None, 2:], other.corners[None, :, 2:])
        shared = (far - near).clip(min=0).prod(axis=2)
        return np.asarray(shared / (self.areas[:, None] + other.areas - shared), np.float32)
