"""The review page's pictures of one photo: its boxes, its mask and its activation map."""

from collections.abc import Sequence
from itertools import cycle

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from acnegrade.boxes import Boxes, Learnt
from acnegrade.bundles.activation import activation_of
from acnegrade.bundles.frozen_fold import FrozenFold
from acnegrade.cohorts.photos import Photo, Pixels, resized
from acnegrade.features.afss import masked
from acnegrade.features.masks import compute_mask
from acnegrade.features.quality import skin_of
from acnegrade.geometry.window import Window
from acnegrade.grading.evidence import map_in, middle_fold
from acnegrade.methods.prediction import Prediction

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
    photo: Photo, predictions: Sequence[Prediction], folds: Sequence[FrozenFold]
) -> dict[str, Pixels]:
    """Draw a photo's pictures, keyed by their captions."""
    pixels, blueprint = photo.pixels(SIDE), folds[0].bundle.blueprint
    inputs, pictures = blueprint.method.inputs(), {"The photo": pixels}
    if not predictions:
        return pictures
    learnt = predictions[0].learnt
    if inputs.lesions:
        middle = middle_fold(predictions)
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
    if inputs.global_head and (heat := activation_of(photo, folds)) is not None:
        heat = heat / (heat.max() + 1e-12)
        pictures["Class activation of the global branch"] = _overlaid(pixels, heat)
    if (density := map_in(predictions)) is not None:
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
