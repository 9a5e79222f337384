"""Changed views of a photo: seeded ones to train on, and the stresses that test a model."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Pixels, resized
from acnegrade.dtypes import Float32Array
from acnegrade.features.quality import middle
from acnegrade.files import seed_from
from acnegrade.schema import Augmentation

# Worsened views imitate a worse camera.
MOST_BLUR = 0.007  # sigma, as a share of the side
MOST_NOISE = 8  # levels of 255
QUALITIES = (12, 50)  # of JPEG
MOST_CAST = 0.3
EXPOSURES = (0.3, 1.4)
LIGHT_CHANCE = 0.45  # of each of these two

WALL = (150, 155, 160)  # the colour behind a photo that a stress shrinks or tilts


@dataclass(frozen=True)
class View:
    """A flip, a rotation and a change of light. The default is the plain photo."""

    flip: bool = False
    degrees: float = 0.0
    brightness: float = 1.0
    contrast: float = 1.0

    @property
    def matrix(self) -> NDArray[np.float64]:
        """Return the flip and the rotation about the origin: (2, 2)."""
        cos, sin = np.cos(np.radians(self.degrees)), np.sin(np.radians(self.degrees))
        mirror = -1 if self.flip else 1
        return np.array([[mirror * cos, -sin], [mirror * sin, cos]])

    def relit(self, pixels: Pixels) -> Pixels:
        levels = (np.arange(256) * self.brightness - 128) * self.contrast + 128
        return np.asarray(cv2.LUT(pixels, np.rint(levels).clip(0, 255).astype(np.uint8)), np.uint8)

    def moved(self, pixels: Pixels, background: int) -> Pixels:
        """Flip the whole photo, and turn it about its middle."""
        size = np.array(pixels.shape[1::-1])
        return self._window(pixels, size / 2, size, cv2.BORDER_CONSTANT, background)

    def patch(self, pixels: Pixels, box: Float32Array, side: int) -> Pixels:
        """Return what this view shows in a box. It is cut from the plain photo, so that a lesion
        which the rotation turns out of the frame is still seen."""
        size = np.rint(box[2:] - box[:2]).clip(min=1)
        window = self._window(pixels, (box[:2] + box[2:]) / 2, size, cv2.BORDER_REPLICATE)
        return self.relit(resized(window, side, side))

    def geometry(self, boxes: Boxes, width: int, height: int) -> NDArray[np.float32]:
        """Return centres, sizes and confidences, from 0 to 1: (boxes, 5). Only centres move."""
        size = np.array([width, height])
        moved = (boxes.centres - size / 2) @ self.matrix.T + size / 2
        columns = [(moved / size).clip(0, 1), boxes.sizes / size, boxes.confidence[:, None]]
        return np.hstack(columns).astype(np.float32)

    def _window(
        self,
        pixels: Pixels,
        centre: NDArray[np.floating],
        size: NDArray[np.number],
        border: int,
        fill: int = 0,
    ) -> Pixels:
        # OpenCV puts coordinates at pixels' middles; boxes put them at pixels' edges.
        offset = (size / 2 - 0.5) - self.matrix @ (centre - 0.5)
        window = cv2.warpAffine(
            pixels,
            np.column_stack([self.matrix, offset]),
            (int(size[0]), int(size[1])),
            borderMode=border,
            borderValue=(fill,) * 3,
        )
        return np.asarray(window, np.uint8)


def draw_views(sha256: str, settings: Augmentation) -> list[View]:
    """List the plain view, then the augmented ones. Asking for more changes none of the first."""
    views = [View()]
    for number in range(1, settings.views + 1):
        rng = np.random.default_rng(seed_from(sha256, number, settings.seed))
        views.append(
            View(
                flip=bool(rng.random() < settings.flip),
                degrees=settings.rotation * rng.uniform(-1, 1),
                brightness=1 + settings.brightness * rng.uniform(-1, 1),
                contrast=1 + settings.contrast * rng.uniform(-1, 1),
            )
        )
    return views


def worsened(square: Image.Image, chance: float, rng: np.random.Generator) -> Image.Image:
    """Add a camera's faults, each by that chance, in the order in which a camera makes them."""
    if rng.random() < chance:
        square = blur(square, MOST_BLUR * rng.random())
    square = relit(square, rng) if rng.random() < 2 * chance else square
    if rng.random() < chance / 2:
        noise = rng.standard_normal((*square.size, 3), np.float32) * MOST_NOISE * rng.random()
        square = Image.fromarray((np.asarray(square) + noise).clip(0, 255).astype(np.uint8))
    if rng.random() < chance:
        square = jpeg(square, np.exp(rng.uniform(*np.log(QUALITIES))))
    return square


def relit(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Change the light's colour and the exposure, each by chance."""
    warmth, tint = MOST_CAST * rng.uniform(-1, 1, 2) * (rng.random() < LIGHT_CHANCE)
    exposure = np.exp(rng.uniform(*np.log(EXPOSURES)) * (rng.random() < LIGHT_CHANCE))
    return scaled(image, *exposure * np.array([1 + warmth, 1 + tint / 3, 1 - warmth]))


def darkened(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Turn light skin brown. The light that its surface reflects stays, so it shines more."""
    melanin = rng.uniform(0.3, 1.25) * np.array([0.8, 1, 1.08]) * rng.uniform(0.93, 1.07, 3)
    curves = 200 * (np.arange(256)[:, None, None] / 200) ** rng.uniform(1, 1.6) * np.exp(-melanin)
    white = np.min(cv2.split(pixels), axis=0).astype(np.float32)
    usual = np.median(middle(white))
    shine = rng.uniform(0, 0.8) * (white - usual).clip(min=0) + rng.uniform(0, 12)
    dark = cv2.LUT(pixels, curves.astype(np.float32)) + shine[..., None]
    return np.asarray(dark.clip(0, 255), np.uint8)


def jpeg(image: Image.Image, quality: float) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(quality))
    return Image.open(file).convert("RGB")


def scaled(image: Image.Image, *factors: float) -> Image.Image:
    """Multiply each channel by its factor."""
    return image.point([min(255, round(level * f)) for f in factors for level in range(256)])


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
