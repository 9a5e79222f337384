"""Training each encoder's density heads, then its type heads. Head k never sees inner fold k."""

import math
import shutil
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
from acnegrade.detectors.density.maps import target_map, type_file
from acnegrade.detectors.density.network import (
    DensityHead,
    DensityMap,
    Thresholds,
    count_loss,
    density_loss,
    load_density_heads,
)
from acnegrade.detectors.density.spec import DensitySettings
from acnegrade.detectors.model import Example, Rating, TrainingSet, TypeLabel
from acnegrade.detectors.origin import Origin
from acnegrade.errors import UserError
from acnegrade.features.window import Window
from acnegrade.files import digest, file_sha256
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays
from acnegrade.store.cache import cached_model, recipe_folder, view_array
from acnegrade.store.heads import save_heads
from acnegrade.store.tables import box_rows

BOXED_SHARE = 0.5  # few boxed photos are repeated until they have this share of the others' steps
MOST_REPEATS = 10
SAMPLED_FOR_MOMENTS = 100
GRADE_WEIGHT = 0.3
FEW_PHOTOS = 500  # a head can learn the grades of fewer than these by heart,
DROPPED_CHANNELS = 0.3  # so each of its steps then misses this share of the tokens' channels
# For the type heads:
MOST_PHOTOS = 1500  # a linear model has little more to learn, and their cells are held in memory
FAINTEST = 0.02  # lesions: a cell with fewer teaches nothing
PENALTY = 10.0  # on the squared weights of standardised tokens, against the summed loss

Loss = Callable[[DensityHead, dict[str, Thresholds]], Tensor]  # of one batch, for any head
T = TypeVar("T", Example, Rating)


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

    def draw_views(self, photos: int) -> list[int]:
        """Draw a view for each photo. 0 is the plain view, and the others are worsened."""
        return torch.randint(self.views, [photos]).tolist() if self.views > 1 else [0] * photos

    def shares(self, cohort: str, photo: Photo, boxes: Boxes, view: int = 0) -> Boxes:
        """Return the photo's boxes, with corners from 0 to 1 of that view's grid."""
        if cohort not in self._windows:
            return boxes.over(photo.width, photo.height)
        row = self._stores[cohort].rows[photo.photo]
        return Window(*self._windows[cohort][row, view].tolist()).shares(boxes)

    def grid(self, cohort: str, photo: Photo, view: int = 0) -> Tensor:
        """Return a photo's tokens in fp16: (rows, columns, channels)."""
        key = cohort, photo.photo, view
        if (grid := self._held.get(key)) is None:
            stored = self._stores[cohort].one(view_array(view), photo.photo)
            grid = torch.from_numpy(stored).to(self.device)
            if grid.nbytes <= self._left:
                self._left -= grid.nbytes
                self._held[key] = grid
        return grid

    def moments(self, photos: Sequence[tuple[str, Photo]]) -> tuple[Tensor, Tensor]:
        """Return each channel's mean and SD, over these photos' tokens."""
        by_photo = [
            torch.var_mean(self.grid(*item).float(), (0, 1), correction=0) for item in photos
        ]
        variances, means = map(torch.stack, zip(*by_photo, strict=True))
        return means.mean(0), (variances.mean(0) + means.var(0, correction=0)).sqrt() + 1e-3


def fit_detector(
    training: TrainingSet, settings: DensitySettings, folder: Path, runtime: Runtime
) -> Origin:
    """Put each encoder's heads into the folder. Only those that the cache lacks are trained."""
    photos, hashes = [photo.sha256 for _, photo in training.photos], []

    def fit_cached(name: str, recipe: object, train: Callable[[Path], None]) -> None:
        bucket = recipe_folder(runtime.cache, "density", recipe)
        trained = cached_model(bucket, ".safetensors", photos, train)
        hashes.append(file_sha256(shutil.copyfile(trained, folder / name)))

    def fit_encoder(encoder: str, grids: TokenGrids) -> None:
        def train_density(path: Path) -> None:
            heads = dict(enumerate(fit_heads(training, grids, settings)))
            save_heads(path, heads, settings.model_dump() | {"learnt": training.learnt})

        def train_types(path: Path) -> None:
            heads = load_density_heads(folder / name, grids.device)
            fitted = _fit_type_heads(training.typed, training.types, grids, heads)
            save_heads(path, dict(enumerate(fitted)), {"types": training.types})

        name, cohorts = f"{encoder}.safetensors", list(grids.recipes)
        fit_cached(name, _density_recipe(training, grids, settings), train_density)
        if training.types and training.learnt != "grades":
            labels = [
                (cohorts.index(cohort), photo.sha256, box_rows(boxes), counts, total, fold)
                for cohort, photo, boxes, counts, total, fold in training.typed
            ]
            fit_cached(type_file(encoder), [hashes[-1], training.types, labels], train_types)

    for encoder, stores in training.tokens.items():
        fit_encoder(encoder, TokenGrids(stores, settings.memory_gb * 1e9, runtime.torch_device()))
    return Origin(f"density heads on {', '.join(training.tokens)}", digest(hashes))


def _density_recipe(training: TrainingSet, grids: TokenGrids, settings: DensitySettings) -> object:
    """Cohorts go by their number, since their names change no weight."""
    number = list(grids.recipes).index
    return [
        [
            (number(e.cohort), e.photo.sha256, e.boxes.rows.tolist(), e.inner_fold)
            for e in training.examples
        ],
        [
            (number(r.cohort), [p.sha256 for p in r.photos], r.grade, r.count, r.inner_fold)
            for r in training.rated
        ],
        [training.scales[name].model_dump() for name in grids.recipes if training.rated],
        list(grids.recipes.values()),
        settings.model_dump(exclude={"encoders", "memory_gb"}),
    ]


def fit_heads(
    training: TrainingSet, grids: TokenGrids, settings: DensitySettings
) -> list[DensityHead]:
    """Train a head for each inner fold. They step together, so each batch is read only once."""
    torch.manual_seed(settings.seed)
    heads = _new_heads(training, grids, settings)
    thresholds = [
        {name: Thresholds(scale).to(grids.device) for name, scale in training.scales.items()}
        for _ in heads
    ]
    cuts = nn.ModuleList(module for by_cohort in thresholds for module in by_cohort.values())
    batches = _all_batches(training.examples, training.rated, settings)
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
            loss = _box_loss(batch, grids, settings)
        else:
            loss = _rating_loss(batch, grids, heads[0].mean, dropped)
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


def _all_batches(
    examples: Sequence[Example], rated: Sequence[Rating], settings: DensitySettings
) -> list[list[Example] | list[Rating]]:
    """List the batches of every epoch. A small cohort needs as many steps as a large one."""
    wanted = BOXED_SHARE * len(rated) / max(len(examples), 1)
    repeats = min(max(1, round(wanted)), MOST_REPEATS)

    def epoch() -> list[list[Example] | list[Rating]]:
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


def _box_loss(batch: Sequence[Example], grids: TokenGrids, settings: DensitySettings) -> Loss:
    viewed = list(zip(batch, grids.draw_views(len(batch)), strict=True))
    tokens = torch.stack([grids.grid(e.cohort, e.photo, view) for e, view in viewed]).float()
    shares = (grids.shares(e.cohort, e.photo, e.boxes, view) for e, view in viewed)
    maps = zip(*(target_map(boxes, tokens.shape[1]) for boxes in shares), strict=True)
    true = DensityMap(*(torch.from_numpy(np.stack(part)).to(grids.device) for part in maps))
    pooled = tokens.mean((1, 2))
    return lambda head, _: density_loss(head(tokens, pooled), true, settings.count_weight)


def _rating_loss(batch: Sequence[Rating], grids: TokenGrids, mean: Tensor, dropped: float) -> Loss:
    """A visit's grade is about the mean of its views' sums."""
    cohort, views = batch[0].cohort, [len(unit.photos) for unit in batch]
    photos = [photo for unit in batch for photo in unit.photos]
    viewed = zip(photos, grids.draw_views(len(photos)), strict=True)
    tokens = torch.stack([grids.grid(cohort, *item) for item in viewed]).float()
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


class TypeTargets(NamedTuple):
    """Cells with lesions, in bags whose typed counts are known. Under typed boxes each cell is a
    bag of its own. With typed counts, the whole photo is one."""

    tokens: Tensor  # (cells, channels)
    lesions: Tensor  # (cells,)
    sizes: Tensor  # (bags,): how many of the cells, which lie in order, each one holds
    counts: Tensor  # (bags, types); NaN where a type was not counted


def _fit_type_heads(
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
    lesions = head(tokens, tokens.mean((1, 2))).lesions[0]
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
