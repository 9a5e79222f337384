"""Training each encoder's density heads. Head k never sees inner fold k."""

import math
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from itertools import groupby
from pathlib import Path
from typing import TypeVar, get_args

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from acnegrade.boxes import Boxes, Learnt
from acnegrade.cohorts.photos import Photo
from acnegrade.detectors.density.fit_types import fit_type_heads
from acnegrade.detectors.density.grids import TokenGrids
from acnegrade.detectors.density.maps import covered_cells, target_map, type_file
from acnegrade.detectors.density.network import (
    DensityHead,
    DensityMap,
    Thresholds,
    count_loss,
    density_loss,
    load_density_heads,
    poisson_loss,
)
from acnegrade.detectors.density.spec import DensitySettings
from acnegrade.detectors.model import Example, Rating, TrainingSet
from acnegrade.detectors.origin import Origin
from acnegrade.errors import UserError
from acnegrade.features.window import is_grafted
from acnegrade.files import digest, file_sha256
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.store.cache import cached_model, recipe_folder
from acnegrade.store.heads import save_heads, settings_of
from acnegrade.store.tables import box_rows

BOXED_SHARE = 0.5  # few boxed photos are repeated until they have this share of the others' steps
MOST_REPEATS = 10
SAMPLED_FOR_MOMENTS = 100
GRADE_WEIGHT = 0.3
DROPPED_CHANNELS = 0.2  # in a step without boxes, as a head soon learns grades by heart
PLAIN_SHARE = 0.7  # of those steps take the photo as it is, since faults drown what a grade says
# Heads that see no box find drawn lesions in this first share of the steps. Later those would
# teach them to count every red mark, which raters do not.
PRETRAINING_SHARE = 0.2
FEWEST_FOR_CONTEXT = 300  # on fewer photos a head grades by the mean token, and not by lesions
FINETUNING_STEPS, FINETUNING_EPOCHS = 270, 5  # at least

Loss = Callable[[DensityHead, dict[str, Thresholds]], Tensor]  # of one batch, for any head
T = TypeVar("T", Example, Rating)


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
            fitted = fit_type_heads(training.typed, training.types, grids, heads)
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
        fit_encoder(encoder, TokenGrids(stores, settings.memory_gb * 1e9, runtime))
    return Origin(f"density heads on {', '.join(training.tokens)}", digest(hashes))


def finetune_detector(
    training: TrainingSet, settings: DensitySettings, files: Mapping[str, Path], runtime: Runtime
) -> None:
    """Fine-tune each encoder's heads in their file. The type heads stay as they are."""
    for encoder, stores in training.tokens.items():
        path = files[f"{encoder}.safetensors"]
        grids, facts = TokenGrids(stores, settings.memory_gb * 1e9, runtime), settings_of(path)
        heads = finetune_heads(load_density_heads(path, grids.device), training, grids, settings)
        facts["learnt"] = min(facts["learnt"], training.learnt, key=get_args(Learnt).index)
        save_heads(path, dict(enumerate(heads)), facts)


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
    """Train a new head for each inner fold."""
    torch.manual_seed(settings.seed)
    heads = _new_heads(training, grids, settings)
    thresholds = [
        {name: Thresholds.from_scale(scale) for name, scale in training.scales.items()}
        for _ in heads
    ]
    pretraining = 0 if training.examples else PRETRAINING_SHARE
    return _train(heads, thresholds, training, grids, settings, pretraining)


def finetune_heads(
    trained: Sequence[DensityHead],
    training: TrainingSet,
    grids: TokenGrids,
    settings: DensitySettings,
) -> list[DensityHead]:
    """Go on training on one new cohort, briefly and gently, with a head for each inner fold."""
    torch.manual_seed(settings.seed)
    # Grades say so little that a head which trains as long on them learns their noise.
    steps = FINETUNING_STEPS // (4 if training.learnt == "grades" else 1)
    gentle = {"learning_rate": settings.learning_rate / 3, "min_steps": steps}
    settings = settings.model_copy(update=gentle | {"epochs": FINETUNING_EPOCHS})
    heads = [deepcopy(trained[fold % len(trained)]) for fold in training.inner_folds]
    [(cohort, scale)], thresholds = training.scales.items(), []
    graded = [unit for unit in training.rated if unit.grade is not None]
    with torch.no_grad():
        views = ([(cohort, photo, 0) for photo in unit.photos] for unit in graded)
        sums = np.array([heads[0](*grids.batch(v)).lesions.sum().item() / len(v) for v in views])
    for fold, head in enumerate(heads):
        head.requires_grad_().context.requires_grad_(False)
        seen = [n for n, unit in enumerate(graded) if unit.inner_fold != fold]
        shares = np.bincount([graded[n].grade or 0 for n in seen], minlength=len(scale.grades))
        cuts = Thresholds.from_sums(sums[seen], shares) if seen else Thresholds.from_scale(scale)
        thresholds.append({cohort: cuts})
    return _train(heads, thresholds, training, grids, settings)


def _train(
    heads: Sequence[DensityHead],
    thresholds: Sequence[dict[str, Thresholds]],
    training: TrainingSet,
    grids: TokenGrids,
    settings: DensitySettings,
    pretraining: float = 0,
) -> list[DensityHead]:
    """The heads step together, so each batch is read only once."""
    cuts = nn.ModuleList(module for by_cohort in thresholds for module in by_cohort.values())
    cuts.to(grids.device)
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
    progress = Progress("density head steps", len(batches), unit="step")
    for step, batch in enumerate(batches):
        if isinstance(batch[0], Example):
            loss = _box_loss(batch, grids, heads[0].finer, settings)
        else:
            loss = _rating_loss(batch, grids, heads[0], step < pretraining * len(batches))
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
        DensityHead(mean, spread, side**2, settings.width, settings.finer)
        for _ in range(settings.inner_folds)
    ]
    for head in heads:
        if training.rated and len(photos) < FEWEST_FOR_CONTEXT:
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


def _box_loss(
    batch: Sequence[Example], grids: TokenGrids, finer: int, settings: DensitySettings
) -> Loss:
    views = [(e.cohort, e.photo, _draw(grids.views(e.cohort, e.photo, boxed=True))) for e in batch]
    tokens, pooled = grids.batch(views)
    lesions = (
        Boxes.of(
            [
                *grids.shares(cohort, photo, e.boxes, view).rows,
                *grids.grafts(cohort, photo, view).rows,
            ]
        )
        for e, (cohort, photo, view) in zip(batch, views, strict=True)
    )
    true = _targets(lesions, tokens, finer)
    return lambda head, _: density_loss(head(tokens, pooled), true, settings.count_weight)


def _rating_loss(
    batch: Sequence[Rating], grids: TokenGrids, like: DensityHead, is_pretraining: bool
) -> Loss:
    """A visit's grade is about the mean of its views' sums. The grafts are no part of those."""
    cohort, sizes = batch[0].cohort, [len(unit.photos) for unit in batch]

    def draw_view(photo: Photo) -> int:
        views = grids.views(cohort, photo, boxed=False)
        if is_pretraining:
            return _draw([view for view in views if is_grafted(view)] or views)
        return _draw([0] if torch.rand(()) < PLAIN_SHARE else views)

    views = [(cohort, photo, draw_view(photo)) for unit in batch for photo in unit.photos]
    (tokens, pooled), grafts = grids.batch(views), [grids.grafts(*view) for view in views]
    kept = dropout(torch.ones_like(like.mean), DROPPED_CHANNELS)
    tokens = torch.lerp(like.mean.to(tokens.dtype), tokens, kept.to(tokens.dtype))
    pooled = like.mean + dropout(pooled - like.mean, DROPPED_CHANNELS)
    cells = like.finer * tokens.shape[1]
    grafted = pooled.new_tensor(np.stack([covered_cells(boxes, cells) for boxes in grafts]))
    true = _targets(grafts, tokens, like.finer).lesions if is_pretraining else None
    counted = torch.tensor([unit.count is not None for unit in batch], device=grids.device)
    counts = torch.tensor([float(unit.count or 0) for unit in batch], device=grids.device)
    grades = torch.tensor([unit.grade or 0 for unit in batch], device=grids.device)

    def loss(head: DensityHead, thresholds: dict[str, Thresholds]) -> Tensor:
        lesions = head(tokens, pooled).lesions
        by_view = (lesions * (1 - grafted)).sum((1, 2))
        sums = torch.stack([sums.mean() for sums in by_view.split(sizes)])
        grading = GRADE_WEIGHT * thresholds[cohort].loss(sums, grades)
        rating = torch.where(counted, count_loss(sums, counts, "none"), grading).mean()
        return rating if true is None else rating + poisson_loss(lesions * grafted, true * grafted)

    return loss


def _draw(views: Sequence[int]) -> int:
    """One number is used up whatever the views, so no photo changes what the others draw."""
    return views[int(torch.randint(2**16, ())) % len(views)]


def _targets(lesions: Iterable[Boxes], tokens: Tensor, finer: int) -> DensityMap:
    maps = zip(*(target_map(boxes, tokens.shape[1], finer) for boxes in lesions), strict=True)
    return DensityMap(*(torch.from_numpy(np.stack(part)).to(tokens.device) for part in maps))
