"""Seeded views of a photo as a worse camera would have taken it."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter

from acnegrade.files import seed_from
from acnegrade.geometry.window import Window

ZOOMS = (0.85, 1.35)  # the window's side, against the plain view's
DRIFT = 0.04  # of that side
MOST_BLUR = 0.008  # sigma, as a share of the side
MOST_NOISE = 12  # levels of 255
QUALITIES = (8, 50)  # of JPEG
MOST_CAST = 0.3
EXPOSURES = (0.3, 1.4)
CHANCE = 0.45  # of each of the last five


def worsened_window(window: Window, sha256: str, view: int) -> Window:
    """View 0 is the plain one."""
    if not view:
        return window
    rng, size = np.random.default_rng(seed_from(sha256, view, "window")), np.array(window[2:])
    zoomed = size * np.exp(rng.uniform(*np.log(ZOOMS)))
    corner = window[:2] + (size - zoomed) / 2 + size * rng.uniform(-DRIFT, DRIFT, 2)
    return Window(*np.rint([*corner, *zoomed]).astype(int).tolist())


def worsened(cut: Callable[[int], Image.Image], side: int, sha256: str, view: int) -> Image.Image:
    """`cut` gives the view at any side. The faults come in the order in which a camera makes
    them, and at a resolution of the view's own, which is up to twice this side."""
    rng = np.random.default_rng(seed_from(sha256, view, "faults"))
    square = cut(round(side * rng.uniform(1, 2)))
    if rng.random() < CHANCE:
        square = square.filter(ImageFilter.GaussianBlur(square.width * MOST_BLUR * rng.random()))
    square = relit(square, rng)
    if rng.random() < CHANCE:
        noise = rng.standard_normal((*square.size, 3), np.float32) * MOST_NOISE * rng.random()
        square = Image.fromarray((np.asarray(square) + noise).clip(0, 255).astype(np.uint8))
    if rng.random() < CHANCE:
        square = jpeg(square, np.exp(rng.uniform(*np.log(QUALITIES))))
    return square


def relit(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Maybe in light of another colour, and maybe at another exposure."""
    warmth, tint = MOST_CAST * rng.uniform(-1, 1, 2) * (rng.random() < CHANCE)
    exposure = np.exp(rng.uniform(*np.log(EXPOSURES)) * (rng.random() < CHANCE))
    return scaled(image, *exposure * np.array([1 + warmth, 1 + tint / 3, 1 - warmth]))


def jpeg(image: Image.Image, quality: float) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(quality))
    return Image.open(file).convert("RGB")


def scaled(image: Image.Image, *factors: float) -> Image.Image:
    """Multiply each channel by its factor."""
    return image.point([min(255, round(level * f)) for f in factors for level in range(256)])
