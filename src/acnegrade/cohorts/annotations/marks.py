"""What a box file says about one image, in any format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from unicodedata import normalize

from acnegrade.cohorts.annotations.shapes import Corners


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
    failure: str = ""  # why its file cannot be read, which matters only if the image is here
    tool: Literal["CVAT", "Label Studio"] | None = None  # where the file is in its own format
    was_draft: bool = False  # it began as a model's boxes, and a rater has corrected them
    tags: set[str] = field(default_factory=set)  # what is said of the whole image
    marks: list[Mark] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: set[str] = field(default_factory=set)  # what was assumed, told once for all images

    @property
    def is_empty(self) -> bool:
        return not self.marks and not self.problems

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
