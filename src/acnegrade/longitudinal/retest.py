"""How far the model's counts differ between two photos of skin that has not changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.timeline import Timeline
from acnegrade.dtypes import Floats
from acnegrade.files import file_sha256
from acnegrade.inference.grade import Grade, GradedPhoto
from acnegrade.inference.visits import Visit
from acnegrade.schema import count_column
from acnegrade.store.dates import without_time
from acnegrade.text import counted

OFFSET = 3 / 8  # Anscombe's, under a root, which keeps its spread even near zero
ROUNDING = 1 / 12  # the variance that rounding gives to a count

Repeats = Sequence[Grade]  # of one view of one subject on one day


def counts_or_score(grade: Grade) -> dict[str, float]:
    """Return the counts, or the score, under their columns' names."""
    typed = {count_column(name): count for name, count in grade.typed_counts.items()}
    amounts = {"count": grade.count, **typed, "score": grade.score}
    return {name: value for name, value in amounts.items() if value is not None}


@dataclass(frozen=True)
class RetestError:
    """The 95% limits of agreement between two photos of unchanged skin.

    A count's error grows with its square root, so the limits are those of that root. They then
    hold for a sum of views too."""

    limits: Mapping[str, float]
    source: str

    @classmethod
    def from_days(cls, days: Sequence[Sequence[Repeats]]) -> "RetestError | None":
        """Pool the repeats of each day's views.

        Views that are taken together share their light, so their sums may differ by more than
        each view foretells. The wider of the two limits is kept."""
        views = [repeats for day in days for repeats in day]
        if not views:
            return None
        limits = {}
        for name in counts_or_score(views[0][0]):
            values = [[[counts_or_score(g)[name] for g in view] for view in day] for day in days]
            sums = [np.sum(alike, axis=0) for day in values for alike in group_by(day, len)]
            limit = _limit([np.array(view) for day in values for view in day], name)
            limits[name] = limit if name == "score" else max(limit, _limit(sums, name))
        return cls(limits, counted(sum(len(view) - 1 for view in views), "repeated photo"))

    def error(self, name: str, before: float, after: float) -> float:
        """Return the limit for `after - before`. Rounding alone can move a count by one."""
        return max(self.limits[name] * (_root(before) + _root(after)), float(name != "score"))

    def band(self, name: str, before: float) -> tuple[float, float]:
        """Return the range of later values that are within the error."""
        low, high = (max(_root(before) + sign * self.limits[name], 0) for sign in (-1, 1))
        return max(low**2 - OFFSET, 0), high**2 - OFFSET


def estimate_retest(
    visits: Sequence[Visit], timelines: Mapping[str, Timeline]
) -> RetestError | None:
    """Estimate it from the views that were photographed again at one visit or on one day."""

    def day(visit: Visit) -> object:
        date = timelines[visit.subject].dates.get(visit.visit)
        written = without_time(visit.entries[0].columns.get("date", ""))  # it may be ambiguous
        is_dated = any(map(str.isdecimal, written))
        return visit.subject, date.date() if date else written if is_dated else visit.visit

    return RetestError.from_days([list(_repeats(same)) for same in group_by(visits, day)])


def _repeats(visits: Sequence[Visit]) -> Iterator[Repeats]:
    """Visits with no named views are compared whole. A copy of a file is no repeat."""
    takes: dict[object, list[tuple[Sequence[GradedPhoto], Grade]]] = {}
    for visit in visits:
        for view, photos in visit.takes.items():
            if view.name:
                takes.setdefault(view, []).extend(([photo], photo.grade) for photo in photos)
        if visit.views and visit.is_whole and not any(view.name for view in visit.views):
            takes.setdefault(len(visit.views), []).append(([*visit.views.values()], visit.grade))
    for several in (found for found in takes.values() if found[1:]):
        distinct = {frozenset(file_sha256(p.path) for p in photos): g for photos, g in several}
        if len(distinct) > 1:
            yield list(distinct.values())


def _limit(groups: Sequence[Floats], name: str) -> float:
    """Return the limit for the difference of two roots, from the variance within the groups.

    Student's t widens it where they are few, and a few equal counts do not make it zero."""
    roots = [np.array([_root(value) for value in group]) for group in groups]
    freedom = sum(len(group) - 1 for group in groups)
    variance = sum(len(group) * group.var() for group in roots) / freedom
    least = 0 if name == "score" else np.mean(ROUNDING / (2 * np.concatenate(roots)) ** 2)
    return float(t_limit(freedom) * np.sqrt(2 * max(variance, float(least))))


@cache
def t_limit(freedom: int) -> float:
    """Return the 97.5% quantile of Student's t. Grading does without SciPy, so it is integrated:
    for t = √freedom · tan θ, the density of θ goes with cos θ to the power of freedom − 1."""
    angles = np.linspace(0, np.pi / 2, 2**18 + 1)
    within = np.cumsum(np.cos(angles[1:] - angles[1] / 2) ** (freedom - 1))
    return float(np.sqrt(freedom) * np.tan(np.interp(0.95 * within[-1], within, angles[1:])))


def _root(amount: float) -> float:
    return float(np.sqrt(max(amount, 0) + OFFSET))
