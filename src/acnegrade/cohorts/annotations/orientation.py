"""Boxes on photos that EXIF turns or mirrors. Some tools ignore EXIF, and show the stored pixels.

Such boxes are refused and not turned, because a file can also state the stored size beside upright
boxes, as Label Studio's COCO export does.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from PIL.Image import Transpose

from acnegrade.cohorts.annotations.marks import Annotation
from acnegrade.cohorts.annotations.shapes import area, centre
from acnegrade.cohorts.decoding.reader import OpenedPhoto
from acnegrade.cohorts.photos import MAX_MEGABYTES, Photo
from acnegrade.files import read_bytes

QUARTER_TURNS = Transpose.ROTATE_90, Transpose.ROTATE_270, Transpose.TRANSPOSE, Transpose.TRANSVERSE
FEWEST_BOXES = 50  # before their median shape tells on which pixels they were drawn
UNPROVEN = (
    "EXIF turns or mirrors these photos, and their boxes were read as drawn on the upright photo, "
    "which is wrong if the tool ignored EXIF"
)


def drawn_on_stored_pixels(
    annotations: Mapping[str, Annotation], images: Mapping[str, Photo]
) -> dict[str, str]:
    """Return a problem for each turned image of a source whose tool is seen to ignore EXIF.

    Where the files cannot show on which pixels the boxes were drawn, they get a note.
    """
    turns = {
        name: turn
        for name, annotation in annotations.items()
        # Drafts go out upright, and Label Studio leaves the turning to the browser.
        if annotation.marks and not annotation.was_draft and annotation.tool != "Label Studio"
        if name in images and (turn := _turn(images[name])) is not None
    }
    sideways = [
        (annotations[name], images[name])
        for name, turn in turns.items()
        if turn in QUARTER_TURNS and images[name].width != images[name].height
    ]
    evidence = {a.source: a.where for a, image in sideways if _fits_only_sideways(a, image)}
    for source in {annotation.source for annotation, _ in sideways}:
        if _are_stretched([(a, image) for a, image in sideways if a.source == source]):
            evidence.setdefault(source, "the boxes' shape")
    proven = {image.photo for a, image in sideways if a.size == (image.width, image.height)}
    problems = {}
    for name in turns.keys() - proven:
        annotation = annotations[name]
        if annotation.source in evidence:
            problems[name] = (
                f"{annotation.where}: EXIF turns or mirrors {name}, and the tool seems to have "
                f"ignored EXIF, since {evidence[annotation.source]} fits a photo only on its side. "
                "If it showed the stored pixels, the boxes fit once the photo's orientation tag is "
                "removed. From Label Studio, export JSON."
            )
        else:
            annotation.notes.add(UNPROVEN)
    return problems


def is_sideways(stated: tuple[float, float], width: int, height: int) -> bool:
    """Tell whether a stated size has the photo's proportions only after a quarter turn."""
    if min(stated) <= 0:
        return False
    ratio = stated[0] / stated[1]
    fits, fits_turned = (
        math.isclose(ratio, r, rel_tol=0.01) for r in (width / height, height / width)
    )
    return width != height and (stated == (height, width) or (fits_turned and not fits))


def _turn(image: Photo) -> Transpose | None:
    path = Path(image.path)
    return OpenedPhoto(read_bytes(path, MAX_MEGABYTES), path).turn


def _fits_only_sideways(annotation: Annotation, image: Photo) -> bool:
    if annotation.size and min(annotation.size) > 0:
        return is_sideways(annotation.size, image.width, image.height)
    centres = [centre(mark.corners) for mark in annotation.marks]
    x, y = max(x for x, _ in centres), max(y for _, y in centres)
    return (x > image.width or y > image.height) and x <= image.height and y <= image.width


def _are_stretched(drawn: list[tuple[Annotation, Photo]]) -> bool:
    """Lesions are round on average, so relative boxes show the proportions of what was drawn on."""
    # Each is 1 for a square on the upright photo, and -1 for a square on the stored pixels.
    shapes = [
        math.log((y1 - y0) / (x1 - x0)) / math.log(image.width / image.height)
        for annotation, image in drawn
        if annotation.relative
        and max(image.width, image.height) > 1.3 * min(image.width, image.height)
        for x0, y0, x1, y1 in (mark.corners for mark in annotation.marks if area(mark.corners) > 0)
    ]
    return len(shapes) >= FEWEST_BOXES and median(shapes) < -0.5
