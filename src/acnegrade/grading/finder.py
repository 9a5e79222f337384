"""One fold's frozen detector, of either kind."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from acnegrade.boxes import Boxes, as_boxes
from acnegrade.cohorts.photos import Photo
from acnegrade.density.maps import Map, boxes_of
from acnegrade.density.reading import evidence_of, load_density_heads
from acnegrade.detection.detect import detections_of
from acnegrade.detection.plain_weights import open_plain
from acnegrade.features.tokens import tokens_of
from acnegrade.grading.bundle import DETECTOR_FILE, Bundle
from acnegrade.models.density import DensityHead
from acnegrade.runtime import Runtime
from acnegrade.store.cache import Cache, cached
from acnegrade.store.records import Record
from acnegrade.store.segments import RecordSegments
from acnegrade.store.tables import BOX_COLUMNS


@dataclass(frozen=True)
class Found:
    boxes: Boxes
    density: Map | None = None
    embedding: Map | None = None


@dataclass(frozen=True)
class Finder:
    bundle: Bundle
    fold: int
    runtime: Runtime

    def find(self, photos: Sequence[Photo], cache: Cache) -> list[Found]:
        if (job := self.bundle.recipe.yolo) is None:
            return list(self._by_density(photos, cache))
        identity = self.bundle.manifest["detectors"][str(self.fold)]
        found = detections_of(photos, job, identity, lambda: self._yolo, self.runtime, cache)
        return [
            Found(as_boxes([[box[n] for n in BOX_COLUMNS] for box in boxes])) for boxes in found
        ]

    def _by_density(self, photos: Sequence[Photo], cache: Cache) -> Iterator[Found]:
        recipe, runtime = self.bundle.recipe, self.runtime
        encoders = [self.bundle.encoder(frozen, runtime) for frozen in recipe.dense]

        def compute(missing: list[Photo]) -> Iterator[Record]:
            assert recipe.max_boxes is not None
            streams = [
                tokens_of(missing, encoder, frozen.size, frozen.layers, runtime, cache)
                for encoder, frozen in zip(encoders, recipe.dense, strict=True)
            ]
            for grids in zip(*streams, strict=True):
                tensors = [torch.from_numpy(grid).to(runtime.torch_device()) for grid in grids]
                seen = evidence_of(tensors, self._heads)
                boxes = boxes_of(seen.lesions, seen.log_size, recipe.max_boxes)
                yield {
                    "boxes": boxes.tobytes(),
                    "density": seen.lesions.tobytes(),
                    "embedding": seen.embedding.tobytes(),
                }

        identity = [
            list(self.bundle.hashes(f"folds/{self.fold}/density/").values()),
            [(its.recipe, f.size, f.layers) for its, f in zip(encoders, recipe.dense, strict=True)],
            recipe.max_boxes,
        ]
        items = [(photo.sha256, photo) for photo in photos]
        records = cached(cache, "readings", identity, RecordSegments(), items, compute)
        for photo, record in zip(photos, records, strict=True):
            boxes, density, embedding = (
                np.frombuffer(part, np.float32) for part in record.values()
            )
            yield Found(
                as_boxes(boxes) * photo.frame,
                density.reshape(round(len(density) ** 0.5), -1),
                embedding,
            )

    @cached_property
    def _yolo(self) -> Any:
        return open_plain(self.bundle.folder / f"folds/{self.fold}" / DETECTOR_FILE)

    @cached_property
    def _heads(self) -> list[list[DensityHead]]:
        folder, device = (
            self.bundle.folder / f"folds/{self.fold}/density",
            self.runtime.torch_device(),
        )
        return [
            load_density_heads(folder / f"{e.name}.safetensors", device)
            for e in self.bundle.recipe.dense
        ]
