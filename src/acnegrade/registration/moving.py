"""Boxes under a homography."""

from collections.abc import Sequence

import numpy as np

from acnegrade.geometry.homography import Matrix, warped
from acnegrade.store.records import Record


def moved_boxes(boxes: Sequence[Record], matrix: Matrix, width: int, height: int) -> list[Record]:
    """Each box's four corners are warped, enclosed and clipped. One off the photo is lost."""
    moved = []
    for box in boxes:
        corners = np.array([(box[x], box[y]) for x in ("x0", "x1") for y in ("y0", "y1")])
        # Boxes count from a pixel's edge, and the homography from its middle.
        points = (warped(corners - 0.5, matrix) + 0.5).clip(0, (width, height))
        (x0, y0), (x1, y1) = points.min(axis=0), points.max(axis=0)
        if x1 > x0 and y1 > y0:
            moved.append({**box, "x0": x0, "y0": y0, "x1": x1, "y1": y1})
    return moved
