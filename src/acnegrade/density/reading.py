"""What trained heads see in one photo."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from acnegrade.density.maps import Map
from acnegrade.models.density import DensityHead


class Evidence(NamedTuple):
    lesions: Map  # (cells, cells), on the first encoder's grid
    log_size: Map  # (cells, cells, 2)


@torch.no_grad()
def evidence_of(grids: Sequence[Tensor], heads: Sequence[Sequence[DensityHead]]) -> Evidence:
    """The mean over encoders and heads. Both sequences have an item for each encoder."""
    cells = len(grids[0])
    lesions, log_sizes = [], []
    for grid, its_heads in zip(grids, heads, strict=True):
        tokens = grid[None].float()
        found = [head(tokens, tokens.mean((1, 2))) for head in its_heads]
        density, log_size = (torch.cat(part).mean(0) for part in zip(*found, strict=True))
        moved = _on_grid(density[..., None], cells)[..., 0]
        lesions.append(moved * density.sum() / moved.sum().clamp(min=1e-9))
        log_sizes.append(_on_grid(log_size, cells) + math.log(cells / len(grid)))
    return Evidence(*(torch.stack(part).mean(0).cpu().numpy() for part in (lesions, log_sizes)))


def _on_grid(maps: Tensor, cells: int) -> Tensor:
    """(rows, columns, channels) -> (cells, cells, channels)"""
    resized: Tensor = interpolate(maps.permute(2, 0, 1)[None], (cells, cells), mode="bilinear")
    return resized[0].permute(1, 2, 0)
