"""LENS-GRF as a method: a fusion network on top of each seed's frozen global head."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.methods.inputs import EVALUATION_BATCH
from acnegrade.methods.lens_grf.spec import LensGrf
from acnegrade.methods.model import Model
from acnegrade.methods.prediction import Prediction, for_each
from acnegrade.networks.network import Network
from acnegrade.store.heads import save_heads

if TYPE_CHECKING:
    from acnegrade.networks.in_torch import TorchNetwork


class LensGrfModel(Model[LensGrf]):
    def fit(self, fold: Fold, features: Features) -> None:
        from acnegrade.methods.lens_grf.fit import fit_fusion

        self.trained = fit_fusion(self.spec, self.scale, self.runtime, fold, features)

    def save(self, path: Path) -> None:
        settings = self.spec.model_dump(mode="json", include={"fusion", "prior_smoothing"})
        first = next(iter(self.trained.values()))
        save_heads(
            path, self.trained, {**settings, "sizes": first.sizes, "shortcut": first.shortcut}
        )

    def load(self, path: Path) -> None:
        @cache
        def build() -> "dict[int, TorchNetwork]":
            from acnegrade.methods.lens_grf.network import saved_fusion

            return saved_fusion(path, self.spec, self.scale, self.runtime.torch_device())

        self._network = cache(
            lambda seed: Network(f"seed{seed}", [path], lambda: build()[seed], self.runtime)
        )

    def predict(self, features: Features) -> Iterator[Prediction]:
        face = [features.array("global_head", name)[:, :, 0] for name in ("hidden", "logits")]
        lesions = [features.array("patches", name)[:, 0] for name in ("embedding", "geometry")]
        count = features.array("patches", "count")
        slices = [slice(n, n + EVALUATION_BATCH) for n in range(0, len(count), EVALUATION_BATCH)]
        for place, seed in enumerate(features.stores["global_head"].facts["seeds"]):
            inputs = [*(array[:, place] for array in face), *lesions, count]
            batches = (self._network(seed)(*(array[rows] for array in inputs)) for rows in slices)
            probabilities, gate, correction = map(np.concatenate, zip(*batches, strict=True))
            gating = {"gate": gate.tolist(), "correction": correction.tolist()}
            yield from for_each(features.photos, probabilities, seed, **gating)
