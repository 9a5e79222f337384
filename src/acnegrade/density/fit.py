"""Training one encoder's heads. Head k never sees inner fold k."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from acnegrade.boxes import Boxes
from acnegrade.config.schema import DensitySettings
from acnegrade.density.grids import Key, TokenGrids
from acnegrade.density.maps import map_of
from acnegrade.errors import UserError
from acnegrade.models.density import Density, DensityHead, density_loss
from acnegrade.progress import Progress

SAMPLED_FOR_MOMENTS = 100


class Lesson(NamedTuple):
    key: Key
    boxes: Boxes  # from 0 to 1
    inner_fold: int


def fit_heads(
    lessons: Sequence[Lesson], grids: TokenGrids, settings: DensitySettings
) -> list[DensityHead]:
    """The heads step together, so each batch is read once for all of them."""
    torch.manual_seed(settings.seed)
    sample = lessons[:: math.ceil(len(lessons) / SAMPLED_FOR_MOMENTS)]
    mean, spread = grids.moments([lesson.key for lesson in sample])
    cells = len(grids.grid(lessons[0].key)) ** 2
    heads = [
        DensityHead(mean, spread, cells, settings.width).to(grids.device)
        for _ in range(settings.inner_folds)
    ]
    # A small cohort needs as many steps as a large one.
    epochs = max(settings.epochs, math.ceil(settings.min_steps / len(_batches(lessons, settings))))
    batches = [batch for _ in range(epochs) for batch in _batches(lessons, settings)]
    optimiser = torch.optim.AdamW(
        nn.ModuleList(heads).parameters(),
        settings.learning_rate,
        weight_decay=settings.weight_decay,
        fused=True,
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, settings.learning_rate, total_steps=max(len(batches), 20), pct_start=0.1
    )
    progress = Progress("density head steps", len(batches))
    for batch in batches:
        tokens, true = _loaded(batch, grids)
        pooled = tokens.mean((1, 2))
        optimiser.zero_grad()
        for number, head in enumerate(heads):
            if number != batch[0].inner_fold:
                density_loss(head(tokens, pooled), true, settings.count_weight).backward()
                nn.utils.clip_grad_norm_(head.parameters(), 2.0)
        optimiser.step()
        schedule.step()
        progress.advance()
    if not all(weight.isfinite().all() for head in heads for weight in head.parameters()):
        raise UserError(f"Training diverged at a `learning_rate` of {settings.learning_rate:g}.")
    return [head.eval() for head in heads]


def _batches(lessons: Sequence[Lesson], settings: DensitySettings) -> list[list[Lesson]]:
    """One epoch. A batch holds one cohort's photos of one inner fold."""

    cohorts = list(dict.fromkeys(lesson.key[0] for lesson in lessons))

    def kind(lesson: Lesson) -> tuple[int, int]:
        return cohorts.index(lesson.key[0]), lesson.inner_fold

    shuffled = sorted((lessons[index] for index in torch.randperm(len(lessons))), key=kind)
    runs = [list(run) for _, run in groupby(shuffled, kind)]
    size = settings.batch
    batches = [run[start : start + size] for run in runs for start in range(0, len(run), size)]
    return [batches[index] for index in torch.randperm(len(batches))]


def _loaded(batch: Sequence[Lesson], grids: TokenGrids) -> tuple[Tensor, Density]:
    """The photos' tokens, and what their boxes say."""
    tokens = torch.stack([grids.grid(lesson.key) for lesson in batch])
    maps = zip(*(map_of(lesson.boxes, tokens.shape[1]) for lesson in batch), strict=True)
    true = Density(*(torch.from_numpy(np.stack(part)).to(grids.device) for part in maps))
    return tokens.float(), true
