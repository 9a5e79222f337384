"""What a user is told of one photo or visit."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from acnegrade.errors import NOTICE
from acnegrade.inference.guards import GuardedPrediction

STATES = ("new", "persisting", "resolved")


class Box(NamedTuple):
    """A lesion's box, in pixels of the upright photo."""

    x0: float
    y0: float
    x1: float
    y1: float
    confidence: float | None  # None for a lesion that is carried over from an earlier visit
    lesion_type: str | None


class Lesion(NamedTuple):
    """A lesion at one visit, as a row of lesions.csv has it."""

    box: Box
    lesion: str | None = None  # its id, which is the same at all visits
    state: str | None = None  # one of `STATES`, or None if its skin was not seen both times
    likely_mole_or_scar: bool | None = None


@dataclass(frozen=True)
class Grade:
    """The result for a photo or a visit, with the columns of grades.csv as its fields."""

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
    lesions: tuple[Lesion, ...] = field(default=(), repr=False)  # if they were followed
    state_counts: dict[str, int] = field(default_factory=dict, repr=False)  # of a visit's lesions
    bundle: str = field(default="", repr=False)  # as `Bundle.provenance` names it


class GradedPhoto(NamedTuple):
    """A photo's grade beside the prediction behind it, for what needs the evidence too."""

    path: Path
    guarded: GuardedPrediction
    grade: Grade


def to_boxes(guarded: GuardedPrediction) -> tuple[Box, ...]:
    """List the lesions. The peaks of a model that learnt only grades would pass for a count of
    lesions, so it lists none."""
    if not guarded.predictions:
        return ()
    shown = guarded.median_fold
    if shown.learnt == "grades" or not shown.boxes:
        return ()
    rows = shown.boxes.rows.astype(float).round(3).tolist()
    return tuple(Box._make([*row, n]) for row, n in zip(rows, shown.boxes.lesion_type, strict=True))
