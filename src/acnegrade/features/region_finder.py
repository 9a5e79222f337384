"""Finds a face's regions. A small network on the face finder's encoder tells each token's part of
the head and its place on it. Those places give the pose, and the pose tells left from right."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from safetensors.numpy import load_file

from acnegrade.dtypes import Float32Array, Floats
from acnegrade.features.encoder import StoredEncoder
from acnegrade.features.framing import REDUCING_GAP, cut
from acnegrade.features.regions import PARTS, RegionMap
from acnegrade.features.window import Window

# The head fits these blocks of DINOv2-small, at this size, and no other encoder.
ENCODER_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
LAYERS, SIZE = (6, 10), 224

CELLS = 96  # along a map's side
LEAST_CHANCE = 0.3  # of facial skin; under a half, as it is worse to lose a lesion on the jaw
FEWEST_TOKENS = 12  # of facial skin
MOST_MISFIT = 0.85  # cm, between the tokens' places and those of a rigid head
LEAST_NOSE, LEAST_EYES_AND_LIPS = 2, 0.5  # cm²
FILLED = 0.88  # the share of a close-up that the head takes, at least
LEAST_CHIN = 2.5  # cm²; a side view shows about 12
WIDEST_CLOSE_UP = 10.5  # cm; a face's window has about 15
HORIZON = 90  # degrees around a head from the camera, beyond which no skin is seen
LEAN = 0.6  # cm; the head puts the nose and the chin too far back, which shifts the midline
FIRST_SKIN = PARTS.index("forehead")


class Survey(NamedTuple):
    regions: RegionMap | None
    is_close_up: bool

    @property
    def flags(self) -> list[str]:
        """Name a framing that loses lesions. One without the forehead seldom does."""
        if self.is_close_up or self.regions is None:
            return ["close_up"] * self.is_close_up
        chin = sum(area for zone, area in self.regions.areas.items() if zone.region == "chin")
        return ["cut_off"] * (chin < LEAST_CHIN)


class RegionFinder:
    def __init__(self, encoder: StoredEncoder, head: Path) -> None:
        self.encoder = encoder
        self._weights = {name: w.astype(np.float32) for name, w in load_file(head).items()}

    def find(self, image: Image.Image, window: Window) -> RegionMap | None:
        """Map the face in a window. It is None unless a nose and an eye or the lips are seen, in
        an order that fits a head."""
        return self.survey(image, window).regions

    def survey(self, image: Image.Image, window: Window) -> Survey:
        """Also tell a close-up, which the head fills with no room for a whole face. A face whose
        regions cannot be told, as when it is upside down, still has an outline."""
        logits, places = self.read(image, window)
        regions = self._map(logits, places, window)
        points = window[:2] + _middles(len(logits)) * window[2:]
        shown = ((points > 0) & (points < image.size)).all(axis=-1).astype(np.uint8)
        clear = cv2.erode(shown, np.ones((5, 5), np.uint8)) > 0  # of the grey beyond the photo
        is_filled = (logits.argmax(axis=-1) > 0)[clear].sum() > FILLED * clear.sum()
        side = CELLS * (regions.cell_area * shown.mean()) ** 0.5 if regions else 0
        return Survey(regions, bool(is_filled and side < WIDEST_CLOSE_UP))

    def _map(self, logits: Float32Array, places: Float32Array, window: Window) -> RegionMap | None:
        chances = np.exp(_enlarged(logits - logits.max(axis=-1, keepdims=True)))
        chances /= chances.sum(axis=-1, keepdims=True)
        on_face = chances[..., PARTS.index("eye") :].sum(axis=-1)
        sure = cv2.resize(on_face, places.shape[:2], interpolation=cv2.INTER_AREA) > 0.7
        if sure.sum() < FEWEST_TOKENS:
            return None
        camera, misfit = _fit_camera(_middles(len(places))[sure], places[sure])
        towards = np.cross(*camera[:3].T)  # the camera, from the head
        cell_area = float(1 / np.linalg.norm(towards) / CELLS**2)
        others, skin = np.split(chances, [FIRST_SKIN], axis=-1)
        is_skin = skin.sum(axis=-1) > LEAST_CHANCE
        parts = np.where(is_skin, FIRST_SKIN + skin.argmax(axis=-1), others.argmax(axis=-1))
        area = {name: cell_area * (parts == number).sum() for number, name in enumerate(PARTS)}
        if (
            misfit / np.linalg.norm(towards) ** 0.5 > MOST_MISFIT
            or area["nose"] < LEAST_NOSE
            or area["eye"] + area["lips"] < LEAST_EYES_AND_LIPS
        ):
            return None
        is_right = _sides(_middles(CELLS), _enlarged(places), camera) < 0
        turn = float(np.degrees(np.arctan2(towards[0], towards[2])))
        return RegionMap(window, (2 * parts + is_right).astype(np.uint8), turn, cell_area)

    def read(self, image: Image.Image, window: Window) -> tuple[Float32Array, Float32Array]:
        """Return the parts' logits, on a grid twice as fine as the tokens', and each token's place
        on the head. That has no side: it is its distance from the midline, its y and its z."""
        square, weights = np.asarray(cut(image, window, SIZE, REDUCING_GAP)), self._weights
        tokens = self.encoder.token_grid(square, LAYERS).astype(np.float32)
        hidden = (tokens @ weights["hidden"] + weights["hidden_bias"]).clip(min=0)
        around = sliding_window_view(
            np.pad(hidden, [(1, 1), (1, 1), (0, 0)], "edge"), (3, 3), (0, 1)
        )
        out = around.reshape(*hidden.shape[:2], -1) @ weights["out"] + weights["out_bias"]
        logits = out[..., 3:].reshape(*out.shape[:2], len(PARTS), 2, 2).transpose(0, 3, 1, 4, 2)
        return logits.reshape(2 * len(out), -1, len(PARTS)), out[..., :3]


def _fit_camera(points: Floats, places: Float32Array) -> tuple[Floats, float]:
    """Fit the affine camera (4, 2) that takes places on the head to points of the window, and
    return it with its median error. Each place's side and the camera are found by turns."""
    ones = np.ones((len(points), 1))
    across, down, _ = np.linalg.lstsq(np.hstack([points, ones]), places[:, 1], rcond=None)[0]
    midline = np.average(points, axis=0, weights=np.exp(-places[:, 0]))
    sides = np.sign((points - midline) @ (down, -across))
    for _ in range(3):
        signed = np.column_stack([sides * places[:, 0], places[:, 1:], ones])
        camera = np.linalg.lstsq(signed, points, rcond=None)[0].astype(float)
        sides = _sides(points, places, camera)
    return camera, float(np.median(np.linalg.norm(signed @ camera - points, axis=1)))


def _sides(points: Floats, places: Float32Array, camera: Floats) -> Floats:
    """Return 1 for a point on the subject's left of the midline at its depth, and else -1. What
    would be out of sight on the far side lies on the near one."""
    across = np.array([camera[1, 1], -camera[1, 0]])
    turn = np.arctan2(-camera[2] @ across, camera[0] @ across)
    offsets = (points - places[..., 1:] @ camera[1:3] - camera[3]) @ across
    offsets += LEAN * np.sin(turn) * (across @ across)
    is_hidden = np.arctan2(places[..., 0], places[..., 2]) + abs(turn) > np.radians(HORIZON)
    return np.asarray(np.sign(np.where(is_hidden, turn, offsets)))


def _middles(cells: int) -> Floats:
    """Return the x and y of a grid's cells, from 0 to 1: (rows, columns, 2)."""
    return np.stack(np.meshgrid(*[(np.arange(cells) + 0.5) / cells] * 2), axis=-1)


def _enlarged(grid: Float32Array) -> Float32Array:
    return np.asarray(cv2.resize(grid, (CELLS, CELLS)))
