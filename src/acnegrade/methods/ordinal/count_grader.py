"""The ordinal grader: from a density detector's soft count to a grade and a count.

Every choice is made by cross-validation over the detector's own inner folds.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acnegrade.dtypes import Floats, Integers
from acnegrade.proportional_odds import ProportionalOdds, fit_ordinal
from acnegrade.scale import Scale
from acnegrade.store.records import Record

FEWEST_OF_A_GRADE = 3
FEWEST_COUNTS = 50


class GraderData(NamedTuple):
    """What the grader is fitted on, with a row for each photo."""

    soft_count: Floats  # the density's sum, from a head that did not see the photo
    pooled: Floats  # its mean over the photos that the grade is about: a visit's, or this alone
    grade: Integers
    true_count: Floats  # the rater's; NaN where it is unknown
    by_type: Floats | None = None  # each lesion type's part of `pooled`: (photos, types)

    def of(self, rows: NDArray[Any]) -> "GraderData":
        parts: list[Any] = [values if values is None else values[rows] for values in self]
        return GraderData(*parts)


class Candidate(NamedTuple):
    refit_thresholds: bool
    refit_counts: bool
    composition: bool = False  # the grade follows from each type's sum too


@dataclass(frozen=True)
class CountGrader:
    scale: Scale
    prior_smoothing: float
    ordinal: ProportionalOdds | None = None  # on `_features`; None: the scale's limits
    count_factor: float = 1  # the rater's lesions for each one on the map

    def fit(self, candidate: Candidate, known: GraderData) -> "CountGrader":
        ordinal, count_factor = None, 1.0
        if candidate.refit_thresholds:
            features = _features(known.pooled, known.by_type if candidate.composition else None)
            ordinal = fit_ordinal(features, known.grade, len(self.scale.grades))
        if candidate.refit_counts and (counted := np.isfinite(known.true_count)).any():
            count_factor = _ratio(known.true_count[counted], known.soft_count[counted])
        return replace(self, ordinal=ordinal, count_factor=count_factor)

    def count(self, soft_counts: Floats) -> Integers:
        """Scale the map's sum. Any curve would copy the way that raters bunch their counts."""
        return np.asarray(np.rint(self.count_factor * soft_counts), np.int64)

    def grade(self, soft_counts: Floats, by_type: Floats | None = None) -> tuple[Floats, Integers]:
        """Return each photo's probabilities, and its count."""
        counts = self.count(soft_counts)
        if self.ordinal is not None:
            features = _features(soft_counts, by_type if len(self.ordinal.weights) > 1 else None)
            return self.ordinal.probabilities(features), counts
        return np.array([self.scale.prior(n, self.prior_smoothing) for n in counts]), counts

    def parts(self) -> dict[str, list[float]]:
        """The factor is stored as soft counts, and the counts that go with them."""
        parts = {n: v.tolist() for n, v in vars(self.ordinal).items()} if self.ordinal else {}
        return {**parts, "soft_counts": [1.0], "counts": [self.count_factor]}

    def with_parts(self, stored: Mapping[str, list[float]]) -> "CountGrader":
        parts = {name: np.array(values) for name, values in stored.items()}
        ordinal = (
            ProportionalOdds(parts["weights"], parts["thresholds"]) if "weights" in parts else None
        )
        factor = _ratio(parts["counts"], parts["soft_counts"]) if "counts" in parts else 1
        return replace(self, ordinal=ordinal, count_factor=factor)


def _features(soft_counts: Floats, by_type: Floats | None) -> Floats:
    sums = [soft_counts] if by_type is None else [soft_counts, by_type]
    return np.asarray(np.log1p(np.column_stack(sums)))


def _ratio(counts: Floats, soft_counts: Floats) -> float:
    return float(counts.sum() / soft_counts.sum()) if counts.any() and soft_counts.any() else 1


def choose(
    grader: CountGrader, thresholds: str, known: GraderData, folds: Integers
) -> tuple[Candidate, list[Record]]:
    """The winner, by accuracy and then by count error, and every candidate's cross-validated
    scores. Ties go to the simpler one, and the composition must win clearly."""
    candidates = []
    if grader.scale.count_limits and thresholds != "refitted":
        candidates += [Candidate(False, False)]
    # Cross-validation cannot see the harm done to a grade that has next to no photos.
    rarest = np.bincount(known.grade, minlength=len(grader.scale.grades)).min()
    if thresholds != "fixed" and (rarest >= FEWEST_OF_A_GRADE or not candidates):
        candidates += [Candidate(True, False)]
        if np.isfinite(known.true_count).sum() >= FEWEST_COUNTS:
            candidates += [Candidate(True, True)]
    if known.by_type is not None:
        candidates += [c._replace(composition=True) for c in candidates if c.refit_thresholds]
    answers = {c: cross_validated(grader, c, known, folds) for c in candidates}
    scores = {c: _scores(*answers[c], known) for c in candidates}
    ranked = sorted(scores, key=lambda c: (-scores[c]["accuracy"], scores[c]["count_mae"] or 0))
    best, by_sum = ranked[0], next(c for c in ranked if not c.composition)
    right = {c: answers[c][0].argmax(axis=1) == known.grade for c in (best, by_sum)}
    winner = best if _is_clearly_better(right[best], right[by_sum]) else by_sum
    return winner, [
        {**c._asdict(), **figures, "chosen": c == winner} for c, figures in scores.items()
    ]


def _is_clearly_better(right: NDArray[np.bool_], other: NDArray[np.bool_]) -> bool:
    """By more than one standard error of the difference, on the same photos."""
    return bool(right.sum() - other.sum() > math.sqrt((right != other).sum()))


def cross_validated(
    grader: CountGrader, candidate: Candidate, known: GraderData, folds: Integers
) -> tuple[Floats, Integers]:
    """Each photo's probabilities and count, from a grader that did not see its fold."""
    probabilities = np.empty((len(folds), len(grader.scale.grades)))
    counts = np.empty(len(folds), np.int64)
    for fold in np.unique(folds):
        held = folds == fold
        fitted, unseen = grader.fit(candidate, known.of(~held)), known.of(held)
        probabilities[held] = fitted.grade(unseen.pooled, unseen.by_type)[0]
        counts[held] = fitted.count(unseen.soft_count)
    return probabilities, counts


def _scores(probabilities: Floats, counts: Integers, known: GraderData) -> Record:
    errors = np.abs(counts - known.true_count)[np.isfinite(known.true_count)]
    of_truth = probabilities[np.arange(len(counts)), known.grade]
    return {
        "accuracy": float((probabilities.argmax(axis=1) == known.grade).mean()),
        "nll": float(-np.log(of_truth.clip(min=1e-12)).mean()),
        "count_mae": float(errors.mean()) if len(errors) else None,
    }
