"""Draws one photo: a face, its lesions, and moles to mislead a detector."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acnegrade.schema import Drawing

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

INFLAMED = (1.0, 0.6, 0.62)

LESION_SHARES = (0.2, 0.45, 0.27, 0.08)

LARGEST_FACE = 1280  # pixels; a larger one is drawn at this size, and enlarged


@dataclass(frozen=True)
class Appearance:
    """What stays the same in all photos of a subject."""

    skin: Colour
    hair: Colour
    breadth: float
    features: tuple[float, ...]  # eight factors near 1, for their places and sizes


def draw_face(
    look: Appearance, turn: float, size: int, rng: np.random.Generator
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


@dataclass(frozen=True)
class SpotStyle:
    radius: float  # as a share of the photo's height
    tint: Colour  # multiplies the skin, so that a spot suits any tone
    edge: float  # 2 fades out like a Gaussian; more is sharper
    head: float = 0.0  # the strength of a pale centre


LESION_STYLES = {
    "comedone": SpotStyle(0.010, (0.86, 0.72, 0.7), edge=2, head=0.15),
    "papule": SpotStyle(0.016, INFLAMED, edge=2),
    "pustule": SpotStyle(0.017, INFLAMED, edge=2, head=0.7),
    "nodule": SpotStyle(0.026, (0.88, 0.52, 0.6), edge=3, head=0.08),
}
MOLE = SpotStyle(0.009, (0.42, 0.36, 0.32), edge=8)


@dataclass(frozen=True)
class DrawnLesion:
    lesion_type: str
    corners: tuple[int, ...]

    def moved(self, right: int, down: int, zoom: float) -> "DrawnLesion":
        corners = (np.array(self.corners) + [right, down] * 2) * zoom
        return DrawnLesion(self.lesion_type, tuple(corners.round().astype(int).tolist()))

    def mirrored(self, width: int) -> "DrawnLesion":
        x0, y0, x1, y1 = self.corners
        return DrawnLesion(self.lesion_type, (width - x1, y0, width - x0, y1))


def draw_spots(
    image: Canvas,
    open_skin: NDArray[np.bool_],
    lesions: int,
    moles: int,
    rng: np.random.Generator,
    mix: Sequence[float] = LESION_SHARES,
) -> list[DrawnLesion]:
    size = len(image)
    gap = max(2, round(0.032 * size))
    free = cv2.erode(open_skin.astype(np.uint8), np.ones((gap, gap), np.uint8))
    redness = np.zeros(free.shape, np.float32)

    def place(kind: SpotStyle) -> tuple[int, int, int, int]:
        y, x = divmod(int(rng.choice(np.flatnonzero(free))), free.shape[1])
        cv2.circle(free, (x, y), gap, (0,), -1)
        radius = max(1.0, kind.radius * size * rng.uniform(0.8, 1.25))
        _paint_spot(image, x, y, radius, kind, strength=rng.uniform(0.6, 1.0))
        redness[y, x] = kind is not MOLE
        reach = round(1.3 * radius)
        return x - reach, y - reach, x + reach + 1, y + reach + 1

    types = rng.choice(list(LESION_STYLES), lesions, p=mix)
    drawn = [DrawnLesion(str(name), place(LESION_STYLES[name])) for name in types]
    for _ in range(moles):
        place(MOLE)
    # Skin reddens where lesions crowd, which gives the global branch something to see.
    flush = cv2.GaussianBlur(redness, (0, 0), 0.04 * size) * (0.03 * size) ** 2 * open_skin
    image *= 1 + flush.clip(max=0.4)[..., None] * (np.array(INFLAMED) - 1)
    return drawn


def _paint_spot(
    image: Canvas, x: int, y: int, radius: float, kind: SpotStyle, strength: float
) -> None:
    reach = round(2.5 * radius)
    top, left = max(0, y - reach), max(0, x - reach)
    area = image[top : y + reach + 1, left : x + reach + 1]
    rows, columns = np.indices(area.shape[:2])
    distance = np.hypot(rows + top - y, columns + left - x)[..., None] / radius
    area *= 1 + strength * np.exp(-(distance**kind.edge)) * (np.array(kind.tint) - 1)
    area += kind.head * np.exp(-((distance / 0.3) ** 2)) * (np.array([245, 235, 200]) - area)


def draw_appearance(tone: int, rng: np.random.Generator) -> Appearance:
    hair = HAIR_COLOURS[rng.integers(len(HAIR_COLOURS))]
    return Appearance(
        SKIN_TONES[tone], hair, rng.uniform(0.95, 1.08), tuple(rng.uniform(0.8, 1.2, 8))
    )


def draw_scene(
    look: Appearance,
    turn: float,
    count: int,
    drawing: Drawing,
    rng: np.random.Generator,
    mix: Sequence[float] = LESION_SHARES,
) -> tuple[Image.Image, list[DrawnLesion]]:
    side = min(round(drawing.size * drawing.framing), LARGEST_FACE)
    face, open_skin = draw_face(look, turn, side, rng)
    lesions = draw_spots(face, open_skin, count, int(rng.integers(0, 7)), rng, mix)
    height, width = round(side / drawing.framing), round(face.shape[1] / drawing.framing)
    # The neck runs out of the frame, so the room is above and beside the head.
    top, left = height - side, int(rng.integers(width - face.shape[1], endpoint=True))
    image = np.full((height, width, 3), face[0, 0])
    image[top:, left : left + face.shape[1]] = face
    image += _grain(height, width, rng)
    photo = Image.fromarray(image.clip(0, 255).astype(np.uint8))
    zoom = drawing.size / height
    if zoom != 1:
        photo = photo.resize((round(width * zoom), drawing.size), Image.Resampling.BICUBIC)
    return photo, [lesion.moved(left, top, zoom) for lesion in lesions]


def _grain(height: int, width: int, rng: np.random.Generator) -> Canvas:
    """Pores and sensor noise: what tells two drawn faces apart, as it does real ones."""
    noise = rng.normal(0, 1, (2, height, width)).astype(np.float32)
    pores = 12 * cv2.GaussianBlur(noise[0], (0, 0), 1.5)
    return np.asarray(pores + 1.5 * noise[1], np.float32)[..., None]
