"""The JSON formats: COCO and its kin with circles, for many images; and LabelMe, for one."""

import json
import math
from functools import partial
from pathlib import Path

from acnegrade.cohorts.annotations.json_values import (
    Entry,
    entries,
    in_lower_case,
    numbers,
    part,
    read_id,
    read_points,
    read_size,
)
from acnegrade.cohorts.annotations.label_studio import is_task, read_tasks
from acnegrade.cohorts.annotations.marks import ONE_RATER, RATER_KEYS, TRACKED, Annotation
from acnegrade.cohorts.annotations.shapes import Corners, around, enclosing, from_corner, turned
from acnegrade.errors import UserError, first_line
from acnegrade.sheets.text import number, read_text


def read_json(path: Path, name: str) -> list[Annotation] | None:
    """Read a tool's export, or return None for JSON of another kind."""
    try:
        content = json.loads(read_text(path), object_pairs_hook=in_lower_case)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON ({first_line(error)}).") from error
    tasks = content if isinstance(content, list) else [content]
    if tasks and all(map(is_task, tasks)):
        return read_tasks(tasks, path)
    if not isinstance(content, dict):
        return None
    if "shapes" in content:
        return [_labelme(content, path, name)]
    return _coco(content, path) if "images" in content and "annotations" in content else None


def _coco(content: Entry, path: Path) -> list[Annotation]:
    types: dict[str, object] = {}
    for category in entries(content, "categories"):
        key, name = read_id(category, "id"), read_id(category, "name")
        if types.setdefault(key, name) != name:
            raise ValueError(f"the category {key} is listed as both `{types[key]}` and `{name}`")
    raters: dict[str, str] = {}
    images: dict[str, Annotation] = {}
    for image in entries(content, "images"):
        key, name = read_id(image, "id"), read_id(image, "file_name")
        if not name or key in images:
            raise ValueError(f"the image with the id {key} has no `file_name`, or is listed twice")
        size, uploaded = read_size(image, "width", "height"), read_id(part(image, "extra"), "name")
        images[key] = Annotation([name], f"{path}, image {name}", size, former_name=uploaded)
    for index, entry in enumerate(entries(content, "annotations"), start=1):
        image_id, kind = read_id(entry, "image_id"), read_id(entry, "category_id")
        if image_id not in images:
            raise ValueError(f"annotation {index} is for the image {image_id}, which is not listed")
        if types and kind and kind not in types and not entry.get("class_name"):
            raise ValueError(f"annotation {index} has the category {kind}, which is not listed")
        lesion_type = entry.get("class_name") or types.get(kind, kind)
        annotation, bbox = images[image_id], entry.get("bbox")
        where = f"{annotation.where}, annotation {index}"
        is_point = "keypoints" in entry and isinstance(bbox, list) and bbox[2:] == [0, 0]
        annotation.add(where, partial(_coco_corners, entry), lesion_type, is_point=is_point)
        rater = next(filter(None, (read_id(entry, key) for key in RATER_KEYS)), "")
        if rater and raters.setdefault(image_id, rater) != rater:
            names = f"{raters[image_id]} and by {rater}"
            annotation.failure = f"{annotation.where}: it was boxed by {names}, and {ONE_RATER}"
        if read_id(entry, "iscrowd") == "1":
            annotation.notes.add("a region that is marked `iscrowd` counts as one lesion")
    return list(images.values())


def _coco_corners(entry: Entry) -> Corners:
    if part(entry, "attributes").get("keyframe") is False:
        raise ValueError(TRACKED)
    if "radius" in entry:
        x, y = numbers(entry.get("coordinates"), "`coordinates`", 2)
        diameter = 2 * number(entry["radius"], "`radius`")
        return around(x, y, diameter, diameter)
    outlines = entry.get("segmentation")
    if outlines and isinstance(outlines, list) and not entry.get("bbox"):
        values = [v for line in outlines for v in (line if isinstance(line, list) else [line])]
        return enclosing([number(value, "`segmentation`") for value in values])
    box = from_corner(*numbers(entry.get("bbox"), "`bbox`", 4))
    angle = part(entry, "attributes").get("rotation") or entry.get("rotation") or 0
    # The box of an outline or a mask is taken after the turn.
    return box if outlines else turned(box, number(angle, "`rotation`"))


def _labelme(content: Entry, path: Path, name: str) -> Annotation:
    names = [name, str(content.get("imagepath") or name)]
    annotation = Annotation(names, str(path), read_size(content, "imagewidth", "imageheight"))
    annotation.tags = {flag for flag, is_set in part(content, "flags").items() if is_set}
    for index, shape in enumerate(entries(content, "shapes"), start=1):
        kind, group = read_id(shape, "shape_type").lower(), read_id(shape, "group_id")
        where, corners = f"{path}, shape {index}", partial(_shape_corners, shape, kind)
        annotation.add(where, corners, shape.get("label"), group, is_point=kind == "point")
    return annotation


def _shape_corners(shape: Entry, kind: str) -> Corners:
    values = read_points(shape)
    if kind == "points" and len(values) > 2:
        raise ValueError("it holds several points, which may be one lesion or several")
    if kind == "circle" and len(values) == 4:
        diameter = 2 * math.dist(values[:2], values[2:])  # its centre, and a point on its rim
        return around(values[0], values[1], diameter, diameter)
    return enclosing(values)
