"""Intervals from resampled subjects, which also hold where the subjects are few.

A resample gives each subject a random weight (the Bayesian bootstrap). Alone, that knows of no
outcome but those that were seen: ten right answers would give 100% to 100%. So each resample is
taken twice, with one imagined subject who pulls the figure up, and with one who pulls it down. For
a share of independent photos, this is the mid-p form of Clopper and Pearson's interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from acnegrade.dtypes import Floats
from acnegrade.evaluation.metrics import ratio

DRAWS_AT_ONCE = 2**21
FEWEST_SUBJECTS = 5  # with fewer, only a share has an interval
UNSEEN = 35  # tuned by benchmarks/intervals.py; see `extremes`


class Estimate(TypedDict):
    value: float
    low: float | None  # None where the subjects are too few
    high: float | None


@dataclass(frozen=True)
class Resampling:
    resamples: int
    seed: int

    def sums(self, tallies: Floats, subjects: Sequence[str]) -> Floats:
        """The tallies' own sums, then those of each resample: (units, tallies) -> (1 + resamples,
        tallies).

        A subject's units share a weight. The weights depend only on the subjects and the seed,
        so two models' resamples are paired.
        """
        each = by_subject(tallies, subjects)
        step = max(1, DRAWS_AT_ONCE // len(each))
        sums = [each.sum(axis=0, keepdims=True)]
        for start in range(0, self.resamples, step):
            rows = min(step, self.resamples - start)
            sums.append(_weights(self.seed, 1 + start, rows, len(each)) @ each)
        return np.concatenate(sums)

    def imagine(self, sums: Floats, one: Floats, other: Floats) -> Floats:
        """The own sums, the resamples with one imagined subject's tallies, and the same resamples
        with the other's: (1 + resamples, tallies) -> (1 + 2 * resamples, tallies)."""
        weights = _weights(self.seed, 0, self.resamples, 1).ravel()
        # With each tally's resamples side by side in memory, the metrics are several times faster.
        own, drawn = np.hsplit(np.ascontiguousarray(sums.T), [1])
        return np.hstack([own, *(drawn + np.outer(its, weights) for its in (one, other))]).T

    def shares(
        self, parts: Floats, wholes: Floats, subjects: Sequence[str], imagined: float = 1
    ) -> Floats:
        """Each column's summed parts over its summed wholes, or NaN if it has none:
        (units, shares) -> (1 + 2 * resamples, shares)."""
        size = imagined * typical_size(wholes, subjects)
        sums = self.sums(np.hstack([parts, wholes]), subjects)
        sums = self.imagine(sums, np.append(size, size), np.append(0 * size, size))
        part, whole = np.hsplit(sums, 2)
        return ratio(part, whole, undefined=np.nan)

    def share(self, hits: ArrayLike, among: ArrayLike, subjects: Sequence[str]) -> Estimate | None:
        """How many of the units in `among` are also in `hits`."""
        wholes = np.broadcast_to(among, len(subjects)).astype(float)[:, None]
        return estimate(self.shares(np.asarray(hits)[:, None] * wholes, wholes, subjects)[:, 0])

    def mean(self, values: ArrayLike, subjects: Sequence[str]) -> Estimate | None:
        """Of the amounts that are not NaN."""
        each = np.asarray(values, float)
        known = np.isfinite(each)
        if not known.any():
            return None
        each, owners = each[known], np.array(subjects)[known].tolist()
        tallies = np.column_stack([each, np.ones(len(each))])
        size, (lowest, highest) = typical_size(tallies[:, 1:], owners)[0], extremes(each)
        sums = self.sums(tallies, owners)
        sums = self.imagine(sums, *size * np.array([[highest, 1], [lowest, 1]]))
        return estimate(sums[:, 0] / sums[:, 1], len(set(owners)))


@lru_cache(maxsize=8)
def _weights(seed: int, stream: int, resamples: int, subjects: int) -> Floats:
    """Drawing them takes longer than using them, and every figure of a cohort needs the same."""
    return np.random.default_rng([seed, stream]).standard_exponential((resamples, subjects))


def by_subject(tallies: Floats, subjects: Sequence[str]) -> Floats:
    """(units, tallies) -> (subjects, tallies)"""
    names, owners = np.unique(np.array(subjects), return_inverse=True)
    sums = np.zeros((len(names), tallies.shape[1]))
    np.add.at(sums, owners, tallies)
    return sums


def typical_size(wholes: Floats, subjects: Sequence[str]) -> Floats:
    """For each column, how much of it an average unit's subject has. So has an imagined one."""
    each = by_subject(wholes, subjects)
    return ratio((each**2).sum(axis=0), each.sum(axis=0))


def extremes(amounts: Floats) -> tuple[float, float]:
    """The two imagined subjects' amounts. The fewer were seen, the further these lie beyond them.
    Where none was negative, neither is theirs."""
    mean, beyond = amounts.mean(), 1 + UNSEEN / len(amounts)
    low, high = (mean + beyond * (end - mean) for end in (amounts.min(), amounts.max()))
    if amounts.min() == amounts.max():  # the next might still differ by one lesion
        low, high = mean - 1, mean + 1
    return low if amounts.min() < 0 else max(low, 0), high


def opposed(values: Floats) -> Floats:
    """With the imagined subjects swapped. In a difference, one that helps the first model must
    harm the second."""
    return np.concatenate([values[:1], np.roll(values[1:], len(values) // 2, axis=0)])


def estimate(values: Floats, subjects: int = FEWEST_SUBJECTS) -> Estimate | None:
    """The first value, with the middle 95% of the others. A share needs no `subjects`."""
    if not np.isfinite(value := float(values[0])):
        return None
    resampled = values[1:][np.isfinite(values[1:])]
    if subjects < FEWEST_SUBJECTS or not len(resampled):
        return {"value": value, "low": None, "high": None}
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    return {"value": value, "low": min(low, value), "high": max(high, value)}
