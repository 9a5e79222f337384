"""course.html: a plot and a table for each subject. It shows no photo."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from acnegrade.inference.grader import Grader
from acnegrade.longitudinal.course import Course, Step, amounts_in
from acnegrade.longitudinal.retest import Retest, grade_amounts
from acnegrade.longitudinal.visit_sheet import OTHER_VIEWS
from acnegrade.report.html import render
from acnegrade.store.records import Record

COURSE_PAGE = "course.html"
MARK = "<!-- written by acnegrade -->"


def write_course_page(
    path: Path, courses: Sequence[Course], retest: Retest | None, grader: Grader
) -> None:
    names, amounts = grader.scale.grades, amounts_in(courses)
    subjects = [
        {
            "course": course,
            "rows": list(zip(course.steps, course.cells(names, amounts, retest), strict=True)),
            "plot": _plot(course, amounts[0] if amounts else "grade", names, retest),
        }
        for course in courses
    ]
    values = {"amounts": amounts, "grade_amounts": grade_amounts, "retest": retest, "mark": MARK}
    template = Path(__file__).with_name(COURSE_PAGE)
    page = render(template, subjects=subjects, blueprint=grader.bundle.blueprint, **values)
    path.write_text(page, encoding="utf-8")


def _plot(
    course: Course, measure: str, names: Sequence[str], retest: Retest | None
) -> Record | None:
    """Its places are shares of the axes. The page draws it, as Matplotlib would take minutes for
    a thousand subjects."""

    def value(step: Step) -> float | None:
        grade = step.visit.grade
        if grade.grade is None or OTHER_VIEWS.intersection(grade.flags):
            return None
        return names.index(grade.grade) if measure == "grade" else grade_amounts(grade)[measure]

    steps = course.steps
    values = {step.visit.visit: v for step in steps if (v := value(step)) is not None}
    if len(steps) < 2 or course.timeline.doubt or not values:
        return None
    start, band = values.get(course.timeline.baseline or ""), None
    if retest and start is not None:
        band = retest.band(measure, start)
    top = len(names) - 1 if measure == "grade" else max(*values.values(), *(band or ()), 1)
    ticks: Mapping[str, float] = {"0": 0, f"{top:.0f}": round(top) / top}
    if measure == "grade":
        ticks = {name: number / top for number, name in enumerate(names)}
    seconds = [(s.date - steps[0].date).total_seconds() for s in steps if s.date and steps[0].date]
    is_dated = len(seconds) == len(steps) and seconds == sorted(set(seconds))
    times = seconds if is_dated else range(len(steps))
    points = [
        {"x": time / times[-1], "y": None if (v := value(step)) is None else v / top, "step": step}
        for time, step in zip(times, steps, strict=True)
    ]
    return {
        "points": points,
        "ticks": ticks,
        "band": band and [end / top for end in band],
        "of": measure,
    }
