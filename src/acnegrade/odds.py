"""Logits and probabilities, and the proportional-odds model. Grading does these without SciPy."""

from dataclasses import dataclass

import numpy as np

from acnegrade.dtypes import Floats, Integers

PENALTY = 0.01  # only enough to keep values finite where grades are absent or fully apart


def expit(logits: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-logits)))


def logit(probabilities: Floats) -> Floats:
    return np.asarray(np.log(probabilities / (1 - probabilities)))


def softmax(logits: Floats) -> Floats:
    """Normalise over the last axis."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def log_softmax(logits: Floats) -> Floats:
    below = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(below - np.log(np.exp(below).sum(axis=-1, keepdims=True)))


@dataclass(frozen=True)
class ProportionalOdds:
    """One severity score, cut into grades by rising thresholds."""

    weights: Floats  # (features,)
    thresholds: Floats  # (grades − 1,), on the score

    def probabilities(self, features: Floats) -> Floats:
        """Return each grade's probability: (photos, features) -> (photos, grades)."""
        at_most = expit(self.thresholds - (features @ self.weights)[:, None])
        return np.asarray(np.diff(at_most, axis=1, prepend=0, append=1))


def fit_ordinal(
    features: Floats, grades: Integers, size: int, sample_weight: Floats | float = 1
) -> ProportionalOdds:
    """Fit by maximum likelihood, for a scale of `size` grades. No feature can lower the grade."""
    from scipy.optimize import minimize

    mean, spread, width = features.mean(axis=0), features.std(axis=0) + 1e-6, features.shape[1]
    scaled = (features - mean) / spread

    def loss(values: Floats) -> tuple[float, Floats]:
        """`values` are the weights, the first threshold, and the log of each gap to the next."""
        gaps = np.exp(values[width + 1 :])
        cuts = np.concatenate([[-np.inf], np.cumsum([values[width], *gaps]), [np.inf]])
        score = scaled @ values[:width]
        upper, lower = expit(cuts[grades + 1] - score), expit(cuts[grades] - score)
        chance = (upper - lower).clip(min=1e-12)
        rise, fall = (sample_weight * edge * (1 - edge) / chance for edge in (upper, lower))
        by_cut = np.bincount(grades, fall, size)[1:] - np.bincount(grades, rise, size)[:-1]
        by_step = np.cumsum(by_cut[::-1])[::-1] * [1, *gaps]
        gradient = np.concatenate([scaled.T @ (rise - fall), by_step]) + PENALTY * values
        return float(
            PENALTY * values @ values / 2 - (sample_weight * np.log(chance)).sum()
        ), gradient

    bounds = [(0, None)] * width + [(None, None)] + [(-10, 6)] * (size - 2)
    best = minimize(loss, np.zeros(width + size - 1), jac=True, method="L-BFGS-B", bounds=bounds).x
    weights = best[:width] / spread
    return ProportionalOdds(
        weights, np.cumsum([best[width], *np.exp(best[width + 1 :])]) + mean @ weights
    )
