"""Grafts: lesions that are moved onto smooth skin, where their places are then known exactly.

A graft is a patch of factors. It is a lesion's colour divided by that of the skin around it, so it
takes on the tone, the light and the grain of whichever skin it multiplies.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Pixels, resized
from acnegrade.dtypes import Float32Array, Floats
from acnegrade.features.quality import find_middle_skin

PATCH = 48  # pixels a side
SURROUND = 1.4  # a patch's side, against its box's
SEARCHED = 160  # pixels along the photo, as it is searched for smooth skin
OTHER_LIGHT, OTHER_HUE = 0.5, 0.15  # how far skin strays from the middle's, as logs of ratios
UNEVEN = 0.15  # the SD of log colour in the ring around a lesion
APART = 1.3  # between lesions' centres, in their sides

_PLACES = np.dstack(np.meshgrid(*[np.linspace(-1, 1, PATCH, dtype=np.float32)] * 2))
_RADII = np.linalg.norm(_PLACES, axis=2)
_FADE = ((1 - _RADII) / 0.4).clip(0, 1)[..., None]
_RING = (_RADII > 0.75) & (_RADII < 1)


def cut_grafts(pixels: Pixels, boxes: Boxes) -> list[Float32Array]:
    """Return each box's graft: (PATCH, PATCH, 3)."""
    grafts = []
    for centre, size in zip(boxes.centres, boxes.sizes, strict=True):
        colours = _patch(pixels, centre, size)
        grafts.append(1 + _FADE * (colours / np.median(colours[_RING], axis=0) - 1))
    return grafts


def draw_graft(rng: np.random.Generator) -> Float32Array:
    """Draw a red papule, which is lit from one side and may have a pale head."""
    outline = cv2.resize(rng.normal(0, 0.07, (5, 5)), _RADII.shape, interpolation=cv2.INTER_CUBIC)
    radius, redness = rng.uniform(0.22, 0.48), rng.uniform(0.12, 0.36)
    core = np.exp(-((np.abs(_RADII + outline) / radius) ** rng.uniform(1.5, 3)))[..., None]
    factors = 1 - core * redness * np.array([rng.uniform(0.15, 0.55), 1, rng.uniform(0.75, 1.05)])
    factors *= 1 + core * (_PLACES @ rng.normal(0, 0.06, 2))[..., None] / radius
    if rng.random() < 0.4:
        away = np.linalg.norm(_PLACES - rng.normal(0, 0.05, 2), axis=2, keepdims=True)
        head = np.exp(-((away / (radius * rng.uniform(0.15, 0.4))) ** 2))
        factors += rng.uniform(0.5, 1) * head * (1.03 - factors)
    return np.asarray(1 + _FADE * (factors - 1), np.float32)


def stands_alone(pixels: Pixels, boxes: Boxes) -> NDArray[np.bool_]:
    """Tell which lesions lie on even skin. Another's graft would bring along an edge or a lock."""
    rings = (
        np.log(_patch(pixels, *box)[_RING]) for box in zip(boxes.centres, boxes.sizes, strict=True)
    )
    return np.array([ring.std(axis=0).max() < UNEVEN for ring in rings], bool)


def _patch(pixels: Pixels, centre: Float32Array, size: Float32Array) -> Float32Array:
    extent = np.rint(SURROUND * size).clip(min=2).astype(int).tolist()
    around = cv2.getRectSubPix(pixels, extent, (centre - 0.5).tolist())
    return resized(np.asarray(around, np.uint8), PATCH, PATCH) + np.float32(1)


def paste_grafts(pixels: Pixels, grafts: Sequence[Float32Array], places: Boxes) -> Pixels:
    """Multiply each graft onto a copy of the photo, with its lesion in that box."""
    pasted = pixels.copy()
    for graft, centre, size in zip(grafts, places.centres, places.sizes, strict=True):
        extent = np.rint(SURROUND * size).clip(min=2).astype(int)
        corner = np.rint(centre - extent / 2).astype(int)
        (left, top), (right, bottom) = corner.clip(min=0), (corner + extent).clip(min=0)
        skin = pasted[top:bottom, left:right]
        factors = cv2.resize(graft, extent.tolist(), interpolation=cv2.INTER_AREA)
        shown = factors[top - corner[1] :, left - corner[0] :][: len(skin), : skin.shape[1]]
        skin[:] = np.rint(skin * shown).clip(0, 255)
    return pasted


def smooth_places(pixels: Pixels, sizes: Floats, taken: Boxes, rng: np.random.Generator) -> Boxes:
    """Place boxes of these sizes (boxes, 2) on smooth skin, apart from each other and from those
    that are `taken`. The last ones are left out if there is no room for them."""
    pixel = max(pixels.shape[:2]) / SEARCHED
    small = resized(pixels, *(max(1, round(n / pixel)) for n in pixels.shape[1::-1]))
    side = float(np.median(sizes)) if len(sizes) else pixel
    smooth = np.argwhere(_smooth_skin(small, max(3, round(SURROUND * side / pixel))))[:, ::-1]
    free, rows = pixel * (smooth + rng.random(smooth.shape)), []
    for centre, size in zip(taken.centres, taken.sizes, strict=True):
        free = free[np.hypot(*(free - centre).T) > APART * (size.max() + side) / 2]
    for size in sizes:
        if len(free):
            centre = rng.choice(free)
            rows.append([*centre - size / 2, *centre + size / 2, 1])
            free = free[np.hypot(*(free - centre).T) > APART * (size.max() + side) / 2]
    return Boxes.of(rows)


def _smooth_skin(pixels: Pixels, side: int) -> Float32Array:
    """Mark where a square of this side holds even skin, of the colour of the photo's middle."""
    if not (skin := find_middle_skin(pixels, OTHER_LIGHT, OTHER_HUE)).any():
        return np.zeros(skin.shape, np.float32)
    colours, square = np.log(pixels + np.float32(8)), np.ones((side, side), np.uint8)
    inside = cv2.erode(skin.astype(np.uint8), square, borderValue=(0,))
    detail = np.abs(colours - cv2.blur(colours, square.shape)).max(axis=2)
    roughness = cv2.dilate(detail, square)
    return np.asarray(inside * (roughness <= np.median(roughness[skin])), np.float32)
