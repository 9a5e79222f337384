"""Label Studio's own JSON: a list of tasks, with regions in percentages of the image."""

from functools import partial
from pathlib import Path

from acnegrade.cohorts.annotations.json_values import (
    Entry,
    entries,
    id_of,
    part,
    points_of,
    size_of,
)
from acnegrade.cohorts.annotations.marks import Annotation
from acnegrade.cohorts.annotations.shapes import Corners, ellipse, enclosing, from_corner, turned
from acnegrade.sheets.text import number

STATED_SIZE = ("original_width", "original_height")


def is_task(entry: object) -> bool:
    return isinstance(entry, dict) and bool(part(entry, "data")) and "annotations" in entry


def read_tasks(tasks: list[Entry], path: Path) -> list[Annotation]:
    """A task that was skipped, or that has only drafts and predictions, is not annotated."""
    annotations = []
    for task in tasks:
        done = [work for work in entries(task, "annotations") if not work.get("was_cancelled")]
        done = [work for work in done if work.get("ground_truth")] or done
        data = task["data"]
        names = [str(data[key]) for key in (["image"] if "image" in data else data)]
        where = f"{path}, task {id_of(task, 'id') or names[0]}"
        annotation = Annotation(names, where, tool="Label Studio")
        if len(done) == 1:
            _add_regions(annotation, entries(done[0], "result"))
        elif done:
            annotation.problems.append(
                f"{annotation.where}: it was annotated {len(done)} times, and a file can hold "
                "only one rater's boxes."
            )
        if done:
            annotations.append(annotation)
    return annotations


def _add_regions(annotation: Annotation, results: list[Entry]) -> None:
    annotation.converted = True
    # A region's shape, label and choices can each be a result, and then share its id.
    regions: dict[str, Entry] = {}
    for index, result in enumerate(results, start=1):
        if part(result, "value").keys() & {"x", "points", "rle"}:
            region = regions.setdefault(id_of(result, "id") or str(index), {})
            region |= result | result["value"]
        elif isinstance(choices := part(result, "value").get("choices"), list):
            annotation.tags.update(map(str, choices))
    for key, region in regions.items():
        annotation.size = size_of(region, *STATED_SIZE)
        labels = [v for k, v in region.items() if k.endswith("labels") and isinstance(v, list)]
        label = next((names[0] for names in labels if names), "")
        is_point = not region.keys() & {"height", "radiusx", "points"}
        corners = partial(region_corners, region)
        annotation.add(f"{annotation.where}, region {key}", corners, label, is_point=is_point)


def region_corners(region: Entry) -> Corners:
    """In pixels of the stated size. A rectangle turns about its first corner."""
    if "rle" in region:
        raise ValueError("it is a brush mask, which is not read")
    width, height = (number(region.get(key), f"`{key}`") for key in STATED_SIZE)
    angle = number(region.get("rotation") or 0, "`rotation`")

    def pixels(x_key: str, y_key: str) -> tuple[float, float]:
        x, y = (number(region.get(key), f"`{key}`") for key in (x_key, y_key))
        return x * width / 100, y * height / 100

    if "points" in region:
        x0, y0, x1, y1 = enclosing(points_of(region))
        return x0 * width / 100, y0 * height / 100, x1 * width / 100, y1 * height / 100
    place = pixels("x", "y")
    if "radiusx" in region:
        return ellipse(*place, *pixels("radiusx", "radiusy"), angle)
    if "height" in region:
        return turned(from_corner(*place, *pixels("width", "height")), angle, pivot=place)
    return enclosing(place)
