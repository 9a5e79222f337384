"""A subject's plot over time, in shares of its axes, which course.html draws as SVG.

Matplotlib would take minutes for a thousand subjects, and the grading-only install lacks it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from statistics import fmean
from typing import NamedTuple

from acnegrade.cohorts.arms import ARM
from acnegrade.longitudinal.course import Course, TimePoint
from acnegrade.longitudinal.measures import CLINICIAN, usual_measure
from acnegrade.longitudinal.retest import RetestError, counts_or_score
from acnegrade.longitudinal.visit_sheet import OTHER_VIEWS, SEVERAL
from acnegrade.settings import shipped_scales
from acnegrade.text import decimal_number, is_given, normalise_name, plain

RATED = re.compile(r"(?:clinician )?(count$|grade$|score(?=s?\b))")  # so `scores_a` is one rater's
LETTERS = 130  # that fit along the axis
LONGEST_LABEL = 18

Cells = Sequence[Mapping[str, str]]  # the user's own, for each visit
Values = list[float | None]  # for each visit


class Panel(NamedTuple):
    """The model's values of one kind, the clinicians', or both."""

    title: str
    ticks: dict[str, float]
    model: Values
    clinicians: dict[str, Values]
    band: list[float] | None = None  # the retest error around the baseline


class CoursePlot(NamedTuple):
    points: list[TimePoint]
    times: list[float]
    labels: list[tuple[float, str]]
    periods: list[tuple[float, float, str]]  # each treatment's start, end and name
    panels: list[Panel]


def plot_course(
    course: Course, cells: Cells, measure: str, names: Sequence[str], retest: RetestError | None
) -> CoursePlot | None:
    points = [point for point in course.points if point.visit.visit in course.timeline.placed]
    cells, values = cells[: len(points)], [_value(point, measure, names) for point in points]
    if len(points) < 2 or course.timeline.doubt or values == [None] * len(points):
        return None
    by_visit = {point.visit.visit: value for point, value in zip(points, values, strict=True)}
    start = by_visit.get(course.timeline.baseline or "")
    band = retest.band(measure, start) if retest and start is not None else ()
    rated = {kind: dict(_rated(cells, kind)) for kind in ("count", "score", "grade")}
    alike = rated.pop("count") if measure == "count" else {}
    numbers = {name: [_mean(text) for text in texts] for name, texts in alike.items()}
    panels = [_panel(measure, values, numbers, names if measure == "grade" else (), band)]
    panels += (_clinicians_panel(kind, texts, names) for kind, texts in rated.items() if texts)
    dates = [point.date for point in points if point.date]
    seconds = [(date - dates[0]).total_seconds() for date in dates]
    is_dated = len(dates) == len(points) and seconds == sorted(set(seconds))
    times = (
        [time / seconds[-1] for time in seconds]
        if is_dated
        else [n / (len(points) - 1) for n in range(len(points))]
    )
    return CoursePlot(points, times, [*_labels(points, times)], [*_periods(cells, times)], panels)


def _value(point: TimePoint, measure: str, names: Sequence[str]) -> float | None:
    grade = point.visit.grade
    if grade.grade is None or not OTHER_VIEWS.isdisjoint(grade.flags):
        return None
    return names.index(grade.grade) if measure == "grade" else counts_or_score(grade)[measure]


def _rated(cells: Cells, kind: str) -> Iterator[tuple[str, list[str]]]:
    for name in cells[0]:
        found = RATED.match(normalise_name(usual_measure(name) or name))
        if found and found[1] == kind and any(is_given(row[name]) for row in cells):
            yield name.removeprefix(CLINICIAN), [row[name] for row in cells]


def _mean(text: str) -> float | None:
    numbers = [n for part in text.split(SEVERAL) if (n := decimal_number(part)) is not None]
    return fmean(numbers) if numbers else None


def _clinicians_panel(kind: str, texts: Mapping[str, list[str]], names: Sequence[str]) -> Panel:
    """Grades in words go on the first scale that has them all. A visit has its highest."""
    parts = {
        n: [[plain(p) for p in t.split(SEVERAL) if is_given(p)] for t in texts[n]] for n in texts
    }
    words = {word for column in parts.values() for cell in column for word in cell}
    scales = [names, *(scale.grades for scale in shipped_scales().values())] * (kind == "grade")
    scale = next((grades for grades in scales if words <= set(map(plain, grades))), ())
    places = [plain(name) for name in scale]
    series = {
        name: [max(map(places.index, cell), default=None) for cell in parts[name]]
        if scale
        else [_mean(text) for text in texts[name]]
        for name in texts
    }
    return _panel(f"clinicians' {kind}", [], series, scale, ())


def _panel(
    title: str,
    model: Values,
    others: Mapping[str, Sequence[float | None]],
    grades: Sequence[str],
    band: Sequence[float],
) -> Panel:
    known = [value for values in (model, band, *others.values()) for value in values if value]
    top = len(grades) - 1 if grades else max([*known, 1])
    step = next(s * 10.0**p for p in range(-1, 12) for s in (1, 2, 5) if 4 * s * 10.0**p >= top)
    numbers = {f"{n * step:g}": n * step for n in range(5) if n * step <= top}
    ticks = {name: number for number, name in enumerate(grades)} or numbers

    def shares(values: Sequence[float | None]) -> Values:
        return [None if value is None else max(value, 0) / top for value in values]

    scaled = {name: shares(values) for name, values in others.items()}
    ticks = {name: value / top for name, value in ticks.items()}
    return Panel(title, ticks, shares(model), scaled, [end / top for end in band] or None)


def _labels(points: Sequence[TimePoint], times: Sequence[float]) -> Iterator[tuple[float, str]]:
    """Name as many visits as have room. One that is named by its time goes by its day."""
    free, last = -1.0, ""
    for point, time in zip(points, times, strict=True):
        name = point.visit.visit
        if point.date and name == point.visit.entries[0].columns.get("date"):
            name = str(point.date.date())
        name = name if len(name) <= LONGEST_LABEL else name[: LONGEST_LABEL - 1] + "…"
        if time - (half := (len(name) + 2) / 2 / LETTERS) > free and name != last:
            free, last = time + half, name
            yield time, name


def _periods(cells: Cells, times: Sequence[float]) -> Iterator[tuple[float, float, str]]:
    """A treatment's period runs from halfway before its first visit to halfway after its last."""
    keys = {name: normalise_name(name) for name in cells[0]}
    column = next(
        (n for n in keys if ARM.fullmatch(keys[n]) or keys[n].startswith("intervention")), ""
    )
    edges = [0, *(fmean(pair) for pair in pairwise(times)), 1]
    for arm, run in groupby(range(len(cells)), lambda n: cells[n].get(column, "")):
        if is_given(arm) and (visits := list(run)):
            yield edges[visits[0]], edges[visits[-1] + 1], arm
