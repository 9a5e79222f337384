"""Each subject's visits over time, each against the baseline on the views that both have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.timeline import Timeline
from acnegrade.inference.grade import Grade
from acnegrade.inference.grader import Grader
from acnegrade.inference.visits import ViewKey, Visit
from acnegrade.longitudinal.retest import Retest, grade_amounts

# MERGED grading.change: Each visit against its subject's baseline, on the views that both have.


@dataclass(frozen=True)
class Step:
    """A visit, with what can be said of its change."""

    visit: Visit
    date: datetime | None
    day: int | None  # from the baseline
    caveats: list[str]
    compared: list[str] = field(default_factory=list)  # the views
    pair: tuple[Grade, Grade] | None = None  # the baseline and the visit, on those views

    @property
    def is_judged(self) -> bool:
        """A deferred answer must not be relied on, so neither must its change."""
        return self.pair is not None and {visit.status for visit in self.pair} == {"graded"}

    def changes(self, name: str, retest: Retest | None) -> dict[str, object]:
        """Return the change in a count or in the score."""
        before, after = (
            (grade_amounts(g).get(name) for g in self.pair) if self.pair else (None, None)
        )
        change = percent = error = beyond = None
        if before is not None and after is not None:
            change = round(after - before, 6)
            percent = round(100 * change / before, 1) if before else None
            if retest and self.is_judged and name in retest.limits:
                error = round(retest.error(name, before, after), 1 if name != "score" else 6)
                beyond = abs(change) > error
        cells = {"change": change, "percent_change": percent, "retest_error": error}
        return {f"{key}_{name}": value for key, value in {**cells, "beyond_retest": beyond}.items()}


def step_from_baseline(
    visit: Visit, baseline: Visit | None, timeline: Timeline, grader: Grader
) -> Step:
    date, start = timeline.dates.get(visit.visit), timeline.dates.get(timeline.baseline or "")
    day = (date.date() - start.date()).days if date and start else None
    caveats = list(visit.caveats)
    if baseline is None:
        why = "The order of the visits is not known." if timeline.doubt else "No single baseline."
        return Step(visit, date, day, [*caveats, why])
    if visit is baseline or not (visit.views and baseline.views):
        return Step(visit, date, day, caveats)
    common = [view for view in visit.views if view in baseline.views]
    is_whole = len(common) == len(visit.entries) == len(baseline.entries)
    if is_whole:
        pair = baseline.grade, visit.grade
    elif common := [view for view in common if view.name]:
        before, after = (
            grader.grade_visit([end.views[v] for v in common]) for end in (baseline, visit)
        )
        pair = before, after
        caveats.append(f"The change is for {', '.join(view.name for view in common)} alone.")
    else:
        why = "No named view is in both this visit and the baseline, so no change is given."
        return Step(visit, date, day, [*caveats, why])
    return Step(visit, date, day, caveats, [view.name for view in common], pair)


# MERGED grading.course: Each subject's visits over time, and their columns in visits.csv and course.csv.


@dataclass(frozen=True)
class Course:
    subject: str
    timeline: Timeline
    steps: list[Step]

    @property
    def views(self) -> list[ViewKey]:
        return list(dict.fromkeys(view for step in self.steps for view in step.visit.views))

    def summary(self, names: Sequence[str]) -> dict[str, object]:
        """The row of course.csv."""
        visits = [step.visit for step in self.steps]
        in_time = not self.timeline.doubt
        trusted = [visit for visit in visits if visit.grade.status == "graded" and in_time]
        graded = [visit.grade for visit in trusted]
        grades = [names.index(grade.grade) for grade in graded if grade.grade is not None]
        several = len(graded) > 1 and not self.timeline.fault
        return {
            "subject": self.subject,
            "visits": len(visits),
            "order": "time" if in_time else "as in the table",
            "course": "; ".join(
                f"{visit.visit or 'visit'}: {visit.grade.grade or 'no grade'}"
                + " (deferred)" * (visit.grade.status == "deferred")
                for visit in visits
            ),
            "first": graded[0].grade if graded else None,
            "last": graded[-1].grade if graded else None,
            "change": grades[-1] - grades[0] if several else None,
            "beyond_doubt": _apart(graded[0], graded[-1]) if several else None,
            "between": f"{trusted[0].visit} and {trusted[-1].visit}" if several else None,
        }

    def cells(
        self, names: Sequence[str], amounts: Sequence[str], retest: Retest | None
    ) -> list[dict[str, object]]:
        """The columns of visits.csv that are about time and change, for each visit."""
        rows = []
        for step in self.steps:
            before, after = (names.index(g.grade or "") for g in step.pair) if step.pair else (0, 0)
            row: dict[str, object] = {
                "date": step.date and step.date.isoformat(" ").removesuffix(" 00:00:00"),
                "day": step.day,
                "views": "; ".join(filter(None, (name for name, _ in step.visit.views))),
                "baseline": self.timeline.baseline,
                "compared_views": "; ".join(filter(None, step.compared)),
                "change_grade": after - before if step.pair else None,
                "beyond_doubt": _apart(*step.pair) if step.pair and step.is_judged else None,
            }
            for name in amounts:
                row |= step.changes(name, retest)
            source = retest.source if retest and step.is_judged else None
            rows.append({**row, "retest_from": source, "caveats": " ".join(step.caveats)})
        return rows


def build_courses(
    visits: Sequence[Visit], timelines: Mapping[str, Timeline], grader: Grader
) -> list[Course]:
    courses = []
    for theirs in group_by(visits, lambda visit: visit.subject):
        timeline = timelines[theirs[0].subject]
        baseline = next((visit for visit in theirs if visit.visit == timeline.baseline), None)
        steps = [step_from_baseline(visit, baseline, timeline, grader) for visit in theirs]
        courses.append(Course(theirs[0].subject, timeline, steps))
    return courses


def _apart(first: Grade, second: Grade) -> bool:
    return set(first.plausible).isdisjoint(second.plausible)


def amounts_in(courses: Sequence[Course]) -> list[str]:
    """The names of the counts, or of the score, that the model gives."""
    grades = (step.visit.grade for course in courses for step in course.steps)
    return list(dict.fromkeys(name for grade in grades for name in grade_amounts(grade)))
