"""Label Studio's own JSON: a list of tasks, with regions in percentages of the image."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from acnegrade.cohorts.annotations.json_values import (
    Entry,
    entries,
    part,
    read_id,
    read_points,
    read_size,
)
from acnegrade.cohorts.annotations.marks import ONE_RATER, Annotation
from acnegrade.cohorts.annotations.shapes import Corners, ellipse, enclosing, from_corner, turned
from acnegrade.errors import some
from acnegrade.files import PHOTO_SUFFIXES
from acnegrade.sheets.text import number, plain

STATED_SIZE = ("original_width", "original_height")
UNREAD_SHAPES = {
    "rle": "a brush mask",
    "imagedataurl": "a bitmask",
    "vertices": "a vector path",
    "sequence": "a track in a video",
}
GEOMETRY = ("x", "y", "width", "height", "points", *UNREAD_SHAPES)

Place = tuple[str, int]  # of an image in a task: its key in `data`, and its index in that list


def is_task(entry: object) -> bool:
    return isinstance(entry, dict) and bool(part(entry, "data")) and "annotations" in entry


def read_tasks(tasks: list[Entry], path: Path) -> list[Annotation]:
    """A task that was skipped, or that has only drafts and predictions, is not annotated."""
    works = [_finished_works(task) for task in tasks]
    drawn_on = {_target(result) for done in works for work in done for result in _shapes(work)}
    return [
        annotation
        for task, done in zip(tasks, works, strict=True)
        if done
        for annotation in _read_task(task, done, drawn_on, path)
    ]


def _finished_works(task: Entry) -> list[Entry]:
    done = [work for work in entries(task, "annotations") if not work.get("was_cancelled")]
    done = [work for work in done if not _is_copied_prediction(work)] or done
    return [work for work in done if work.get("ground_truth")] or done


def _is_copied_prediction(work: Entry) -> bool:
    """`Create Annotations From Predictions` opens no task, so it records no time spent on one."""
    is_untimed = "lead_time" in work and work.get("parent_prediction")
    return not work.get("lead_time") and bool(is_untimed or work.get("last_action") == "prediction")


def _shapes(work: Entry) -> list[Entry]:
    return [result for result in entries(work, "result") if part(result, "value").keys() & GEOMETRY]


def _target(result: Entry) -> str:
    return read_id(result, "to_name").lower()


def _read_task(task: Entry, done: list[Entry], drawn_on: set[str], path: Path) -> list[Annotation]:
    images = _images(task["data"], drawn_on)
    first = next(iter(images.values()))
    where = f"{path}, task {read_id(task, 'id') or first[0]}"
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
        place = key, int(number(region.get("item_index") or 0, "`item_index`"))
        if place not in annotations:
            failure = (
                f"{where}: it shows several images, and does not tell which of them "
                f"({some(sorted(keys))}) is `{_target(region)}`, item {place[1]}. Give each photo "
                "a task of its own."
            )
            return [Annotation(names, where, failure=failure) for names in images.values()]
        _add_region(annotations[place], region)
    return list(annotations.values())


def _images(data: Entry, drawn_on: set[str]) -> dict[Place, list[str]]:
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
    for result in entries(work, "result"):
        value = part(result, "value")
        if isinstance(choices := value.get("choices"), list) and not value.keys() & GEOMETRY:
            yield from (plain(str(choice)) for choice in choices)


def _regions(work: Entry) -> list[Entry]:
    """A region's shape, label and choices can each be a result, and then share its id and place."""
    regions: dict[str, Entry] = {}
    for index, result in enumerate(_shapes(work), start=1):
        merged = result | result["value"] | {"id": read_id(result, "id") or str(index)}
        identity = repr([merged.get(key) for key in ("id", "to_name", "item_index", *GEOMETRY)])
        regions.setdefault(identity, {}).update(merged)
    return list(regions.values())


def _add_region(annotation: Annotation, region: Entry) -> None:
    size = read_size(region, *STATED_SIZE)
    if min(size) > 0:
        annotation.state_size(size)
    labels = [v for k, v in region.items() if k.endswith("labels") and isinstance(v, list)]
    label = next((names[0] for names in labels if names), "")
    is_point = not region.keys() & {"height", "radiusx", "points"}
    where = f"{annotation.where}, region {region['id']}"
    annotation.add(where, partial(region_corners, region), label, is_point=is_point)


def region_corners(region: Entry) -> Corners:
    """In pixels of the stated size. A rectangle turns about its first corner, whereas
    `image_rotation` only turns the rater's view."""
    for key in UNREAD_SHAPES.keys() & region.keys():
        raise ValueError(f"it is {UNREAD_SHAPES[key]}, which is not read")
    width, height = (number(region.get(key), f"`{key}`") for key in STATED_SIZE)
    angle = number(region.get("rotation") or 0, "`rotation`")

    def pixels(x_key: str, y_key: str) -> tuple[float, float]:
        x, y = (number(region.get(key), f"`{key}`") for key in (x_key, y_key))
        return x * width / 100, y * height / 100

    if "points" in region:
        x0, y0, x1, y1 = enclosing(read_points(region))
        return x0 * width / 100, y0 * height / 100, x1 * width / 100, y1 * height / 100
    place = pixels("x", "y")
    if "radiusx" in region:
        return ellipse(*place, *pixels("radiusx", "radiusy"), angle)
    if "height" in region:
        return turned(from_corner(*place, *pixels("width", "height")), angle, pivot=place)
    return enclosing(place)
