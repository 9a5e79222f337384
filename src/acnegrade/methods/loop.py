"""What the torch heads share: the training loop, its batches, and counts as bins."""

import logging
import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from acnegrade.errors import UserError
from acnegrade.methods.fold import Fold
from acnegrade.methods.inputs import LoopSettings
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.scale import Scale

UNKNOWN_COUNT = -1
log = logging.getLogger(__name__)


class Batch(NamedTuple):
    rows: Tensor  # (batch,): which photos
    views: Tensor  # (batch,): which view of each; 0 is the plain photo


class Trainer:
    """Trains heads in one fold. A batch's rows count the photos in the order of `Fold.labels`."""

    def __init__(
        self, fold: Fold, views: int, settings: LoopSettings, runtime: Runtime, progress: Progress
    ) -> None:
        self.device, photos = runtime.torch_device(), list(fold.labels)
        self._views, self._settings, self._progress = views, settings, progress
        self._mixed = runtime.dtype(settings.precision) == torch.bfloat16
        self._rows = {photo: row for row, photo in enumerate(photos)}
        self._validation = self.rows(fold.photos("validation"))
        counts = np.nan_to_num(fold.counts(photos), nan=UNKNOWN_COUNT).astype(np.int64)
        self._grades = torch.from_numpy(fold.grades(photos)).to(self.device)
        self._counts = torch.from_numpy(counts).to(self.device)

    def rows(self, photos: list[str]) -> Tensor:
        return torch.tensor([self._rows[photo] for photo in photos], device=self.device)

    def fit(
        self,
        model: nn.Module,
        photos: list[str],
        loss: Callable[[Batch, Tensor, Tensor], Tensor],
        logits: Callable[[Tensor], Tensor],
        balanced: bool = False,
    ) -> float:
        """Leave a model as it was after the epoch with the lowest validation NLL, and return that.
        `loss` gets a batch, its grades and its counts. `logits` gets the validation rows."""
        settings, rows = self._settings, self.rows(photos)
        chances = balanced_chances(self._grades[rows].cpu()) if balanced else None
        optimiser = torch.optim.AdamW(
            model.to(self.device).parameters(), weight_decay=settings.weight_decay, fused=True
        )
        best_nll, best_epoch, best_state = math.inf, 0, None
        for epoch in range(settings.epochs):
            model.train()
            batches = list(shuffled(rows, self._views, settings.batch, chances))
            warmup, total = (len(batches) * n for n in (settings.warmup_epochs, settings.epochs))
            for step, batch in enumerate(batches, start=epoch * len(batches)):
                with torch.autocast(self.device.type, torch.bfloat16, enabled=self._mixed):
                    value = loss(batch, self._grades[batch.rows], self._counts[batch.rows])
                rate = settings.learning_rate * warm_cosine(step, warmup, total)
                optimiser.param_groups[0]["lr"] = rate
                optimiser.zero_grad()
                value.backward()
                optimiser.step()
            model.eval()
            with torch.no_grad():
                nll = cross_entropy(logits(self._validation), self._grades[self._validation]).item()
            if nll < best_nll:
                best_nll, best_epoch, best_state = nll, epoch + 1, deepcopy(model.state_dict())
            self._progress.advance()
        if best_state is None:
            rate = settings.learning_rate
            raise UserError(f"Training diverged at a `learning_rate` of {rate:g}.")
        log.info("kept epoch %d of %d, validation NLL %.4f", best_epoch, settings.epochs, best_nll)
        model.load_state_dict(best_state)
        return best_nll


def shuffled(rows: Tensor, views: int, size: int, chances: Tensor | None = None) -> Iterator[Batch]:
    """Draw an epoch: every photo once, or as many by their `chances`, each in one view."""
    count = len(rows)
    order = torch.randperm(count) if chances is None else torch.multinomial(chances, count, True)
    drawn = torch.randint(views, (count,)).to(rows.device)
    return map(Batch, rows[order.to(rows.device)].split(size), drawn.split(size))


def balanced_chances(grades: Tensor) -> Tensor:
    """Return chances of being drawn that give each grade an equal share."""
    return 1 / grades.bincount()[grades]


def warm_cosine(step: int, warmup: int, total: int) -> float:
    """Return the learning rate's factor: a straight rise to 1, then half a cosine down to 0."""
    if step < warmup:
        return (step + 1) / warmup
    return (1 + math.cos(math.pi * (step - warmup) / max(1, total - warmup))) / 2


def grade_of_count(scale: Scale, bins: int) -> Tensor:
    """Return each count's grade, one-hot: (bins, grades), or (bins, 0) without count limits."""
    if not scale.count_limits:
        return torch.empty(bins, 0)
    grades = torch.tensor([scale.grade_of(count) for count in range(bins)])
    return one_hot(grades, len(scale.grades)).float()


def kl_divergence(target: Tensor, probabilities: Tensor) -> Tensor:
    """Return KL(target ‖ probabilities) for each row: (batch,)."""
    return (target * ((target + 1e-8).log() - (probabilities + 1e-8).log())).sum(-1)
