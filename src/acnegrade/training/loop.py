"""The training loop that every head shares."""

import logging
import math
from collections.abc import Callable, Iterable
from copy import deepcopy

import torch
from torch import Tensor, nn

from acnegrade.config.schema import Training
from acnegrade.errors import UserError
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.training.batches import Batch
from acnegrade.training.optimiser import AdamW

log = logging.getLogger(__name__)


def fit(
    model: nn.Module,
    draw_epoch: Callable[[], Iterable[Batch]],
    loss: Callable[[Batch], Tensor],
    validation_nll: Callable[[], Tensor],
    settings: Training,
    runtime: Runtime,
    progress: Progress,
) -> None:
    """Train a model, and leave it as it was after the epoch with the lowest validation NLL."""
    optimiser = AdamW(model, settings.weight_decay)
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
            optimiser.step(value, settings.learning_rate * warm_cosine(step, warmup, total))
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


def warm_cosine(step: int, warmup: int, total: int) -> float:
    """The learning rate's factor: a straight rise to 1, then half a cosine down to 0."""
    if step < warmup:
        return (step + 1) / warmup
    return (1 + math.cos(math.pi * (step - warmup) / max(1, total - warmup))) / 2
