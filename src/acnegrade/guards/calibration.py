"""Temperature scaling."""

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
    threshold: float | None = None  # of the plausible sets, in version 1 of the guards

    @classmethod
    def fit(cls, probabilities: Floats, grades: Integers) -> "Calibration":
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
        """The most likely grade stays the same."""
        return np.exp(_log_scaled(probabilities, self.temperature))


def _log_scaled(probabilities: Floats, temperature: float) -> Floats:
    return log_softmax(np.log(probabilities.clip(min=RULED_OUT)) / temperature)
