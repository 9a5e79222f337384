"""The ordinal grader: from a density detector's evidence to a grade and a count.

Every choice is made by cross-validation over the detector's own inner folds.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from acnegrade.config.jobs import OrdinalJob
from acnegrade.models.ordinal import LOOSE, Floats, Ordinal, fit_ordinal
from acnegrade.store.records import Record

APPEARANCE_PENALTIES = (3000.0, 1000.0, 300.0)  # for each 384 features

Integers = NDArray[np.int64]


class Evidence(NamedTuple):
    count: Floats  # (photos,): the density's sum
    appearance: Floats  # (photos, channels)

    def of(self, rows: NDArray[Any]) -> "Evidence":
        return Evidence(self.count[rows], self.appearance[rows])

    def features(self, with_appearance: bool) -> Floats:
        return np.column_stack([np.log1p(self.count), *([self.appearance] * with_appearance)])


class Known(NamedTuple):
    evidence: Evidence
    grade: Integers
    count: Floats  # NaN where it is unknown

    def of(self, rows: NDArray[Any]) -> "Known":
        return Known(self.evidence.of(rows), self.grade[rows], self.count[rows])


class Candidate(NamedTuple):
    thresholds: str  # fixed or refitted
    penalty: float | None = None  # on the appearance; None leaves it out
    refit_counts: bool = False


@dataclass(frozen=True)
class Grader:
    job: OrdinalJob
    ordinal: Ordinal | None = None  # None: the scale's own thresholds
    curve: tuple[Floats, Floats] | None = None  # scores, and the typical count at each

    @classmethod
    def fit(cls, job: OrdinalJob, candidate: Candidate, known: Known) -> "Grader":
        if candidate.thresholds == "fixed":
            return cls(job)
        features = known.evidence.features(candidate.penalty is not None)
        channels = features.shape[1] - 1
        penalties = np.array([LOOSE, *[(candidate.penalty or 0) * channels / 384] * channels])
        ordinal = fit_ordinal(features, known.grade, len(job.scale.grades), penalties)
        counted = np.isfinite(known.count)
        if not candidate.refit_counts or not counted.any():
            return cls(job, ordinal)
        return cls(job, ordinal, _typical(ordinal.score(features)[counted], known.count[counted]))

    def grade(self, evidence: Evidence) -> tuple[Floats, Integers]:
        """Each photo's probabilities, and its count."""
        counts = evidence.count.round().astype(np.int64)
        if self.ordinal is None:
            priors = [self.job.scale.prior(count, self.job.prior_smoothing) for count in counts]
            return np.array(priors), counts
        features = evidence.features(len(self.ordinal.weights) > 1)
        if self.curve is not None:
            counts = np.interp(self.ordinal.score(features), *self.curve).round().astype(np.int64)
        return self.ordinal.probabilities(features), counts

    def record(self) -> Record:
        parts = {**vars(self.ordinal)} if self.ordinal else {}
        parts |= dict(zip(("scores", "counts"), self.curve or (), strict=False))
        return {name: values.tolist() for name, values in parts.items()}


def _typical(scores: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """The running median of the counts, which has the least absolute error where raters' counts
    bunch. It is kept as at most 101 rising points."""
    order = np.argsort(scores, kind="stable")
    medians = np.sort(median_filter(counts[order], 2 * math.isqrt(len(order)) + 1, mode="nearest"))
    kept = np.unique(np.linspace(0, len(order) - 1, 101).round().astype(int))
    return scores[order][kept], medians[kept]


def choose(job: OrdinalJob, known: Known, folds: Integers) -> tuple[Candidate, list[Record]]:
    """The winner, and every candidate's cross-validated scores. Ties go to the simpler one."""
    scores: dict[Candidate, Record] = {}

    def best(candidates: list[Candidate], loss: Callable[[Record], float]) -> Candidate:
        for candidate in candidates:
            if candidate not in scores:
                scores[candidate] = _scores(*cross_validated(job, candidate, known, folds), known)
        return min(candidates, key=lambda candidate: loss(scores[candidate]))

    finalists = (
        [Candidate("fixed")] if job.scale.count_limits and job.thresholds != "refitted" else []
    )
    if job.thresholds != "fixed":
        penalties = [None, *(APPEARANCE_PENALTIES if job.appearance else ())]
        refitted = best([Candidate("refitted", p) for p in penalties], lambda s: s["nll"])
        both = [refitted, refitted._replace(refit_counts=True)]
        finalists.append(best(both, lambda s: s["count_mae"] or 0))
    winner = best(finalists, lambda s: -s["accuracy"])
    return winner, [
        {**c._asdict(), **values, "chosen": c == winner} for c, values in scores.items()
    ]


def cross_validated(
    job: OrdinalJob, candidate: Candidate, known: Known, folds: Integers
) -> tuple[Floats, Integers]:
    """Each photo's probabilities and count, from a grader that did not see its fold."""
    probabilities = np.empty((len(folds), len(job.scale.grades)))
    counts = np.empty(len(folds), np.int64)
    for fold in np.unique(folds):
        held = folds == fold
        grader = Grader.fit(job, candidate, known.of(~held))
        probabilities[held], counts[held] = grader.grade(known.evidence.of(held))
    return probabilities, counts


def _scores(probabilities: Floats, counts: Integers, known: Known) -> Record:
    errors = np.abs(counts - known.count)[np.isfinite(known.count)]
    of_truth = probabilities[np.arange(len(counts)), known.grade]
    return {
        "accuracy": float((probabilities.argmax(axis=1) == known.grade).mean()),
        "nll": float(-np.log(of_truth.clip(min=1e-12)).mean()),
        "count_mae": float(errors.mean()) if len(errors) else None,
    }
