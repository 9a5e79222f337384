"""The part of a photo that an encoder sees, and the way from it back to the photo."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from acnegrade.boxes import Boxes
from acnegrade.dtypes import Floats, Singles

GREY = (128, 128, 128)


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
        """As near to the centre as it can be while it shows the most of a photo of this size."""
        side, size = max(1, round(side)), np.array([width, height])
        corner = np.where(side >= size, (size - side) / 2, (centre - side / 2).clip(0, size - side))
        return cls(round(corner[0]), round(corner[1]), side, side)

    def cut(self, image: Image.Image, side: int) -> Image.Image:
        """As a square of this side."""
        corner, size = np.array(self[:2]), np.array(self[2:])
        near, far = corner.clip(min=0), (corner + size).clip(max=image.size)
        start, end = (np.rint((edge - corner) * side / size).astype(int) for edge in (near, far))
        width, height = (end - start).clip(min=1).tolist()
        shown = image.resize((width, height), Image.Resampling.BICUBIC, (*near, *far))
        square = Image.new("RGB", (side, side), GREY)
        square.paste(shown, tuple(start.tolist()))
        return square

    def shares(self, boxes: Boxes) -> Boxes:
        """Those whose centres it shows, with corners from 0 to 1 of it."""
        moved = boxes.at(boxes.corners - np.tile(self[:2], 2)).over(self.width, self.height)
        return moved[(np.abs(moved.centres - 0.5) <= 0.5).all(axis=1)]

    def placed(self, shares: Boxes, width: int, height: int) -> Boxes:
        """The opposite, in a photo of this size. Each box keeps at least a pixel of it."""
        boxes = shares.times(self.width, self.height)
        if self == self.whole(width, height):
            return boxes
        corners = boxes.corners + np.tile(self[:2], 2)
        return boxes.at(corners.clip([0, 0, 1, 1], [width - 1, height - 1, width, height]))

    def placed_map(self, cells: Singles, width: int, height: int) -> Singles:
        """A map of the window as a map of the whole photo, with as many cells and the same sum."""
        if self == self.whole(width, height):
            return cells
        down = _overlaps(len(cells), self.top / height, self.height / height)
        across = _overlaps(len(cells), self.left / width, self.width / width)
        return np.asarray(down @ cells @ across.T, np.float32)


def _overlaps(cells: int, start: float, length: float) -> Floats:
    """The share of each of the window's cells that lies in each of the photo's: (photo's, window's).
    What lies beyond the photo goes to its edge."""
    edges = np.array([-np.inf, *np.arange(1, cells) / cells, np.inf])
    before = (edges[:, None] - start) * cells / length - np.arange(cells)
    return np.asarray(np.diff(before.clip(0, 1), axis=0))
