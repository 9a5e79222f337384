"""The part of a photo that an encoder sees, and the way from it back to the photo."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes
from acnegrade.dtypes import Float32Array, Floats

TYPICAL_SIDE = 0.045  # of a lesion, as a share of the side of a window around a face


class Window(NamedTuple):
    """In the photo's pixels. It may reach beyond the photo, where it shows grey."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def whole(cls, width: int, height: int) -> "Window":
        return cls(0, 0, width, height)

    @classmethod
    def square(cls, centre: Floats, side: float, width: int, height: int) -> "Window":
        """Place a square as near to the centre as it can be while it shows most of the photo."""
        side, size = max(1, round(side)), np.array([width, height])
        corner = np.where(side >= size, (size - side) / 2, (centre - side / 2).clip(0, size - side))
        return cls(round(corner[0]), round(corner[1]), side, side)

    def within(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Return the corners of the part that lies in a photo of this size."""
        right, bottom = self.left + self.width, self.top + self.height
        return max(self.left, 0), max(self.top, 0), min(right, width), min(bottom, height)

    def shares(self, boxes: Boxes) -> Boxes:
        """Return the boxes whose centres it shows, with corners from 0 to 1 of it."""
        moved = boxes.with_corners(boxes.corners - np.tile(self[:2], 2))
        moved = moved.over(self.width, self.height)
        return moved[(np.abs(moved.centres - 0.5) <= 0.5).all(axis=1)]

    def placed(self, shares: Boxes, width: int, height: int) -> Boxes:
        """Undo `shares`, in a photo of this size. Each box keeps at least a pixel of it."""
        boxes = shares.times(self.width, self.height)
        if self == self.whole(width, height):
            return boxes
        limits = [0, 0, 1, 1], [width - 1, height - 1, width, height]
        return boxes.with_corners((boxes.corners + np.tile(self[:2], 2)).clip(*limits))

    def placed_map(self, cells: Float32Array, width: int, height: int) -> Float32Array:
        """Turn a map of the window into one of the photo, with as many cells and the same sum."""
        if self == self.whole(width, height):
            return cells
        down = _overlaps(len(cells), self.top / height, self.height / height)
        across = _overlaps(len(cells), self.left / width, self.width / width)
        return np.asarray(down @ cells @ across.T, np.float32)


class Frame(NamedTuple):
    """What the face finder made of a photo."""

    window: Window
    faces: int
    face_share: float  # the root of the largest one's area, as a share of the window's side

    @property
    def row(self) -> dict[str, Any]:
        return self.window._asdict() | {"faces": self.faces, "face_share": self.face_share}

    @property
    def array(self) -> Float32Array:
        return np.array(list(self.row.values()), np.float32)

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Frame":
        return cls(Window(*(row[name] for name in Window._fields)), row["faces"], row["face_share"])

    @classmethod
    def from_array(cls, array: Float32Array) -> "Frame":
        *window, faces, share = array.tolist()
        return cls(Window(*map(int, window)), int(faces), share)


def is_grafted(view: int) -> bool:
    """Every other training view has grafts, and is mirrored. View 0 is the plain photo."""
    return view % 2 == 1


def mirrored(shares: Boxes) -> Boxes:
    """Flip boxes, whose corners run from 0 to 1, from left to right."""
    return shares.with_corners(
        shares.corners[:, [2, 1, 0, 3]] * np.array([-1, 1, -1, 1]) + [1, 0, 1, 0]
    )


def mean_token(grid: NDArray[np.float16], is_framed: bool) -> Float32Array:
    """Average a grid for the shift monitor. A face finder's square has the face in its middle, and
    the hair, the clothes and the room around that are no cause for doubt."""
    margin = len(grid) // 4 if is_framed else 0
    middle = slice(margin, len(grid) - margin)
    return np.asarray(grid[middle, middle].mean((0, 1), np.float32))


def _overlaps(cells: int, start: float, length: float) -> Floats:
    """Return the share of each of the window's cells in each of the photo's: (photo's, window's).
    What lies beyond the photo goes to its edge."""
    edges = np.array([-np.inf, *np.arange(1, cells) / cells, np.inf])
    before = (edges[:, None] - start) * cells / length - np.arange(cells)
    return np.asarray(np.diff(before.clip(0, 1), axis=0))
