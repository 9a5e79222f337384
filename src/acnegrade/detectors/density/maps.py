"""From boxes to a density map and back, and the map's division by lesion type.

Boxes run from 0 to 1 here. Grading does without SciPy, so maps are resized here as
`scipy.ndimage.zoom` does it with `mode="nearest"` and `grid_mode=True`.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes, assign_types
from acnegrade.dtypes import Float32Array, Floats
from acnegrade.odds import softmax
from acnegrade.store.heads import load_heads

MARGIN = 12  # cells that repeat the edge, so that a spline's own ends have no say
SPREAD = 0.2  # a lesion's Gaussian, as a share of its box
NARROWEST = 0.35  # cells
FINER = 4  # a peak is placed to this fraction of a token
REACH = 0.6  # of a box's side: how far around it the map is used up


def _gaussians(boxes: Boxes, cells: int) -> tuple[Floats, Floats]:
    """Return each lesion's Gaussian down and across the map. Each sums to 1: (boxes, cells)."""
    sigma = np.maximum(SPREAD * (boxes.sizes * cells), NARROWEST)[..., None]
    offsets = np.arange(cells) + 0.5 - cells * boxes.centres[..., None]
    along = np.exp(-0.5 * (offsets / sigma) ** 2)
    along /= along.sum(axis=-1, keepdims=True)
    return along[:, 1], along[:, 0]


def target_map(boxes: Boxes, tokens: int, finer: int = 1) -> tuple[Float32Array, Float32Array]:
    """Return the lesions in each cell: (finer × tokens, finer × tokens). Also the log of their
    width and height at each token, in tokens: (tokens, tokens, 2)."""
    down, across = _gaussians(boxes, tokens)
    sizes = [down.T * side @ across for side in np.log(boxes.sizes * tokens).T]
    log_size = np.dstack(sizes) / (down.T @ across + 1e-12)[..., None]
    down, across = _gaussians(boxes, finer * tokens)
    return (down.T @ across).astype(np.float32), log_size.astype(np.float32)


def covered_cells(boxes: Boxes, cells: int) -> NDArray[np.bool_]:
    """Mark the cells whose middles lie in a box: (cells, cells)."""
    offsets = (np.arange(cells) + 0.5) / cells - boxes.centres[..., None]
    inside = (np.abs(offsets) <= boxes.sizes[..., None] / 2).astype(np.float32)
    return np.asarray(inside[:, 1].T @ inside[:, 0] > 0)


def boxes_from_map(lesions: Float32Array, log_size: Float32Array, most: int) -> Boxes:
    """Place as many boxes as the map sums to. Each sits on the highest peak that is left, and damps
    the map around it. Its confidence is the Poisson chance of a lesion at that density."""
    tokens = len(log_size)
    per_token = lesions.astype(np.float64) * (len(lesions) / tokens) ** 2
    left = resize_cubic(per_token, FINER * tokens).clip(min=0)
    middles = (np.arange(len(left)) + 0.5) / FINER
    boxes = []
    for _ in range(min(round(float(lesions.sum())), most)):
        row, column = np.unravel_index(left.argmax(), left.shape)
        centre = middles[[column, row]]
        size = np.exp(log_size[row // FINER, column // FINER]).clip(0.1, tokens)
        corners = np.concatenate([centre - size / 2, centre + size / 2]) / tokens
        boxes.append([*corners.clip(0, 1), -np.expm1(-left[row, column] * size.prod())])
        across, down = ((middles - centre[:, None]) / (REACH * size[:, None])) ** 2
        near = np.ix_(down < 4, across < 4)
        left[near] *= -np.expm1(-0.5 * (down[near[0]] + across[near[1]]) ** 2)
    return Boxes.of(boxes)


class TypeHead(NamedTuple):
    """A linear model from a token to each type's share of the lesions in its cell."""

    weight: Float32Array  # (types, channels)
    bias: Float32Array  # (types,)


def type_file(encoder: str) -> str:
    return f"{encoder}.types.safetensors"


def load_type_classifiers(path: Path) -> tuple[list[TypeHead], tuple[str, ...]]:
    """Load a head for each inner fold, and the types' names."""
    states, settings = load_heads(path, "np")
    heads = [TypeHead(*(state[n] for n in TypeHead._fields)) for state in states.values()]
    return heads, tuple(settings["types"])


def typed_map(
    lesions: Float32Array, grids: Sequence[NDArray[np.float16]], heads: Sequence[Sequence[TypeHead]]
) -> Floats:
    """Divide each token's lesions among the types: (tokens, tokens, types). The shares are the
    mean over encoders and heads, and both sequences have an item for each encoder."""
    side, shares = len(grids[0]), []
    lesions = lesions.reshape(side, len(lesions) // side, side, -1).sum((1, 3))
    for grid, by_fold in zip(grids, heads, strict=True):
        tokens = grid.astype(np.float32)
        logits = (tokens @ head.weight.T + head.bias for head in by_fold)
        mean = np.mean([softmax(z.astype(float)) for z in logits], axis=0)
        shares.append(resize_linear(mean, len(lesions)))
    return np.asarray(lesions[..., None] * np.mean(shares, axis=0))


def typed_boxes(boxes: Boxes, by_type: Floats, types: Sequence[str]) -> Boxes:
    """Give the boxes types, each as frequent among them as in the map."""
    down, across = _gaussians(boxes, len(by_type))
    under = (np.tensordot(down, by_type, 1) * across[..., None]).sum(axis=1) + 1e-12
    return assign_types(boxes, under / under.sum(1, keepdims=True), types, by_type.sum((0, 1)))


def resize_linear(maps: Floats, cells: int) -> Floats:
    """Interpolate linearly: (side, side, channels) -> (cells, cells, channels)."""
    side = len(maps)
    weights = (1 - np.abs(_places(side, cells).clip(0, side - 1) - np.arange(side))).clip(min=0)
    return np.asarray(weights @ maps.transpose(2, 0, 1) @ weights.T).transpose(1, 2, 0)


def resize_cubic(values: Floats, cells: int) -> Floats:
    """Interpolate by cubic splines: (side, side) -> (cells, cells)."""
    if len(values) == cells:
        return values
    weights = _spline_weights(len(values), cells)
    return weights @ values @ weights.T


@cache
def _spline_weights(side: int, cells: int) -> Floats:
    knots = np.arange(-MARGIN, side + MARGIN)
    at_knots = _b_spline(np.subtract.outer(knots, knots).astype(float))
    at_knots[[0, -1], [0, -1]] += 1 / 6  # the ends are mirrored
    coefficients = np.linalg.solve(at_knots, np.eye(side)[knots.clip(0, side - 1)])
    return np.asarray(_b_spline(_places(side, cells) - knots) @ coefficients)


def _places(side: int, cells: int) -> Floats:
    """Return the new cells' middles, on the old grid: (cells, 1)."""
    return np.asarray((np.arange(cells)[:, None] + 0.5) * side / cells - 0.5)


def _b_spline(distances: Floats) -> Floats:
    away = np.abs(distances)
    return np.asarray(((2 - away).clip(min=0) ** 3 - 4 * (1 - away).clip(min=0) ** 3) / 6)
