"""The ordinal grader: from a density detector's soft count to a grade and a count.

Every choice is made by cross-validation over the detector's own inner folds.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acnegrade.dtypes import Floats, Integers
from acnegrade.errors import UserError
from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.methods.model import Model
from acnegrade.methods.ordinal.spec import Ordinal
from acnegrade.methods.prediction import Prediction, for_each
from acnegrade.odds import ProportionalOdds, fit_ordinal
from acnegrade.scale import Scale
from acnegrade.store.records import Record, read_record, write_record

FEWEST_OF_A_GRADE = 3
FEWEST_COUNTS = 50
SLOPE = 6.0  # of the log-odds of a higher grade, on log(1 + count)
INNER_FOLDS = 4  # where the detector has none, because it learnt from other cohorts


class OrdinalModel(Model[Ordinal]):
    grader: "CountGrader"

    def fit(self, fold: Fold, features: Features) -> None:
        photos, sums = features.photos, _soft_counts(features)
        visits = fold.visits(photos)
        self.by_visit = len(visits) < len(photos)
        data = GraderData(
            sums, _pooled(sums, photos, visits), fold.grades(photos), fold.counts(photos)
        )
        if features.types and self.spec.composition:
            data = data._replace(by_type=_pooled(_type_sums(features), photos, visits))
        folds = features.array("density", "inner_fold")
        if len(set(folds)) == 1:
            groups = [fold.groups[photo] for photo in photos]
            folds = np.unique(groups, return_inverse=True)[1] % INNER_FOLDS
        if len(set(folds)) == 1:
            raise UserError("it needs two or more subjects to train on.")
        thresholds = self.spec.thresholds
        if features.learnt == "grades":  # the sums are no counts, as the scale's limits expect
            data = data._replace(true_count=np.full(len(photos), np.nan))
            thresholds = "refitted" if thresholds == "auto" else thresholds
        winner, self.candidates = choose_candidate(self._unfitted, thresholds, data, folds)
        self.grader = self._unfitted.fit(winner, data)
        self.unseen = list(
            _predictions(features, *_cross_validate(self._unfitted, winner, data, folds))
        )

    def save(self, path: Path) -> None:
        facts = {
            "photos": len(self.unseen),
            "candidates": self.candidates,
            "by_visit": self.by_visit,
        }
        write_record(path, "grader", {**facts, "fitted": self.grader.parts()})

    def load(self, path: Path) -> None:
        record = read_record(path, "grader")
        self.grader = self._unfitted.with_parts(record["fitted"])
        self.by_visit = record["by_visit"]

    def follow_detector(self, path: Path, counted: bool) -> None:
        grader = (replace(self.grader, count_factor=1) if counted else self.grader).smoothed()
        write_record(path, "grader", read_record(path, "grader") | {"fitted": grader.parts()})

    def predict(self, features: Features) -> Iterator[Prediction]:
        return _predictions(
            features, *self.grader.grade(_soft_counts(features), _type_sums(features))
        )

    def together(self, views: Sequence[Prediction]) -> Sequence[Prediction]:
        """The mean, unlike the sum, stays on its scale when a view is missing."""
        if not self.by_visit:
            return views
        pooled = np.array([view.score for view in views]).mean(keepdims=True)
        by_type = np.mean([list(view.type_sums.values()) for view in views], axis=0, keepdims=True)
        [probabilities], _ = self.grader.grade(pooled, by_type)
        return [replace(view, probabilities=probabilities) for view in views]

    def regrade(self, prediction: Prediction, share: float) -> Prediction:
        score = share * (prediction.score or 0)
        sums = {name: share * value for name, value in prediction.type_sums.items()}
        [probabilities], _ = self.grader.grade(np.array([score]), np.array([[*sums.values()]]))
        return replace(prediction, probabilities=probabilities, score=score, type_sums=sums)

    def cross_validated(self, fold: Fold, features: Features) -> list[Prediction]:
        return self.unseen

    @property
    def _unfitted(self) -> "CountGrader":
        return CountGrader(self.scale, self.spec.prior_smoothing)


class GraderData(NamedTuple):
    """What the grader is fitted on, with a row for each photo."""

    soft_count: Floats  # the density's sum, from a head that did not see the photo
    pooled: Floats  # its mean over the photos that the grade is about: a visit's, or this alone
    grade: Integers
    true_count: Floats  # the rater's; NaN where it is unknown
    by_type: Floats | None = None  # each lesion type's part of `pooled`: (photos, types)

    def subset(self, rows: NDArray[Any]) -> "GraderData":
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

    def fit(self, candidate: Candidate, data: GraderData) -> "CountGrader":
        ordinal, count_factor = None, 1.0
        if candidate.refit_thresholds:
            features = _features(data.pooled, data.by_type if candidate.composition else None)
            ordinal = fit_ordinal(features, data.grade, len(self.scale.grades))
        if candidate.refit_counts and (counted := np.isfinite(data.true_count)).any():
            count_factor = _ratio(data.true_count[counted], data.soft_count[counted])
        return replace(self, ordinal=ordinal, count_factor=count_factor)

    def smoothed(self) -> "CountGrader":
        """Turn the scale's limits into smooth steps, between which a site can put its own."""
        if self.ordinal is not None:
            return self
        cuts = np.log1p((np.array(self.scale.count_limits) + 0.5) / self.count_factor)
        return replace(self, ordinal=ProportionalOdds(np.array([SLOPE]), SLOPE * cuts))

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


def choose_candidate(
    grader: CountGrader, thresholds: str, data: GraderData, folds: Integers
) -> tuple[Candidate, list[Record]]:
    """Return the winner, by accuracy and then by count error, and every candidate's cross-validated
    scores. Ties go to the simpler one, and the composition must win clearly."""
    candidates = []
    if grader.scale.count_limits and thresholds != "refitted":
        candidates += [Candidate(False, False)]
    # Cross-validation cannot see the harm done to a grade that has next to no photos.
    rarest = np.bincount(data.grade, minlength=len(grader.scale.grades)).min()
    if thresholds != "fixed" and (rarest >= FEWEST_OF_A_GRADE or not candidates):
        candidates += [Candidate(True, False)]
        if np.isfinite(data.true_count).sum() >= FEWEST_COUNTS:
            candidates += [Candidate(True, True)]
    if data.by_type is not None:
        candidates += [c._replace(composition=True) for c in candidates if c.refit_thresholds]
    answers = {c: _cross_validate(grader, c, data, folds) for c in candidates}
    scores = {c: _scores(*answers[c], data) for c in candidates}
    ranked = sorted(scores, key=lambda c: (-scores[c]["accuracy"], scores[c]["count_mae"] or 0))
    best, by_sum = ranked[0], next(c for c in ranked if not c.composition)
    right = {c: answers[c][0].argmax(axis=1) == data.grade for c in (best, by_sum)}
    winner = best if _is_clearly_better(right[best], right[by_sum]) else by_sum
    return winner, [
        {**c._asdict(), **figures, "chosen": c == winner} for c, figures in scores.items()
    ]


def _is_clearly_better(right: NDArray[np.bool_], other: NDArray[np.bool_]) -> bool:
    """Tell whether it wins by over one standard error of the difference, on the same photos."""
    return bool(right.sum() - other.sum() > math.sqrt((right != other).sum()))


def _cross_validate(
    grader: CountGrader, candidate: Candidate, data: GraderData, folds: Integers
) -> tuple[Floats, Integers]:
    """Predict each photo's probabilities and count with a grader that did not see its fold."""
    probabilities = np.empty((len(folds), len(grader.scale.grades)))
    counts = np.empty(len(folds), np.int64)
    for fold in np.unique(folds):
        held = folds == fold
        fitted, unseen = grader.fit(candidate, data.subset(~held)), data.subset(held)
        probabilities[held] = fitted.grade(unseen.pooled, unseen.by_type)[0]
        counts[held] = fitted.count(unseen.soft_count)
    return probabilities, counts


def _scores(probabilities: Floats, counts: Integers, data: GraderData) -> Record:
    errors = np.abs(counts - data.true_count)[np.isfinite(data.true_count)]
    of_truth = probabilities[np.arange(len(counts)), data.grade]
    return {
        "accuracy": float((probabilities.argmax(axis=1) == data.grade).mean()),
        "nll": float(-np.log(of_truth.clip(min=1e-12)).mean()),
        "count_mae": float(errors.mean()) if len(errors) else None,
    }


def _soft_counts(features: Features) -> Floats:
    return features.array("density", "count").astype(float)


def _type_sums(features: Features) -> Floats:
    """Return each lesion type's part of the map's sum: (photos, types)."""
    if not features.types:
        return np.empty((len(features.photos), 0))
    return features.array("density", "type_sums").astype(float)


def _pooled(values: Floats, photos: list[str], visits: list[list[str]]) -> Floats:
    """Replace each photo's row by the mean of its visit's rows."""
    of_photo = dict(zip(photos, values, strict=True))
    means = {p: np.mean([of_photo[v] for v in views], axis=0) for views in visits for p in views}
    return np.array([means[photo] for photo in photos])


def _predictions(
    features: Features, probabilities: Floats, counts: Integers
) -> Iterator[Prediction]:
    return for_each(
        features.photos,
        probabilities,
        count=counts.tolist(),
        score=_soft_counts(features).tolist(),
        type_sums=[
            dict(zip(features.types, s, strict=True)) for s in _type_sums(features).tolist()
        ],
    )
