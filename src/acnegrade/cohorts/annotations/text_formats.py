"""Box files in plain text: a table with a row for each box, and YOLO's file for each image."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import yaml

from acnegrade.cohorts.annotations.json_formats import STATED_SIZE, region_corners
from acnegrade.cohorts.annotations.marks import (
    RATER_KEYS,
    Annotation,
    Corners,
    area,
    bounding_box,
    centre,
    contains_point,
    from_centre,
    from_corner,
)
from acnegrade.cohorts.discovery import CLASS_FILES
from acnegrade.errors import Remarks, UserError, first_line
from acnegrade.settings import refuse_repeated_keys
from acnegrade.store.sheet import Row, read_sheet
from acnegrade.text import (
    decimal_number,
    finite_number,
    identifier,
    is_given,
    normalise_name,
    plain,
    read_text,
    whole_number,
)

IMAGE = ("image", "photo", "filename", "file_name", "file")
FOLDER = ("folder", "directory", "subset", "split")
PART = ("frame", "tile")
LESION_TYPE = ("lesion_type", "class", "label", "type", "rectanglelabels")
CORNERS = (
    ("x0", "y0", "x1", "y1"),
    ("x1", "y1", "x2", "y2"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("x_min", "y_min", "x_max", "y_max"),
)
CORNER_AND_SIZE = (("x", "y", "width", "height"), ("x", "y", "w", "h"))
ANGLES = ("rotation", "angle")
UNITS = {
    True: "the boxes were read in percentages of `original_width` and `original_height`",
    False: "the boxes were read in pixels, and not as percentages, since a value is above 100",
}

AS_BOXES = (
    "the first four coordinates of a line were read as its box, and the rest as keypoints, a "
    "confidence or a track id, which are not used"
)
AS_OUTLINES = (
    "lines of more than five coordinates were read as outlines (if they are boxes with keypoints, "
    "state `kpt_shape` in data.yaml)"
)


def read_box_sheet(path: Path, remarks: Remarks) -> list[Annotation]:
    forms = (*CORNERS, *CORNER_AND_SIZE)
    known = {*IMAGE, *LESION_TYPE, *(name for form in forms for name in form)}
    sheet = read_sheet(path, known)
    remarks.found += sheet.remarks
    image, kind, folder = (
        next((name for name in names if name in sheet), "")
        for names in (IMAGE, LESION_TYPE, FOLDER)
    )
    form = next((form for form in forms if all(name in sheet for name in form)), None)
    if not image or form is None:
        raise UserError(
            f"{path}: expected columns image, and xmin, ymin, xmax, ymax or x, y, width, height."
            " From VIA, export COCO, and from Label Studio, JSON."
        )
    sizes = [("image_width", "image_height"), *([("width", "height")] if form in CORNERS else [])]
    stated = next((names for names in sizes if all(name in sheet for name in names)), None)
    # Label Studio's columns, and so perhaps its unit.
    could_be_percent = form in CORNER_AND_SIZE and all(name in sheet for name in STATED_SIZE)
    values = (decimal_number(row[column]) or 0 for row in sheet.rows for column in form)
    if in_percent := could_be_percent and all(value <= 100 for value in values):
        stated = STATED_SIZE
    images: dict[tuple[str, ...], Annotation] = {}
    for row in sheet.rows:
        name = identifier(row[image])
        if not name or row.overflows:
            cause = "has more cells than the header" if name else f"`{image}` is empty"
            remarks.add("problem", f"{cause}.", at=row.where)
            continue
        # Rows of one name that differ in these are not one set of boxes, and must not add up.
        apart = {column: row[column] for column in (*FOLDER, *PART, *RATER_KEYS) if row[column]}
        where = str(row.where) + "".join(f", {column} {value}" for column, value in apart.items())
        new = Annotation([name], where, converted=in_percent, folder=row[folder])
        annotation = images.setdefault((name, *map(plain, apart.values())), new)
        if stated and all(row[column] for column in stated):
            width, height = (
                finite_number(row[column], f"`{column}` of {name}") for column in stated
            )
            annotation.state_size((width, height))
        if any(is_given(row[column]) for column in form):  # a row with no corners: no lesions
            corners = partial(_from_percentages if in_percent else _row_corners, row, form)
            annotation.add(str(row.where), corners, row[kind])
            if could_be_percent:
                annotation.notes.add(UNITS[in_percent])
    return list(images.values())


def _from_percentages(row: Row, form: tuple[str, ...]) -> Corners:
    region = {key: row[column] for key, column in zip(CORNER_AND_SIZE[0], form, strict=True)}
    return region_corners(region | {key: row[key] for key in (*STATED_SIZE, "rotation")})


def _row_corners(row: Row, form: tuple[str, ...]) -> Corners:
    if any(decimal_number(row[column]) for column in ANGLES):
        raise ValueError("the box has a rotation, and a table does not say about which point")
    x0, y0, right, down = (finite_number(row[column], f"`{column}`") for column in form)
    return (x0, y0, right, down) if form in CORNERS else from_corner(x0, y0, right, down)


@dataclass(frozen=True)
class YoloClasses:
    path: Path | None = None
    names: dict[int, str] = field(default_factory=dict)
    has_keypoints: bool = False

    def class_name(self, cell: str, where: str) -> str:
        kind = whole_number(cell)
        if self.names and kind not in self.names and decimal_number(cell) is not None:
            raise UserError(
                f"{where}: uses the class {cell}, but {self.path} names only the classes up to "
                f"{max(self.names)}, so none of its names can be trusted. labelImg overwrites that "
                "file. List all classes in it, in their first order."
            )
        return cell if kind is None else self.names.get(kind, str(kind))


def read_yolo_classes(path: Path | None) -> YoloClasses:
    if path is None:
        return YoloClasses()
    classes = _read_class_file(path)
    for other in (path.with_name(name) for name in CLASS_FILES):
        names = _read_class_file(other).names if other != path and other.is_file() else {}
        for kind in sorted(names.keys() & classes.names.keys()):
            if normalise_name(names[kind]) != normalise_name(classes.names[kind]):
                raise UserError(
                    f"{path}: names the class {kind} `{classes.names[kind]}`, but {other.name} "
                    f"beside it says `{names[kind]}`. Remove the one that is out of date."
                )
    return classes


def _read_class_file(path: Path) -> YoloClasses:
    text = read_text(path)
    if path.suffix not in (".yaml", ".yml"):
        return YoloClasses(path, dict(enumerate(filter(None, map(str.strip, text.splitlines())))))
    refuse_repeated_keys(path, text)
    try:
        content = yaml.load(text, yaml.BaseLoader)
        names = content["names"]
        if isinstance(names, str):
            raise TypeError("it is no list")
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return YoloClasses(path, {int(i): str(name) for i, name in pairs}, "kpt_shape" in content)
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path}: has no readable `names` ({first_line(error)}).") from error


def read_yolo(path: Path, name: str, classes: YoloClasses) -> Annotation:
    """Each line is a box, a box with keypoints, or an outline, and a detector adds its confidence
    and a track id. Nothing in the file says which."""
    annotation = Annotation([name], str(path), relative=True)
    lines = [line.split() for line in read_text(path).splitlines()]
    # One clear line speaks for all of its length, since those at the photo's edge can be unclear.
    boxed = {len(cells) for cells in lines if classes.has_keypoints or _starts_with_box(cells[1:])}
    for index, cells in enumerate(lines, start=1):
        if cells:
            where, is_box = f"{path}, line {index}", len(cells) in boxed
            lesion_type = classes.class_name(cells[0], where)
            annotation.add(where, partial(_yolo_corners, cells[1:], is_box), lesion_type)
            if len(cells) > 5:
                annotation.notes.add(AS_BOXES if is_box else AS_OUTLINES)
    return annotation


def _yolo_corners(cells: list[str], is_box: bool) -> Corners:
    values = [finite_number(cell, "each coordinate") for cell in cells]
    if len(values) < 4:
        raise ValueError("expected a class, the centre's x and y, a width and a height")
    values = values[:4] if is_box else _outline(values)
    if max(values) > 2:
        raise ValueError("YOLO's coordinates run from 0 to 1, and these seem to be pixels")
    return from_centre(*values) if is_box else bounding_box(values)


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
    if width * height >= area(bounding_box(values[:6])):
        return False
    return is_tracked or _are_keypoints(rest, from_centre(x, y, 2 * width, 2 * height))


def _are_keypoints(values: list[float], near: Corners) -> bool:
    """Each has two or three numbers, and is 0, 0 if it is not marked. Two more may follow."""
    return any(
        all(
            contains_point(near, x, y) or x == y == 0
            for x, y in zip(values[:end:step], values[1:end:step], strict=True)
        )
        for step in (2, 3)
        for end in range(len(values) - 2, len(values) + 1)
        if end > 0 and end % step == 0
    )


def _outline(values: list[float]) -> list[float]:
    """Return an outline's points, without a confidence and a track id."""
    if len(values) % 2:
        return values[:-1]
    *points, confidence, last = values
    if len(points) < 6 or not _is_track_id(last):
        return values
    # A last 1 can also be a point on the lower edge, which then lies near the other points.
    x0, y0, x1, y1 = box = bounding_box(points)
    reach = 5 * max(x1 - x0, y1 - y0)
    is_point = last == 1 and contains_point(
        from_centre(*centre(box), reach, reach), confidence, last
    )
    return values if is_point else points


def _is_track_id(value: float) -> bool:
    return value >= 1 and value % 1 == 0
