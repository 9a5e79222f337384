"""The training loop that every head shares."""

import logging
import math
from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from acnegrade.config.schema import Training
from acnegrade.errors import UserError
from acnegrade.progress import Progress
from acnegrade.training.batches import Batch, Examples, Features

log = logging.getLogger(__name__)


def fit(
    model: nn.Module,
    loss: Callable[[Examples, Batch], Tensor],
    logits: Callable[[Features, Batch], Tensor],
    train: Examples,
    validation: Examples,
    settings: Training,
    progress: Progress,
) -> None:
    """Train a model, and leave it as it was after the epoch with the lowest validation NLL."""
    steps = math.ceil(train.features.photos / settings.batch)
    optimiser = torch.optim.AdamW(
        [parameter for parameter in model.parameters() if parameter.requires_grad],
        lr=settings.learning_rate,
        weight_decay=settings.weight_decay,
        fused=True,
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: warm_cosine(step, settings.warmup_epochs * steps, settings.epochs * steps),
    )
    best_nll, best_epoch, best_state = math.inf, 0, None
    for epoch in range(1, settings.epochs + 1):
        model.train()
        for batch in train.features.shuffled(settings.batch):
            optimiser.zero_grad()
            loss(train, batch).backward()
            optimiser.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            outputs = [logits(validation.features, batch) for batch in validation.features.plain()]
        nll = cross_entropy(torch.cat(outputs), validation.grade).item()
        if nll < best_nll:
            best_nll, best_epoch, best_state = nll, epoch, deepcopy(model.state_dict())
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
