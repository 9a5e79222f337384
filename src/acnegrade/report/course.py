"""course.html: a plot and a table for each subject. It shows no photo."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from acnegrade.inference.visits import Visit
from acnegrade.longitudinal.course import Course
from acnegrade.longitudinal.retest import RetestError, counts_or_score
from acnegrade.longitudinal.visit_sheet import OTHER_VIEWS
from acnegrade.report.html import render

if TYPE_CHECKING:
    from acnegrade.inference.bundle import Bundle

COURSE_PAGE = "course.html"


class CoursePlot(NamedTuple):
    """What the page draws for a subject, in shares of the axes. Matplotlib would take minutes for
    a thousand subjects."""

    measure: str
    points: list[tuple[float, float | None, Visit]]  # x and y
    ticks: dict[str, float]
    band: list[float] | None  # the retest error around the baseline


def write_course_page(
    path: Path,
    courses: Sequence[Course],
    measures: Sequence[str],
    retest: RetestError | None,
    bundle: "Bundle",
) -> None:
    plotted = measures[0] if measures else "grade"
    page = render(
        COURSE_PAGE,
        courses=[(c, _plot(c, plotted, bundle.scale.grades, retest)) for c in courses],
        measures=measures,
        counts_or_score=counts_or_score,
        retest=retest,
        config=bundle.config,
        provenance=courses[0].points[0].visit.grade.bundle,
    )
    path.write_text(page, encoding="utf-8")


def _plot(
    course: Course, measure: str, names: Sequence[str], retest: RetestError | None
) -> CoursePlot | None:
    placed = [point for point in course.points if point.visit.visit in course.timeline.placed]
    visits = [point.visit for point in placed]
    values = {
        visit.visit: names.index(name)
        if measure == "grade"
        else counts_or_score(visit.grade)[measure]
        for visit in visits
        if (name := visit.grade.grade) is not None and OTHER_VIEWS.isdisjoint(visit.grade.flags)
    }
    if len(visits) < 2 or course.timeline.doubt or not values:
        return None
    start = values.get(course.timeline.baseline or "")
    band = retest.band(measure, start) if retest and start is not None else None
    if measure == "grade":
        top: float = len(names) - 1
        ticks = {name: number / top for number, name in enumerate(names)}
    else:
        top = max(*values.values(), *(band or ()), 1)
        ticks = {"0": 0, f"{top:.0f}": round(top) / top}
    dates = [point.date for point in placed if point.date]
    seconds = [(date - dates[0]).total_seconds() for date in dates]
    is_dated = len(dates) == len(visits) and seconds == sorted(set(seconds))
    times = seconds if is_dated else range(len(visits))
    points = [
        (time / times[-1], values[visit.visit] / top if visit.visit in values else None, visit)
        for time, visit in zip(times, visits, strict=True)
    ]
    return CoursePlot(measure, points, ticks, [end / top for end in band] if band else None)
