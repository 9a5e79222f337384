"""What is said of one photo or visit, and where the lesions behind it lie."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from acnegrade.dtypes import Floats
from acnegrade.errors import NOTICE
from acnegrade.methods.prediction import Prediction

# MERGED grading.grade: What is said of one photo, or of one visit.


class Box(NamedTuple):
    """A lesion's box, in pixels of the upright photo."""

    x0: float
    y0: float
    x1: float
    y1: float
    confidence: float
    lesion_type: str | None


@dataclass(frozen=True)
class Grade:
    image: str
    status: str  # graded, deferred, retake or unreadable
    grade: str | None  # None for the last two
    probabilities: dict[str, float]
    count: int | None
    plausible: tuple[str, ...]
    gate: float | None
    flags: tuple[str, ...]
    reason: str  # why it is not simply graded
    route: str  # retake, skin_care or clinician
    message: str
    wording: str  # fixed, or language_model
    notice: str = NOTICE
    score: float | None = None  # of severity, in no unit, from a model that learnt no counts
    typed_counts: dict[str, int] = field(default_factory=dict)  # they add up to the count
    # Only the Python API fills these. Like the rest, they are plain values that JSON can hold.
    boxes: tuple[Box, ...] = field(default=(), repr=False)
    map: list[list[float]] | None = field(default=None, repr=False)  # rows of lesions per cell
    columns: dict[str, str] = field(default_factory=dict, repr=False)  # of the table's row
    visit: "Grade | None" = field(default=None, repr=False)  # from all the views of its visit


# MERGED grading.evidence: Where a bundle saw lesions in one photo, from the predictions of its folds.


def middle_fold(predictions: Sequence[Prediction]) -> Prediction:
    """Of an ensemble, the fold whose count is the middle one shows its boxes."""
    return sorted(predictions, key=lambda prediction: len(prediction.boxes or ()))[
        len(predictions) // 2
    ]


def boxes_in(predictions: Sequence[Prediction]) -> tuple[Box, ...]:
    """None from a model that learnt only grades, whose peaks would pass for a count of lesions."""
    if not predictions or predictions[0].learnt == "grades":
        return ()
    if not (boxes := middle_fold(predictions).boxes):
        return ()
    rows = zip(boxes.rows.astype(float).round(3).tolist(), boxes.lesion_type, strict=True)
    return tuple(Box._make([*row, name]) for row, name in rows)


def map_in(predictions: Sequence[Prediction]) -> Floats | None:
    maps = [prediction.density for prediction in predictions if prediction.density is not None]
    return np.mean(maps, axis=0) if maps else None
