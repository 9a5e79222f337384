"""A proportional-odds model: one severity score, cut into grades by rising thresholds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

Floats = NDArray[np.float64]

LOOSE = 0.01  # a penalty that only keeps values finite where grades are absent or fully apart


@dataclass(frozen=True)
class Ordinal:
    weights: Floats  # (features,)
    thresholds: Floats  # (grades − 1,), on the score

    def score(self, features: Floats) -> Floats:
        return features @ self.weights

    def probabilities(self, features: Floats) -> Floats:
        """(photos, features) -> (photos, grades)"""
        at_most = expit(self.thresholds - self.score(features)[:, None])
        return np.diff(at_most, axis=1, prepend=0, append=1)


def fit_ordinal(
    features: Floats, grades: NDArray[np.int64], size: int, penalties: Floats
) -> Ordinal:
    """Maximum likelihood, with an L2 penalty on each standardised feature's weight."""
    mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-6
    # In these units every weight has the same penalty, which the optimiser likes.
    unit = spread * np.sqrt(1 + penalties)
    scaled, pull, width = (features - mean) / unit, penalties / (1 + penalties), len(mean)

    def loss(values: Floats) -> tuple[float, Floats]:
        weights, steps = values[:width], values[width:]
        gaps = np.exp(steps[1:])
        cuts = np.concatenate([[-np.inf], np.cumsum([steps[0], *gaps]), [np.inf]])
        score = scaled @ weights
        upper, lower = expit(cuts[grades + 1] - score), expit(cuts[grades] - score)
        chance = (upper - lower).clip(min=1e-12)
        rise, fall = upper * (1 - upper) / chance, lower * (1 - lower) / chance
        by_cut = np.bincount(grades, fall, size)[1:] - np.bincount(grades, rise, size)[:-1]
        by_step = np.cumsum(by_cut[::-1])[::-1] * [1, *gaps] + LOOSE * steps
        penalty = pull @ weights**2 + LOOSE * steps @ steps
        gradient = np.concatenate([scaled.T @ (rise - fall) + pull * weights, by_step])
        return float(penalty / 2 - np.log(chance).sum()), gradient

    bounds = [(None, None)] * (width + 1) + [(-10, 6)] * (size - 2)
    best = minimize(loss, np.zeros(width + size - 1), jac=True, method="L-BFGS-B", bounds=bounds).x
    weights = best[:width] / unit
    return Ordinal(weights, np.cumsum([best[width], *np.exp(best[width + 1 :])]) + mean @ weights)
