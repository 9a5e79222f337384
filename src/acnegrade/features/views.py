"""Seeded augmented views of a photo, and of the boxes on it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Pixels, resized
from acnegrade.config.schema import Augmentation
from acnegrade.dtypes import Float32Array
from acnegrade.files import seed_from


@dataclass(frozen=True)
class View:
    """The default is the plain photo."""

    flip: bool = False
    degrees: float = 0.0
    brightness: float = 1.0
    contrast: float = 1.0

    @property
    def matrix(self) -> NDArray[np.float64]:
        """The flip and the rotation, about the origin: (2, 2)."""
        cos, sin = np.cos(np.radians(self.degrees)), np.sin(np.radians(self.degrees))
        mirror = -1 if self.flip else 1
        return np.array([[mirror * cos, -sin], [mirror * sin, cos]])

    def relit(self, pixels: Pixels) -> Pixels:
        levels = (np.arange(256) * self.brightness - 128) * self.contrast + 128
        return np.asarray(cv2.LUT(pixels, np.rint(levels).clip(0, 255).astype(np.uint8)), np.uint8)

    def moved(self, pixels: Pixels, background: int) -> Pixels:
        """The whole photo, flipped and turned about its middle."""
        size = np.array(pixels.shape[1::-1])
        return self._window(pixels, size / 2, size, cv2.BORDER_CONSTANT, background)

    def patch(self, pixels: Pixels, box: Float32Array, side: int) -> Pixels:
        """What this view shows in a box. It is cut from the plain photo, so that a lesion which
        the rotation turns out of the frame is still seen."""
        size = np.rint(box[2:] - box[:2]).clip(min=1)
        window = self._window(pixels, (box[:2] + box[2:]) / 2, size, cv2.BORDER_REPLICATE)
        return self.relit(resized(window, side, side))

    def geometry(self, boxes: Boxes, width: int, height: int) -> NDArray[np.float32]:
        """Each box's centre, size and confidence, from 0 to 1: (boxes, 5). Only centres move."""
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
    """The plain view, then the augmented ones. Asking for more leaves the first ones unchanged."""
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
