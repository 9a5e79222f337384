"""What the torch heads share: the training loop, its batches, and counts as bins."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import one_hot

from acnegrade.errors import UserError
from acnegrade.methods.fold import Fold
from acnegrade.methods.inputs import EVALUATION_BATCH, LoopSettings
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.scale import Scale

# MERGED methods.count_bins: Counts as bins, which both papers' count heads predict.

UNKNOWN_COUNT = -1


def grade_of_count(scale: Scale, bins: int) -> Tensor:
    """One-hot: (bins, grades), or (bins, 0) on a scale that does not count."""
    if not scale.count_limits:
        return torch.empty(bins, 0)
    grades = torch.tensor([scale.grade_of(count) for count in range(bins)])
    return one_hot(grades, len(scale.grades)).float()


def divergence(target: Tensor, probabilities: Tensor) -> Tensor:
    """KL(target ‖ probabilities) of each row: (batch,)."""
    return (target * ((target + 1e-8).log() - (probabilities + 1e-8).log())).sum(-1)


# MERGED methods.loop: The training loop that the torch heads share, and its batches.

log = logging.getLogger(__name__)


class Batch(NamedTuple):
    rows: Tensor  # (batch,): which photos
    views: Tensor  # (batch,): which view of each; 0 is the plain photo


class Targets:
    """A fold's labels on the device, with a row for each photo in the order of `Fold.labels`."""

    def __init__(self, fold: Fold, device: torch.device) -> None:
        self.device, photos = device, list(fold.labels)
        self._rows = {photo: row for row, photo in enumerate(photos)}
        self.grade = self.on_device(fold.grades(photos))
        self.count = self.on_device(
            np.nan_to_num(fold.counts(photos), nan=UNKNOWN_COUNT).astype(np.int64)
        )

    def rows(self, photos: list[str]) -> Tensor:
        return torch.tensor([self._rows[photo] for photo in photos], device=self.device)

    def on_device(self, values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values).to(self.device)


def shuffled(rows: Tensor, views: int, size: int, chances: Tensor | None = None) -> Iterator[Batch]:
    """One epoch: every photo once, or as many drawn by their `chances`, each in one view."""
    count = len(rows)
    order = torch.randperm(count) if chances is None else torch.multinomial(chances, count, True)
    drawn = torch.randint(views, (count,)).to(rows.device)
    return map(Batch, rows[order.to(rows.device)].split(size), drawn.split(size))


def plain(rows: Tensor) -> Iterator[Batch]:
    return (Batch(some, torch.zeros_like(some)) for some in rows.split(EVALUATION_BATCH))


def fit(
    model: nn.Module,
    draw_epoch: Callable[[], Iterable[Batch]],
    loss: Callable[[Batch], Tensor],
    validation_nll: Callable[[], Tensor],
    settings: LoopSettings,
    runtime: Runtime,
    progress: Progress,
) -> float:
    """Leave a model as it was after the epoch with the lowest validation NLL, and return that."""
    optimiser = torch.optim.AdamW(
        model.parameters(), weight_decay=settings.weight_decay, fused=True
    )
    mixed = runtime.dtype(settings.precision) == torch.bfloat16
    device = runtime.torch_device().type
    best_nll, best_epoch, best_state = math.inf, 0, None
    for epoch in range(settings.epochs):
        model.train()
        batches = list(draw_epoch())
        warmup, total = (len(batches) * n for n in (settings.warmup_epochs, settings.epochs))
        for step, batch in enumerate(batches, start=epoch * len(batches)):
            with torch.autocast(device, torch.bfloat16, enabled=mixed):
                value = loss(batch)
            rate = settings.learning_rate * warm_cosine(step, warmup, total)
            optimiser.param_groups[0]["lr"] = rate
            optimiser.zero_grad()
            value.backward()
            optimiser.step()
        model.eval()
        with torch.no_grad():
            nll = validation_nll().item()
        if nll < best_nll:
            best_nll, best_epoch, best_state = nll, epoch + 1, deepcopy(model.state_dict())
        progress.advance()
    if best_state is None:
        raise UserError(f"Training diverged at a `learning_rate` of {settings.learning_rate:g}.")
    log.info("kept epoch %d of %d, validation NLL %.4f", best_epoch, settings.epochs, best_nll)
    model.load_state_dict(best_state)
    return best_nll


def warm_cosine(step: int, warmup: int, total: int) -> float:
    """The learning rate's factor: a straight rise to 1, then half a cosine down to 0."""
    if step < warmup:
        return (step + 1) / warmup
    return (1 + math.cos(math.pi * (step - warmup) / max(1, total - warmup))) / 2
