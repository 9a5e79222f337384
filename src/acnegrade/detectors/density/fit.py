"""Training one encoder's heads. Head k never sees inner fold k."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from acnegrade.detectors.density.batches import all_batches
from acnegrade.detectors.density.grids import TokenGrids
from acnegrade.detectors.density.maps import target_map
from acnegrade.detectors.density.network import Density, DensityHead, count_loss, density_loss
from acnegrade.detectors.density.spec import DensitySettings
from acnegrade.detectors.density.thresholds import Thresholds
from acnegrade.detectors.examples import Example, Rated
from acnegrade.detectors.model import TrainingSet
from acnegrade.errors import UserError
from acnegrade.progress import Progress

SAMPLED_FOR_MOMENTS = 100
GRADE_WEIGHT = 0.3
FEW_PHOTOS = 500  # a head can learn the grades of fewer than these by heart,
DROPPED_CHANNELS = 0.3  # so each of its steps then misses this share of the tokens' channels

Loss = Callable[[DensityHead, dict[str, Thresholds]], Tensor]  # of one batch, for any head


def fit_heads(
    training: TrainingSet, grids: TokenGrids, settings: DensitySettings
) -> list[DensityHead]:
    """The heads step together, so each batch is read once for all of them."""
    torch.manual_seed(settings.seed)
    heads = _new_heads(training, grids, settings)
    thresholds = [
        {name: Thresholds(scale).to(grids.device) for name, scale in training.scales.items()}
        for _ in heads
    ]
    cuts = nn.ModuleList(module for by_cohort in thresholds for module in by_cohort.values())
    batches = all_batches(training.examples, training.rated, settings)
    optimiser = torch.optim.AdamW(
        [
            {"params": nn.ModuleList(heads).parameters(), "weight_decay": settings.weight_decay},
            {"params": cuts.parameters(), "weight_decay": 0},
        ],
        settings.learning_rate,
        fused=True,
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, settings.learning_rate, total_steps=max(len(batches), 20), pct_start=0.1
    )
    dropped = DROPPED_CHANNELS if len(training.photos) < FEW_PHOTOS else 0
    progress = Progress("density head steps", len(batches))
    for batch in batches:
        if isinstance(batch[0], Example):
            loss = _on_boxes(batch, grids, settings)
        else:
            loss = _on_ratings(batch, grids, heads[0].mean, dropped)
        optimiser.zero_grad()
        for number, head in enumerate(heads):
            if number != batch[0].inner_fold:
                loss(head, thresholds[number]).backward()
                nn.utils.clip_grad_norm_(head.parameters(), 2.0)
        optimiser.step()
        schedule.step()
        progress.advance()
    if not all(weight.isfinite().all() for head in heads for weight in head.parameters()):
        raise UserError(f"Training diverged at a `learning_rate` of {settings.learning_rate:g}.")
    return [head.eval() for head in heads]


def _new_heads(
    training: TrainingSet, grids: TokenGrids, settings: DensitySettings
) -> list[DensityHead]:
    photos = training.photos
    mean, spread = grids.moments(photos[:: math.ceil(len(photos) / SAMPLED_FOR_MOMENTS)])
    side = len(grids.grid(*photos[0]))
    heads = [
        DensityHead(mean, spread, side**2, settings.width) for _ in range(settings.inner_folds)
    ]
    for head in heads:
        if training.rated:  # or it would grade by the mean token, and never look for lesions
            head.context.requires_grad_(False)
        if not training.examples:
            head.fix_sizes(side)
    return [head.to(grids.device) for head in heads]


def _on_boxes(batch: Sequence[Example], grids: TokenGrids, settings: DensitySettings) -> Loss:
    viewed = list(zip(batch, grids.any_views(len(batch)), strict=True))
    tokens = torch.stack(
        [grids.grid(example.cohort, example.photo, view) for example, view in viewed]
    ).float()
    shares = (
        grids.shares(example.cohort, example.photo, example.boxes, view) for example, view in viewed
    )
    maps = zip(*(target_map(boxes, tokens.shape[1]) for boxes in shares), strict=True)
    true = Density(*(torch.from_numpy(np.stack(part)).to(grids.device) for part in maps))
    pooled = tokens.mean((1, 2))
    return lambda head, _: density_loss(head(tokens, pooled), true, settings.count_weight)


def _on_ratings(batch: Sequence[Rated], grids: TokenGrids, mean: Tensor, dropped: float) -> Loss:
    """A visit's grade is about the mean of its views' sums."""
    cohort, views = batch[0].cohort, [len(unit.photos) for unit in batch]
    photos = [photo for unit in batch for photo in unit.photos]
    viewed = zip(photos, grids.any_views(len(photos)), strict=True)
    tokens = torch.stack([grids.grid(cohort, *shot) for shot in viewed]).float()
    if dropped:
        tokens = torch.lerp(mean, tokens, dropout(torch.ones_like(mean), dropped))
    counted = torch.tensor([unit.count is not None for unit in batch], device=grids.device)
    counts = torch.tensor([float(unit.count or 0) for unit in batch], device=grids.device)
    grades = torch.tensor([unit.grade or 0 for unit in batch], device=grids.device)
    pooled = tokens.mean((1, 2))

    def loss(head: DensityHead, thresholds: dict[str, Thresholds]) -> Tensor:
        by_view = head(tokens, pooled).lesions.sum((1, 2))
        sums = torch.stack([sums.mean() for sums in by_view.split(views)])
        grading = GRADE_WEIGHT * thresholds[cohort].loss(sums, grades)
        return torch.where(counted, count_loss(sums, counts, "none"), grading).mean()

    return loss
