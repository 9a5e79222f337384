"""Draws a head in three dimensions, so that one skin can be seen from any side.

Lengths are in centimetres. x points to the subject's left, y down from the eyes, and z forwards.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from acnegrade.cohorts.demo_faces import HAIR_COLOURS, INFLAMED, Canvas
from acnegrade.dtypes import Float32Array, Floats, Integers
from acnegrade.features.regions import PARTS

SKINS = [(246, 214, 196), (228, 178, 148), (196, 142, 102), (136, 88, 60), (66, 44, 36)]
# Level sections: their y, their half width, and the z of their front, widest place and back.
SKULL = [
    (-11.8, 0.0, -0.5, -0.5, -0.5),
    (-11.0, 3.2, 3.5, -0.5, -4.5),
    (-9.0, 5.7, 6.6, -0.5, -7.6),
    (-6.0, 7.1, 8.4, -0.5, -9.4),
    (-2.0, 7.3, 9.2, 0.0, -9.8),
    (0.0, 7.2, 8.8, 0.5, -9.4),
    (3.0, 7.1, 9.1, 1.0, -7.5),
    (5.5, 6.6, 9.5, 1.2, -4.0),
    (8.0, 5.8, 9.3, 1.8, -1.0),
    (9.8, 4.5, 9.1, 3.6, 0.5),
    (11.2, 2.9, 8.9, 5.6, 2.0),
    (12.0, 0.0, 6.5, 6.0, 5.5),
]
NECK = [
    (2.0, 5.8, 3.0, -1.5, -7.5),
    (9.0, 5.3, 5.5, -1.2, -6.3),
    (11.5, 5.2, 5.0, -1.4, -6.5),
    (13.0, 5.2, 3.4, -1.8, -6.9),
    (16.0, 6.0, 2.6, -2.5, -8.2),
    (18.5, 11.0, 3.2, -3.5, -10.0),
    (21.0, 18.0, 5.0, -3.5, -11.5),
    (30.0, 21.0, 8.0, -3.0, -12.5),
]
ROWS, COLUMNS = 360, 600  # of a surface's points


class Surface(NamedTuple):
    """A grid of points: (rows, columns, ...)."""

    points: Float32Array
    places: Float32Array  # where each would be on the average head
    colours: Float32Array
    parts: Integers  # of `PARTS`; -1 is a hole


class Picture(NamedTuple):
    pixels: Canvas
    parts: Integers  # -1 is the background
    places: Float32Array


@dataclass(frozen=True)
class Head:
    surfaces: list[Surface]

    @classmethod
    def random(cls, rng: np.random.Generator, spots: int = 0) -> "Head":
        tone = rng.uniform(0, len(SKINS) - 1)
        skin = np.array([np.interp(tone, range(len(SKINS)), c) for c in np.transpose(SKINS)])
        skin *= rng.normal(1, 0.025, 3)
        hair = np.array(HAIR_COLOURS[rng.choice(5, p=(0.45, 0.25, 0.15, 0.1, 0.05))], float)
        face, neck = _face(skin, hair, rng), _neck(skin, rng)
        for surface in (face, neck):
            _blemish(surface, spots, rng)
        ear = _ear(skin, rng)
        other_ear = ear._replace(points=ear.points * _vector(-1, 1, 1))
        stretch = rng.normal((1.07, 0.98, 1), 0.05).astype(np.float32)
        surfaces = [face, neck, ear, other_ear, _hair(hair, rng)]
        return cls([s._replace(points=s.points * stretch) for s in surfaces])

    def draw(
        self, pose: Float32Array, field: float, background: Canvas, rng: np.random.Generator
    ) -> Picture:
        """Light it and draw it. `pose` is a 3×4 matrix, and `field` is the picture's side in cm."""
        side = len(background)
        lamp = _unit(_vector(rng.normal(0, 0.5), rng.normal(-0.35, 0.3), 1))
        ambient, gloss, distance = rng.uniform(0.2, 0.6), rng.uniform(0, 70), rng.uniform(45, 150)
        normals = [_normals(surface.points) for surface in self.surfaces]
        points, places, colours, parts, normal = (
            np.concatenate([grid.reshape(-1, *grid.shape[2:]) for grid in grids])
            for grids in (*zip(*self.surfaces, strict=True), normals)
        )
        points = points @ pose[:, :3].T + pose[:, 3]
        zoom = side / field * distance / (distance - points[:, 2:])
        columns, rows = (points[:, :2] * zoom + side / 2).astype(int).T
        shown = (parts >= 0) & (np.minimum(rows, columns) >= 0) & (np.maximum(rows, columns) < side)
        order = np.flatnonzero(shown)[np.argsort(points[shown, 2])]
        ranks = np.zeros((side, side), np.float32)
        ranks[rows[order], columns[order]] = np.arange(1, len(order) + 1)  # the nearest comes last
        ranks = np.asarray(cv2.morphologyEx(ranks, cv2.MORPH_CLOSE, np.ones((3, 3))))
        nearest, covered = order[ranks.astype(int) - 1], ranks > 0
        normal = normal[nearest] @ pose[:, :3].T
        normal *= np.sign(normal[..., 2:])
        depth = np.where(covered, points[nearest, 2], -10).astype(np.float32)
        hollow = (cv2.GaussianBlur(depth, (0, 0), 1.2 * side / field) - depth).clip(0, 2)
        light = (ambient + (1.05 - ambient) * (normal @ lamp).clip(0)) * (1 - 0.22 * hollow)
        shine = gloss * (normal @ _unit(lamp + _vector(0, 0, 1))).clip(0) ** 30
        pixels = colours[nearest] * light[..., None] + (shine * (parts[nearest] > 0))[..., None]
        pixels = np.where(covered[..., None], pixels, background).astype(np.float32)
        return Picture(pixels, np.where(covered, parts[nearest], -1), places[nearest])


def pose(turn: float, nod: float = 0, tilt: float = 0, shift: ArrayLike = (0, 0)) -> Float32Array:
    """Place a head with its face in the middle. A `turn` above 0° shows its left cheek."""
    about_x, about_y, about_z = (
        cv2.Rodrigues(axis)[0] for axis in np.diag(np.radians([nod, -turn, tilt]))
    )
    rotation = about_z @ about_x @ about_y
    return np.column_stack([rotation, np.append(shift, 0) - rotation @ (0, 2, 4)]).astype("f4")


def _face(skin: Floats, hair: Floats, rng: np.random.Generator) -> Surface:
    places = _sections(SKULL)
    points = _sections(SKULL, rng)
    x, y, z = np.abs(places[..., 0]), places[..., 1], places[..., 2]
    front = (z > 3).astype(np.float32)

    def vary(spread: float = 0.12) -> float:
        return rng.normal(1, spread)

    def blob(across: float, down: ArrayLike, width: float, height: float) -> Float32Array:
        """A bell on both sides of the face, which has fallen to 1/e at this width and height."""
        far = ((x - across) / width) ** 2 + ((y - np.asarray(down, "f4")) / height) ** 2
        return np.asarray(np.exp(-far.clip(max=30)) * front)

    wings, mouth, smile = 1.35 * vary(), 2.5 * vary(0.1), max(0, rng.normal(0, 0.5))
    gap, full = smile * rng.uniform(0, 0.9), vary(0.2)
    lip_line = 7 - smile * (x / mouth) ** 2 * 0.7
    ridge = np.interp(y, [-1.5, 0, 3.3, 3.9, 4.7, 5], [0, 0.35, 2, 2.05, 0.4, 0]).astype("f4")
    nose = ridge * vary(0.18) * np.exp(-((x / (0.75 + 0.06 * y.clip(0)) / vary()) ** 2)) * front
    nose = np.maximum(nose, 1.1 * blob(wings - 0.2, 4, 0.6, 0.65))
    relief = nose - 0.8 * vary(0.3) * blob(2.8, -0.1, 1.7, 1.2) + 0.45 * blob(3.2, 0, 1.2, 0.8)
    relief += 0.4 * vary(0.5) * blob(4, 3, 1.8, 1.8) + 0.5 * vary(0.5) * blob(0, 10.5, 2, 1.1)
    relief += full * 0.55 * (blob(0, lip_line - 0.6, 2, 0.55) + blob(0, 7.6 + gap, 1.8, 0.5))
    relief -= 0.3 * blob(0, 8.9, 2, 0.5)
    relief += (0.1 + 0.3 * smile) * blob(3.6, 4.6, 1.2, 1.5)
    points[..., 2] += relief
    places[..., 2] += nose

    colours = _skin(skin, x.shape, rng)

    def paint(cover: ArrayLike, colour: ArrayLike) -> None:
        share = np.clip(cover, 0, 1, dtype="f4")
        touched = share > 0.01
        colours[touched] += share[touched, None] * (np.asarray(colour) - colours[touched])

    paint(rng.uniform(0, 0.4) * blob(4.3, 3.5, 2, 2), skin * INFLAMED)
    paint(rng.uniform(0.1, 0.6) * blob(3, -0.1, 1.8, 1.1), skin * (0.65, 0.55, 0.55))
    paint(2 * blob(0.85, 4.5, 0.42, 0.2), skin * 0.2)
    fold = np.exp(-(((x - wings - 0.5 - 0.5 * (y - 4)) / 0.2) ** 2)) * blob(2.5, 5.2, 3, 1.6)
    paint(fold * (0.15 + 0.5 * smile), skin * 0.5)
    strands = _noise(x.shape, (120, 500), rng)
    if rng.random() < 0.25:
        beard = (y - 5.2 + 0.9 * (x - 5).clip(0) ** 2).clip(0, 1) * (z > 0.5)
        paint(beard * rng.uniform(0.1, 0.7) * (1 + 0.5 * strands), hair)
    arch = -1.9 * vary() + 0.1 * vary(0.4) * (x - 3.7) ** 2
    brow = blob(3.2, arch, 2, 0.33 * vary(0.25))
    paint((3 * brow - 0.7).clip(0, rng.uniform(0.4, 1)) * (1 + 0.3 * strands), hair * 0.7)
    across = (x - 3.2 * vary(0.04)) / (1.4 * vary(0.07))
    almond, lid = (1 - across**2) * front, 0.55 * vary(0.2) * (rng.random() > 0.15)
    top, bottom = 0.2 - (lid * 1.35 - 0.25) * almond, 0.2 + 0.26 * almond
    is_open = (almond > 0) & (y > top) & (y < bottom)
    gaze = np.hypot(places[..., 0] - np.sign(places[..., 0]) * 3.2 - rng.normal(0, 0.2), y)
    iris = rng.choice([(40, 26, 20), (70, 45, 28), (90, 110, 125)], p=(0.55, 0.25, 0.2))
    paint(is_open, 0.3 * skin + 135)
    paint(is_open * (gaze < 0.6), iris)
    paint(is_open * (gaze < 0.25), (8, 8, 8))
    paint(is_open * (np.hypot(gaze - 0.2, y + 0.15) < 0.09), (250, 250, 250))
    for line, thickness, strength in (
        (top, 0.12, 1.2),
        (top - 0.4, 0.08, 0.4),
        (bottom, 0.07, 0.5),
    ):
        paint((almond > 0) * np.exp(-(((y - line) / thickness) ** 2)) * strength * vary(0.3), 15)
    curve = (1 - (x / mouth) ** 2).clip(0) * front
    below = y - lip_line
    upper = full * (0.85 * curve**0.8 - 0.15 * np.exp(-((x / 0.35) ** 2)))
    lips = np.minimum(below + upper, (full + gap) * 1.05 * curve**0.6 - below) * (curve > 0)
    paint(6 * lips, skin * (0.88, 0.62, 0.66) * vary(0.1) * (1, *[vary()] * 2))
    paint((curve > 0) * np.exp(-(((below - gap * curve) / 0.1) ** 2)), skin * 0.2)
    teeth = (below > 0) & (below < gap * curve * 0.9) & (curve > 0)
    paint(teeth * (0.6 + 2 * np.abs(np.sin(4 * x))), (225, 218, 200))

    rules = {
        "neck": (z < 0.3 + 1.1 * (y - 8.3).clip(0)) | (y > 11.8),
        "eye": blob(3.2, -0.3, 1.9, 1.2) > 1 / np.e,
        "lips": lips > 0,
        "nose": (z > 3) & (y > -1) & (y < 4.8) & (x < np.interp(y, [0, 4], [1.4, wings + 0.7])),
        "forehead": y < -0.3,
        "chin": (z > 3) & (y > 4.8) & (x < np.interp(y, [4.8, 7, 11], [2.1, 3.2, 3.2])),
    }
    parts = np.select(list(rules.values()), list(map(PARTS.index, rules)), PARTS.index("cheek"))
    return Surface(points, places, colours, parts)


def _neck(skin: Floats, rng: np.random.Generator) -> Surface:
    points, places = _sections(NECK, rng), _sections(NECK)
    colours = _skin(skin * rng.uniform(0.8, 1), points.shape[:2], rng)
    is_clothed = places[..., 1] > rng.uniform(14, 21) + 0.3 * places[..., 2]
    colours[is_clothed] = (rng.uniform(0, 255) + rng.normal(0, 30, 3)).clip(0, 255)
    return Surface(points, places, colours, np.where(is_clothed, 0, PARTS.index("neck")))


def _ear(skin: Floats, rng: np.random.Generator) -> Surface:
    out, around = np.meshgrid(np.linspace(0.01, 1, 50), np.linspace(0, 2 * np.pi, 240))
    down = 3.1 * rng.normal(1, 0.08) * out * np.sin(around)
    back = (1.7 - 0.14 * down) * out * np.cos(around) - 0.2 * down
    bowl = np.exp(-(((back + 0.5) / 0.8) ** 2) - ((down - 0.4) / 0.9) ** 2)
    groove = np.exp(-(((out - 0.75) / 0.09) ** 2)) * (down - back < 1.2) * (back > -1)
    x = 7.3 + rng.uniform(0.25, 0.7) * (back + 1.3) - 0.1 * down - 0.4 * bowl - 0.3 * groove
    points = np.stack([x, 2 + down, -0.9 - back], axis=-1, dtype="f4")
    shade = (1 - 0.65 * bowl - 0.35 * groove)[..., None]
    colours = (shade * skin * (1, 0.92, 0.92)).astype("f4")
    return Surface(points, points, colours, np.full(x.shape, PARTS.index("ear")))


def _hair(colour: Floats, rng: np.random.Generator) -> Surface:
    """A shell around the skull, which may hang down behind, over the ears or into the face."""
    hanging = [(y, 7.4, 8.8, 0, -9.2) for y in (3, 20)]
    points = _sections([*SKULL[:6], *hanging])
    y, angle = points[..., 1], np.degrees(np.arctan2(points[..., 0], points[..., 2]))
    fringe = rng.uniform(-6, -2) if rng.random() < 0.25 else rng.uniform(-8.5, -6)
    length = rng.uniform(7, 20) if rng.random() < 0.35 else 4
    over_ears = length if rng.random() < 0.35 else -1
    edges = [fringe, fringe + rng.normal(0, 0.7), -2.5, rng.uniform(-1, 2), over_ears, over_ears]
    edge = np.interp(np.abs(angle), [0, 42, 64, 77, 86, 108, 125], [*edges, length])
    parting = rng.normal(0, 0.03) * angle * (np.abs(angle) < 60)
    grain = (int(rng.choice([6, 14, 150])), 300)
    strands = _noise(y.shape, grain, rng) + 0.7 * _noise(y.shape, (4, 50), rng)
    depth = edge + parting + rng.uniform(0.1, 0.7) * strands - y
    volume = 1.04 + rng.uniform(0, 0.16) * (depth / 4).clip(0, 1) + 0.004 * strands
    colours = colour.astype("f4") * np.exp(0.3 * strands)[..., None]
    return Surface(points * volume[..., None].astype("f4"), points, colours, (depth > 0) - 1)


def _skin(colour: Floats, shape: tuple[int, ...], rng: np.random.Generator) -> Float32Array:
    mottle = np.sum(
        [rng.uniform(0, 0.025) * _noise(shape, (n, 2 * n), rng) for n in (8, 30, 150)], 0
    )
    return np.asarray(colour.astype("f4") * (1 + mottle[..., None] * _vector(0.7, 1.1, 1.2)))


def _blemish(surface: Surface, spots: int, rng: np.random.Generator) -> None:
    redness: Canvas = np.zeros(surface.parts.shape, np.float32)
    for row, column in rng.integers(redness.shape, size=(spots, 2)).tolist():
        cv2.circle(redness, (column, row), int(rng.integers(1, 5)), (rng.uniform(0.3, 1),), -1)
    redness = np.asarray(cv2.GaussianBlur(redness, (0, 0), 1.5) * (surface.parts > 0))
    surface.colours[:] *= 1 + redness[..., None] * (_vector(*INFLAMED) - 1.1)


def _sections(table: ArrayLike, rng: np.random.Generator | None = None) -> Float32Array:
    """Join level sections into a smooth surface. With `rng`, they stray from the average head's."""
    y, *sizes = np.transpose(table)
    levels = np.linspace(y[0], y[-1], ROWS)
    smooth = np.stack([np.interp(levels, y, size) for size in sizes], axis=1, dtype="f4")
    smooth = np.asarray(cv2.GaussianBlur(smooth, (1, 0), 0, sigmaY=5, borderType=1))
    if rng:
        smooth *= 1 + _noise((ROWS, 4), (4, 4), rng) * _vector(0.04, 0.025, 0.1, 0.03)
    width, front, middle, back = smooth.T[..., None]
    around = np.linspace(-np.pi, np.pi, COLUMNS, dtype="f4")
    forwards = np.cos(around)
    ahead = forwards.clip(0) * (1.3 - 0.3 * forwards)  # a face is flatter than an ellipse
    z = middle + (front - middle) * ahead + (middle - back) * forwards.clip(max=0)
    return np.stack(np.broadcast_arrays(width * np.sin(around), levels[:, None], z), -1, dtype="f4")


def _noise(shape: tuple[int, ...], cells: tuple[int, int], rng: np.random.Generator) -> Canvas:
    coarse = rng.standard_normal(cells, np.float32)
    return np.asarray(cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC))


def _normals(points: Float32Array) -> Float32Array:
    return _unit(np.cross(*np.gradient(points, axis=(0, 1))))


def _unit(vectors: NDArray[np.float32]) -> Float32Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


def _vector(*values: float) -> Float32Array:
    return np.array(values, np.float32)
