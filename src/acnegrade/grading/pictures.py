"""The review page's pictures of one photo: its boxes, its mask and its activation map."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from acnegrade.cohorts.photos import Photo, Pixels, resized
from acnegrade.features.afss import masked
from acnegrade.features.faces import face_image
from acnegrade.features.masks import mask_of
from acnegrade.features.quality import skin_of
from acnegrade.features.views import View
from acnegrade.grading.examination import Examiner
from acnegrade.grading.reading import Reading

SIDE = 640
GREY = 128
BOX_COLOUR = (0, 229, 255)


def pictures_of(photo: Photo, readings: list[Reading], examiner: Examiner) -> dict[str, Pixels]:
    """By caption."""
    pixels, recipe = photo.pixels(SIDE), examiner.bundle.recipe
    if not readings:
        return {"The photo": pixels}
    # Of an ensemble, the fold whose count is the middle one shows its boxes.
    boxes = sorted((reading.boxes for reading in readings), key=len)[len(readings) // 2]
    boxed = Image.fromarray(pixels)
    for box in boxes:
        corners = np.array(box[:4]) * boxed.width / photo.width
        ImageDraw.Draw(boxed).rectangle(corners.tolist(), outline=BOX_COLOUR, width=2)
    pictures = {
        "The photo" if recipe.kind == "global" else f"Boxes: {len(boxes)}": np.asarray(boxed)
    }
    if recipe.mask:
        pictures["What the skin mask keeps"] = masked(pixels, mask_of(photo, recipe.mask), GREY)
    else:
        skin = skin_of(photo).astype(np.uint8) * np.uint8(255)
        pictures["Skin found by the quality check; the model uses no mask"] = masked(
            pixels, skin, GREY
        )
    if recipe.face and (heat := _activation(photo, readings, examiner)) is not None:
        pictures["Class activation of the global branch"] = _overlaid(
            pixels, heat / (heat.max() + 1e-12)
        )
    if recipe.dense:
        density = np.mean([np.array(reading.density) for reading in readings], axis=0)
        pictures["Lesion density"] = _overlaid(pixels, density / max(density.max(), 200))
    return pictures


def _activation(
    photo: Photo, readings: list[Reading], examiner: Examiner
) -> NDArray[np.float32] | None:
    """For the grade that the global branch itself prefers."""
    mask, frozen = examiner.bundle.recipe.mask, examiner.bundle.recipe.face
    assert mask is not None
    assert frozen is not None
    grade = int(np.mean([r.anchor or r.probabilities for r in readings], axis=0).argmax())
    image = face_image(
        photo.pixels(mask.max_side), mask_of(photo, mask), View(), mask.background, frozen.size
    )
    encoder = examiner.bundle.encoder(frozen, examiner.runtime).load(examiner.runtime)
    first, *others = examiner.members
    return encoder.activation_map(
        image,
        lambda face: sum(
            (m.global_probabilities(face) for m in others), first.global_probabilities(face)
        )[0, grade].log(),
    )


def _overlaid(pixels: Pixels, heat: NDArray[np.floating]) -> Pixels:
    """Over the photo in grey, so that the colours are the map's alone."""
    height, width, _ = pixels.shape
    levels = resized(np.rint(255 * heat).astype(np.uint8), width, height)
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1]
    return np.asarray(0.55 * colours + 0.45 * pixels.mean(axis=2, keepdims=True), np.uint8)
