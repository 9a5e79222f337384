"""A table with a row for each box."""

from functools import partial
from pathlib import Path

from acnegrade.cohorts.annotations.label_studio import STATED_SIZE, region_corners
from acnegrade.cohorts.annotations.marks import RATER_KEYS, Annotation
from acnegrade.cohorts.annotations.shapes import Corners, from_corner
from acnegrade.cohorts.listing import Remarks
from acnegrade.errors import UserError
from acnegrade.sheets.sheet import Row, read_sheet
from acnegrade.sheets.text import decimal_number, identifier, is_given, number, plain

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


def read_box_sheet(path: Path, remarks: Remarks) -> list[Annotation]:
    forms = (*CORNERS, *CORNER_AND_SIZE)
    known = {*IMAGE, *LESION_TYPE, *(name for form in forms for name in form)}
    sheet = read_sheet(path, known)
    remarks.notices += sheet.notices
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
            remarks.problems.append(f"{row.where}: {cause}.")
            continue
        # Rows of one name that differ in these are not one set of boxes, and must not add up.
        apart = {column: row[column] for column in (*FOLDER, *PART, *RATER_KEYS) if row[column]}
        where = row.where + "".join(f", {column} {value}" for column, value in apart.items())
        new = Annotation([name], where, converted=in_percent, folder=row[folder])
        annotation = images.setdefault((name, *map(plain, apart.values())), new)
        if stated and all(row[column] for column in stated):
            width, height = (number(row[column], f"`{column}` of {name}") for column in stated)
            annotation.state_size((width, height))
        if any(is_given(row[column]) for column in form):  # a row with no corners: no lesions
            corners = partial(_from_percentages if in_percent else _corners, row, form)
            annotation.add(row.where, corners, row[kind])
            if could_be_percent:
                annotation.notes.add(UNITS[in_percent])
    return list(images.values())


def _from_percentages(row: Row, form: tuple[str, ...]) -> Corners:
    region = {key: row[column] for key, column in zip(CORNER_AND_SIZE[0], form, strict=True)}
    return region_corners(region | {key: row[key] for key in (*STATED_SIZE, "rotation")})


def _corners(row: Row, form: tuple[str, ...]) -> Corners:
    if any(decimal_number(row[column]) for column in ANGLES):
        raise ValueError("the box has a rotation, and a table does not say about which point")
    x0, y0, right, down = (number(row[column], f"`{column}`") for column in form)
    return (x0, y0, right, down) if form in CORNERS else from_corner(x0, y0, right, down)
