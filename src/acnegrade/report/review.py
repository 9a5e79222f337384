"""The review page: each photo with the evidence behind its grade, the least certain first."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from acnegrade.boxes import Boxes, Learnt
from acnegrade.cohorts.discovery import PICTURE_MARK
from acnegrade.cohorts.photos import Photo, Pixels, resized
from acnegrade.features.masks import compute_mask, masked
from acnegrade.features.quality import detect_skin
from acnegrade.features.window import Window
from acnegrade.inference.frozen_fold import FrozenFold, activation_map
from acnegrade.inference.grade import GradedPhoto
from acnegrade.inference.grader import Grader
from acnegrade.inference.guards import GuardedPrediction
from acnegrade.inference.sources import decode_photo, read_source
from acnegrade.longitudinal.course import Course
from acnegrade.progress import Progress
from acnegrade.report.html import render

PAGE_FILE = "index.html"
PICTURE_FILES = "[0-9]*-[0-9].jpg"
SIDE = 640
LARGE = 1600  # pixels along a photo that stands beside those of other visits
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


class Explanation(NamedTuple):
    """What led the model to its grade, on its own scale."""

    grade: int
    moved: float | None  # by how many grades the lesions moved the global head's answer
    contributions: list[tuple[str, float, float]]  # each feature's name, value and logit


class ReviewCard(NamedTuple):
    photo: GradedPhoto
    pictures: dict[str, str]  # the files, by caption
    explanation: Explanation | None


def write_review(
    photos: Sequence[GradedPhoto], grader: Grader, folder: Path, courses: Sequence[Course]
) -> None:
    folder.mkdir()
    courses = [course for course in courses if len(course.points) > 1]
    progress, cards = Progress("review pictures", len(photos)), []
    visits = (point.visit for course in courses for point in course.points)
    large = {view.path: "" for visit in visits for view in visit.views.values()}
    for number, graded in enumerate(sorted(photos, key=_certainty)):
        pictures: dict[str, str] = {}
        if not graded.guarded.problem:
            photo = decode_photo(read_source(graded.path), graded.path, sha256="")
            for caption, pixels in draw_pictures(photo, graded.guarded, grader.folds).items():
                pictures[caption] = _save(pixels, folder / f"{number}-{len(pictures)}.jpg")
            if graded.path in large:
                file = folder / f"{number}-{len(pictures)}.jpg"
                large[graded.path] = _save(photo.pixels(LARGE), file)
        cards.append(ReviewCard(graded, pictures, _explain(graded.guarded)))
        progress.advance()
    page = render(
        "review.html",
        cards=cards,
        courses=courses,
        large=large,
        config=grader.bundle.config,
    )
    (folder / PAGE_FILE).write_text(page, encoding="utf-8")


def _save(pixels: Pixels, path: Path) -> str:
    Image.fromarray(pixels).save(path, quality=88, comment=PICTURE_MARK)
    return path.name


def _certainty(photo: GradedPhoto) -> tuple[int, float]:
    """Photos with no grade leave nothing to review, so they come last."""
    if photo.guarded.grade is None:
        return 2, 0
    return int(photo.grade.status == "graded"), float(photo.guarded.probabilities.max())


def _explain(guarded: GuardedPrediction) -> Explanation | None:
    fused, whole_face = guarded.model_probabilities, guarded.global_probabilities
    if fused is None:
        return None
    if guarded.gate == 0 and whole_face is not None:
        fused = whole_face
    grade, contributions = int(fused.argmax()), []
    by_fold = [fold.contributions for fold in guarded.predictions if fold.contributions]
    for name in by_fold[0] if by_fold else ():
        value, *logits = np.mean([parts[name] for parts in by_fold], axis=0).tolist()
        contributions.append((name, value, logits[grade]))
    moved = None if whole_face is None else float((fused - whole_face) @ np.arange(len(fused)))
    return Explanation(grade, moved, sorted(contributions, key=lambda row: -abs(row[2])))


def draw_pictures(
    photo: Photo, guarded: GuardedPrediction, folds: Sequence[FrozenFold]
) -> dict[str, Pixels]:
    """Draw a photo's pictures, keyed by their captions."""
    pixels, config = photo.pixels(SIDE), folds[0].bundle.config
    inputs, pictures = config.method.inputs(), {"The photo": pixels}
    if not guarded.predictions:
        return pictures
    learnt = guarded.predictions[0].learnt
    if inputs.lesions:
        middle = guarded.median_fold
        boxes, zoom = middle.boxes or Boxes.of(), pixels.shape[1] / photo.width
        pictures = _draw_boxes(pixels, boxes.times(zoom, zoom), learnt, list(middle.typed_counts))
    if frame := folds[0].frames([photo], {}).get(photo):
        pictures["The square that was searched"] = _draw_window(pixels, frame.window, photo)
    elif config.mask:
        pictures["What the skin mask keeps"] = masked(
            pixels, compute_mask(photo, config.mask), GREY
        )
    else:
        skin = masked(pixels, detect_skin(photo).astype(np.uint8) * np.uint8(255), GREY)
        pictures["Skin found by the quality check; the model uses no mask"] = skin
    if inputs.global_head and (heat := activation_map(photo, folds)) is not None:
        heat = heat / (heat.max() + 1e-12)
        pictures["Class activation of the global branch"] = _draw_map(pixels, heat)
    if (density := guarded.density) is not None:
        caption = "Evidence for the grade" if learnt == "grades" else "Lesion density"
        pictures[caption] = _draw_map(pixels, density / max(density.max(), 0.2))
    return pictures


def _draw_boxes(
    pixels: Pixels, boxes: Boxes, learnt: Learnt, types: list[str]
) -> dict[str, Pixels]:
    """Draw the boxes. A detector that saw none knows no sizes, so its peaks get rings."""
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


def _draw_window(pixels: Pixels, window: Window, photo: Photo) -> Pixels:
    """Dim the photo outside the window."""
    corners = np.rint(
        np.multiply(window.within(photo.width, photo.height), len(pixels) / photo.height)
    )
    left, top, right, bottom = corners.astype(int)
    shown = pixels // 3
    shown[top:bottom, left:right] = pixels[top:bottom, left:right]
    return shown


def _draw_map(pixels: Pixels, heat: NDArray[np.floating]) -> Pixels:
    """Lay a map over the photo in grey, so that the colours are the map's alone."""
    height, width, _ = pixels.shape
    levels = resized(np.rint(255 * heat).astype(np.uint8), width, height)
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1]
    return np.asarray(0.55 * colours + 0.45 * pixels.mean(axis=2, keepdims=True), np.uint8)
