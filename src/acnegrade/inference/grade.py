"""What a user is told of one photo or visit."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from acnegrade.errors import NOTICE
from acnegrade.features.regions import RegionMap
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
    region: str | None = None  # of the face, or `outside`; None where that is not known
    counted: bool = True  # in its photo's count

    @property
    def centre(self) -> tuple[float, float]:
        return (self.x0 + self.x1) / 2, (self.y0 + self.y1) / 2

    def placed(self, regions: RegionMap | None) -> "Box":
        """Say in which region it lies, and whether it counts there."""
        if regions is None:
            return self
        [region], [counted] = regions.at(self.centre), regions.counts(self.centre).tolist()
        return self._replace(region=region, counted=counted)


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
    region_counts: dict[str, int] = field(default_factory=dict)  # of the regions that are in sight
    coverage: str | None = None  # of the count: whole face, part of the face or sum of views
    boxes: tuple[Box, ...] = field(default=(), repr=False)
    regions: dict[str, Any] | None = field(default=None, repr=False)  # as `RegionMap.to_json` has
    # Only the Python API fills these. Like the rest, they are plain values that JSON can hold.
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
    typed = zip(rows, shown.boxes.lesion_type, strict=True)
    return tuple(Box(*row, name).placed(shown.regions) for row, name in typed)  # type: ignore[call-arg]
