"""Drawn things that are not lesions, for a model to learn to pass over. Sizes go by a lesion's."""

import cv2
import numpy as np

from acnegrade.cohorts.photos import Pixels
from acnegrade.dtypes import Float32Array, Floats

CHANCE = 0.4  # of each kind
FINER = 2  # hairs are thinner than a pixel, so they are drawn this much larger
# The share of red, green and blue that each takes from the skin, when it is at its strongest.
HAIRS = [
    (0.9, 0.86, 0.82),
    (0.7, 0.62, 0.55),
    (0.65, 0.7, 0.76),
    (0.4, 0.52, 0.68),
]  # black to ginger
MELANIN = (0.5, 0.62, 0.68)


def draw_lookalikes(
    pixels: Pixels, places: Floats, lesion: float, rng: np.random.Generator
) -> Pixels:
    """Add stubble, freckles, moles and shine, each by chance, around some of these points."""
    drawn, shape = pixels.astype(np.float32), pixels.shape[:2]
    for draw in (_stubble, _freckles, _moles) if len(places) else ():
        if rng.random() < CHANCE:
            strength, colour = draw(shape, places, lesion, rng)
            drawn *= 1 - strength[..., None] * np.float32(colour)
    if len(places) and rng.random() < CHANCE:
        drawn += (255 - drawn) * _shine(shape, places[::-1], lesion, rng)[..., None]
    return np.rint(drawn).clip(0, 255).astype(np.uint8)


Drawn = tuple[Float32Array, Floats]  # how strong it is in each pixel, and what it takes away


def _stubble(
    shape: tuple[int, ...], places: Floats, lesion: float, rng: np.random.Generator
) -> Drawn:
    """Hairs grow in clumps and lie one way, some catch the light, and their roots grey the skin."""
    reach, length = lesion * rng.uniform(1.5, 3.5, 2), lesion * np.exp(rng.uniform(-2.8, -0.4))
    count = int(reach.prod() / lesion**2 * rng.uniform(200, 1400) / (1 + 6 * length / lesion))
    clumps = places[0] + reach * rng.uniform(-1.4, 1.4, (rng.integers(30, 200), 2))
    roots = rng.choice(clumps, count) + rng.normal(0, lesion * rng.uniform(0.25, 0.7), (count, 2))
    angles = rng.normal(np.pi / 2, 0.6) + rng.normal(0, rng.uniform(0.2, 1), count)
    steps = (
        length * rng.uniform(0.3, 1, (count, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    )
    hairs = list(np.rint(FINER * np.stack([roots, roots + steps], axis=1)).astype(np.int32))
    canvas, thickness = np.full([FINER * n for n in shape], 64, np.uint8), 1 + int(lesion / 40)
    pale = round(count * rng.uniform(0, 0.6) ** 2)
    cv2.polylines(canvas, hairs[pale:], False, (255,), thickness)
    cv2.polylines(canvas, hairs[:pale], False, (0,), thickness)
    cover = (cv2.resize(canvas, shape[::-1], interpolation=cv2.INTER_AREA) - np.float32(64)) / 191
    shadow = rng.uniform(0, 0.8) * cv2.blur(cover, (round(lesion) + 1,) * 2)
    return (rng.uniform(0.3, 1) * cover + shadow).clip(max=1), np.array(
        HAIRS[rng.integers(len(HAIRS))]
    )


def _freckles(
    shape: tuple[int, ...], places: Floats, lesion: float, rng: np.random.Generator
) -> Drawn:
    centres = places[-1] + lesion * rng.normal(0, rng.uniform(1.5, 3.5), (rng.integers(30, 400), 2))
    return _dots(shape, centres, lesion * rng.uniform(0.03, 0.08), rng.uniform(0.15, 0.45), rng)


def _moles(
    shape: tuple[int, ...], places: Floats, lesion: float, rng: np.random.Generator
) -> Drawn:
    return _dots(shape, places[: rng.integers(1, 7)], 0.11 * lesion, rng.uniform(0.6, 1.2), rng)


def _dots(
    shape: tuple[int, ...], centres: Floats, radius: float, most: float, rng: np.random.Generator
) -> Drawn:
    canvas = np.zeros(shape, np.uint8)
    for centre in np.rint(centres).astype(int).tolist():
        radii = np.rint(radius * rng.lognormal(0, 0.35) * rng.uniform(0.8, 1.2, 2)).astype(int)
        level = (rng.uniform(128, 255),)
        cv2.ellipse(canvas, centre, radii.tolist(), rng.uniform(0, 180), 0, 360, level, cv2.FILLED)
    soft = cv2.GaussianBlur(canvas, (0, 0), radius * rng.uniform(0.2, 0.6))
    return soft * np.float32(most / 255), MELANIN * rng.uniform(0.95, 1.05, 3)


def _shine(
    shape: tuple[int, ...], places: Floats, lesion: float, rng: np.random.Generator
) -> Float32Array:
    """Oily skin reflects the lamp in patches, which its pores break up."""
    down, across = (np.arange(n, dtype=np.float32) for n in shape)
    glow = np.zeros(shape, np.float32)
    for x, y in places[: rng.integers(1, 6)].tolist():
        wide, high = (lesion * np.exp(rng.uniform(-1.5, 0.7, 2))).tolist()
        glow += np.outer(np.exp(-(((down - y) / high) ** 2)), np.exp(-(((across - x) / wide) ** 2)))
    pores = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), lesion / 30)
    return np.asarray(
        rng.uniform(0.1, 0.4) * glow * (1 + 0.4 * pores / pores.std()), np.float32
    ).clip(0, 1)
