"""What can be promised for new photos: each grade's coverage, and that the severe are referred.

It goes by a model's probabilities as they come. A temperature that was fitted on the same photos
would spoil the promises.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from acnegrade.dtypes import Floats, Integers
from acnegrade.scale import first_severe

FEWEST_OF_A_GRADE = 30  # with fewer, its one or two oddest photos would widen every set
TILT = 1e-3


@dataclass(frozen=True)
class Conformal:
    thresholds: list[float]  # at which each grade is plausible
    severe_chances: list[float]  # that the model gave to truly severe photos, in rising order

    @classmethod
    def fit(cls, probabilities: Floats, grades: Integers, coverage: float) -> "Conformal":
        """From photos that the model was not trained on. A grade with too few of them for a
        threshold of its own takes that of all photos."""
        size, thresholds = probabilities.shape[1], []
        probabilities = np.array([untied(row) for row in probabilities]).reshape(-1, size)
        for own in (grades == grade for grade in range(size)):
            enough = own.sum() >= FEWEST_OF_A_GRADE and _allowed_misses(own.sum(), coverage)
            rows = own if enough else slice(None)
            thresholds.append(conformal_threshold(probabilities[rows], grades[rows], coverage))
        severe = probabilities[grades >= first_severe(size)]
        return cls(thresholds, sorted(map(_severe_chance, severe)))

    def rank_among_severe(self, probabilities: Floats) -> float:
        """The share of severe photos that look no worse than this one, which is counted among them.
        Referring all above 1 − s gives a sensitivity of s. It is 0 if none looked so mild."""
        milder = bisect_right(self.severe_chances, _severe_chance(untied(probabilities)))
        return (milder + 1) / (len(self.severe_chances) + 1) if milder else 0.0


def untied(probabilities: Floats) -> Floats:
    """A count rule finds all other grades equally likely. This puts the nearer ones first."""
    away = np.abs(np.arange(len(probabilities)) - probabilities.argmax())
    return np.asarray(probabilities * (1 - TILT * away))


def conformal_threshold(probabilities: Floats, grades: Integers, coverage: float) -> float:
    """The highest at which a new photo's set holds its grade with at least that chance. With too
    few photos to promise it, that is 0: every grade is plausible."""
    needed = sorted(_reach(row)[grade] for row, grade in zip(probabilities, grades, strict=True))
    misses = _allowed_misses(len(needed), coverage)
    return float(needed[misses - 1]) if misses else 0.0


def plausible(probabilities: Floats, thresholds: float | Floats) -> list[int]:
    """The likeliest grade, those that reach their threshold, and those between."""
    reached = np.flatnonzero(_reach(probabilities) >= thresholds).tolist()
    return list(range(reached[0], reached[-1] + 1))


def _allowed_misses(photos: int, share: float) -> int:
    return math.floor((1 - share) * (photos + 1) + 1e-9)


def _severe_chance(probabilities: Floats) -> float:
    return float(probabilities[first_severe(len(probabilities)) :].sum())


def _reach(probabilities: Floats) -> Floats:
    """For each grade, the highest threshold at which it is in the set."""
    best = int(probabilities.argmax())
    below = np.maximum.accumulate(probabilities[:best])
    above = np.maximum.accumulate(probabilities[:best:-1])[::-1]
    return np.concatenate([below, [1], above])
