"""Percentile intervals from resampled subjects."""

from collections.abc import Sequence

import numpy as np

from acnegrade.evaluation.metrics import Floats

DRAWS_AT_ONCE = 2**22


def resampled_sums(tallies: Floats, subjects: Sequence[str], resamples: int, seed: int) -> Floats:
    """The tallies' sums in each resample: (photos, tallies) -> (resamples, tallies).

    A subject's photos are drawn together. The draws depend only on the subjects and the seed, so
    two models' resamples are paired.
    """
    names, subject_of = np.unique(np.array(subjects), return_inverse=True)
    size = len(names)
    by_subject = np.zeros((size, tallies.shape[1]))
    np.add.at(by_subject, subject_of, tallies)
    rng = np.random.default_rng(seed)
    step = max(1, DRAWS_AT_ONCE // size)
    sums = []
    for start in range(0, resamples, step):
        rows = min(step, resamples - start)
        draws = rng.integers(size, size=(rows, size)) + size * np.arange(rows)[:, None]
        times_drawn = np.bincount(draws.ravel(), minlength=rows * size).reshape(rows, size)
        sums.append(times_drawn @ by_subject)
    return np.concatenate(sums)


def interval(resampled: Floats) -> tuple[float, float]:
    """The middle 95% of the resamples in which the value is defined."""
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return float(low), float(high)
