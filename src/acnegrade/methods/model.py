"""What every method does: fit, save, load and predict."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Generic

from acnegrade.config.kinds import subclasses_in
from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.methods.prediction import Prediction
from acnegrade.methods.spec import M, Method
from acnegrade.runtime import Runtime
from acnegrade.scale import Scale


class Model(ABC, Generic[M]):
    def __init__(self, spec: M, scale: Scale, runtime: Runtime) -> None:
        self.spec, self.scale, self.runtime = spec, scale, runtime

    def fit(self, fold: Fold, features: Features) -> None:
        """Learn from the fold's training and validation photos."""

    def save(self, path: Path) -> None:
        """Write what was learnt into one file. It goes into bundles, so it names no photo."""

    def load(self, path: Path) -> None:
        """Take up what `save` wrote."""

    @abstractmethod
    def predict(self, features: Features) -> Iterable[Prediction]:
        """Yield a prediction for each photo, or for each seed and photo."""

    def together(self, views: Sequence[Prediction]) -> Sequence[Prediction]:
        """A model that learnt from the grades of visits gives each view its visit's answer."""
        return views

    def cross_validated(self, fold: Fold, features: Features) -> Iterable[Prediction]:
        """After `fit`: predictions for photos that it learnt from, by copies of the model that
        did not. They take the place of those from `predict`, and so keep calibration honest."""
        return ()


def build_model(spec: Method, scale: Scale, runtime: Runtime) -> Model[Any]:
    [kind] = subclasses_in(spec.module("model"), Model)  # type: ignore[type-abstract]
    return kind(spec, scale, runtime)


def loaded(spec: Method, scale: Scale, runtime: Runtime, fitted: Path | None) -> Model[Any]:
    model = build_model(spec, scale, runtime)
    if fitted:
        model.load(fitted)
    return model
