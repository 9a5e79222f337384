"""Each subject's visits over time, each against the baseline on the views that both have."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from acnegrade.boxes import split_count
from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.timeline import Timeline
from acnegrade.inference.counting import SUMMED, with_counts
from acnegrade.inference.following import Followed, FollowedPhoto, count_states
from acnegrade.inference.grade import Box, Grade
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
    followed: Mapping[ViewKey, FollowedPhoto] = field(default_factory=dict)
    states: Mapping[str, int] = field(default_factory=dict)  # how many lesions are in each
    baseline_count: int | None = None  # in all of its views, where there is a pair

    @property
    def is_reliable(self) -> bool:
        """A deferred answer must not be relied on, so neither must its change."""
        return self.pair is not None and {visit.status for visit in self.pair} == {"graded"}

    @property
    def count_same_skin(self) -> int | None:
        """The baseline's count plus the change. Counted again, the baseline may have had more."""
        change = self.change("count", None).change
        if change is None or self.baseline_count is None:
            return self.visit.grade.count
        return max(self.baseline_count + round(change), 0)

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
    visits: Sequence[Visit],
    timelines: Mapping[str, Timeline],
    grade_visit: GradeVisit,
    followed: Followed | None = None,
) -> list[Course]:
    courses = []
    for theirs in group_by(visits, lambda visit: (visit.subject, visit.side)):
        timeline = timelines[theirs[0].subject]
        baseline = next((visit for visit in theirs if visit.visit == timeline.baseline), None)
        points = [_against_baseline(visit, baseline, timeline, grade_visit) for visit in theirs]
        points = [_with_lesions(point, baseline, followed or {}) for point in points]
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

    def compared(before: Grade, after: Grade, *caveats: str) -> TimePoint:
        if (before.coverage == SUMMED) != (after.coverage == SUMMED):
            return point("Only one of it and the baseline has regions, so no change is given.")
        pair, count = (before, after), baseline.grade.count
        return replace(point(*caveats), compared=names, pair=pair, baseline_count=count)

    if all(end.is_whole and len(end.views) == len(common) for end in (baseline, visit)):
        return compared(baseline.grade, visit.grade)
    if not names:
        return point("No named view is in both this visit and the baseline, so no change is given.")
    before, after = (
        grade_visit([end.views[view] for view in common if view.name], ())
        for end in (baseline, visit)
    )
    return compared(before, after, f"The change is for {', '.join(names)} alone.")


def _with_lesions(point: TimePoint, baseline: Visit | None, followed: Followed) -> TimePoint:
    """Add the followed lesions, and keep the change to the skin that both visits show."""
    photos = {v: followed[p.path] for v, p in point.visit.views.items() if p.path in followed}
    point = replace(point, followed=photos, states=count_states(point.visit, followed))
    caveats = [point.caveats]
    if lost := [view.name or "a photo" for view, photo in photos.items() if photo.is_unmatched]:
        caveats.append(
            f"No lesions were followed in {', '.join(lost)}: its skin matches no earlier photo."
        )
    elif point.pair and not all(photo.shared for photo in photos.values()):
        caveats.append(
            "Not all its skin was matched with the baseline's, so whole photos are compared."
        )
    if baseline and point.pair and any(photo.shared for photo in photos.values()):
        before, after = pair = _on_shared_skin(point.pair, baseline, point.visit, followed)
        if [before.count, after.count] != [grade.count for grade in point.pair]:
            caveats.append(
                f"The change is from {before.count} to {after.count} lesions, on the skin that "
                "both it and the baseline show."
            )
        point = replace(point, pair=pair)
    return replace(point, caveats=" ".join(filter(None, caveats)))


def _on_shared_skin(
    pair: tuple[Grade, Grade], baseline: Visit, visit: Visit, followed: Followed
) -> tuple[Grade, Grade]:
    """Count both visits again. The later one's regions serve both, so that each piece of skin is
    counted in the same view."""
    before, after = [], []
    is_whole = pair[1] is visit.grade  # if not, the pair is of the named views alone
    for view in (v for v in visit.views if v in baseline.views and (v.name or is_whole)):
        first, (path, _, later) = baseline.views[view].grade, visit.views[view]
        if shared := followed[path].shared:
            first = replace(_with_boxes(first, shared[0]), regions=later.regions)
            later = _with_boxes(later, shared[1])
        before.append(first)
        after.append(later)
    return with_counts(pair[0], before), with_counts(pair[1], after)


def _with_boxes(photo: Grade, boxes: Sequence[Box]) -> Grade:
    """Give a photo other boxes, each of which is worth as much of a count as its own are."""
    own, kept = (Counter(b.lesion_type for b in some if b.counted) for some in (photo.boxes, boxes))
    count = round((photo.count or 0) * (kept.total() / own.total() if own else 1))
    typed = {n: max(total - own[n] + kept[n], 0) for n, total in photo.typed_counts.items()}
    return replace(photo, boxes=tuple(boxes), count=count, typed_counts=split_count(count, typed))
