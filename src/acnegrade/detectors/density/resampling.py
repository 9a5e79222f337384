"""A square map on another grid, as `scipy.ndimage.zoom` makes it with `mode="nearest"` and
`grid_mode=True`. Grading does without SciPy."""

from functools import cache

import numpy as np

from acnegrade.dtypes import Floats

MARGIN = 12  # cells that repeat the edge, so that a spline's own ends have no say


def linearly(maps: Floats, cells: int) -> Floats:
    """(side, side, channels) -> (cells, cells, channels)"""
    side = len(maps)
    weights = (1 - np.abs(_places(side, cells).clip(0, side - 1) - np.arange(side))).clip(min=0)
    return np.asarray(weights @ maps.transpose(2, 0, 1) @ weights.T).transpose(1, 2, 0)


def by_splines(values: Floats, cells: int) -> Floats:
    """Cubic: (side, side) -> (cells, cells)"""
    weights = _spline_weights(len(values), cells)
    return weights @ values @ weights.T


@cache
def _spline_weights(side: int, cells: int) -> Floats:
    knots = np.arange(-MARGIN, side + MARGIN)
    at_knots = _cubic(np.subtract.outer(knots, knots).astype(float))
    at_knots[[0, -1], [0, -1]] += 1 / 6  # the ends are mirrored
    coefficients = np.linalg.solve(at_knots, np.eye(side)[knots.clip(0, side - 1)])
    return np.asarray(_cubic(_places(side, cells) - knots) @ coefficients)


def _places(side: int, cells: int) -> Floats:
    """The new cells' middles, on the old grid: (cells, 1)."""
    return np.asarray((np.arange(cells)[:, None] + 0.5) * side / cells - 0.5)


def _cubic(distances: Floats) -> Floats:
    """The B-spline."""
    away = np.abs(distances)
    return np.asarray(((2 - away).clip(min=0) ** 3 - 4 * (1 - away).clip(min=0) ** 3) / 6)
