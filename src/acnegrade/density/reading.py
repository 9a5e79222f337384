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
def evidence_of(views: Sequence[Tensor], heads: Sequence[Sequence[DensityHead]]) -> Evidence:
    """The mean over encoders, heads and views. Both sequences have an item for each encoder."""
    cells = views[0].shape[1]
    lesions, log_sizes = [], []
    for grids, its_heads in zip(views, heads, strict=True):
        tokens = grids.float()
        found = [head(tokens, tokens.mean((1, 2))) for head in its_heads]
        density, log_size = (torch.stack(part).mean(0) for part in zip(*found, strict=True))
        moved = _on_grid(density[..., None], cells)[..., 0]
        lesions.append(moved * density.sum() / len(density) / moved.sum().clamp(min=1e-9))
        log_sizes.append(_on_grid(log_size, cells) + math.log(cells / grids.shape[1]))
    return Evidence(*(torch.stack(part).mean(0).cpu().numpy() for part in (lesions, log_sizes)))


def _on_grid(maps: Tensor, cells: int) -> Tensor:
    """(views, rows, columns, channels) -> (cells, cells, channels), with the mirror undone."""
    mean = torch.cat([maps[:1], maps[1:].flip(2)]).mean(0, keepdim=True)
    resized: Tensor = interpolate(mean.permute(0, 3, 1, 2), (cells, cells), mode="bilinear")
    return resized[0].permute(1, 2, 0)
