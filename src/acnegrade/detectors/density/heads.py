"""What trained heads see in one photo."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from acnegrade.cohorts.inner_folds import SEEN_BY_ALL
from acnegrade.detectors.density.network import DensityHead
from acnegrade.networks.in_torch import TorchNetwork
from acnegrade.store.heads import load_heads


class MeanMap(NamedTuple):
    lesions: Tensor  # (cells, cells), on the first encoder's grid
    log_size: Tensor  # (cells, cells, 2)
    embedding: Tensor  # each encoder's mean token, side by side


def mean_map(grids: Sequence[Tensor], heads: Sequence[Sequence[DensityHead]]) -> MeanMap:
    """The mean over encoders and heads. Both sequences have an item for each encoder."""
    cells = len(grids[0])
    lesions, log_sizes, pooled = [], [], []
    for grid, its_heads in zip(grids, heads, strict=True):
        tokens = grid[None].float()
        pooled.append(tokens.mean((1, 2)))
        found = [head(tokens, pooled[-1]) for head in its_heads]
        density, log_size = (torch.cat(part).mean(0) for part in zip(*found, strict=True))
        moved = _on_grid(density[..., None], cells)[..., 0]
        lesions.append(moved * density.sum() / moved.sum().clamp(min=1e-9))
        log_sizes.append(_on_grid(log_size, cells) + math.log(cells / len(grid)))
    return MeanMap(
        torch.stack(lesions).mean(0), torch.stack(log_sizes).mean(0), torch.cat(pooled, 1)[0]
    )


def saved_mean_map(paths: Sequence[Path], inner_fold: int, device: torch.device) -> TorchNetwork:
    """From each encoder's file. It takes each encoder's grids, and gives a `MeanMap`'s parts."""
    heads = [load_density_heads(path, device) for path in paths]
    if inner_fold != SEEN_BY_ALL:
        heads = [[by_fold[inner_fold]] for by_fold in heads]

    def forward(*grids: Tensor) -> list[Tensor]:
        by_photo = [mean_map([grid[row] for grid in grids], heads) for row in range(len(grids[0]))]
        return [torch.stack(part) for part in zip(*by_photo, strict=True)]

    return TorchNetwork(forward, nn.ModuleList(map(nn.ModuleList, heads)), device)


def load_density_heads(path: Path, device: torch.device) -> list[DensityHead]:
    states, settings = load_heads(path)
    heads = []
    for state in states.values():
        head = DensityHead(state["mean"], state["spread"], 1, settings["width"])
        head.load_state_dict(state)
        heads.append(head.to(device).eval())
    return heads


def _on_grid(maps: Tensor, cells: int) -> Tensor:
    """(rows, columns, channels) -> (cells, cells, channels)"""
    resized: Tensor = interpolate(maps.permute(2, 0, 1)[None], (cells, cells), mode="bilinear")
    return resized[0].permute(1, 2, 0)
