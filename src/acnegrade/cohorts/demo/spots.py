"""Draws lesions, and moles to mislead a detector."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.demo.face import Canvas, Colour

INFLAMED = (1.0, 0.6, 0.62)


@dataclass(frozen=True)
class Kind:
    radius: float  # as a share of the photo's height
    tint: Colour  # multiplies the skin, so that a spot suits any tone
    edge: float  # 2 fades out like a Gaussian; more is sharper
    head: float = 0.0  # the strength of a pale centre


LESIONS = {
    "comedone": Kind(0.010, (0.86, 0.72, 0.7), edge=2, head=0.15),
    "papule": Kind(0.016, INFLAMED, edge=2),
    "pustule": Kind(0.017, INFLAMED, edge=2, head=0.7),
    "nodule": Kind(0.026, (0.88, 0.52, 0.6), edge=3, head=0.08),
}
LESION_SHARES = (0.2, 0.45, 0.27, 0.08)
MOLE = Kind(0.009, (0.42, 0.36, 0.32), edge=8)


@dataclass(frozen=True)
class Lesion:
    lesion_type: str
    corners: tuple[int, ...]

    def moved(self, right: int, down: int, zoom: float) -> "Lesion":
        corners = (np.array(self.corners) + [right, down] * 2) * zoom
        return Lesion(self.lesion_type, tuple(corners.round().astype(int).tolist()))

    def mirrored(self, width: int) -> "Lesion":
        x0, y0, x1, y1 = self.corners
        return Lesion(self.lesion_type, (width - x1, y0, width - x0, y1))


def draw_spots(
    image: Canvas,
    open_skin: NDArray[np.bool_],
    lesions: int,
    moles: int,
    rng: np.random.Generator,
    mix: Sequence[float] = LESION_SHARES,
) -> list[Lesion]:
    size = len(image)
    gap = max(2, round(0.032 * size))
    free = cv2.erode(open_skin.astype(np.uint8), np.ones((gap, gap), np.uint8))
    redness = np.zeros(free.shape, np.float32)

    def place(kind: Kind) -> tuple[int, int, int, int]:
        y, x = divmod(int(rng.choice(np.flatnonzero(free))), free.shape[1])
        cv2.circle(free, (x, y), gap, (0,), -1)
        radius = max(1.0, kind.radius * size * rng.uniform(0.8, 1.25))
        _paint(image, x, y, radius, kind, strength=rng.uniform(0.6, 1.0))
        redness[y, x] = kind is not MOLE
        reach = round(1.3 * radius)
        return x - reach, y - reach, x + reach + 1, y + reach + 1

    types = rng.choice(list(LESIONS), lesions, p=mix)
    drawn = [Lesion(str(name), place(LESIONS[name])) for name in types]
    for _ in range(moles):
        place(MOLE)
    # Skin reddens where lesions crowd, which gives the global branch something to see.
    flush = cv2.GaussianBlur(redness, (0, 0), 0.04 * size) * (0.03 * size) ** 2 * open_skin
    image *= 1 + flush.clip(max=0.4)[..., None] * (np.array(INFLAMED) - 1)
    return drawn


def _paint(image: Canvas, x: int, y: int, radius: float, kind: Kind, strength: float) -> None:
    reach = round(2.5 * radius)
    top, left = max(0, y - reach), max(0, x - reach)
    area = image[top : y + reach + 1, left : x + reach + 1]
    rows, columns = np.indices(area.shape[:2])
    distance = np.hypot(rows + top - y, columns + left - x)[..., None] / radius
    area *= 1 + strength * np.exp(-(distance**kind.edge)) * (np.array(kind.tint) - 1)
    area += kind.head * np.exp(-((distance / 0.3) ** 2)) * (np.array([245, 235, 200]) - area)
