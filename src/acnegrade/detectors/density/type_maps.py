"""How a density map divides among lesion types. It is never changed by that."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes
from acnegrade.detectors.density.maps import spread_boxes
from acnegrade.detectors.density.resampling import linearly
from acnegrade.dtypes import Float32Array, Floats
from acnegrade.lesion_types import with_types
from acnegrade.odds import softmax
from acnegrade.store.heads import load_heads


class TypeHead(NamedTuple):
    """A linear model from a token to each type's share of the lesions in its cell."""

    weight: Float32Array  # (types, channels)
    bias: Float32Array  # (types,)

    def shares(self, grid: Float32Array) -> Floats:
        """(rows, columns, channels) -> (rows, columns, types)"""
        return softmax((grid @ self.weight.T + self.bias).astype(float))


def type_file(encoder: str) -> str:
    return f"{encoder}.types.safetensors"


def load_type_heads(path: Path) -> tuple[list[TypeHead], tuple[str, ...]]:
    """Load a head for each inner fold, and the types' names."""
    states, settings = load_heads(path, "np")
    heads = [TypeHead(*(state[n] for n in TypeHead._fields)) for state in states.values()]
    return heads, tuple(settings["types"])


def typed_map(
    lesions: Float32Array, grids: Sequence[NDArray[np.float16]], heads: Sequence[Sequence[TypeHead]]
) -> Floats:
    """Each type's lesions in each cell: (cells, cells, types). The shares are the mean over
    encoders and heads, and both sequences have an item for each encoder."""
    shares = []
    for grid, its_heads in zip(grids, heads, strict=True):
        tokens = grid.astype(np.float32)
        mean = np.mean([head.shares(tokens) for head in its_heads], axis=0)
        shares.append(linearly(mean, len(lesions)))
    return np.asarray(lesions[..., None] * np.mean(shares, axis=0))


def typed_boxes(boxes: Boxes, by_type: Floats, types: Sequence[str]) -> Boxes:
    """The types are as frequent among the boxes as in the map. Boxes run from 0 to 1 here."""
    under = np.tensordot(spread_boxes(boxes, len(by_type)), by_type, 2) + 1e-12
    return with_types(boxes, under / under.sum(1, keepdims=True), types, by_type.sum((0, 1)))
