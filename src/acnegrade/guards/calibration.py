"""Temperature scaling, and conformal sets of neighbouring grades."""

import math
from dataclasses import dataclass

import numpy as np

from acnegrade.dtypes import Floats, Integers
from acnegrade.odds import log_softmax

TEMPERATURES = (0.2, 20)
RULED_OUT = 1e-12


@dataclass(frozen=True)
class Calibration:
    temperature: float
    threshold: float  # a grade this likely is plausible, and so are those between it and the best

    @classmethod
    def fit(cls, probabilities: Floats, grades: Integers, coverage: float) -> "Calibration":
        """From photos that the model was not trained on."""
        from scipy.optimize import minimize_scalar

        # A stack rules out a grade that it was not fitted on. No temperature mends that, and one
        # such photo would flatten the answers for all. It still counts for the sets.
        rows = np.flatnonzero(probabilities[np.arange(len(grades)), grades] > RULED_OUT)

        def nll(log_temperature: float) -> float:
            scaled = _log_scaled(probabilities, math.exp(log_temperature))
            # The small prior keeps a few photos that are all right from making the model certain.
            return float(log_temperature**2 / 2 - scaled[rows, grades[rows]].sum())

        temperature = math.exp(minimize_scalar(nll, bounds=np.log(TEMPERATURES)).x)
        scaled = np.exp(_log_scaled(probabilities, temperature))
        return cls(temperature, conformal_threshold(scaled, grades, coverage))

    def scaled(self, probabilities: Floats) -> Floats:
        """The most likely grade stays the same."""
        return np.exp(_log_scaled(probabilities, self.temperature))


def conformal_threshold(probabilities: Floats, grades: Integers, coverage: float) -> float:
    """The highest at which a new photo's set holds its grade with at least that chance. With too
    few photos to promise it, that is 0: every grade is plausible."""
    needed = sorted(_reach(row)[grade] for row, grade in zip(probabilities, grades, strict=True))
    misses = math.floor((1 - coverage) * (len(needed) + 1) + 1e-9)
    return float(needed[misses - 1]) if misses else 0.0


def plausible(probabilities: Floats, threshold: float) -> list[int]:
    return np.flatnonzero(_reach(probabilities) >= threshold).tolist()


def _reach(probabilities: Floats) -> Floats:
    """For each grade, the highest threshold at which it is in the set."""
    best = int(probabilities.argmax())
    below = np.maximum.accumulate(probabilities[:best])
    above = np.maximum.accumulate(probabilities[:best:-1])[::-1]
    return np.concatenate([below, [1], above])


def _log_scaled(probabilities: Floats, temperature: float) -> Floats:
    return log_softmax(np.log(probabilities.clip(min=RULED_OUT)) / temperature)
