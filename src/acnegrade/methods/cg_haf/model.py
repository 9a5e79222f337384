"""CG-HAF as a method: a stack on the global head's answer and the lesion burden."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from acnegrade.dtypes import Floats
from acnegrade.errors import UserError
from acnegrade.methods.cg_haf.spec import CgHaf
from acnegrade.methods.cg_haf.stack import Stack, StackInputs, selection_gate, stack_inputs
from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.methods.model import Model
from acnegrade.methods.prediction import Prediction, for_each
from acnegrade.store.records import read_record, write_record

INNER_FOLDS = 5


class CgHafModel(Model[CgHaf]):
    stack: Stack

    def fit(self, fold: Fold, features: Features) -> None:
        settings = self.spec.stack
        on_validation = settings.fit_on == "validation"
        self.photos = fold.photos("validation") if on_validation else features.photos
        if len(self.photos) < 2:
            raise UserError("it needs two or more validation photos.")
        # With a single subject to fit on, its photos are held out one by one.
        inner = fold.inner(self.photos, INNER_FOLDS)
        self.inner = np.array([inner.get(photo, n) for n, photo in enumerate(self.photos)])
        self.grades, inputs = fold.grades(self.photos), self._inputs(features.of(self.photos))
        self.gate, self.conditioned = None, settings.conditioned == "always"
        if settings.conditioned == "gated":
            rivals = self._out_of_fold(inputs, False), self._out_of_fold(inputs, True)
            self.gate = selection_gate(*rivals, self.grades)
            self.conditioned = self.gate["passed"]
        self.stack = Stack.fit(inputs, self.grades, len(self.scale.grades), self.conditioned)
        self.names = inputs.names

    def save(self, path: Path) -> None:
        fitted = {name: values.tolist() for name, values in vars(self.stack).items()}
        facts = {"photos": len(self.photos), "names": self.names, "gate": self.gate}
        write_record(path, "stack", {**facts, "fitted": fitted})

    def load(self, path: Path) -> None:
        fitted = read_record(path, "stack")["fitted"]
        self.stack = Stack(**{name: np.array(values) for name, values in fitted.items()})

    def predict(self, features: Features) -> Iterator[Prediction]:
        inputs = self._inputs(features)
        parts = np.concatenate([inputs.values[:, None], self.stack.contributions(inputs)], axis=1)
        named = [dict(zip(inputs.names, part.T.tolist(), strict=True)) for part in parts]
        return for_each(
            features.photos, self.stack.probabilities(inputs), None, contributions=named
        )

    def cross_validated(self, fold: Fold, features: Features) -> Iterator[Prediction]:
        """Each single seed gets a stack too, so that the report can set it beside their mean."""
        fitted, tested = features.of(self.photos), features.of(fold.photos("test"))
        for seed in [*self.spec.seeds, None]:
            inputs = self._inputs(fitted, seed)
            yield from for_each(self.photos, self._out_of_fold(inputs, self.conditioned), seed)
            if seed is not None:
                stack = Stack.fit(inputs, self.grades, len(self.scale.grades), self.conditioned)
                answers = stack.probabilities(self._inputs(tested, seed))
                yield from for_each(tested.photos, answers, seed)

    def _inputs(self, features: Features, seed: int | None = None) -> StackInputs:
        by_seed = features.global_probabilities
        probabilities = features.mean_global_probabilities if seed is None else by_seed[seed]
        inputs = stack_inputs(probabilities, features.box_shares, self.scale, self.spec.stack)
        if features.learnt != "grades":
            return inputs
        return replace(inputs, names=[re.sub("^count", "score", name) for name in inputs.names])

    def _out_of_fold(self, inputs: StackInputs, conditioned: bool) -> Floats:
        size = len(self.scale.grades)
        answers = np.empty((len(self.photos), size))
        for held in (self.inner == number for number in np.unique(self.inner)):
            stack = Stack.fit(inputs.subset(~held), self.grades[~held], size, conditioned)
            answers[held] = stack.probabilities(inputs.subset(held))
        return answers
