"""Draws a face with clear skin."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Canvas = NDArray[np.float32]  # (height, width, 3), RGB from 0 to 255
Colour = tuple[float, ...]

# The ten tones of the Monk Skin Tone scale, from lightest to darkest.
SKIN_TONES = [
    tuple(bytes.fromhex(tone))
    for tone in (
        *("f6ede4", "f3e7db", "f7ead0", "eadaba", "d7bd96"),
        *("a07e56", "825c43", "604134", "3a312a", "292420"),
    )
]
HAIR_COLOURS = [(22, 20, 22), (58, 40, 28), (104, 72, 42), (176, 146, 92), (128, 128, 132)]


@dataclass(frozen=True)
class Look:
    """What stays the same in all photos of a subject."""

    skin: Colour
    hair: Colour
    breadth: float
    features: tuple[float, ...]  # eight factors near 1, for their places and sizes


def draw_face(
    look: Look, turn: float, size: int, rng: np.random.Generator
) -> tuple[Canvas, NDArray[np.bool_]]:
    """A face turned to one side (−1 to 1), and the open skin on which lesions can sit."""
    height, width = size, round(size * 0.9)
    centre = np.array([width / 2, height / 2]) + rng.normal(0, 0.01 * size, 2)
    radii = np.array([0.36 * look.breadth, 0.44]) * size * rng.uniform(0.95, 1.03)
    image = np.empty((height, width, 3), np.float32)
    image[:] = rng.uniform((90, 120, 150), (130, 160, 200))
    open_skin = np.zeros((height, width), bool)

    def oval(x: float, y: float, across: float, down: float, colour: Colour, skin: bool) -> None:
        """Paint an ellipse, placed and sized in units of the face's radii."""
        cover = np.zeros((height, width), np.uint8)
        middle, axes = centre + radii * (x, y), 2 * radii * (across, down)
        cv2.ellipse(cover, (tuple(middle), tuple(axes), 0.0), (255,), -1, cv2.LINE_AA)
        inside = cover > 0
        image[inside] += (np.array(colour) - image[inside]) * (cover[inside, None] / 255)
        open_skin[inside] = skin

    def shade(*factors: float) -> Colour:
        return tuple(np.array(look.skin) * factors)

    shift = 0.28 * turn
    oval(0, -0.12, 1.13, 1.02, look.hair, skin=False)
    oval(0, 1.05, 0.5, 0.5, shade(0.82), skin=False)
    oval(0, 0, 1, 1, look.skin, skin=True)
    oval(-shift, -0.98, 0.8, 0.22, look.hair, skin=False)
    apart, brow, eye, lid, nose, nostrils, chin, lips = look.features
    for side in (-1, 1):
        x = shift + 0.36 * side * apart
        oval(x, -0.38 * brow, 0.2 * lips, 0.028, look.hair, skin=False)
        oval(x, -0.2, 0.16 * eye, 0.06 * lid, (228, 228, 226), skin=False)
        oval(x, -0.2, 0.06, 0.055 * lid, (52, 40, 34), skin=False)
    oval(1.25 * shift, 0.18 * nose, 0.13 * nostrils, 0.07, shade(0.8), skin=False)
    oval(shift, 0.52 * chin, 0.27 * lips, 0.07, shade(0.9, 0.62, 0.64), skin=False)

    rows, columns = np.indices((height, width))
    distance = np.hypot((columns - centre[0]) / radii[0] - shift, (rows - centre[1]) / radii[1])
    light = rng.uniform(0.94, 1.04) - 0.1 * distance.clip(max=1.3) ** 2
    mottle = rng.normal(0, 0.015, (14, 12))
    blotches = cv2.resize(mottle, (width, height), interpolation=cv2.INTER_CUBIC)
    image *= (light + blotches)[..., None]
    return image, open_skin
