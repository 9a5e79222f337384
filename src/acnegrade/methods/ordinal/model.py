from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from acnegrade.dtypes import Floats, Integers
from acnegrade.errors import UserError
from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.methods.model import Model
from acnegrade.methods.ordinal.count_grader import CountGrader, GraderData, choose, cross_validated
from acnegrade.methods.ordinal.spec import Ordinal
from acnegrade.methods.prediction import Prediction, for_each
from acnegrade.store.records import read_record, write_record

INNER_FOLDS = 4  # where the detector has none, because it learnt from other cohorts


class OrdinalModel(Model[Ordinal]):
    grader: CountGrader

    def fit(self, fold: Fold, features: Features) -> None:
        photos, sums = features.photos, _soft_counts(features)
        visits = fold.visits(photos)
        self.by_visit = len(visits) < len(photos)
        known = GraderData(
            sums, _pooled(sums, photos, visits), fold.grades(photos), fold.counts(photos)
        )
        if features.types and self.spec.composition:
            known = known._replace(by_type=_pooled(_type_sums(features), photos, visits))
        folds = features.array("density", "inner_fold")
        if len(set(folds)) == 1:
            groups = [fold.groups[photo] for photo in photos]
            folds = np.unique(groups, return_inverse=True)[1] % INNER_FOLDS
        if len(set(folds)) == 1:
            raise UserError("it needs two or more subjects to train on.")
        thresholds = self.spec.thresholds
        if features.learnt == "grades":  # the sums are no counts, as the scale's limits expect
            known = known._replace(true_count=np.full(len(photos), np.nan))
            thresholds = "refitted" if thresholds == "auto" else thresholds
        winner, self.candidates = choose(self._unfitted, thresholds, known, folds)
        self.grader = self._unfitted.fit(winner, known)
        self.unseen = list(_each(features, *cross_validated(self._unfitted, winner, known, folds)))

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
        self.by_visit = record.get("by_visit", False)

    def predict(self, features: Features) -> Iterator[Prediction]:
        return _each(features, *self.grader.grade(_soft_counts(features), _type_sums(features)))

    def together(self, views: Sequence[Prediction]) -> Sequence[Prediction]:
        """The mean, unlike the sum, stays on its scale when a view is missing."""
        if not self.by_visit:
            return views
        pooled = np.array([view.score for view in views]).mean(keepdims=True)
        by_type = np.mean([list(view.type_sums.values()) for view in views], axis=0, keepdims=True)
        [probabilities], _ = self.grader.grade(pooled, by_type)
        return [replace(view, probabilities=probabilities) for view in views]

    def cross_validated(self, fold: Fold, features: Features) -> list[Prediction]:
        return self.unseen

    @property
    def _unfitted(self) -> CountGrader:
        return CountGrader(self.scale, self.spec.prior_smoothing)


def _soft_counts(features: Features) -> Floats:
    return features.array("density", "count").astype(float)


def _type_sums(features: Features) -> Floats:
    """(photos, types)"""
    if not features.types:
        return np.empty((len(features.photos), 0))
    return features.array("density", "type_sums").astype(float)


def _pooled(values: Floats, photos: list[str], visits: list[list[str]]) -> Floats:
    """Replace each photo's row by the mean of its visit's rows."""
    of_photo = dict(zip(photos, values, strict=True))
    means = {p: np.mean([of_photo[v] for v in views], axis=0) for views in visits for p in views}
    return np.array([means[photo] for photo in photos])


def _each(features: Features, probabilities: Floats, counts: Integers) -> Iterator[Prediction]:
    return for_each(
        features.photos,
        probabilities,
        count=counts.tolist(),
        score=_soft_counts(features).tolist(),
        type_sums=[
            dict(zip(features.types, s, strict=True)) for s in _type_sums(features).tolist()
        ],
    )
