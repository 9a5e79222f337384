"""The ways in which a photo is made worse, to see how a model and its guards bear it."""

from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageFilter, ImageOps

from acnegrade.features.framing.worsening import jpeg, scaled

WALL = (150, 155, 160)


def shrink(image: Image.Image, share: float) -> Image.Image:
    small, frame = ImageOps.scale(image, share), Image.new("RGB", image.size, WALL)
    frame.paste(small, ((image.width - small.width) // 2, (image.height - small.height) // 2))
    return frame


def blur(image: Image.Image, sigma: float) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(sigma * max(image.size)))


def cast(image: Image.Image, share: float) -> Image.Image:
    return scaled(image, 1 - share, 1, 1 + share)


def dim(image: Image.Image, share: float) -> Image.Image:
    return scaled(image, share, share, share)


# The worsened views that a model may train on have none of the next three.
def shake(image: Image.Image, length: float) -> Image.Image:
    pixels = max(1, round(length * max(image.size) / 2**0.5))
    return Image.fromarray(cv2.filter2D(np.asarray(image), -1, np.eye(pixels) / pixels))


def shadow(image: Image.Image, share: float) -> Image.Image:
    light = np.interp(np.linspace(0, 1, image.width), [0.4, 0.6], [1, share])[:, None]
    return Image.fromarray((np.asarray(image) * light).astype(np.uint8))


def tilt(image: Image.Image, degrees: float) -> Image.Image:
    return image.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=WALL)


STRESSES: dict[str, Callable[[Image.Image, float], Image.Image]] = {
    "none": lambda image, _: image,
    **{change.__name__: change for change in (shrink, blur, jpeg, cast, dim, shake, shadow, tilt)},
}
