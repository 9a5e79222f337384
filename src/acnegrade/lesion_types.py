"""Lesions by type. A model counts them all first, so its typed counts add up to its count."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
from numpy.typing import ArrayLike

from acnegrade.boxes import Boxes
from acnegrade.dtypes import Floats, Integers


def tally(boxes: Boxes, types: Iterable[str]) -> dict[str, int]:
    return {name: int((boxes.lesion_type == name).sum()) for name in types}


def apportioned(count: int, weights: ArrayLike) -> Integers:
    """Whole numbers that add up to `count`, by the largest remainders. No weight means equal."""
    parts = np.asarray(weights, float) + 1e-12
    exact = count * parts / parts.sum()
    whole: Integers = np.floor(exact).astype(np.int64)
    whole[np.argsort(whole - exact, kind="stable")[: count - whole.sum()]] += 1
    return whole


def split_count(count: int | None, weights: Mapping[str, float]) -> dict[str, int]:
    """A count, shared out among the types. It is empty without a count, or without types."""
    if count is None or not weights:
        return {}
    return dict(zip(weights, apportioned(count, list(weights.values())).tolist(), strict=True))


def added(typed_counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """Type by type."""
    total = Counter[str]()
    for counts in typed_counts:
        total.update(counts)
    return dict(total)


def with_types(
    boxes: Boxes, chances: Floats, types: Sequence[str], weights: ArrayLike | None = None
) -> Boxes:
    """Each box gets its likeliest type, by `chances` (boxes, types). With `weights`, the types
    get the likeliest boxes in those proportions, so that a rare type is not outvoted every time."""
    chosen = chances.argmax(axis=1)
    if weights is not None:
        chosen = _cheapest(-np.log(chances + 1e-9), apportioned(len(boxes), weights))
    return replace(boxes, lesion_type=np.array([*types], object)[chosen])


def _cheapest(costs: Floats, quotas: Integers) -> Integers:
    """The types that fill the quotas at the least cost, by successive shortest paths. Each step
    hands one box too many on to a type with too few, maybe by way of other types."""
    chosen, types = costs.argmin(axis=1), range(len(quotas))
    while (excess := np.bincount(chosen, minlength=len(quotas)) - quotas).any():
        extra = costs - costs[np.arange(len(costs)), chosen, None]
        by_type = [np.where((chosen == kind)[:, None], extra, np.inf) for kind in types]
        mover, price = np.argmin(by_type, axis=1), np.min(by_type, axis=1)  # (from, to)
        totals = np.where(excess > 0, 0, np.inf)
        paths = [[kind] for kind in types]
        for _, start, end in product(types, repeat=3):
            if totals[start] + price[start, end] < totals[end] and end not in paths[start]:
                totals[end], paths[end] = totals[start] + price[start, end], [*paths[start], end]
        for start, end in pairwise(paths[np.where(excess < 0, totals, np.inf).argmin()]):
            chosen[mover[start, end]] = end
    return np.asarray(chosen)
