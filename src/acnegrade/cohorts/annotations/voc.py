"""Pascal VOC: an XML file for each image."""

import re
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from acnegrade.cohorts.annotations.marks import Annotation, Corners
from acnegrade.errors import UserError
from acnegrade.sheets.text import number, read_text


def read_voc(path: Path, name: str) -> Annotation:
    try:
        # The text is decoded already, so its declaration has no more to say.
        root = ElementTree.fromstring(re.sub(r"^\s*<\?xml[^>]*\?>", "", read_text(path)))
    except ElementTree.ParseError as error:
        raise UserError(f"{path}: not valid XML ({error}).") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise UserError(f"{path}: not a Pascal VOC file (it starts with <{root.tag}>).")
    width, height = (
        number(root.findtext(tag, "").strip() or 0, f"<{tag}>")
        for tag in ("size/width", "size/height")
    )
    annotation = Annotation([name], str(path), (width, height))
    for index, element in enumerate(root.iter("object"), start=1):
        where = f"{path}, object {index}"
        annotation.add(where, partial(_corners, element), element.findtext("name"))
    return annotation


def _corners(element: ElementTree.Element) -> Corners:
    xmin, ymin, xmax, ymax = (
        number(element.findtext(f"bndbox/{corner}", "").strip(), f"<bndbox/{corner}>")
        for corner in ("xmin", "ymin", "xmax", "ymax")
    )
    # VOC counts pixels from 1 and includes both ends. Equal ends are a stray click, not a pixel.
    return xmin - (xmin < xmax), ymin - (ymin < ymax), xmax, ymax
