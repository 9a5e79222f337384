"""Training one encoder's density heads, and then its type heads. Head k never sees inner fold k."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Photo
from acnegrade.detectors.density.maps import target_map
from acnegrade.detectors.density.network import (
    Density,
    DensityHead,
    Thresholds,
    count_loss,
    density_loss,
)
from acnegrade.detectors.density.spec import DensitySettings
from acnegrade.detectors.model import Example, Rated, TrainingSet, Typed
from acnegrade.errors import UserError
from acnegrade.features.window import Window
from acnegrade.progress import Progress
from acnegrade.store.arrays import Arrays
from acnegrade.store.cache import view_array

# MERGED detectors.density.grids: Token grids for training, within a budget of memory.


class TokenGrids:
    """One encoder's grids. They stay on the device while the budget lasts; the rest are read from
    disk each time, which is slower and gives the same."""

    def __init__(
        self, stores: Mapping[str, Path], budget_bytes: float, device: torch.device
    ) -> None:
        self._stores = {cohort: Arrays(path, "tokens") for cohort, path in stores.items()}
        self._held: dict[tuple[str, str, int], Tensor] = {}
        self._left = budget_bytes
        self.device = device
        self.recipes = {cohort: store.facts["recipe"] for cohort, store in self._stores.items()}
        self._windows = {
            cohort: store.many("windows", list(store.rows))
            for cohort, store in self._stores.items()
            if "windows" in store
        }
        self.views: int = max((windows.shape[1] for windows in self._windows.values()), default=1)

    def any_views(self, photos: int) -> list[int]:
        """One for each photo, at random. 0 is the plain view, and the others are worsened."""
        return torch.randint(self.views, [photos]).tolist() if self.views > 1 else [0] * photos

    def shares(self, cohort: str, photo: Photo, boxes: Boxes, view: int = 0) -> Boxes:
        """The photo's boxes, with corners from 0 to 1 of that view's grid."""
        if cohort not in self._windows:
            return boxes.over(photo.width, photo.height)
        row = self._stores[cohort].rows[photo.photo]
        return Window(*self._windows[cohort][row, view].tolist()).shares(boxes)

    def grid(self, cohort: str, photo: Photo, view: int = 0) -> Tensor:
        """(rows, columns, channels), in fp16."""
        key = cohort, photo.photo, view
        if (grid := self._held.get(key)) is None:
            stored = self._stores[cohort].one(view_array(view), photo.photo)
            grid = torch.from_numpy(stored).to(self.device)
            if grid.nbytes <= self._left:
                self._left -= grid.nbytes
                self._held[key] = grid
        return grid

    def moments(self, photos: Sequence[tuple[str, Photo]]) -> tuple[Tensor, Tensor]:
        """Each channel's mean and SD, over these photos' tokens."""
        by_photo = [
            torch.var_mean(self.grid(*shot).float(), (0, 1), correction=0) for shot in photos
        ]
        variances, means = map(torch.stack, zip(*by_photo, strict=True))
        return means.mean(0), (variances.mean(0) + means.var(0, correction=0)).sqrt() + 1e-3


# MERGED detectors.density.batches: The order in which a density detector's heads meet their photos.

T = TypeVar("T", Example, Rated)
BOXED_SHARE = 0.5  # few boxed photos are repeated until they have this share of the others' steps
MOST_REPEATS = 10


def all_batches(
    examples: Sequence[Example], rated: Sequence[Rated], settings: DensitySettings
) -> list[list[Example] | list[Rated]]:
    """Those of every epoch. A small cohort needs as many steps as a large one."""
    wanted = BOXED_SHARE * len(rated) / max(len(examples), 1)
    repeats = min(max(1, round(wanted)), MOST_REPEATS)

    def epoch() -> list[list[Example] | list[Rated]]:
        boxed = [batch for _ in range(repeats) for batch in _batches(examples, settings.batch)]
        batches = [*boxed, *_batches(rated, settings.batch)]
        return [batches[index] for index in torch.randperm(len(batches))]

    epochs = max(settings.epochs, math.ceil(settings.min_steps / len(epoch())))
    return [batch for _ in range(epochs) for batch in epoch()]


def _batches(items: Sequence[T], size: int) -> list[list[T]]:
    """Split the items into batches, each of one cohort and one inner fold."""
    cohorts = list(dict.fromkeys(item.cohort for item in items))

    def kind(item: T) -> tuple[int, int]:
        return cohorts.index(item.cohort), item.inner_fold

    shuffled = sorted((items[index] for index in torch.randperm(len(items))), key=kind)
    runs = [list(run) for _, run in groupby(shuffled, kind)]
    return [run[start : start + size] for run in runs for start in range(0, len(run), size)]


# MERGED detectors.density.fit: Training one encoder's heads. Head k never sees inner fold k.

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


# MERGED detectors.density.type_fit: Training one encoder's type heads, after its density heads. Head k never sees inner fold k.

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
    typed: Sequence[Typed], types: Sequence[str], grids: TokenGrids, heads: Sequence[DensityHead]
) -> list[nn.Linear]:
    typed = typed[:: math.ceil(len(typed) / MOST_PHOTOS)]
    boxed = {
        n: _of_boxes(example, types, grids) for n, example in enumerate(typed) if len(example.boxes)
    }
    fitted = []
    for number, head in enumerate(heads):
        seen = {n: example for n, example in enumerate(typed) if example.inner_fold != number}
        lessons = [boxed[n] for n in seen if n in boxed]
        lessons += [
            _of_counts(example, types, grids, head) for example in seen.values() if example.counts
        ]
        fitted.append(_fit(TypeTargets(*map(torch.cat, zip(*lessons, strict=True))), head))
    return fitted


def _of_boxes(example: Typed, types: Sequence[str], grids: TokenGrids) -> TypeTargets:
    grid, boxes = (
        grids.grid(example.cohort, example.photo),
        grids.shares(example.cohort, example.photo, example.boxes),
    )
    maps = [target_map(boxes[boxes.lesion_type == name], len(grid))[0] for name in types]
    by_type = torch.from_numpy(np.stack(maps, axis=-1)).to(grids.device)
    counts = by_type[kept := by_type.sum(-1) >= FAINTEST]
    sizes = torch.ones(len(counts), dtype=torch.long, device=grids.device)
    return TypeTargets(grid[kept], counts.sum(-1), sizes, counts)


@torch.no_grad()
def _of_counts(
    example: Typed, types: Sequence[str], grids: TokenGrids, head: DensityHead
) -> TypeTargets:
    """The density head tells where the lesions lie, and the rater's count how many they are."""
    grid = grids.grid(example.cohort, example.photo)
    tokens = grid[None].float()
    lesions = head(tokens, tokens.mean((1, 2))).lesions[0]
    kept = lesions >= lesions.max().clamp(max=FAINTEST)
    scaled = lesions[kept] / lesions[kept].sum() * (example.total or lesions.sum())
    counts = scaled.new_tensor([[example.counts.get(name, math.nan) for name in types]])
    return TypeTargets(grid[kept], scaled, kept.sum()[None], counts)


def _fit(lesson: TypeTargets, head: DensityHead) -> nn.Linear:
    """The bags' counts by Poisson likelihood. For one cell, that is a logistic regression."""
    tokens = (lesson.tokens.float() - head.mean) / head.spread
    bags, known = torch.repeat_interleave(lesson.sizes), lesson.counts.isfinite()
    linear = nn.Linear(tokens.shape[1], lesson.counts.shape[1], device=tokens.device)
    for parameter in linear.parameters():
        nn.init.zeros_(parameter)
    optimiser = torch.optim.LBFGS(linear.parameters(), max_iter=80, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        by_cell = lesson.lesions[:, None] * linear(tokens).softmax(-1)
        expected = torch.zeros_like(lesson.counts).index_add(0, bags, by_cell)[known]
        poisson = (expected - lesson.counts[known] * (expected + 1e-8).log()).sum()
        total: Tensor = (poisson + PENALTY * linear.weight.square().sum()) / lesson.lesions.sum()
        torch.autograd.backward(total)
        return total

    optimiser.step(loss)
    with torch.no_grad():  # so that it takes the tokens as they come
        linear.weight.div_(head.spread)
        linear.bias.sub_(linear.weight @ head.mean)
    return linear
