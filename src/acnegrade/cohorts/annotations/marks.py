"""What a box file says about one image, in any format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

Corners = tuple[float, float, float, float]


class Mark(NamedTuple):
    where: str
    corners: Corners
    lesion_type: str


@dataclass
class Annotation:
    names: list[str]  # what the image is called, the most telling name first
    where: str
    size: tuple[float, float] | None = None  # the width and height that the file states
    relative: bool = False  # the corners run from 0 to 1
    marks: list[Mark] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def add(self, where: str, corners: Callable[[], Corners], lesion_type: object) -> None:
        """Add a box or, if its corners cannot be read, the problem."""
        try:
            self.marks.append(Mark(where, corners(), str(lesion_type or "").strip()))
        except ValueError as error:
            self.problems.append(f"{where}: {error}.")


def around(x: float, y: float, width: float, height: float) -> Corners:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def enclosing(values: Sequence[float]) -> Corners:
    """The box around the points x, y, x, y, ..."""
    if len(values) < 2 or len(values) % 2:
        raise ValueError("expected points, each with an x and a y")
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
