"""Box files in JSON: Label Studio, COCO and its kin with circles, and LabelMe.

Keys are read in lower case, and each value is checked as it is taken.
"""

import json
import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from acnegrade.cohorts.annotations.marks import (
    ONE_RATER,
    RATER_KEYS,
    TRACKED,
    Annotation,
    Corners,
    bounding_box,
    ellipse_box,
    from_centre,
    from_corner,
    rotated_box,
)
from acnegrade.cohorts.discovery import PHOTO_SUFFIXES
from acnegrade.errors import UserError, first_line, some
from acnegrade.text import finite_number, identifier, plain, read_text

Entry = dict[str, Any]

STATED_SIZE = ("original_width", "original_height")
UNREAD_SHAPES = {
    "rle": "a brush mask",
    "imagedataurl": "a bitmask",
    "vertices": "a vector path",
    "sequence": "a track in a video",
}
GEOMETRY = ("x", "y", "width", "height", "points", *UNREAD_SHAPES)

ImageSlot = tuple[str, int]  # of an image in a task: its key in `data`, and its index in that list


def _lower_case_keys(pairs: list[tuple[str, Any]]) -> Entry:
    """Two files that were joined by hand repeat a key, and the later list would hide the other."""
    entry: Entry = {}
    for key, value in pairs:
        first = entry.setdefault(key.strip().lower(), value)
        if first is not value and first != value:
            raise ValueError(f"`{key}` is given twice, in any letter case, with different values")
    return entry


def _read_list(content: Entry, key: str) -> list[Entry]:
    found = content.get(key) or []
    if not isinstance(found, list) or not all(isinstance(entry, dict) for entry in found):
        raise ValueError(f"`{key}` should be a list of objects")
    return found


def _read_object(entry: Entry, key: str) -> Entry:
    found = entry.get(key)
    return found if isinstance(found, dict) else {}


def _read_id(entry: Entry, key: str) -> str:
    value = entry.get(key)
    return "" if value is None else identifier(str(value).strip())


def _read_size(entry: Entry, *keys: str) -> tuple[float, float]:
    width, height = (finite_number(entry.get(key) or 0, f"`{key}`") for key in keys)
    return width, height


def _read_numbers(values: object, name: str, length: int) -> list[float]:
    if not isinstance(values, list) or len(values) != length:
        raise ValueError(f"{name} should be a list of {length} numbers")
    return [finite_number(value, name) for value in values]


def _read_points(entry: Entry) -> list[float]:
    """Return its `points` as x, y, x, y, ..."""
    points = entry.get("points")
    if not isinstance(points, list):
        raise ValueError("it has no `points`")
    return [value for point in points for value in _read_numbers(point, "a point", 2)]


def _is_task(entry: object) -> bool:
    return isinstance(entry, dict) and bool(_read_object(entry, "data")) and "annotations" in entry


def _read_label_studio(tasks: list[Entry], path: Path) -> list[Annotation]:
    """A task that was skipped, or that has only drafts and predictions, is not annotated."""
    works = [_finished_annotations(task) for task in tasks]
    drawn_on = {_target(result) for done in works for work in done for result in _shapes(work)}
    return [
        annotation
        for task, done in zip(tasks, works, strict=True)
        if done
        for annotation in _read_task(task, done, drawn_on, path)
    ]


def _finished_annotations(task: Entry) -> list[Entry]:
    done = [work for work in _read_list(task, "annotations") if not work.get("was_cancelled")]
    done = [work for work in done if not _is_copied_prediction(work)] or done
    return [work for work in done if work.get("ground_truth")] or done


def _is_copied_prediction(work: Entry) -> bool:
    """`Create Annotations From Predictions` opens no task, so it records no time spent on one."""
    is_untimed = "lead_time" in work and work.get("parent_prediction")
    return not work.get("lead_time") and bool(is_untimed or work.get("last_action") == "prediction")


def _shapes(work: Entry) -> list[Entry]:
    return [
        result
        for result in _read_list(work, "result")
        if _read_object(result, "value").keys() & GEOMETRY
    ]


def _target(result: Entry) -> str:
    return _read_id(result, "to_name").lower()


def _read_task(task: Entry, done: list[Entry], drawn_on: set[str], path: Path) -> list[Annotation]:
    images = _images(task["data"], drawn_on)
    first = next(iter(images.values()))
    where = f"{path}, task {_read_id(task, 'id') or first[0]}"
    by_model = _is_copied_prediction(done[0])
    annotations = {
        place: Annotation(
            names,
            where if len(images) == 1 else f"{where}, image {position}",
            converted=True,
            tool="Label Studio",
            submitted=not by_model,
            by_model=by_model,
            tags=set(_choices(done[0])) if len(images) == 1 else set(),
        )
        for position, (place, names) in enumerate(images.items(), start=1)
    }
    if len(done) > 1:
        for annotation in annotations.values():
            annotation.problems.append(
                f"{where}: it was annotated {len(done)} times, and {ONE_RATER}"
            )
        return list(annotations.values())
    keys, regions = {key for key, _ in images}, _regions(done[0])
    # Regions name a tag of the interface, which the export lacks. It is often named as its data.
    has_one_tag = len(keys) == 1 and len(set(map(_target, regions))) <= 1
    for region in regions:
        key = next(iter(keys)) if has_one_tag else _target(region)
        place = key, int(finite_number(region.get("item_index") or 0, "`item_index`"))
        if place not in annotations:
            failure = (
                f"{where}: it shows several images, and does not tell which of them "
                f"({some(sorted(keys))}) is `{_target(region)}`, item {place[1]}. Give each photo "
                "a task of its own."
            )
            return [Annotation(names, where, failure=failure) for names in images.values()]
        _add_region(annotations[place], region)
    return list(annotations.values())


def _images(data: Entry, drawn_on: set[str]) -> dict[ImageSlot, list[str]]:
    """Return the names that each image of a task may go by."""
    lists = {key: value if isinstance(value, list) else [value] for key, value in data.items()}
    shown = {
        key: values
        for key, values in lists.items()
        if values and (key == "image" or all(map(_is_photo, values)))
    }
    # A plain file name beside a link only describes it, and an image that nobody drew on in any
    # task is there to be compared with.
    links = {key: values for key, values in shown.items() if "/" in str(values[0])}
    is_named = drawn_on and drawn_on <= shown.keys()
    keys = [key for key in shown if key in drawn_on] if is_named else list(links or shown)
    images = {(key, n): [str(name)] for key in keys for n, name in enumerate(shown[key])}
    if len(images) == 1 and keys[0] in links:
        images[keys[0], 0] += (str(shown[key][0]) for key in shown if key not in links)
    return images or {("", 0): list(map(str, data.values()))}


def _is_photo(value: object) -> bool:
    endings = re.findall(r"(\.\w+)(?:$|[?&#])", str(value).lower())
    return any(ending in PHOTO_SUFFIXES for ending in endings)


def _choices(work: Entry) -> Iterator[str]:
    for result in _read_list(work, "result"):
        value = _read_object(result, "value")
        if isinstance(choices := value.get("choices"), list) and not value.keys() & GEOMETRY:
            yield from (plain(str(choice)) for choice in choices)


def _regions(work: Entry) -> list[Entry]:
    """A region's shape, label and choices can each be a result, and then share its id and place."""
    regions: dict[str, Entry] = {}
    for index, result in enumerate(_shapes(work), start=1):
        merged = result | result["value"] | {"id": _read_id(result, "id") or str(index)}
        identity = repr([merged.get(key) for key in ("id", "to_name", "item_index", *GEOMETRY)])
        regions.setdefault(identity, {}).update(merged)
    return list(regions.values())


def _add_region(annotation: Annotation, region: Entry) -> None:
    size = _read_size(region, *STATED_SIZE)
    if min(size) > 0:
        annotation.state_size(size)
    labels = [v for k, v in region.items() if k.endswith("labels") and isinstance(v, list)]
    label = next((names[0] for names in labels if names), "")
    is_point = not region.keys() & {"height", "radiusx", "points"}
    where = f"{annotation.where}, region {region['id']}"
    annotation.add(where, partial(region_corners, region), label, is_point=is_point)


def region_corners(region: Entry) -> Corners:
    """Return a Label Studio region's box in pixels of the stated size. A rectangle turns about its
    first corner, whereas `image_rotation` only turns the rater's view."""
    for key in UNREAD_SHAPES.keys() & region.keys():
        raise ValueError(f"it is {UNREAD_SHAPES[key]}, which is not read")
    width, height = (finite_number(region.get(key), f"`{key}`") for key in STATED_SIZE)
    angle = finite_number(region.get("rotation") or 0, "`rotation`")

    def pixels(x_key: str, y_key: str) -> tuple[float, float]:
        x, y = (finite_number(region.get(key), f"`{key}`") for key in (x_key, y_key))
        return x * width / 100, y * height / 100

    if "points" in region:
        x0, y0, x1, y1 = bounding_box(_read_points(region))
        return x0 * width / 100, y0 * height / 100, x1 * width / 100, y1 * height / 100
    place = pixels("x", "y")
    if "radiusx" in region:
        return ellipse_box(*place, *pixels("radiusx", "radiusy"), angle)
    if "height" in region:
        return rotated_box(from_corner(*place, *pixels("width", "height")), angle, pivot=place)
    return bounding_box(place)


def read_json(path: Path, name: str) -> list[Annotation] | None:
    """Read a tool's export, or return None for JSON of another kind."""
    try:
        content = json.loads(read_text(path), object_pairs_hook=_lower_case_keys)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON ({first_line(error)}).") from error
    tasks = content if isinstance(content, list) else [content]
    if tasks and all(map(_is_task, tasks)):
        return _read_label_studio(tasks, path)
    if not isinstance(content, dict):
        return None
    if "shapes" in content:
        return [_read_labelme(content, path, name)]
    return _read_coco(content, path) if "images" in content and "annotations" in content else None


def _read_coco(content: Entry, path: Path) -> list[Annotation]:
    types: dict[str, object] = {}
    for category in _read_list(content, "categories"):
        key, name = _read_id(category, "id"), _read_id(category, "name")
        if types.setdefault(key, name) != name:
            raise ValueError(f"the category {key} is listed as both `{types[key]}` and `{name}`")
    raters: dict[str, str] = {}
    images: dict[str, Annotation] = {}
    for image in _read_list(content, "images"):
        key, name = _read_id(image, "id"), _read_id(image, "file_name")
        if not name or key in images:
            raise ValueError(f"the image with the id {key} has no `file_name`, or is listed twice")
        size, uploaded = (
            _read_size(image, "width", "height"),
            _read_id(_read_object(image, "extra"), "name"),
        )
        images[key] = Annotation([name], f"{path}, image {name}", size, former_name=uploaded)
    for index, entry in enumerate(_read_list(content, "annotations"), start=1):
        image_id, kind = _read_id(entry, "image_id"), _read_id(entry, "category_id")
        if image_id not in images:
            raise ValueError(f"annotation {index} is for the image {image_id}, which is not listed")
        if types and kind and kind not in types and not entry.get("class_name"):
            raise ValueError(f"annotation {index} has the category {kind}, which is not listed")
        lesion_type = entry.get("class_name") or types.get(kind, kind)
        annotation, bbox = images[image_id], entry.get("bbox")
        where = f"{annotation.where}, annotation {index}"
        is_point = "keypoints" in entry and isinstance(bbox, list) and bbox[2:] == [0, 0]
        annotation.add(where, partial(_coco_corners, entry), lesion_type, is_point=is_point)
        rater = next(filter(None, (_read_id(entry, key) for key in RATER_KEYS)), "")
        if rater and raters.setdefault(image_id, rater) != rater:
            names = f"{raters[image_id]} and by {rater}"
            annotation.failure = f"{annotation.where}: it was boxed by {names}, and {ONE_RATER}"
        if _read_id(entry, "iscrowd") == "1":
            annotation.notes.add("a region that is marked `iscrowd` counts as one lesion")
    return list(images.values())


def _coco_corners(entry: Entry) -> Corners:
    if _read_object(entry, "attributes").get("keyframe") is False:
        raise ValueError(TRACKED)
    if "radius" in entry:
        x, y = _read_numbers(entry.get("coordinates"), "`coordinates`", 2)
        diameter = 2 * finite_number(entry["radius"], "`radius`")
        return from_centre(x, y, diameter, diameter)
    outlines = entry.get("segmentation")
    if outlines and isinstance(outlines, list) and not entry.get("bbox"):
        values = [v for line in outlines for v in (line if isinstance(line, list) else [line])]
        return bounding_box([finite_number(value, "`segmentation`") for value in values])
    box = from_corner(*_read_numbers(entry.get("bbox"), "`bbox`", 4))
    angle = _read_object(entry, "attributes").get("rotation") or entry.get("rotation") or 0
    # The box of an outline or a mask is taken after the turn.
    return box if outlines else rotated_box(box, finite_number(angle, "`rotation`"))


def _read_labelme(content: Entry, path: Path, name: str) -> Annotation:
    names = [name, str(content.get("imagepath") or name)]
    annotation = Annotation(names, str(path), _read_size(content, "imagewidth", "imageheight"))
    annotation.tags = {flag for flag, is_set in _read_object(content, "flags").items() if is_set}
    for index, shape in enumerate(_read_list(content, "shapes"), start=1):
        kind, group = _read_id(shape, "shape_type").lower(), _read_id(shape, "group_id")
        where, corners = f"{path}, shape {index}", partial(_shape_corners, shape, kind)
        annotation.add(where, corners, shape.get("label"), group, is_point=kind == "point")
    return annotation


def _shape_corners(shape: Entry, kind: str) -> Corners:
    values = _read_points(shape)
    if kind == "points" and len(values) > 2:
        raise ValueError("it holds several points, which may be one lesion or several")
    if kind == "circle" and len(values) == 4:
        diameter = 2 * math.dist(values[:2], values[2:])  # its centre, and a point on its rim
        return from_centre(values[0], values[1], diameter, diameter)
    return bounding_box(values)
