"""95% intervals that allow for several photos of one subject.

Every figure's variance comes from the jackknife that leaves out one subject at a time. A share
turns it into an effective number of photos, for a binomial method. Other figures get Student's
interval on a scale that suits their range. docs/method.md gives the formulas and their sources.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, expit, logit, stdtrit

from acnegrade.dtypes import Floats, Integers
from acnegrade.evaluation.metrics import ratio

TAIL = 0.025
FEWEST_SUBJECTS = 5  # with fewer, only shares and their differences have an interval
ROUNDING = 1e-9  # a standard error below this is none
DRAWS_AT_ONCE = 2**21
UNBOUNDED = (-np.inf, np.inf)

Bounds = tuple[float, float]


class Estimate(TypedDict):
    value: float
    low: float | None  # None where the subjects, or their errors, are too few
    high: float | None


class LinkFunction(NamedTuple):
    """A scale on which a figure's error is about normal.

    With a `slope`, the delta method carries the standard error onto that scale. That suits figures
    which count errors, since leaving out one subject may leave none. Without it, the jackknife is
    taken on the scale itself.
    """

    apply: Callable[[Floats], Floats]
    invert: Callable[[Floats], Floats]
    slope: Callable[[float], float] | None = None


IDENTITY = LinkFunction(np.asarray, np.asarray)
LOG = LinkFunction(np.log, np.exp)
LOG_RATE = LinkFunction(np.log, np.exp, lambda x: 1 / x)
LOGIT = LinkFunction(logit, expit, lambda x: 1 / (x * (1 - x)))
FISHER_Z = LinkFunction(np.arctanh, np.tanh, lambda x: 1 / (1 - x**2))


@dataclass(frozen=True)
class Jackknife:
    values: Floats  # (1 + subjects,): the figure, and then the figure without each subject
    weights: Floats  # (subjects,): how much each counts in the figure, such as by its photos

    @classmethod
    def from_ratio(cls, parts: Floats, wholes: Floats) -> "Jackknife":
        """Divide the subjects' summed parts by their summed wholes."""
        return cls(ratio(leave_one_out(parts), leave_one_out(wholes), undefined=np.nan), wholes)

    @property
    def value(self) -> float:
        return float(self.values[0])

    @property
    def subjects(self) -> int:
        return int(np.count_nonzero(self.weights))

    @property
    def standard_error(self) -> float:
        """It is NaN where it cannot be estimated, as for a figure that no subject changes."""
        error = float(np.sqrt(self._squares().sum() * (self.subjects - 1) / self.subjects))
        return error if ROUNDING < error < np.inf else np.nan

    def effective_size(self, unit_variance: float) -> float:
        """Return how many independent photos, each of that variance, would tell as much."""
        photos, error = float(self.weights.sum()), self.standard_error
        if self.subjects == photos or np.isnan(error):
            return kish_size(self.weights)  # as if all of a subject's photos were alike
        # Korn and Graubard's adjustment for a variance that few subjects have estimated.
        adjustment = (stdtrit(photos - 1, TAIL) / stdtrit(self.subjects - 1, TAIL)) ** 2
        return float(min(unit_variance / error**2, photos) * adjustment)

    def korn_graubard(self) -> Estimate | None:
        """Return a share, with Clopper and Pearson's interval at its effective size."""
        if not self.subjects:
            return None
        share = self.value
        size = self.effective_size(share * (1 - share))
        hits, misses = size * share, size * (1 - share)
        low = betaincinv(hits, misses + 1, TAIL) if hits else 0
        high = betaincinv(hits + 1, misses, 1 - TAIL) if misses else 1
        return {"value": share, "low": float(low), "high": float(high)}

    def wilson(self, most: float) -> Estimate:
        """Return a mean of shares, with Wilson's interval at its effective size, up to `most`."""
        share = self.value
        if self.subjects < FEWEST_SUBJECTS:
            return {"value": share, "low": None, "high": None}
        size = kish_size(self.weights)
        if not np.isnan(error := self.standard_error) and 0 < share < 1:
            size = min(share * (1 - share) / error**2, most)
        t = stdtrit(self.subjects - 1, 1 - TAIL)
        centre, reach = size * share + t**2 / 2, t * np.sqrt(size * share * (1 - share) + t**2 / 4)
        low = (centre - reach) / (size + t**2) if share > 0 else 0
        high = (centre + reach) / (size + t**2) if share < 1 else 1
        return {"value": share, "low": float(low), "high": float(high)}

    def student(
        self, link: LinkFunction = IDENTITY, bounds: Bounds = UNBOUNDED, heavy_tails: bool = False
    ) -> Estimate | None:
        """Return the figure, with a t interval on the link's scale, cut to the `bounds`.

        With `heavy_tails`, a few subjects can make up most of the variance, and Pan and Wall's
        degrees of freedom allow for that.
        """
        if not np.isfinite(value := self.value):
            return None
        with np.errstate(divide="ignore", invalid="ignore"):  # at the end of the figure's range
            linked = Jackknife(link.apply(self.values), self.weights)
        if self.subjects < FEWEST_SUBJECTS or not np.isfinite(linked.value):
            return {"value": value, "low": None, "high": None}
        error = self.standard_error * link.slope(value) if link.slope else linked.standard_error
        if np.isnan(error):
            return {"value": value, "low": None, "high": None}
        freedom, squares = max(kish_size(self.weights) - 1, 1), self._squares()
        if heavy_tails and (spread := len(squares) * squares.var(ddof=1)):
            freedom = min(freedom, 2 * squares.sum() ** 2 / spread)
        ends = linked.value + error * stdtrit(freedom, [TAIL, 1 - TAIL])
        low, high = link.invert(ends).clip(*bounds).tolist()
        return {"value": value, "low": low, "high": high}

    def _squares(self) -> Floats:
        return np.asarray((self.values[1:][self.weights > 0] - self.value) ** 2)


@dataclass(frozen=True)
class Resampling:
    """The bootstrap's settings. Only the low end of the ECE rests on it."""

    resamples: int
    seed: int

    def bootstrap(self, tallies: Floats) -> Floats:
        """Sum the tallies of subjects drawn with replacement: (subjects, tallies) -> (resamples,
        tallies)."""
        rng, subjects, sums = np.random.default_rng(self.seed), len(tallies), []
        step = max(1, DRAWS_AT_ONCE // subjects)
        for start in range(0, self.resamples, step):
            rows = min(step, self.resamples - start)
            drawn = rng.integers(subjects, size=(rows, subjects))
            drawn += subjects * np.arange(rows)[:, None]
            times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(rows, -1)
            sums.append(times.astype(float) @ tallies)
        return np.concatenate(sums)


def estimate_share(hits: ArrayLike, among: ArrayLike, subjects: Sequence[str]) -> Estimate | None:
    """Return the share of the units in `among` that are also in `hits`."""
    wholes = np.broadcast_to(among, len(subjects)).astype(float)
    tallies = by_subject(np.column_stack([np.asarray(hits) * wholes, wholes]), subjects)
    return Jackknife.from_ratio(*tallies.T).korn_graubard()


def estimate_mean(
    values: ArrayLike,
    subjects: Sequence[str],
    link: LinkFunction = IDENTITY,
    bounds: Bounds = UNBOUNDED,
) -> Estimate | None:
    """Return the mean of the values that are not NaN. `LOG` suits sizes of errors."""
    amounts = np.asarray(values, float)
    known = np.isfinite(amounts)
    tallies = by_subject(np.column_stack([np.where(known, amounts, 0), known]), subjects)
    return Jackknife.from_ratio(*tallies.T).student(link, bounds)


def by_subject(tallies: Floats, subjects: Sequence[str]) -> Floats:
    """Sum each subject's tallies: (units, ...) -> (subjects, ...)."""
    names, owners = np.unique(np.array(subjects), return_inverse=True)
    sums = np.zeros((len(names), *tallies.shape[1:]))
    np.add.at(sums, owners, tallies)
    return sums


def leave_one_out(tallies: Floats) -> Floats:
    """Sum over all subjects, and then without each: (subjects, ...) -> (1 + subjects, ...).

    A lone subject is not left out, as nothing would remain to be scored.
    """
    total = tallies.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - tallies if len(tallies) > 1 else total])


def kish_size(weights: Floats) -> float:
    """Return the number of equal weights that would give as precise a mean as these."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def balancing_weights(classes: Integers) -> Floats:
    """Weigh each unit so that every class that occurs counts the same."""
    return np.asarray(1 / np.bincount(classes)[classes])
