"""Each subject's visits over time, each against the baseline on the views that both have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from acnegrade.cohorts.groups import group_by
from acnegrade.errors import rows_named
from acnegrade.inference.assessor import Assessed, Assessor
from acnegrade.inference.grade import Grade
from acnegrade.inference.photo_sheet import Entry
from acnegrade.inference.visits import View, Visit, build_visits, joined
from acnegrade.longitudinal.retest import Retest, grade_amounts
from acnegrade.longitudinal.timeline import Timeline, Timing, VisitRow, build_calendar
from acnegrade.store.sheet_columns import without_time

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
    visit: Visit, baseline: Visit | None, timeline: Timeline, assessor: Assessor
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
    is_whole = len(common) == visit.photos == baseline.photos
    if is_whole:
        pair = baseline.grade, visit.grade
    elif common := [view for view in common if view.name]:
        before, after = (
            joined([end.views[v] for v in common], assessor) for end in (baseline, visit)
        )
        pair = before, after
        caveats.append(f"The change is for {', '.join(view.name for view in common)} alone.")
    else:
        why = "No named view is in both this visit and the baseline, so no change is given."
        return Step(visit, date, day, [*caveats, why])
    return Step(visit, date, day, caveats, [view.name for view in common], pair)


# MERGED grading.course: Each subject's visits over time, and their columns in visits.csv and course.csv.

MOST_NOTICES = 10


@dataclass(frozen=True)
class Course:
    subject: str
    timeline: Timeline
    steps: list[Step]

    @property
    def views(self) -> list[View]:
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


def in_time(
    entries: Sequence[Entry], timing: Timing, notices: list[str]
) -> tuple[list[Entry], dict[str, Timeline]]:
    """Where no visit is named, each date is one. Its views need not share their time of day."""
    if not any(entry.visit for entry in entries):
        dates = [entry.columns.get("date", "") for entry in entries]
        names = map(without_time, dates) if any(entry.view for entry in entries) else dates
        entries = [replace(e, visit=name) for e, name in zip(entries, names, strict=True)]
    seen = [
        VisitRow(e.where, e.subject, e.visit, e.columns.get("date", ""))
        for e in entries
        if e.subject
    ]
    if nobodys := [entry.where for entry in entries if not entry.subject]:
        notices.append(f"{rows_named(nobodys)}: has no subject, and so is in no visit.")
    timelines = build_calendar(seen, timing, notices).timelines if seen else {}
    told = [
        timeline.doubt or timeline.fault
        for timeline in timelines.values()
        if timeline.doubt or timeline.fault
    ]
    told += _repeated_baselines(entries, timelines)
    notices += told[:MOST_NOTICES]
    if rest := told[MOST_NOTICES:]:
        notices.append(f"course.html has such notices for {len(rest)} more subjects.")
    return list(entries), timelines


def _repeated_baselines(entries: Sequence[Entry], timelines: Mapping[str, Timeline]) -> list[str]:
    """With no dates, two baselines look like second takes of the views at that visit alone."""
    told = []
    for theirs in group_by(
        (e for e in entries if e.subject and e.view), lambda entry: entry.subject
    ):
        takes = group_by(theirs, lambda entry: (entry.visit, entry.view))
        repeated = [entry for take in takes if len(take) > 1 for entry in take]
        if {entry.visit for entry in repeated} == {timelines[theirs[0].subject].baseline}:
            told.append(
                f"{rows_named(entry.where for entry in repeated)}: {theirs[0].subject} has a view "
                "twice at baseline, so changes start from the first. If these are two baselines, "
                "rename or take out one."
            )
    return told


def build_courses(
    entries: Sequence[Entry],
    timelines: Mapping[str, Timeline],
    assessed: Mapping[Path, Assessed],
    assessor: Assessor,
) -> list[Course]:
    theirs: dict[str, list[Entry]] = {}
    for entry in entries:
        theirs.setdefault(entry.subject, []).append(entry)
    courses = []
    for subject, timeline in timelines.items():
        visits = build_visits(theirs[subject], timeline, assessed, assessor)
        baseline = next((visit for visit in visits if visit.visit == timeline.baseline), None)
        steps = [step_from_baseline(visit, baseline, timeline, assessor) for visit in visits]
        courses.append(Course(subject, timeline, steps))
    return courses


def _apart(first: Grade, second: Grade) -> bool:
    return set(first.plausible).isdisjoint(second.plausible)


def amounts_in(courses: Sequence[Course]) -> list[str]:
    """The names of the counts, or of the score, that the model gives."""
    grades = (step.visit.grade for course in courses for step in course.steps)
    return list(dict.fromkeys(name for grade in grades for name in grade_amounts(grade)))
