"""CG-HAF's stack, a logistic regression, and the gate that a candidate stack must pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes
from acnegrade.dtypes import Floats, Integers
from acnegrade.methods.cg_haf.spec import StackSettings
from acnegrade.odds import softmax
from acnegrade.scale import Scale

NEVER = -30.0  # the bias of a grade that no photo had
PROTECTED_GRADES = 2  # the highest ones, whose recall the gate guards


@dataclass(frozen=True)
class StackInputs:
    names: list[str]
    values: Floats  # (photos, names)
    count: Floats  # (photos,), from 0 to 1

    def subset(self, rows: NDArray[Any]) -> "StackInputs":
        return StackInputs(self.names, self.values[rows], self.count[rows])

    def design(self, conditioned: bool) -> Floats:
        """Conditioned on the count, each feature's weight grows or shrinks with it."""
        return np.hstack([self.values] + [self.values * self.count[:, None]] * conditioned)


def stack_inputs(
    probabilities: Floats, boxes: Sequence[Boxes], scale: Scale, settings: StackSettings
) -> StackInputs:
    """`boxes` run from 0 to 1, so that areas mean the same on any camera."""
    counts = [len(found) for found in boxes]
    count = np.minimum(counts, settings.count_cap) / settings.count_cap
    implied = np.array([scale.grade_of(n) for n in counts] if scale.count_limits else [])
    blocks: dict[str, dict[str, Any]] = {
        "probabilities": {f"P({name})": probabilities[:, k] for k, name in enumerate(scale.grades)},
        "count_grade": {
            f"count says {name}": implied == k
            for k, name in enumerate(scale.grades if scale.count_limits else ())
        },
        "count": {"count": count},
        "confidence": {
            "mean confidence": [found.confidence.sum() / max(1, len(found)) for found in boxes],
            "highest confidence": [found.confidence.max(initial=0) for found in boxes],
        },
        "area": {"summed area": [found.areas.sum() for found in boxes]},
    }
    columns = {name: v for block in settings.features for name, v in blocks[block].items()}
    return StackInputs(list(columns), np.column_stack(list(columns.values())).astype(float), count)


@dataclass(frozen=True)
class Stack:
    weights: Floats  # (grades, columns of the design)
    bias: Floats  # (grades,)
    typical: Floats  # the design's mean, over the photos that it was fitted on

    @classmethod
    def fit(cls, inputs: StackInputs, grades: Integers, size: int, conditioned: bool) -> "Stack":
        """Fit a class-balanced multinomial regression, for a scale of `size` grades."""
        from sklearn.linear_model import LogisticRegression

        design, present = inputs.design(conditioned), np.unique(grades)
        weights, bias = np.zeros((size, design.shape[1])), np.full(size, NEVER)
        bias[present] = 0
        if len(present) > 1:
            fitted = LogisticRegression(class_weight="balanced", max_iter=2000).fit(design, grades)
            rows = present[-len(fitted.coef_) :]  # of two grades, it scores the second alone
            weights[rows], bias[rows] = fitted.coef_, fitted.intercept_
        return cls(weights, bias, design.mean(axis=0))

    def probabilities(self, inputs: StackInputs) -> Floats:
        return softmax(self._design(inputs) @ self.weights.T + self.bias)

    def contributions(self, inputs: StackInputs) -> Floats:
        """Return what each feature adds to each grade's logit, against a typical photo and the mean
        over grades: (photos, grades, names)."""
        centred = self.weights - self.weights.mean(0)
        parts = (self._design(inputs) - self.typical)[:, None] * centred
        return np.asarray(parts.reshape(*parts.shape[:2], -1, len(inputs.names)).sum(axis=2))

    def _design(self, inputs: StackInputs) -> Floats:
        return inputs.design(conditioned=len(self.typical) > len(inputs.names))


class GateScores(TypedDict):
    accuracy: float
    nll: float
    recalls: list[float | None]  # of the protected grades


class GateDecision(TypedDict):
    incumbent: GateScores
    candidate: GateScores
    passed: bool


def selection_gate(incumbent: Floats, candidate: Floats, grades: Integers) -> GateDecision:
    """The candidate's probabilities must be better, by accuracy and then by NLL, and lose no
    recall of either of the highest grades."""
    old, new = _scores(incumbent, grades), _scores(candidate, grades)
    better = (new["accuracy"], -new["nll"]) > (old["accuracy"], -old["nll"])
    # With no photo of a protected grade, nothing shows that its recall holds.
    pairs = zip(new["recalls"], old["recalls"], strict=True)
    safe = all(after is not None and after >= (before or 0) for after, before in pairs)
    return {"incumbent": old, "candidate": new, "passed": better and safe}


def _scores(probabilities: Floats, grades: Integers) -> GateScores:
    right, size = probabilities.argmax(axis=1) == grades, probabilities.shape[1]
    of_truth = probabilities[np.arange(len(grades)), grades]
    protected = (right[grades == grade] for grade in range(size - PROTECTED_GRADES, size))
    return {
        "accuracy": float(right.mean()),
        "nll": float(-np.log(of_truth.clip(min=1e-12)).mean()),
        "recalls": [float(hits.mean()) if len(hits) else None for hits in protected],
    }
