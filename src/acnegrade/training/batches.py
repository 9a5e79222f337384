"""Cached features as tensors that stay on the device, and batches drawn from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from acnegrade.models.lens_grf import UNKNOWN_COUNT
from acnegrade.models.lesion_set import LesionSet
from acnegrade.store.arrays import Arrays
from acnegrade.store.records import Record

EVALUATION_BATCH = 256


class Batch(NamedTuple):
    rows: Tensor  # (batch,): which photos
    views: Tensor  # (batch,): which view of each; 0 is the plain photo


class Features:
    """The features of some photos. Stored fp16 stays fp16 until a batch is drawn."""

    def __init__(
        self, photos: Sequence[str], faces: Arrays, lesions: Arrays | None, device: torch.device
    ) -> None:
        def load(store: Arrays, name: str) -> Tensor:
            return torch.from_numpy(store.many(name, photos)).to(device)

        self.device = device
        self._faces = load(faces, "embedding")
        self.photos, self.views, self.face_width = self._faces.shape
        if lesions is not None:
            self._patches = load(lesions, "embedding")
            self._geometry = load(lesions, "geometry")
            self._count = load(lesions, "count").long()
            self.max_lesions, self.patch_width = self._patches.shape[2:]
            self._present = torch.arange(self.max_lesions, device=device) < self._count[:, None]

    def face(self, batch: Batch) -> Tensor:
        return self._faces[batch.rows, batch.views].float()

    def lesions(self, batch: Batch) -> LesionSet:
        rows, views = batch
        return LesionSet(
            self._patches[rows, views].float(),
            self._geometry[rows, views],
            self._present[rows],
            self._count[rows],
        )

    def shuffled(self, size: int) -> Iterator[Batch]:
        """One epoch: every photo once, in one of its views."""
        rows = torch.randperm(self.photos).to(self.device)
        views = torch.randint(self.views, (self.photos,)).to(self.device)
        return map(Batch, rows.split(size), views.split(size))

    def plain(self) -> Iterator[Batch]:
        for rows in torch.arange(self.photos, device=self.device).split(EVALUATION_BATCH):
            yield Batch(rows, torch.zeros_like(rows))


@dataclass(frozen=True)
class Examples:
    features: Features
    grade: Tensor
    count: Tensor

    @classmethod
    def load(
        cls,
        photos: Sequence[str],
        labels: Mapping[str, Record],
        faces: Arrays,
        lesions: Arrays | None,
        device: torch.device,
    ) -> "Examples":
        grades = [labels[photo]["grade"] for photo in photos]
        counts = [labels[photo]["count"] for photo in photos]
        return cls(
            Features(photos, faces, lesions, device),
            torch.tensor(grades, device=device),
            torch.tensor([UNKNOWN_COUNT if n is None else n for n in counts], device=device),
        )
