"""Training the type heads, which divide the lesions at each token among their types."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from acnegrade.detectors.density.grids import TokenGrids
from acnegrade.detectors.density.maps import target_map
from acnegrade.detectors.density.network import DensityHead
from acnegrade.detectors.model import TypeLabel

MOST_PHOTOS = 1500  # a linear model has little more to learn, and their cells are held in memory
FAINTEST = 0.02  # lesions: a cell with fewer teaches nothing
PENALTY = 10.0  # on the squared weights of standardised tokens, against the summed loss


class TypeTargets(NamedTuple):
    """Cells with lesions, in bags whose typed counts are known. Under typed boxes each cell is a
    bag of its own. With typed counts, the whole photo is one."""

    tokens: Tensor  # (cells, channels)
    lesions: Tensor  # (cells,)
    sizes: Tensor  # (bags,): how many of the cells, which lie in order, each one holds
    counts: Tensor  # (bags, types); NaN where a type was not counted


def fit_type_heads(
    typed: Sequence[TypeLabel],
    types: Sequence[str],
    grids: TokenGrids,
    heads: Sequence[DensityHead],
) -> list[nn.Linear]:
    typed = typed[:: math.ceil(len(typed) / MOST_PHOTOS)]
    boxed = [_box_targets(example, types, grids) if example.boxes else None for example in typed]
    fitted = []
    for number, head in enumerate(heads):
        seen = [n for n, example in enumerate(typed) if example.inner_fold != number]
        parts = [targets for n in seen if (targets := boxed[n]) is not None]
        parts += [_count_targets(typed[n], types, grids, head) for n in seen if typed[n].counts]
        fitted.append(_fit_type_head(TypeTargets(*map(torch.cat, zip(*parts, strict=True))), head))
    return fitted


def _box_targets(example: TypeLabel, types: Sequence[str], grids: TokenGrids) -> TypeTargets:
    grid = grids.grid(example.cohort, example.photo)
    boxes = grids.shares(example.cohort, example.photo, example.boxes)
    maps = [target_map(boxes[boxes.lesion_type == name], len(grid))[0] for name in types]
    by_type = torch.from_numpy(np.stack(maps, axis=-1)).to(grids.device)
    counts = by_type[kept := by_type.sum(-1) >= FAINTEST]
    sizes = torch.ones(len(counts), dtype=torch.long, device=grids.device)
    return TypeTargets(grid[kept], counts.sum(-1), sizes, counts)


@torch.no_grad()
def _count_targets(
    example: TypeLabel, types: Sequence[str], grids: TokenGrids, head: DensityHead
) -> TypeTargets:
    """The density head tells where the lesions lie, and the rater's count how many they are."""
    grid = grids.grid(example.cohort, example.photo)
    tokens = grid[None].float()
    lesions = head(tokens, tokens.mean((1, 2))).by_token[0]
    kept = lesions >= lesions.max().clamp(max=FAINTEST)
    scaled = lesions[kept] / lesions[kept].sum() * (example.total or lesions.sum())
    counts = scaled.new_tensor([[example.counts.get(name, math.nan) for name in types]])
    return TypeTargets(grid[kept], scaled, kept.sum()[None], counts)


def _fit_type_head(targets: TypeTargets, head: DensityHead) -> nn.Linear:
    """Fit the bags' counts by Poisson likelihood. For one cell, that is a logistic regression."""
    tokens = (targets.tokens.float() - head.mean) / head.spread
    bags, known = torch.repeat_interleave(targets.sizes), targets.counts.isfinite()
    linear = nn.Linear(tokens.shape[1], targets.counts.shape[1], device=tokens.device)
    for parameter in linear.parameters():
        nn.init.zeros_(parameter)
    optimiser = torch.optim.LBFGS(linear.parameters(), max_iter=80, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        by_cell = targets.lesions[:, None] * linear(tokens).softmax(-1)
        expected = torch.zeros_like(targets.counts).index_add(0, bags, by_cell)[known]
        poisson = (expected - targets.counts[known] * (expected + 1e-8).log()).sum()
        total: Tensor = (poisson + PENALTY * linear.weight.square().sum()) / targets.lesions.sum()
        torch.autograd.backward(total)
        return total

    optimiser.step(loss)
    with torch.no_grad():  # so that it takes the tokens as they come
        linear.weight.div_(head.spread)
        linear.bias.sub_(linear.weight @ head.mean)
    return linear
