"""Pascal VOC box files."""

import math
import re
from collections.abc import Container, Mapping
from pathlib import Path
from xml.etree import ElementTree

from acnegrade.cohorts.names import PhotoNames
from acnegrade.cohorts.photos import Photo
from acnegrade.cohorts.text import read_text
from acnegrade.errors import UserError, raise_all
from acnegrade.files import find_files
from acnegrade.store.records import Record


def read_voc_folder(
    folder: Path, photos: Mapping[str, Photo], wanted: Container[str]
) -> dict[str, list[Record]]:
    """The boxes of each wanted photo that has a file named after it."""
    names = PhotoNames(photos)
    files: dict[str, Path] = {}
    boxes, problems = {}, []
    for path in find_files(folder, {".xml"}):
        try:
            photo = names.find(path.relative_to(folder).with_suffix("").as_posix(), str(path))
            if photo is None or photo not in wanted:
                continue
            if files.setdefault(photo, path) != path:
                raise UserError(f"{path}: {photo} already has its boxes in {files[photo]}.")
            boxes[photo] = read_voc(path, photos[photo].width, photos[photo].height)
        except UserError as error:
            problems.append(str(error))
    raise_all(problems)
    if not boxes:
        raise UserError(f"{folder}: holds no .xml file that is named after a listed photo.")
    return boxes


def read_voc(path: Path, width: int, height: int) -> list[Record]:
    try:
        # The text is decoded already, so its declaration has no more to say.
        root = ElementTree.fromstring(re.sub(r"^\s*<\?xml[^>]*\?>", "", read_text(path)))
    except ElementTree.ParseError as error:
        raise UserError(f"{path}: not valid XML ({error}).") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise UserError(f"{path}: not a Pascal VOC file (it starts with <{root.tag}>).")

    # Some tools write no size, or 0.
    stated = [
        _number(root, tag, str(path)) if root.findtext(tag, "").strip() else 0
        for tag in ("size/width", "size/height")
    ]
    if all(stated) and stated != [width, height]:
        raise UserError(
            f"{path}: drawn on an image of {stated[0]:g}×{stated[1]:g}, but the upright photo is "
            f"{width}×{height}. Use the photo that the boxes were drawn on."
        )
    return [
        _box(element, width, height, f"{path}, object {number}")
        for number, element in enumerate(root.iter("object"), start=1)
    ]


def _box(element: ElementTree.Element, width: int, height: int, where: str) -> Record:
    xmin, ymin, xmax, ymax = (
        _number(element, f"bndbox/{corner}", where) for corner in ("xmin", "ymin", "xmax", "ymax")
    )
    # VOC counts pixels from 1 and includes both ends.
    x0, y0, x1, y1 = max(xmin - 1, 0), max(ymin - 1, 0), min(xmax, width), min(ymax, height)
    if x1 <= x0 or y1 <= y0:
        raise UserError(f"{where}: the box has no area inside the photo.")
    lesion_type = element.findtext("name", "").strip()
    return {"x0": x0, "y0": y0, "x1": x1, "y1": y1, "confidence": 1.0, "lesion_type": lesion_type}


def _number(element: ElementTree.Element, tag: str, where: str) -> float:
    text = element.findtext(tag, "").strip()
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UserError(f"{where}: <{tag}> should be a number, but is `{text}`.")
    return value
