"""What a box file says about one image, and the upright box around each shape that it can hold.

Angles are in degrees, clockwise.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from unicodedata import normalize

Corners = tuple[float, float, float, float]

RATER_KEYS = ("rater", "annotator", "rater_id", "annotator_id", "labeler", "labeller", "reader")
ONE_RATER = "a file can hold only one rater's boxes. Give each of the cohort's `raters` a file."
# CVAT repeats a box that was drawn in its Track mode on every later photo of the task.
TRACKED = "CVAT copied it from another photo, where it was drawn as a track and not as a shape"


def from_centre(x: float, y: float, width: float, height: float) -> Corners:
    return bounding_box([x - width / 2, y - height / 2, x + width / 2, y + height / 2])


def from_corner(x: float, y: float, width: float, height: float) -> Corners:
    """A box that was dragged up or to the left has a negative size."""
    return bounding_box([x, y, x + width, y + height])


def bounding_box(values: Sequence[float]) -> Corners:
    """The box around the points x, y, x, y, ..."""
    if len(values) < 2 or len(values) % 2:
        raise ValueError("expected points, each with an x and a y")
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])


def rotated_box(box: Corners, angle: float, pivot: tuple[float, float] | None = None) -> Corners:
    """A rectangle that was turned about `pivot`, or else about its centre."""
    if not angle:
        return box
    x0, y0, x1, y1 = box
    px, py = pivot or centre(box)
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    offsets = [(x - px, y - py) for x in (x0, x1) for y in (y0, y1)]
    points = [(px + x * cos - y * sin, py + x * sin + y * cos) for x, y in offsets]
    return bounding_box([value for point in points for value in point])


def ellipse_box(x: float, y: float, x_radius: float, y_radius: float, angle: float) -> Corners:
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    across = math.hypot(x_radius * cos, y_radius * sin)
    down = math.hypot(x_radius * sin, y_radius * cos)
    return from_centre(x, y, 2 * across, 2 * down)


def centre(box: Corners) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def area(box: Corners) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def contains_point(box: Corners, x: float, y: float) -> bool:
    return box[0] <= x <= box[2] and box[1] <= y <= box[3]


class Mark(NamedTuple):
    where: str
    corners: Corners
    lesion_type: str
    group: object = None  # what the parts of one lesion share
    is_point: bool = False


@dataclass
class Annotation:
    names: list[str]  # what the image is called, the most telling name first
    where: str
    size: tuple[float, float] | None = None  # the width and height that the file states
    relative: bool = False  # the corners run from 0 to 1
    converted: bool = False  # the corners were percentages, and are now pixels
    former_name: str = ""  # often out of date, so it counts only where `names` match nothing
    folder: str = ""  # of its file or subset, which tells apart photos of one name
    source: str = ""  # the file or folder of boxes that the cohort names
    failure: str = ""  # why its file cannot be read, which matters only if the image is here
    tool: Literal["CVAT", "Label Studio"] | None = None  # where the file is in its own format
    was_draft: bool = False  # it began as a model's boxes, and a rater has checked them
    submitted: bool = False  # the file shows that a person finished this image
    by_model: bool = False  # the file shows that these are a model's boxes, which nobody opened
    tags: set[str] = field(default_factory=set)  # what is said of the whole image, in lower case
    marks: list[Mark] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: set[str] = field(default_factory=set)  # what was assumed, told once for all images

    @property
    def is_empty(self) -> bool:
        return not self.marks and not self.problems

    def state_size(self, size: tuple[float, float]) -> None:
        """Take the image's size from one of its marks, which must all agree on it."""
        if self.size and size != self.size:
            sizes = " and ".join(f"{width:g}×{height:g}" for width, height in (self.size, size))
            self.failure = f"{self.where}: its boxes were drawn on different images, of {sizes}."
        self.size = size

    def add(
        self,
        where: str,
        corners: Callable[[], Corners],
        lesion_type: object,
        group: object = None,
        is_point: bool = False,
    ) -> None:
        """Add a mark or, if its corners cannot be read, the problem."""
        name = normalize("NFC", str(lesion_type or "").strip())
        try:
            self.marks.append(Mark(where, corners(), name, group, is_point))
        except ValueError as error:
            self.problems.append(f"{where}: {error}.")
