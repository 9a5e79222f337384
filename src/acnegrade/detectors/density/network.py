"""The density head: from a frozen encoder's patch tokens to a map of lesions."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import (
    conv2d,
    gelu,
    interpolate,
    logsigmoid,
    pad,
    pixel_shuffle,
    smooth_l1_loss,
    softplus,
)

from acnegrade.cohorts.folds import SEEN_BY_ALL
from acnegrade.dtypes import Floats, Integers
from acnegrade.features.window import TYPICAL_SIDE
from acnegrade.networks.in_torch import TorchNetwork, load_modules
from acnegrade.scale import Scale
from acnegrade.store.records import Record

TYPICAL_COUNT = 12
CONTEXT = 0.3  # at full weight the mean token is a way to learn each photo's count by heart
USUAL_LIMITS = (3, 50)  # the first and the last, where a scale has none to start from
FIRST_SLOPE = 8.0
LEAST_SPREAD = 0.3  # of log(1 + sum), over photos that differ in grade
FAR = 50.0  # stands for the open end of the lowest and of the highest grade


class DensityMap(NamedTuple):
    lesions: Tensor  # (batch, cells, cells): the expected number in each cell
    log_size: Tensor  # (batch, tokens, tokens, 2): a box's width and height there, in tokens

    @property
    def by_token(self) -> Tensor:
        """Add up each token's cells: (batch, tokens, tokens)."""
        tokens = self.log_size.shape[1]
        finer = self.lesions.shape[1] // tokens
        return self.lesions.reshape(-1, tokens, finer, tokens, finer).sum((2, 4))


class DensityHead(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, mean: Tensor, spread: Tensor, tokens: int, width: int, finer: int) -> None:
        """`mean` and `spread` are each channel's, over training tokens. A photo has so many
        `tokens`, and each divides its lesions among `finer` × `finer` cells."""
        super().__init__()
        self.register_buffer("mean", mean.clone())
        self.register_buffer("spread", spread.clone())
        self.local = nn.Linear(len(mean), width)
        self.context = nn.Linear(len(mean), width, bias=False)
        self.neighbours = nn.Conv2d(width, width, 3, padding=1)
        self.lesions = nn.Linear(width, 1)
        self.log_size = nn.Linear(width, 2)
        self.within = nn.Linear(width, finer**2) if finer > 1 else None
        self.finer = finer
        nn.init.zeros_(self.context.weight)
        nn.init.constant_(self.lesions.bias, math.log(TYPICAL_COUNT / tokens))

    def fix_sizes(self, side: int) -> None:
        """Set a typical box size on a grid of this side, for a head that will see no box."""
        nn.init.zeros_(self.log_size.weight)
        nn.init.constant_(self.log_size.bias, math.log(TYPICAL_SIDE * side))

    def forward(self, tokens: Tensor, pooled: Tensor) -> DensityMap:
        """Take tokens (batch, rows, columns, channels) and their mean (batch, channels). The two
        large products are in the tokens' precision."""
        # Standardising the weights instead of the tokens gives the same, with far less work.
        weight = self.local.weight / self.spread
        context = CONTEXT * self.context((pooled - self.mean) / self.spread)
        bias = self.local.bias - weight @ self.mean + context
        hidden = gelu(tokens @ weight.T.to(tokens.dtype) + bias[:, None, None].to(tokens.dtype))
        kernel, offset = (part.to(tokens.dtype) for part in self.neighbours.parameters())
        around = conv2d(hidden.permute(0, 3, 1, 2), kernel, offset, padding=1).permute(0, 2, 3, 1)
        hidden = (hidden + gelu(around)).float()
        lesions = softplus(self.lesions(hidden))
        if self.within is not None:
            lesions = lesions * self.within(hidden).softmax(-1)
        lesions = pixel_shuffle(lesions.permute(0, 3, 1, 2), self.finer)[:, 0]
        return DensityMap(lesions, self.log_size(hidden.detach()))


def count_loss(sums: Tensor, counts: Tensor, reduction: str = "mean") -> Tensor:
    return smooth_l1_loss(sums.log1p(), counts.log1p(), reduction=reduction, beta=0.2)


def poisson_loss(found: Tensor, true: Tensor) -> Tensor:
    """A crowded face has more to teach than a clear one, but not in proportion."""
    by_photo = (found - true * (found + 1e-9).log()).sum((1, 2))
    return (by_photo / (TYPICAL_COUNT * (1 + true.sum((1, 2)))).sqrt()).mean()


def density_loss(found: DensityMap, true: DensityMap, count_weight: float) -> Tensor:
    """Add up a Poisson loss on the cells, the error of the count, and that of the boxes' sizes."""
    count = true.lesions.sum((1, 2))
    counting = count_weight * count_loss(found.lesions.sum((1, 2)), count)
    sizes = (true.by_token * (found.log_size - true.log_size).abs().mean(-1)).sum((1, 2))
    return poisson_loss(found.lesions, true.lesions) + counting + 0.1 * (sizes / (1 + count)).mean()


class Thresholds(nn.Module):
    """A cumulative-logit model on log(1 + sum), through which a head learns from grades alone. Its
    cuts rise, whatever is learnt."""

    def __init__(self, start: Floats) -> None:
        super().__init__()
        cuts = torch.tensor(start, dtype=torch.float32)
        self.first = nn.Parameter(cuts[:1].clone())
        self.log_gaps = nn.Parameter(cuts.diff().log())
        self.log_slope = nn.Parameter(torch.tensor(math.log(FIRST_SLOPE)))

    @classmethod
    def from_scale(cls, scale: Scale) -> "Thresholds":
        limits = np.array(scale.count_limits or np.geomspace(*USUAL_LIMITS, len(scale.grades) - 1))
        return cls(np.log1p(limits + 0.5))

    @classmethod
    def from_sums(cls, sums: Floats, photos: Integers) -> "Thresholds":
        """Cut a trained head's sums so that each grade gets about so many `photos`. The grades
        can then reorder the sums, and have no cause to move them all away from the counts."""
        usual = NormalDist(np.log1p(sums).mean(), max(np.log1p(sums).std(), LEAST_SPREAD))
        shares = np.cumsum(photos + 0.5)[:-1] / (photos + 0.5).sum()
        return cls(np.array([usual.inv_cdf(share) for share in shares]))

    def loss(self, sums: Tensor, grades: Tensor) -> Tensor:
        """Return the negative log-likelihood of each grade: (batch,), (batch,) -> (batch,)"""
        cuts = torch.cat([self.first, self.log_gaps.exp()]).cumsum(0)
        cuts = pad(pad(cuts, (1, 0), value=-FAR), (0, 1), value=FAR)
        lower, upper = (
            self.log_slope.exp() * (cuts[grades + side] - sums.log1p()) for side in (0, 1)
        )
        # This is sigmoid(upper) − sigmoid(lower), in a form that keeps its gradient in the tails.
        return -(logsigmoid(upper) + logsigmoid(-lower) + (-(lower - upper).expm1()).log())


class MeanMap(NamedTuple):
    lesions: Tensor  # (cells, cells), as the first encoder's heads have them
    log_size: Tensor  # (tokens, tokens, 2)
    embedding: Tensor  # each encoder's mean token, side by side


def mean_map(grids: Sequence[Tensor], heads: Sequence[Sequence[DensityHead]]) -> MeanMap:
    """Average the maps over encoders and heads. Both sequences have an item for each encoder."""
    side = len(grids[0])
    lesions, log_sizes, pooled = [], [], []
    for grid, by_fold in zip(grids, heads, strict=True):
        tokens = grid[None].float()
        pooled.append(tokens.mean((1, 2)))
        found = [head(tokens, pooled[-1]) for head in by_fold]
        density, log_size = (torch.cat(part).mean(0) for part in zip(*found, strict=True))
        moved = _on_grid(density[..., None], side * (len(density) // len(grid)))[..., 0]
        lesions.append(moved * density.sum() / moved.sum().clamp(min=1e-9))
        log_sizes.append(_on_grid(log_size, side) + math.log(side / len(grid)))
    return MeanMap(
        torch.stack(lesions).mean(0), torch.stack(log_sizes).mean(0), torch.cat(pooled, 1)[0]
    )


def saved_mean_map(paths: Sequence[Path], inner_fold: int, device: torch.device) -> TorchNetwork:
    """Load each encoder's heads, as a network from their grids to the parts of a `MeanMap`."""
    heads = [load_density_heads(path, device) for path in paths]
    if inner_fold != SEEN_BY_ALL:
        heads = [[by_fold[inner_fold]] for by_fold in heads]

    def forward(*grids: Tensor) -> list[Tensor]:
        by_photo = [mean_map([grid[row] for grid in grids], heads) for row in range(len(grids[0]))]
        return [torch.stack(part) for part in zip(*by_photo, strict=True)]

    return TorchNetwork(forward, nn.ModuleList(map(nn.ModuleList, heads)), device)


def load_density_heads(path: Path, device: torch.device) -> list[DensityHead]:
    def create(state: dict[str, Tensor], settings: Record) -> DensityHead:
        finer = math.isqrt(len(state["within.bias"])) if "within.bias" in state else 1
        return DensityHead(state["mean"], state["spread"], 1, settings["width"], finer)

    return list(load_modules(path, create, device).values())


def _on_grid(maps: Tensor, cells: int) -> Tensor:
    """Resize maps: (rows, columns, channels) -> (cells, cells, channels)"""
    resized: Tensor = interpolate(maps.permute(2, 0, 1)[None], (cells, cells), mode="bilinear")
    return resized[0].permute(1, 2, 0)
