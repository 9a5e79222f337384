"""Each subject's visits over time, each against the baseline on the views that both have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.timeline import Timeline
from acnegrade.inference.grade import Grade
from acnegrade.inference.views import ViewKey
from acnegrade.inference.visits import GradeVisit, Visit
from acnegrade.longitudinal.retest import RetestError, counts_or_score


class Change(NamedTuple):
    """How a count or a score differs from the baseline's, as far as that is known."""

    change: float | None = None
    percent_change: float | None = None
    retest_error: float | None = None
    beyond_retest: bool | None = None


@dataclass(frozen=True)
class TimePoint:
    """A visit, with what can be said of its change from the baseline."""

    visit: Visit
    date: datetime | None
    day: int | None  # from the baseline
    caveats: str
    compared: Sequence[str] = ()  # the views
    pair: tuple[Grade, Grade] | None = None  # the baseline and the visit, on those views

    @property
    def is_reliable(self) -> bool:
        """A deferred answer must not be relied on, so neither must its change."""
        return self.pair is not None and {visit.status for visit in self.pair} == {"graded"}

    def change(self, measure: str, retest: RetestError | None) -> Change:
        before, after = (
            (counts_or_score(grade).get(measure) for grade in self.pair)
            if self.pair
            else (None, None)
        )
        if before is None or after is None:
            return Change()
        change = round(after - before, 6)
        percent = round(100 * change / before, 1) if before else None
        if not (retest and self.is_reliable and measure in retest.limits):
            return Change(change, percent)
        error = round(retest.error(measure, before, after), 6 if measure == "score" else 1)
        return Change(change, percent, error, abs(change) > error)


@dataclass(frozen=True)
class Course:
    subject: str
    side: str | None  # in a split-face trial
    timeline: Timeline
    points: list[TimePoint]

    @property
    def views(self) -> list[ViewKey]:
        return list(dict.fromkeys(view for point in self.points for view in point.visit.views))


def build_courses(
    visits: Sequence[Visit], timelines: Mapping[str, Timeline], grade_visit: GradeVisit
) -> list[Course]:
    courses = []
    for theirs in group_by(visits, lambda visit: (visit.subject, visit.side)):
        timeline = timelines[theirs[0].subject]
        baseline = next((visit for visit in theirs if visit.visit == timeline.baseline), None)
        points = [_against_baseline(visit, baseline, timeline, grade_visit) for visit in theirs]
        courses.append(Course(theirs[0].subject, theirs[0].side, timeline, points))
    return courses


def is_beyond_doubt(before: Grade, after: Grade, retest: RetestError | None) -> bool:
    """Tell whether two visits share no plausible grade, and differ by more than repeats do."""
    first, second = counts_or_score(before), counts_or_score(after)
    return set(before.plausible).isdisjoint(after.plausible) and (
        retest is None
        or any(
            abs(second[name] - first[name]) > retest.error(name, first[name], second[name])
            for name in retest.limits
        )
    )


def _against_baseline(
    visit: Visit, baseline: Visit | None, timeline: Timeline, grade_visit: GradeVisit
) -> TimePoint:
    date, start = timeline.dates.get(visit.visit), timeline.dates.get(timeline.baseline or "")
    day = (date.date() - start.date()).days if date and start else None

    def point(*caveats: str) -> TimePoint:
        return TimePoint(visit, date, day, " ".join([*visit.caveats, *caveats]))

    if baseline is None:
        why = "The order of the visits is not known." if timeline.doubt else "No single baseline."
        return point(why)
    if visit is baseline or not (visit.views and baseline.views):
        return point()
    common = [view for view in visit.views if view in baseline.views]
    names = [view.name for view in common if view.name]
    if all(end.is_whole and len(end.views) == len(common) for end in (baseline, visit)):
        return replace(point(), compared=names, pair=(baseline.grade, visit.grade))
    if not names:
        return point("No named view is in both this visit and the baseline, so no change is given.")
    before, after = (
        grade_visit([end.views[view] for view in common if view.name], ())
        for end in (baseline, visit)
    )
    caveat = f"The change is for {', '.join(names)} alone."
    return replace(point(caveat), compared=names, pair=(before, after))
