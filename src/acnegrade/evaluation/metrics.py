"""Metrics of graded photos.

Each is a function of sums over photos (tallies). So leaving out a subject costs one subtraction,
and every function here takes any number of leading axes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acnegrade.dtypes import Floats, Integers

CALIBRATION_BINS = 10
SMALLEST_PROBABILITY = 1e-12


@dataclass(frozen=True)
class Answers:
    """One model's answers beside the truth, a row for each photo or visit."""

    truth: Integers
    probabilities: Floats  # (photos, grades)
    count_error: Floats  # absolute; NaN where either count is unknown

    @classmethod
    def from_grades(cls, truth: Integers, predicted: Integers, grades: int) -> "Answers":
        """Make the answers of a grader who gives no probabilities and no counts."""
        return cls(truth, np.eye(grades)[predicted], np.full(len(truth), np.nan))

    def subset(self, rows: NDArray[np.bool_]) -> "Answers":
        return Answers(self.truth[rows], self.probabilities[rows], self.count_error[rows])

    @property
    def grades(self) -> int:
        return int(self.probabilities.shape[1])

    @property
    def predicted(self) -> Integers:
        return np.asarray(self.probabilities.argmax(axis=1))

    @property
    def right(self) -> NDArray[np.bool_]:
        return np.asarray(self.predicted == self.truth)


def tally_answers(answers: Answers) -> Floats:
    """Return what each photo adds to the sums: (photos, tallies)."""
    truth, probabilities, grades = answers.truth, answers.probabilities, answers.grades
    confidence = probabilities.max(axis=1)
    return np.column_stack(
        [
            np.eye(grades**2)[truth * grades + answers.predicted],
            np.eye(CALIBRATION_BINS)[_bins(confidence)] * (confidence - answers.right)[:, None],
            -np.log(probabilities[np.arange(len(truth)), truth].clip(min=SMALLEST_PROBABILITY)),
            ((probabilities - np.eye(grades)[truth]) ** 2).sum(axis=1),
            np.nan_to_num(answers.count_error),
            np.isfinite(answers.count_error),
        ]
    )


def confidence_bin_members(answers: Answers) -> NDArray[np.bool_]:
    """Tell which photos lie in each bin that is not empty: (photos, bins)."""
    bins = _bins(answers.probabilities.max(axis=1))
    return np.asarray(bins[:, None] == np.unique(bins))


def reliability(answers: Answers) -> list[tuple[float, float, int]]:
    """Return the mean confidence, the accuracy and the size of each bin that is not empty."""
    confidence, bins = answers.probabilities.max(axis=1), confidence_bin_members(answers).T
    return [(confidence[b].mean(), answers.right[b].mean(), int(b.sum())) for b in bins]


def _bins(confidence: Floats) -> Integers:
    return np.asarray(np.ceil(confidence * CALIBRATION_BINS) - 1, int).clip(0, CALIBRATION_BINS - 1)


def confusion_from_sums(sums: Floats, grades: int) -> Floats:
    """Return the confusion matrices: (..., true grade, predicted grade)."""
    return sums[..., : grades**2].reshape(*sums.shape[:-1], grades, grades)


def calibration_gaps(sums: Floats, grades: int) -> Floats:
    """Return each bin's confidence minus its accuracy, times its share of photos: (..., bins)."""
    return np.asarray(sums[..., grades**2 : -4] / sums[..., : grades**2].sum(-1, keepdims=True))


def compute_metrics(sums: Floats, grades: int) -> dict[str, Floats]:
    """Compute every metric from summed tallies. Only `count_mae` can be NaN, for want of counts."""
    confusion = confusion_from_sums(sums, grades)
    photos = confusion.sum(axis=(-2, -1))
    nll, brier, count_error, counted = np.moveaxis(sums[..., -4:], -1, 0)
    return {
        **grade_metrics(confusion),
        "nll": nll / photos,
        "brier": brier / photos,
        "ece": np.abs(calibration_gaps(sums, grades)).sum(axis=-1),
        "count_mae": ratio(count_error, counted, undefined=np.nan),
    }


def grade_metrics(confusion: Floats) -> dict[str, Floats]:
    """Means over grades leave out those that do not occur, as scikit-learn's do."""
    photos, scores = confusion.sum(axis=(-2, -1)), per_grade_scores(confusion)
    true, predicted = confusion.sum(axis=-1), confusion.sum(axis=-2)
    return {
        "accuracy": np.trace(confusion, axis1=-2, axis2=-1) / photos,
        "balanced_accuracy": scores["recall"].mean(axis=-1, where=true > 0),
        "macro_f1": scores["f1"].mean(axis=-1, where=true + predicted > 0),
        "kappa": kappa(confusion),
        "grade_mae": _summed_distance(confusion, power=1) / photos,
    }


def kappa(confusion: Floats) -> Floats:
    """Return Cohen's kappa with quadratic weights. It is 1 if all share a grade and get it."""
    true, predicted = confusion.sum(axis=-1, keepdims=True), confusion.sum(axis=-2, keepdims=True)
    by_chance = true * predicted / true.sum(axis=-2, keepdims=True)
    return 1 - ratio(_summed_distance(confusion, power=2), _summed_distance(by_chance, power=2))


def _summed_distance(confusion: Floats, power: int) -> Floats:
    steps = np.arange(confusion.shape[-1])
    return np.asarray((confusion * np.abs(steps[:, None] - steps) ** power).sum(axis=(-2, -1)))


def per_grade_scores(confusion: Floats) -> dict[str, Floats]:
    """Return each grade's figures, as arrays of shape (..., grades)."""
    return {name: ratio(*share) for name, share in grade_shares(confusion).items()}


def grade_shares(confusion: Floats) -> dict[str, tuple[Floats, Floats]]:
    """Return each grade's figures, as a part and its whole."""
    right = np.diagonal(confusion, axis1=-2, axis2=-1)
    true, predicted = confusion.sum(axis=-1), confusion.sum(axis=-2)
    return {
        "precision": (right, predicted),
        "recall": (right, true),
        "f1": (2 * right, true + predicted),
    }


def ratio(part: Floats, whole: Floats, undefined: float = 0.0) -> Floats:
    ratio = np.full_like(part, undefined, dtype=float)
    np.divide(part, whole, out=ratio, where=whole > 0)
    return ratio
