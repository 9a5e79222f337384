"""The method that answers with the global head, and the saved heads as a bundle runs them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.dtypes import Float32Array
from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.methods.global_head.spec import Global
from acnegrade.methods.model import Model
from acnegrade.methods.prediction import Prediction, for_each
from acnegrade.networks.network import Network
from acnegrade.runtime import Runtime
from acnegrade.store.heads import settings_of

if TYPE_CHECKING:
    from acnegrade.methods.global_head.network import SavedHeads


class GlobalModel(Model[Global]):
    """The head is one of its inputs, so nothing is left to fit."""

    def predict(self, features: Features) -> Iterator[Prediction]:
        for seed, probabilities in features.global_probabilities.items():
            yield from for_each(features.photos, probabilities, seed)

    def cross_validated(self, fold: Fold, features: Features) -> Iterable[Prediction]:
        cross_fitted = features.stores["global_head"].facts["cross_fitted"]
        return self.predict(features) if cross_fitted else ()


class GlobalHeads:
    """A fold's trained heads, one for each seed."""

    def __init__(self, path: Path, runtime: Runtime) -> None:
        def saved() -> "SavedHeads":
            from acnegrade.methods.global_head.network import SavedHeads

            return SavedHeads(path, runtime.torch_device())

        self.seeds: list[int] = sorted(set(settings_of(path)["seeds"]))
        self._outputs = Network("outputs", [path], lambda: saved().outputs(), runtime)
        self._slope = Network("slope", [path], lambda: saved().slope(), runtime)

    def rows(self, faces: NDArray[np.float16]) -> Iterator[dict[str, NDArray[Any]]]:
        """Yield each photo's `hidden` and `logits`: (seeds, views, width)."""
        hidden, logits, _ = self._outputs(faces)
        return ({"hidden": h, "logits": z} for h, z in zip(hidden, logits, strict=True))

    def probabilities(self, face: Float32Array) -> Float32Array:
        """Average the seeds' probabilities: (1, width) -> (1, grades)"""
        *_, by_seed = self._outputs(face[:, None].astype(np.float16))
        return np.asarray(by_seed[:, :, 0].mean(axis=1))

    def slope(self, face: Float32Array, towards: Float32Array) -> Float32Array:
        """Differentiate Σ towards · probabilities: (1, width), (1, grades) -> (1, width)"""
        return next(self._slope(face, towards))
