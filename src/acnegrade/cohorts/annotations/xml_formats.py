"""The XML formats: Pascal VOC, for one image; and CVAT's own, for many."""

import math
import re
import zlib
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring
from zipfile import BadZipFile, ZipFile

from acnegrade.cohorts.annotations.drafts import CHECKED, NO_LESIONS, DraftName
from acnegrade.cohorts.annotations.marks import (
    TRACKED,
    Annotation,
    Corners,
    bounding_box,
    ellipse_box,
    from_centre,
    from_corner,
    rotated_box,
)
from acnegrade.errors import UserError, first_line
from acnegrade.text import MAX_MEGABYTES, finite_number, plain, read_text


def read_xml(path: Path, name: str) -> list[Annotation]:
    return _parse_xml(read_text(path), path, name)


def read_archive(path: Path, name: str) -> list[Annotation] | None:
    """Drafts as CVAT hands them back. None for any other archive, which may lie unpacked too."""
    try:
        with ZipFile(path) as archive, archive.open("annotations.xml") as file:
            text = file.read(MAX_MEGABYTES * 10**6).decode()
    except KeyError:
        return None
    except (BadZipFile, EOFError, OSError, RuntimeError, zlib.error) as error:
        raise UserError(f"{path}: cannot be unpacked ({first_line(error)}).") from error
    return _parse_xml(text, path, name) if DraftName.within(text) else None


def _parse_xml(text: str, path: Path, name: str) -> list[Annotation]:
    try:
        # The text is decoded already, so its declaration has no more to say.
        root = fromstring(re.sub(r"^\s*<\?xml[^>]*\?>", "", text))
    except ParseError as error:
        raise UserError(f"{path}: not valid XML ({error}).") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
        element.attrib = {key.lower(): value.strip() for key, value in element.items()}
    if root.tag == "annotation":
        return [_read_voc(root, path, name)]
    if root.tag != "annotations":
        raise UserError(f"{path}: neither Pascal VOC nor CVAT's XML (it starts with <{root.tag}>).")
    if root.find("track") is not None:
        raise UserError(f"{path}: is `CVAT for video`. Export the task as `CVAT for images`.")
    return [_read_cvat_image(image, path) for image in root.findall("image")]


def _read_voc(root: Element, path: Path, name: str) -> Annotation:
    width, height = (
        finite_number(root.findtext(tag, "").strip() or 0, f"<{tag}>")
        for tag in ("size/width", "size/height")
    )
    stated = root.findtext("filename", "").strip()
    annotation = Annotation([name], str(path), (width, height), former_name=stated)
    for index, element in enumerate(root.iter("object"), start=1):
        where = f"{path}, object {index}"
        annotation.add(where, partial(_voc_corners, element), element.findtext("name"))
    return annotation


def _voc_corners(element: Element) -> Corners:
    def values(box: str, *tags: str) -> list[float]:
        return [
            finite_number(element.findtext(f"{box}/{t}", "").strip(), f"<{box}/{t}>") for t in tags
        ]

    if element.find("bndbox") is None and element.find("robndbox") is not None:  # roLabelImg
        *box, radians = values("robndbox", "cx", "cy", "w", "h", "angle")
        return rotated_box(from_centre(*box), math.degrees(radians))
    if len(element.findall("bndbox")) > 1:
        raise ValueError("it has several <bndbox>, which may be one lesion or several")
    xmin, ymin, xmax, ymax = values("bndbox", "xmin", "ymin", "xmax", "ymax")
    attributes = {
        plain(attribute.findtext("name", "")): attribute.findtext("value")
        for attribute in element.findall("attributes/attribute")
    }
    if plain(attributes.get("keyframe") or "") == "false":
        raise ValueError(TRACKED)
    angle = finite_number(attributes.get("rotation") or 0, "the attribute `rotation`")
    # VOC counts pixels from 1 and includes both ends. Equal ends are a stray click, not a pixel.
    return rotated_box((xmin - (xmin < xmax), ymin - (ymin < ymax), xmax, ymax), angle)


def _read_cvat_image(image: Element, path: Path) -> Annotation:
    name = image.get("name", "")
    width, height = (finite_number(image.get(key) or 0, f"`{key}`") for key in ("width", "height"))
    annotation = Annotation([name], f"{path}, image {name}", (width, height), tool="CVAT")
    annotation.folder = image.get("subset", "")
    for index, shape in enumerate(image, start=1):
        where, label = f"{annotation.where}, shape {index}", shape.get("label")
        group = shape.get("group_id", "").lstrip("0")  # 0 is no group
        if shape.get("outside") == "1":  # the frame on which a track has ended
            continue
        if shape.tag == "points":  # all the clicks of one go are stored as one shape
            for point in shape.get("points", "").split(";"):
                annotation.add(where, partial(_points_box, point), label, group, is_point=True)
        elif shape.tag == "tag":
            annotation.tags.add(plain(label or ""))
        else:
            annotation.add(where, partial(_cvat_corners, shape), label, group)
    # The export does not hold a job's state. An imported box keeps its source until it is edited.
    is_edited = any(shape.get("source") in ("manual", "semi-auto") for shape in image.iter("box"))
    annotation.submitted = is_edited or bool(annotation.tags & {CHECKED, NO_LESIONS})
    return annotation


def _cvat_corners(shape: Element) -> Corners:
    def values(*keys: str) -> list[float]:
        return [finite_number(shape.get(key, ""), f"`{key}`") for key in keys]

    if shape.get("keyframe") == "0":
        raise ValueError(TRACKED)
    angle = finite_number(shape.get("rotation") or 0, "`rotation`")
    match shape.tag:
        case "box":
            x0, y0, x1, y1 = values("xtl", "ytl", "xbr", "ybr")
            return rotated_box((x0, y0, x1, y1), angle)
        case "ellipse":
            x, y, x_radius, y_radius = values("cx", "cy", "rx", "ry")
            return ellipse_box(x, y, x_radius, y_radius, angle)
        case "mask":
            return from_corner(*values("left", "top", "width", "height"))
        case "polygon" | "polyline":
            return _points_box(shape.get("points", ""))
    raise ValueError(f"it is a <{shape.tag}>, which is not read")


def _points_box(text: str) -> Corners:
    return bounding_box([finite_number(value, "`points`") for value in re.split("[,;]", text)])
