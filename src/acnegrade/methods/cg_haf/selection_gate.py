"""Decides whether a candidate stack may replace the incumbent."""

from typing import TypedDict

import numpy as np

from acnegrade.dtypes import Floats, Integers

PROTECTED_GRADES = 2  # the highest ones


class Scores(TypedDict):
    accuracy: float
    nll: float
    recalls: list[float | None]  # of the protected grades


class Decision(TypedDict):
    incumbent: Scores
    candidate: Scores
    passed: bool


def selection_gate(incumbent: Floats, candidate: Floats, grades: Integers) -> Decision:
    """The candidate's probabilities must be better, by accuracy and then by NLL, and lose no
    recall of either of the highest grades."""
    old, new = _scores(incumbent, grades), _scores(candidate, grades)
    better = (new["accuracy"], -new["nll"]) > (old["accuracy"], -old["nll"])
    # With no photo of a protected grade, nothing shows that its recall holds.
    pairs = zip(new["recalls"], old["recalls"], strict=True)
    safe = all(after is not None and after >= (before or 0) for after, before in pairs)
    return {"incumbent": old, "candidate": new, "passed": better and safe}


def _scores(probabilities: Floats, grades: Integers) -> Scores:
    right, size = probabilities.argmax(axis=1) == grades, probabilities.shape[1]
    of_truth = probabilities[np.arange(len(grades)), grades]
    protected = (right[grades == grade] for grade in range(size - PROTECTED_GRADES, size))
    return {
        "accuracy": float(right.mean()),
        "nll": float(-np.log(of_truth.clip(min=1e-12)).mean()),
        "recalls": [float(hits.mean()) if len(hits) else None for hits in protected],
    }
