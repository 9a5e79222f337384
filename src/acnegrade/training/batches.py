"""A fold's cached features as tensors that stay on the device, and batches drawn from them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from acnegrade.models.counts import UNKNOWN_COUNT
from acnegrade.store.arrays import Arrays
from acnegrade.store.records import Record
from acnegrade.training.fold import Fold

EVALUATION_BATCH = 32


class Batch(NamedTuple):
    rows: Tensor  # (batch,): which photos
    views: Tensor  # (batch,): which view of each; 0 is the plain photo


class Resident:
    """A fold's photos, numbered so that those whose labels training may see come first."""

    def __init__(self, fold: Fold, labels: Mapping[str, Record], device: torch.device) -> None:
        self.photos = [*labels, *fold.photos("test")]
        self.device = device
        self._rows = {photo: row for row, photo in enumerate(self.photos)}
        counts = [
            UNKNOWN_COUNT if row["count"] is None else row["count"] for row in labels.values()
        ]
        self.grade = torch.tensor([row["grade"] for row in labels.values()], device=device)
        self.count = torch.tensor(counts, device=device)

    def rows(self, photos: list[str]) -> Tensor:
        return torch.tensor([self._rows[photo] for photo in photos], device=self.device)

    def load(self, store: Arrays, name: str) -> Tensor:
        """Stored fp16 stays fp16 until a batch is drawn."""
        return torch.from_numpy(store.many(name, self.photos)).to(self.device)


def shuffled(rows: Tensor, views: int, size: int, chances: Tensor | None = None) -> Iterator[Batch]:
    """One epoch: every photo once, or as many drawn by their `chances`, each in one view."""
    count = len(rows)
    order = torch.randperm(count) if chances is None else torch.multinomial(chances, count, True)
    drawn = torch.randint(views, (count,)).to(rows.device)
    return map(Batch, rows[order.to(rows.device)].split(size), drawn.split(size))


def plain(rows: Tensor) -> Iterator[Batch]:
    return (Batch(some, torch.zeros_like(some)) for some in rows.split(EVALUATION_BATCH))
