"""Temperature scaling, conformal sets of grades, and the last step that a site fits for itself."""

import math
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from acnegrade.dtypes import Floats, Integers
from acnegrade.odds import ProportionalOdds, log_softmax, logit
from acnegrade.scale import Scale, first_severe
from acnegrade.store.records import Record

TEMPERATURES = (0.2, 20)
RULED_OUT = 1e-12
FEWEST_OF_A_GRADE = 30  # with fewer, its one or two oddest photos would widen every set
TILT = 1e-3


@dataclass(frozen=True)
class TemperatureScaling:
    temperature: float
    threshold: float | None = None  # of the plausible sets, in version 1 of the guards

    @classmethod
    def fit(cls, probabilities: Floats, grades: Integers) -> "TemperatureScaling":
        """Fit the calibration on photos that the model was not trained on."""
        from scipy.optimize import minimize_scalar

        # A stack rules out a grade that it was not fitted on. No temperature mends that, and one
        # such photo would flatten the answers for all. It still counts for the plausible sets.
        rows = np.flatnonzero(probabilities[np.arange(len(grades)), grades] > RULED_OUT)

        def nll(log_temperature: float) -> float:
            scaled = _log_scaled(probabilities, math.exp(log_temperature))
            # The small prior keeps a few photos that are all right from making the model certain.
            return float(log_temperature**2 / 2 - scaled[rows, grades[rows]].sum())

        return cls(math.exp(minimize_scalar(nll, bounds=np.log(TEMPERATURES)).x))

    def scaled(self, probabilities: Floats) -> Floats:
        """Apply the temperature. The most likely grade stays the same."""
        return np.exp(_log_scaled(probabilities, self.temperature))


def _log_scaled(probabilities: Floats, temperature: float) -> Floats:
    return log_softmax(np.log(probabilities.clip(min=RULED_OUT)) / temperature)


@dataclass(frozen=True)
class Conformal:
    """What can be promised for new photos: each grade's coverage, and that the severe are referred.

    It goes by a model's probabilities as they come. A temperature that was fitted on the same
    photos would spoil the promises."""

    thresholds: list[float]  # at which each grade is plausible
    severe_chances: list[float]  # that the model gave to truly severe photos, in rising order

    @classmethod
    def fit(cls, probabilities: Floats, grades: Integers, coverage: float) -> "Conformal":
        """Fit on photos that the model was not trained on. A grade with too few of them for a
        threshold of its own takes that of all photos."""
        size, thresholds = probabilities.shape[1], []
        probabilities = np.array([break_ties(row) for row in probabilities]).reshape(-1, size)
        for own in (grades == grade for grade in range(size)):
            enough = own.sum() >= FEWEST_OF_A_GRADE and _allowed_misses(own.sum(), coverage)
            rows = own if enough else slice(None)
            thresholds.append(conformal_threshold(probabilities[rows], grades[rows], coverage))
        severe = probabilities[grades >= first_severe(size)]
        return cls(thresholds, sorted(map(_severe_chance, severe)))

    def rank_among_severe(self, probabilities: Floats) -> float:
        """Return the share of severe photos, this one included, that look no worse than this one.
        Referring all above 1 − s gives a sensitivity of s. It is 0 if none looked so mild."""
        milder = bisect_right(self.severe_chances, _severe_chance(break_ties(probabilities)))
        return (milder + 1) / (len(self.severe_chances) + 1) if milder else 0.0


def break_ties(probabilities: Floats) -> Floats:
    """Put the nearer grades first, where a count rule finds all others equally likely."""
    away = np.abs(np.arange(len(probabilities)) - probabilities.argmax())
    return np.asarray(probabilities * (1 - TILT * away))


def conformal_threshold(probabilities: Floats, grades: Integers, coverage: float) -> float:
    """Return the highest threshold at which a new photo's set holds its grade with that chance.
    With too few photos to promise it, that is 0: every grade is plausible."""
    needed = sorted(_reach(row)[grade] for row, grade in zip(probabilities, grades, strict=True))
    misses = _allowed_misses(len(needed), coverage)
    return float(needed[misses - 1]) if misses else 0.0


def plausible_grades(probabilities: Floats, thresholds: float | Floats) -> list[int]:
    """Return the conformal set: the likeliest, those at their threshold, and those between."""
    reached = np.flatnonzero(_reach(probabilities) >= thresholds).tolist()
    return list(range(reached[0], reached[-1] + 1))


def _allowed_misses(photos: int, share: float) -> int:
    return math.floor((1 - share) * (photos + 1) + 1e-9)


def _severe_chance(probabilities: Floats) -> float:
    return float(probabilities[first_severe(len(probabilities)) :].sum())


def _reach(probabilities: Floats) -> Floats:
    """Return the highest threshold at which each grade is in the set."""
    best = int(probabilities.argmax())
    below = np.maximum.accumulate(probabilities[:best])
    above = np.maximum.accumulate(probabilities[:best:-1])[::-1]
    return np.concatenate([below, [1], above])


class SiteCalibration(BaseModel, frozen=True):
    """The last step that a site fitted for itself, on its own scale."""

    scale: Scale
    # A proportional-odds model on the severity. Without one, the model's own grades stand.
    weights: list[float] | None = None
    thresholds: list[float] | None = None
    threshold: float  # of its plausible sets
    ceiling: float | None = None  # the highest severity that it saw, if none had its highest grade
    limits: dict[str, float]  # the monitor's, widened to take in the site's photos
    scores: Record

    def recalibrate(self, probabilities: Floats) -> Floats:
        if not self.weights:
            return probabilities
        last_step = ProportionalOdds(np.array(self.weights), np.array(self.thresholds))
        return np.asarray(last_step.probabilities(severity(probabilities[None]))[0])

    def exceeds_ceiling(self, probabilities: Floats) -> bool:
        return (
            self.ceiling is not None and severity(probabilities[None]).item() > self.ceiling + 1e-6
        )


def severity(probabilities: Floats) -> Floats:
    """Return the mean log-odds of lying above each step: (photos, grades) -> (photos, 1)."""
    at_most = probabilities.cumsum(axis=1)[:, :-1].clip(1e-9, 1 - 1e-9)
    return np.asarray(-logit(at_most).mean(axis=1, keepdims=True))
