"""One photo's boxes, from a detector or a rater alike."""

import numpy as np
from numpy.typing import NDArray

# (boxes, 5): x0, y0, x1, y1 in pixels of the upright photo, and the confidence.
Boxes = NDArray[np.float32]


def as_boxes(rows: object) -> Boxes:
    return np.asarray(rows, dtype=np.float32).reshape(-1, 5)


def centres(boxes: Boxes) -> NDArray[np.float32]:
    return (boxes[:, :2] + boxes[:, 2:4]) / np.float32(2)


def sizes(boxes: Boxes) -> NDArray[np.float32]:
    return boxes[:, 2:4] - boxes[:, :2]


def typical_side(boxes: Boxes) -> float:
    """The median side of a square of each box's area. NaN for no boxes."""
    return float(np.median(np.sqrt(sizes(boxes).prod(axis=1)))) if len(boxes) else float("nan")


def ranked(boxes: Boxes, confidence: float) -> Boxes:
    """The boxes at or above a confidence, most confident first.

    Ties go to the larger box and then by position, so the order in a file never matters.
    """
    kept = boxes[boxes[:, 4] >= np.float32(confidence)]
    x0, y0, x1, y1, score = kept.T
    return kept[np.lexsort((y1, x1, y0, x0, -sizes(kept).prod(axis=1), -score))]


def iou(first: Boxes, second: Boxes) -> NDArray[np.float32]:
    """Intersection over union of every pair: (first, second)."""
    near = np.maximum(first[:, None, :2], second[None, :, :2])
    far = np.minimum(first[:, None, 2:4], second[None, :, 2:4])
    shared = (far - near).clip(min=0).prod(axis=2)
    union = sizes(first).prod(axis=1)[:, None] + sizes(second).prod(axis=1) - shared
    return np.asarray(shared / union, dtype=np.float32)
