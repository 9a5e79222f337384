"""YOLO: a text file for each image, with a class number and relative coordinates on each line.

The coordinates are a box, a box with keypoints, or an outline, and a detector adds its confidence
and a track id. Nothing in the file says which.
"""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import yaml

from acnegrade.cohorts.annotations.marks import Annotation
from acnegrade.cohorts.annotations.shapes import Corners, area, around, centre, enclosing, holds
from acnegrade.config.files import refuse_repeated_keys
from acnegrade.errors import UserError, first_line
from acnegrade.files import CLASS_FILES
from acnegrade.sheets.text import decimal_number, normalise_name, number, read_text, whole_number

AS_BOXES = (
    "the first four coordinates of a line were read as its box, and the rest as keypoints, a "
    "confidence or a track id, which are not used"
)
AS_OUTLINES = (
    "lines of more than five coordinates were read as outlines (if they are boxes with keypoints, "
    "state `kpt_shape` in data.yaml)"
)


@dataclass(frozen=True)
class Classes:
    path: Path | None = None
    names: dict[int, str] = field(default_factory=dict)
    has_keypoints: bool = False

    def name_of(self, cell: str, where: str) -> str:
        kind = whole_number(cell)
        if self.names and kind not in self.names and decimal_number(cell) is not None:
            raise UserError(
                f"{where}: uses the class {cell}, but {self.path} names only the classes up to "
                f"{max(self.names)}, so none of its names can be trusted. labelImg overwrites that "
                "file. List all classes in it, in their first order."
            )
        return cell if kind is None else self.names.get(kind, str(kind))


def read_classes(path: Path | None) -> Classes:
    if path is None:
        return Classes()
    classes = _read_list(path)
    for other in (path.with_name(name) for name in CLASS_FILES):
        names = _read_list(other).names if other != path and other.is_file() else {}
        for kind in sorted(names.keys() & classes.names.keys()):
            if normalise_name(names[kind]) != normalise_name(classes.names[kind]):
                raise UserError(
                    f"{path}: names the class {kind} `{classes.names[kind]}`, but {other.name} "
                    f"beside it says `{names[kind]}`. Remove the one that is out of date."
                )
    return classes


def _read_list(path: Path) -> Classes:
    text = read_text(path)
    if path.suffix not in (".yaml", ".yml"):
        return Classes(path, dict(enumerate(filter(None, map(str.strip, text.splitlines())))))
    refuse_repeated_keys(path, text)
    try:
        content = yaml.load(text, yaml.BaseLoader)
        names = content["names"]
        if isinstance(names, str):
            raise TypeError("it is no list")
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return Classes(path, {int(i): str(name) for i, name in pairs}, "kpt_shape" in content)
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path}: has no readable `names` ({first_line(error)}).") from error


def read_yolo(path: Path, name: str, classes: Classes) -> Annotation:
    annotation = Annotation([name], str(path), relative=True)
    lines = [line.split() for line in read_text(path).splitlines()]
    # One clear line speaks for all of its length, since those at the photo's edge can be unclear.
    boxed = {len(cells) for cells in lines if classes.has_keypoints or _starts_with_box(cells[1:])}
    for index, cells in enumerate(lines, start=1):
        if cells:
            where, is_box = f"{path}, line {index}", len(cells) in boxed
            lesion_type = classes.name_of(cells[0], where)
            annotation.add(where, partial(_corners, cells[1:], is_box), lesion_type)
            if len(cells) > 5:
                annotation.notes.add(AS_BOXES if is_box else AS_OUTLINES)
    return annotation


def _corners(cells: list[str], is_box: bool) -> Corners:
    values = [number(cell, "each coordinate") for cell in cells]
    if len(values) < 4:
        raise ValueError("expected a class, the centre's x and y, a width and a height")
    values = values[:4] if is_box else _outline(values)
    if max(values) > 2:
        raise ValueError("YOLO's coordinates run from 0 to 1, and these seem to be pixels")
    return around(*values) if is_box else enclosing(values)


def _starts_with_box(cells: list[str]) -> bool:
    values = [decimal_number(cell) or 0 for cell in cells]
    if len(values) < 6:
        return True
    x, y, width, height, *rest = values
    is_tracked = len(rest) == 2 and _is_track_id(rest[1])
    visibilities = set(rest[2::3])
    if (is_tracked and rest[1] > 1) or (2 in visibilities and visibilities <= {0, 1, 2}):
        return True  # no outline holds such a number
    # A width and a height, taken for a point, lie far from the lesion and blow up its outline.
    if width * height >= area(enclosing(values[:6])):
        return False
    return is_tracked or _are_keypoints(rest, around(x, y, 2 * width, 2 * height))


def _are_keypoints(values: list[float], near: Corners) -> bool:
    """Each has two or three numbers, and is 0, 0 if it is not marked. Two more may follow."""
    return any(
        all(
            holds(near, x, y) or x == y == 0
            for x, y in zip(values[:end:step], values[1:end:step], strict=True)
        )
        for step in (2, 3)
        for end in range(len(values) - 2, len(values) + 1)
        if end > 0 and end % step == 0
    )


def _outline(values: list[float]) -> list[float]:
    """Without a confidence and a track id."""
    if len(values) % 2:
        return values[:-1]
    *points, confidence, last = values
    if len(points) < 6 or not _is_track_id(last):
        return values
    # A last 1 can also be a point on the lower edge, which then lies near the other points.
    x0, y0, x1, y1 = box = enclosing(points)
    reach = 5 * max(x1 - x0, y1 - y0)
    is_point = last == 1 and holds(around(*centre(box), reach, reach), confidence, last)
    return values if is_point else points


def _is_track_id(value: float) -> bool:
    return value >= 1 and value % 1 == 0
