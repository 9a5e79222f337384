"""The density detector: heads on frozen tokens give a map of lesions, and its peaks give boxes."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from acnegrade.boxes import Boxes
from acnegrade.cohorts.folds import SEEN_BY_ALL
from acnegrade.cohorts.photos import Photo
from acnegrade.detectors.density.maps import (
    boxes_from_map,
    load_type_classifiers,
    type_file,
    typed_boxes,
    typed_map,
)
from acnegrade.detectors.density.spec import DensityDetector
from acnegrade.detectors.model import Finder, Found, Search, TrainingSet
from acnegrade.detectors.origin import Origin
from acnegrade.features.window import Frame, Window, mean_token
from acnegrade.files import file_sha256
from acnegrade.networks.network import Network
from acnegrade.store.cache import RecordSegments, cached, photo_key
from acnegrade.store.heads import settings_of
from acnegrade.store.records import Record

if TYPE_CHECKING:
    from acnegrade.networks.in_torch import TorchNetwork


class DensityFinder(Finder[DensityDetector]):
    def fit(self, training: TrainingSet, folder: Path) -> Origin:
        from acnegrade.detectors.density.fit import fit_detector

        return fit_detector(training, self.spec.density, folder, self.runtime)

    def finetune(self, training: TrainingSet, files: Mapping[str, Path]) -> None:
        from acnegrade.detectors.density.fit import finetune_detector

        finetune_detector(training, self.spec.density, files, self.runtime)

    def load(self, files: Mapping[str, Path], identity: str, inner_fold: int) -> None:
        weights = [files[f"{encoder}.safetensors"] for encoder in self.spec.token_encoders]

        def build() -> "TorchNetwork":
            from acnegrade.detectors.density.network import saved_mean_map

            return saved_mean_map(weights, inner_fold, self.runtime.torch_device())

        self._mean_map, paths = Network("mean_map", weights, build, self.runtime), [*weights]
        self.learnt = settings_of(weights[0])["learnt"]
        self._type_heads = []
        for name in filter(files.__contains__, map(type_file, self.spec.token_encoders)):
            heads, self.types = load_type_classifiers(files[name])
            self._type_heads.append(heads)
            paths.append(files[name])
        self._identity: list[object] = [file_sha256(path) for path in sorted(paths)]
        if inner_fold != SEEN_BY_ALL:
            self._type_heads = [[heads[inner_fold % len(heads)]] for heads in self._type_heads]
            self._identity.append(inner_fold)

    def find(self, search: Search) -> Iterator[Found]:
        tokens = [search.tokens[encoder] for encoder in self.spec.token_encoders]

        def compute(missing: list[Photo]) -> Iterator[Record]:
            for grids in zip(*(source.read(missing) for source in tokens), strict=True):
                [lesions], [log_size], [embedding] = self._mean_map(*(grid[None] for grid in grids))
                if search.frames:
                    embedding = np.concatenate([mean_token(grid, is_framed=True) for grid in grids])
                boxes = boxes_from_map(lesions, log_size, self.spec.max_boxes)
                record: Record = {
                    "boxes": boxes.rows.tobytes(),
                    "density": lesions.tobytes(),
                    "embedding": embedding.tobytes(),
                }
                if self.types:
                    by_type = typed_map(lesions, grids, self._type_heads)
                    typed = typed_boxes(boxes, by_type, self.types)
                    record["box_types"] = typed.lesion_type.tolist()
                    record["type_sums"] = by_type.sum((0, 1)).astype(np.float32).tobytes()
                yield record

        recipe = [self._identity, [source.recipe for source in tokens], self.spec.max_boxes]
        keys = {p: photo_key(p.sha256, frame.window) for p, frame in search.frames.items()}
        items = [(keys.get(photo, photo.sha256), photo) for photo in search.photos]
        records = cached(search.cache, "readings", recipe, RecordSegments(), items, compute)
        for photo, record in zip(search.photos, records, strict=True):
            yield self._found(record, photo, search.frames.get(photo))

    def _found(self, record: Record, photo: Photo, frame: Frame | None) -> Found:
        rows, density, embedding, sums = (
            np.frombuffer(record.get(name, b""), np.float32)
            for name in ("boxes", "density", "embedding", "type_sums")
        )
        size = photo.width, photo.height
        window = frame.window if frame else Window.whole(*size)
        return Found(
            window.placed(Boxes.of(rows, record.get("box_types")), *size),
            window.placed_map(density.reshape(round(len(density) ** 0.5), -1), *size),
            embedding,
            dict(zip(self.types, sums.tolist(), strict=True)),
            frame,
        )
