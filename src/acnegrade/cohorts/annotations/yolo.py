"""YOLO: a text file for each image, with a class number and relative coordinates on each line."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import yaml

from acnegrade.cohorts.annotations.marks import Annotation, Corners, around, enclosing
from acnegrade.errors import UserError, first_line
from acnegrade.sheets.text import number, read_text, whole_number


def read_yolo(path: Path, name: str, classes: Mapping[int, str]) -> Annotation:
    annotation = Annotation([name], str(path), relative=True)
    for index, line in enumerate(read_text(path).splitlines(), start=1):
        if cells := line.split():
            kind = whole_number(cells[0])
            lesion_type = cells[0] if kind is None else classes.get(kind, str(kind))
            annotation.add(f"{path}, line {index}", partial(_corners, cells[1:]), lesion_type)
    return annotation


def _corners(cells: list[str]) -> Corners:
    values = [number(cell, "each coordinate") for cell in cells]
    if len(values) < 4:
        raise ValueError("expected a class, the centre's x and y, a width and a height")
    if max(values) > 2:
        raise ValueError("YOLO's coordinates run from 0 to 1, and these seem to be pixels")
    # A fifth number is a confidence; more are a polygon.
    return around(*values[:4]) if len(values) < 6 else enclosing(values)


def read_classes(path: Path | None) -> dict[int, str]:
    if path is None:
        return {}
    text = read_text(path)
    if path.suffix != ".yaml":
        return dict(enumerate(line.strip() for line in text.splitlines() if line.strip()))
    try:
        names = yaml.load(text, yaml.BaseLoader)["names"]
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(index): str(name) for index, name in pairs}
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path}: has no readable `names` ({first_line(error)}).") from error
