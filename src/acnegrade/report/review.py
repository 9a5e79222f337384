"""The review page: each photo with the evidence behind its grade, the least certain first."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from acnegrade.boxes import Boxes, Learnt
from acnegrade.cohorts.photos import MAX_MEGABYTES, DecodedPhoto, Photo, Pixels, decode, resized
from acnegrade.features.masks import compute_mask, masked
from acnegrade.features.quality import skin_of
from acnegrade.features.window import Window
from acnegrade.files import PICTURE_MARK, read_bytes
from acnegrade.inference.frozen_fold import FrozenFold, activation_map
from acnegrade.inference.grade import GradedPhoto
from acnegrade.inference.grader import Grader
from acnegrade.inference.guards import GuardedPrediction
from acnegrade.longitudinal.course import Course
from acnegrade.progress import Progress
from acnegrade.report.html import render
from acnegrade.store.records import Record

# MERGED grading.pictures: The review page's pictures of one photo: its boxes, its mask and its activation map.

SIDE = 640
GREY = 128
PEAKS_SHOWN = 5
COLOURS = {  # of boxes, type by type
    "cyan": (0, 229, 255),
    "yellow": (255, 235, 0),
    "green": (0, 200, 60),
    "white": (255, 255, 255),
    "violet": (190, 0, 255),
    "blue": (30, 60, 255),
}


def draw_pictures(
    photo: Photo, guarded: GuardedPrediction, folds: Sequence[FrozenFold]
) -> dict[str, Pixels]:
    """Draw a photo's pictures, keyed by their captions."""
    pixels, blueprint = photo.pixels(SIDE), folds[0].bundle.blueprint
    inputs, pictures = blueprint.method.inputs(), {"The photo": pixels}
    if not guarded.predictions:
        return pictures
    learnt = guarded.predictions[0].learnt
    if inputs.lesions:
        middle = guarded.median_fold
        boxes, zoom = middle.boxes or Boxes.of(), pixels.shape[1] / photo.width
        pictures = _marked(pixels, boxes.times(zoom, zoom), learnt, list(middle.typed_counts))
    if frame := folds[0].frames([photo], {}).get(photo):
        pictures["The square that was searched"] = _framed(pixels, frame.window, photo)
    elif blueprint.mask:
        pictures["What the skin mask keeps"] = masked(
            pixels, compute_mask(photo, blueprint.mask), GREY
        )
    else:
        skin = masked(pixels, skin_of(photo).astype(np.uint8) * np.uint8(255), GREY)
        pictures["Skin found by the quality check; the model uses no mask"] = skin
    if inputs.global_head and (heat := activation_map(photo, folds)) is not None:
        heat = heat / (heat.max() + 1e-12)
        pictures["Class activation of the global branch"] = _overlaid(pixels, heat)
    if (density := guarded.density) is not None:
        caption = "Evidence for the grade" if learnt == "grades" else "Lesion density"
        pictures[caption] = _overlaid(pixels, density / max(density.max(), 0.2))
    return pictures


def _marked(pixels: Pixels, boxes: Boxes, learnt: Learnt, types: list[str]) -> dict[str, Pixels]:
    """A detector that saw no boxes knows no sizes, so its peaks get rings."""
    caption = f"{'Boxes' if learnt == 'boxes' else 'Peaks'}: {len(boxes)}"
    colours = dict(zip(types, cycle(COLOURS), strict=False))
    if types:
        caption += f", with {', '.join(f'{name} in {colour}' for name, colour in colours.items())}"
    if learnt == "grades":
        caption, boxes = "The strongest evidence, which is no count", boxes[:PEAKS_SHOWN]
    draw = ImageDraw.Draw(marked := Image.fromarray(pixels))
    shape = draw.rectangle if learnt == "boxes" else draw.ellipse
    for corners, name in zip(boxes.corners.tolist(), boxes.lesion_type, strict=True):
        shape(corners, outline=COLOURS[colours.get(name, "cyan")], width=2)
    return {caption: np.asarray(marked)}


def _framed(pixels: Pixels, window: Window, photo: Photo) -> Pixels:
    """The rest of the photo is dimmed."""
    corners = np.rint(
        np.multiply(window.within(photo.width, photo.height), len(pixels) / photo.height)
    )
    left, top, right, bottom = corners.astype(int)
    shown = pixels // 3
    shown[top:bottom, left:right] = pixels[top:bottom, left:right]
    return shown


def _overlaid(pixels: Pixels, heat: NDArray[np.floating]) -> Pixels:
    """Over the photo in grey, so that the colours are the map's alone."""
    height, width, _ = pixels.shape
    levels = resized(np.rint(255 * heat).astype(np.uint8), width, height)
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1]
    return np.asarray(0.55 * colours + 0.45 * pixels.mean(axis=2, keepdims=True), np.uint8)


# MERGED grading.review: The review page: each photo with the evidence behind its grade, the least certain first.

PAGE_FILE = "index.html"
PICTURE_FILES = "[0-9]*-[0-9].jpg"
LARGE = 1600  # pixels along a photo that stands beside those of other visits


def write_review(
    assessed: Sequence[GradedPhoto], grader: Grader, folder: Path, courses: Sequence[Course] = ()
) -> None:
    folder.mkdir()
    courses = [course for course in courses if len(course.steps) > 1]
    ordered = sorted(assessed, key=_certainty)
    progress, cards = Progress("review pictures", len(ordered)), []
    visits = (step.visit for course in courses for step in course.steps)
    large = {photo.path: "" for visit in visits for photo in visit.views.values()}
    for number, result in enumerate(ordered):
        pictures = {}
        if not result.guarded.problem:
            photo = DecodedPhoto.from_image(
                decode(read_bytes(result.path, MAX_MEGABYTES), result.path), ""
            )
            drawn = draw_pictures(photo, result.guarded, grader.folds)
            for place, (caption, pixels) in enumerate(drawn.items()):
                pictures[caption] = f"{number}-{place}.jpg"
                _save(pixels, folder / pictures[caption])
            if result.path in large:
                large[result.path] = f"{number}-{len(drawn)}.jpg"
                _save(photo.pixels(LARGE), folder / large[result.path])
        cards.append({**result._asdict(), "pictures": pictures, **_evidence(result.guarded)})
        progress.advance()
    page = render(
        Path(__file__).with_name("review.html"),
        cards=cards,
        courses=courses,
        large=large,
        blueprint=grader.bundle.blueprint,
    )
    (folder / PAGE_FILE).write_text(page, encoding="utf-8")


def _save(pixels: Pixels, path: Path) -> None:
    Image.fromarray(pixels).save(path, quality=88, comment=PICTURE_MARK)


def _certainty(result: GradedPhoto) -> tuple[int, float]:
    """Photos with no grade leave nothing to review, so they come last."""
    if result.guarded.grade is None:
        return 2, 0
    return int(result.grade.status == "graded"), float(result.guarded.probabilities.max())


def _evidence(guarded: GuardedPrediction) -> Record:
    """How far the lesions moved the global answer, and by what, on the model's own scale."""
    fused, of_face = guarded.model_probabilities, guarded.global_probabilities
    if fused is None:
        return {"moved": None, "contributions": None}
    if guarded.gate == 0 and of_face is not None:
        fused = of_face
    grade = int(fused.argmax())
    named = [
        prediction.contributions for prediction in guarded.predictions if prediction.contributions
    ]
    shares = {
        name: np.mean(
            [(parts[name][0], parts[name][1 + grade]) for parts in named], axis=0
        ).tolist()
        for name in (named or [{}])[0]
    }
    return {
        "moved": None if of_face is None else float((fused - of_face) @ np.arange(len(fused))),
        "fused": fused,
        "contributions": sorted(shares.items(), key=lambda item: -abs(item[1][1])),
    }
