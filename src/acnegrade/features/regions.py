"""The regions of a face, and the map of them in one photo."""

import base64
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acnegrade.features.window import Window
from acnegrade.schema import Region

REGIONS: tuple[str, ...] = get_args(Region)
OUTSIDE = "outside"  # the neck, ears, lips, eyes, hair and background
HALVES = ("left", "right")
PARTS = ("none", "neck", "ear", "eye", "lips", "forehead", "cheek", "nose", "chin")  # of a head
FRONTAL = 20  # degrees of turn, at most


class Zone(NamedTuple):
    """The part of a region that lies in one half of the face."""

    region: str
    half: str


# A map's cells number these: each part's left half, and then its right.
ZONES = [
    Zone(f"{half}_cheek" if part == "cheek" else part if part in REGIONS else OUTSIDE, half)
    for part, half in product(PARTS, HALVES)
]


@dataclass(frozen=True, eq=False)
class RegionMap:
    """Where the regions lie in a photo. Its methods take points in the photo's pixels: (n, 2)."""

    window: Window
    cells: NDArray[np.uint8]  # of the window, as numbers of `ZONES`
    turn: float  # degrees; above 0 it shows more of the left cheek
    cell_area: float  # cm², on a head of the usual size
    left_out: frozenset[Zone] = frozenset()  # of the count

    def zones(self, points: ArrayLike) -> list[Zone]:
        shares = (np.reshape(points, (-1, 2)) - self.window[:2]) / self.window[2:]
        columns, rows = (shares * len(self.cells)).astype(int).clip(0, len(self.cells) - 1).T
        within = (np.abs(shares - 0.5) <= 0.5).all(axis=1)
        numbers = self.cells[rows, columns]
        return [ZONES[number] for number in np.where(within, numbers, numbers % 2)]

    def at(self, points: ArrayLike) -> list[str]:
        return [zone.region for zone in self.zones(points)]

    def skin(self, points: ArrayLike) -> NDArray[np.bool_]:
        """Tell whether each point lies on the skin of the face."""
        return np.array([region != OUTSIDE for region in self.at(points)], bool)

    def skin_points(self, half: str | None = None) -> NDArray[np.float64]:
        """Return the middle of each cell on the skin of the face, or of one half of it."""
        wanted = [n for n, z in enumerate(ZONES) if z.region != OUTSIDE and half in (None, z.half)]
        shares = (np.argwhere(np.isin(self.cells, wanted))[:, ::-1] + 0.5) / len(self.cells)
        return np.asarray(self.window[:2] + shares * self.window[2:])

    def counts(self, points: ArrayLike) -> NDArray[np.bool_]:
        """Tell whether a lesion at each point is counted."""
        return np.array([zone not in self.left_out for zone in self.zones(points)], bool)

    @property
    def areas(self) -> dict[Zone, float]:
        """Return the cm² of the photo that each zone takes. Hair and background have none."""
        sizes = self.cell_area * np.bincount(self.cells.ravel(), minlength=len(ZONES))
        areas = dict.fromkeys(ZONES, 0.0)
        for zone, size in list(zip(ZONES, sizes.tolist(), strict=True))[len(HALVES) :]:
            areas[zone] += size
        return areas

    @property
    def side(self) -> str | None:
        """Return the half that is turned to the camera, or None for a frontal photo."""
        return None if abs(self.turn) <= FRONTAL else HALVES[self.turn < 0]

    def mirrored(self) -> Self:
        """Swap the names of the halves, for a photo that is a mirror image."""
        return replace(self, cells=self.cells ^ np.uint8(1), turn=-self.turn)

    def to_json(self) -> dict[str, Any]:
        cells = base64.b64encode(zlib.compress(self.cells.tobytes())).decode()
        return vars(self) | {"cells": cells, "left_out": sorted(self.left_out)}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        flat = np.frombuffer(zlib.decompress(base64.b64decode(values["cells"])), np.uint8)
        cells, left_out = flat.reshape(round(len(flat) ** 0.5), -1), values["left_out"]
        measures = values["turn"], values["cell_area"]
        return cls(
            Window(*values["window"]), cells, *measures, frozenset(map(Zone._make, left_out))
        )
