"""A study's one schedule of visits, from their names, their dates and the user's word."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cmp_to_key
from itertools import pairwise
from statistics import median
from typing import NamedTuple, TypeVar

from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.visit_names import (
    AFTER_END,
    VISIT,
    Moment,
    Stage,
    compare_moments,
    likely_place,
    parse_moment,
    without_arm,
)
from acnegrade.errors import Place, UserError, rows_named, some
from acnegrade.text import normalise_name

T = TypeVar("T")
BEFORE, BASELINE, ANALYSED = "before the baseline", "baseline", "analysed"
OFF, DERIVED = "off the schedule", "derived from other rows"
EARLIER = "earlier visits"  # as one, where their names are dates or actual days
MOST_GRADES = 6  # with no more values than these, two visits are often equal by chance
Values = frozenset[tuple[str, float]]  # a row's measures, without the empty ones


class Attendance(NamedTuple):
    """One row of a table: a subject at a visit."""

    number: int
    where: Place
    subject: str
    name: str
    moment: Moment
    date: datetime | None
    is_named_by_date: bool
    day: float | None
    values: Values


@dataclass(eq=False)
class StudyVisit:
    """One visit of the study, with the rows of all its spellings."""

    rows: list[Attendance]
    moment: Moment
    role: str = ANALYSED
    settled_by: str = "name"
    label: str = ""  # if it is not called as its rows are
    day: int | None = None
    window: tuple[int, int] | None = None
    ranks: dict[int, tuple[float, ...]] = field(default_factory=dict)  # of rows in the window

    @property
    def names(self) -> list[str]:
        """Return the names as written, the commonest first."""
        times = Counter(row.name for row in self.rows)
        return sorted(times, key=lambda name: (-times[name], name))

    @property
    def name(self) -> str:
        return self.label or without_arm(self.names[0])

    @property
    def subjects(self) -> set[str]:
        return {row.subject for row in self.rows}

    @property
    def dates(self) -> dict[str, datetime]:
        """Return each subject's earliest date."""
        dated = sorted((row.date, row.subject) for row in self.rows if row.date)
        return {subject: date for date, subject in reversed(dated)}


@dataclass(frozen=True)
class Schedule:
    visits: list[StudyVisit]  # in time, if the subjects share them and nothing is `unsettled`
    aside: list[StudyVisit]
    baseline: StudyVisit | None  # or else it is each subject's first visit
    is_shared: bool
    has_actual_days: bool = False
    unsettled: Sequence[StudyVisit] = ()  # two visits whose order nothing tells
    notice: str = ""


def resolve_schedule(
    rows: Sequence[Attendance], order: Sequence[str], start: str | None
) -> Schedule:
    """Find the study's visits, their order and the baseline. `order` and `start` are the user's."""
    stated = start and find_names(rows, start, "--baseline")
    visits = (
        _stated_visits(rows, order, bool(stated)) if order else _named_visits(rows, stated or ())
    )
    is_shared, unsettled = True, tuple[StudyVisit, ...]()
    if not order:
        is_shared, offsets = _is_shared(rows, visits), _offsets(visits)
        visits = _join_spellings(visits, offsets)
        _set_aside(visits, offsets if is_shared else {})
    aside = [visit for visit in visits if visit.role != ANALYSED]
    visits = [visit for visit in visits if visit.role == ANALYSED]
    if is_shared and not order:

        def compare(first: StudyVisit, second: StudyVisit) -> float:
            by_dates = offsets[first] - offsets[second] if {first, second} <= offsets.keys() else 0
            return compare_moments(first.moment, second.moment) or by_dates

        visits, unsettled = sort_surely(_in_likely_order(visits), compare)
        for pair in pairwise(visits):
            if not compare_moments(pair[0].moment, pair[1].moment):
                vaguer = max(pair, key=lambda visit: (visit.moment.day is None, visit.moment.stage))
                vaguer.settled_by = "dates"
    baseline, notice = _find_baseline(visits, stated or (), is_shared, bool(unsettled))
    has_actual_days = not order and _has_actual_days(visits)
    if baseline and not stated:
        _complete_baseline(baseline, visits, has_actual_days)
    aside += [visit for visit in visits if visit.rows and visit.role != ANALYSED]
    visits = [visit for visit in visits if visit.rows and visit.role == ANALYSED]
    notice = "" if has_actual_days else notice
    return Schedule(visits, aside, baseline, is_shared, has_actual_days, unsettled, notice)


def sort_surely(
    items: Iterable[T], compare: Callable[[T, T], float]
) -> tuple[list[T], tuple[T, ...]]:
    """Sort the items, and return also the first two whose order `compare` does not tell."""

    def sign(first: T, second: T) -> int:
        difference = compare(first, second)
        return (difference > 0) - (difference < 0)

    ordered = sorted(items, key=cmp_to_key(sign))
    return ordered, next((pair for pair in pairwise(ordered) if compare(*pair) >= 0), ())


def _in_likely_order(visits: Sequence[StudyVisit]) -> list[StudyVisit]:
    halfway = max((visit.moment.day or 0 for visit in visits), default=0) / 2
    return sorted(visits, key=lambda visit: (likely_place(visit.moment, halfway), visit.name))


def find_names(rows: Iterable[Attendance], stated: str, option: str | None = None) -> set[str]:
    """Return the names that the user means: those of the same words, or else of the same time."""
    wanted, moments = parse_moment(stated), {row.name: row.moment for row in rows}
    found = {name for name, moment in moments.items() if moment.words == wanted.words}
    found = found or {
        name for name, moment in moments.items() if moment.identity == wanted.identity
    }
    if option and not found:
        raise UserError(f"{option} names `{stated}`, which no row of the table has.")
    return found


def are_apart(first: Set[str], second: Set[str]) -> bool:
    """Tell whether few subjects came to both, as with the early and late days of one visit."""
    return 3 * len(first & second) <= min(len(first), len(second))


def _visit(rows: list[Attendance], settled_by: str = "name") -> StudyVisit:
    """Join rows into a visit, whose moment is that of the name that says most."""
    moments = {row.name: row.moment for row in rows}.values()
    fullest = max(moments, key=lambda m: (m.stage == Stage.BASELINE, len(m.marks), m.words))
    role = (
        DERIVED if fullest.is_derived else OFF if fullest.stage == Stage.UNSCHEDULED else ANALYSED
    )
    return StudyVisit(rows, fullest, role, settled_by)


def _stated_visits(
    rows: Sequence[Attendance], order: Sequence[str], has_start: bool
) -> list[StudyVisit]:
    """Follow --visits. It need not name what is no planned visit, or may repeat another."""
    if len(set(map(normalise_name, order))) < len(order):
        raise UserError("--visits names a visit twice.")
    places: dict[str, int] = {}
    for place, stated in enumerate(order):
        places = dict.fromkeys(find_names(rows, stated, "--visits"), place) | places
    moments = {row.name: row.moment for row in rows}
    same = {moments[name].identity: place for name, place in places.items()}
    places = {n: same[m.identity] for n, m in moments.items() if m.identity in same} | places
    if not has_start:
        starts = [name for name in places if moments[name].stage == Stage.BASELINE]
        places |= dict.fromkeys(starts, min(map(places.__getitem__, starts), default=0))
    named = sorted((row for row in rows if row.name in places), key=lambda row: places[row.name])
    visits = [
        replace(_visit(group, "--visits"), role=ANALYSED)
        for group in group_by(named, lambda row: places[row.name])
    ]
    aside = _named_visits([row for row in rows if row.name not in places], ())
    for visit in aside:
        if visit.role == ANALYSED and _may_repeat(visit.moment):
            visit.role, visit.settled_by = DERIVED, "--visits"
    if others := [visit for visit in aside if visit.role == ANALYSED]:
        raise UserError(
            f"{rows_named(row.where for visit in others for row in visit.rows)}: --visits does not "
            f"name {some([f'`{visit.name}`' for visit in others])}. Name every visit, or leave "
            "some out with --where."
        )
    return visits + aside


def _named_visits(rows: Sequence[Attendance], start: Iterable[str]) -> list[StudyVisit]:
    """Join the spellings of each visit. The user's baseline displaces a subject's second one."""
    chosen = [row for row in rows if row.name in start]
    taken = {(row.subject, row.moment.identity) for row in chosen}
    displaced = {
        row.name
        for row in rows
        if row.name not in start and (row.subject, row.moment.identity) in taken
    }
    visits = []
    for group in group_by(rows, lambda row: (row.moment.identity, row.name in displaced)):
        visits.append(visit := _visit(group))
        if group[0].name in displaced:
            visit.role, visit.settled_by = OFF, "--baseline"
        elif group[0].name in start and (
            visit.role != ANALYSED or visit.moment.stage == Stage.UNKNOWN
        ):
            visit.role, visit.moment = ANALYSED, Moment(visit.moment.words, Stage.BASELINE)
    return visits


def _may_repeat(moment: Moment) -> bool:
    """`Endpoint` and `End of treatment` are visits in some tables, and copies in others."""
    return moment.stage in (Stage.END, Stage.LAST) and not moment.marks


def _is_shared(rows: Sequence[Attendance], visits: Sequence[StudyVisit]) -> bool:
    """Tell whether the names are those of a plan, and not dates or each subject's own."""
    planned = [visit for visit in visits if visit.role == ANALYSED]
    times = Counter(subject for visit in planned for subject in visit.subjects)
    later = [visit for visit in planned if visit.moment.stage > Stage.BASELINE]
    shared = [
        visit
        for visit in later
        if visit.moment.day is not None or (visit.rows[1:] and not visit.rows[0].is_named_by_date)
    ]
    few, all_ = (sum(len(visit.rows) for visit in group) for group in (shared, later))
    return len(planned) in times.values() or 2 * few >= all_


def _offsets(visits: Sequence[StudyVisit]) -> dict[StudyVisit, float]:
    """Return each dated visit's median days from the best attended one."""
    dates = {visit: visit.dates for visit in visits}
    anchor = dates[max(visits, key=lambda visit: (len(dates[visit]), -visit.moment.stage))]
    days = {
        visit: [(date - anchor[s]) / timedelta(1) for s, date in theirs.items() if s in anchor]
        for visit, theirs in dates.items()
    }
    return {visit: median(found) for visit, found in days.items() if found}


def _join_spellings(
    visits: Sequence[StudyVisit], offsets: Mapping[StudyVisit, float]
) -> list[StudyVisit]:
    """Join `V3` to `V3 (Week 4)` and, if the dates agree, `Week 4 by phone` to `Week 4`."""
    planned = [visit for visit in visits if visit.role == ANALYSED]
    by_day = {visit.moment.day: visit for visit in planned if visit.moment.day is not None}
    bare = {v for v in planned if (v.moment.stage, *v.moment.marks) == (Stage.TREATMENT, VISIT)}
    by_number = {v.moment.marks.get(VISIT): v for v in planned if v not in bare}
    for visit in planned:
        twin = by_number.get(visit.moment.marks[VISIT]) if visit in bare else None
        if visit.moment.day is None and (level := by_day.get(visit.moment.span or 0.5)):
            is_dated = {visit, level} <= offsets.keys()
            twin = level if is_dated and abs(offsets[visit] - offsets[level]) <= 7 else None
        if twin and twin.rows and not twin.subjects & visit.subjects:
            twin.rows, visit.rows = twin.rows + visit.rows, []
            twin.settled_by = twin.settled_by if visit in bare else "dates"
    return [visit for visit in visits if visit.rows]


def _set_aside(visits: Sequence[StudyVisit], offsets: Mapping[StudyVisit, float]) -> None:
    """Mark the visits that repeat others, and the rare ones that only dates could place."""
    planned = [visit for visit in visits if visit.role == ANALYSED]
    most = max((len(visit.subjects) for visit in planned), default=0)
    known = [visit for visit in planned if visit.moment.stage != Stage.UNKNOWN]
    usual = [visit for visit in known if 2 * len(visit.subjects) > most]
    seen = {p for v in known if v.moment.stage == Stage.TREATMENT for p in v.dates.items()}
    for visit in planned:
        moment, subjects = visit.moment, len(visit.subjects)
        is_vague = _may_repeat(moment) or moment.stage == Stage.UNKNOWN
        # Beside planned visits, those who leave early have some that the others lack.
        is_rare = (2 if is_vague and seen else 4) * subjects < most and moment.day is None
        if is_vague and 2 * len(visit.dates.items() & seen) > subjects:
            visit.role, visit.settled_by = DERIVED, "dates"
        elif is_vague and visit not in offsets and (copy := _is_copy(visit, known)) is not None:
            if copy:
                visit.role, visit.settled_by = DERIVED, "values"
            elif moment.stage == Stage.END:
                visit.moment, visit.settled_by = replace(moment, marks={AFTER_END: 0}), "values"
        elif moment.stage == Stage.UNKNOWN and any(_lies_around(visit, v) for v in usual):
            visit.role, visit.settled_by = OFF, "dates"
        elif is_rare and moment.marks.get(VISIT, 0) % 1:  # SDTM's number for an unscheduled visit
            visit.role = OFF
        elif is_rare and offsets and len(visit.dates) == subjects:
            is_placed = not is_vague and all(compare_moments(moment, v.moment) for v in usual)
            visit.role, visit.settled_by = (ANALYSED, "name") if is_placed else (OFF, "dates")


def _lies_around(visit: StudyVisit, other: StudyVisit) -> bool:
    """Tell whether several subjects had a visit before another, and several after it."""
    theirs = other.dates
    later = Counter(
        date > theirs[s] for s, date in visit.dates.items() if theirs.get(s, date) != date
    )
    return min(later[True], later[False]) > max(1, later.total() / 5)


def _is_copy(visit: StudyVisit, others: Sequence[StudyVisit]) -> bool | None:
    """Tell whether a visit repeats each subject's last values up to another, if the values show."""
    last, shares = dict[str, Values](), []
    for other in _in_likely_order([v for v in others if v.moment.stage < visit.moment.stage]):
        last |= {row.subject: row.values for row in other.rows if row.values}
        rows = [row for row in visit.rows if row.values and row.subject in last]
        if rows and other.moment.stage > Stage.BASELINE and other.role == ANALYSED:
            same = [row.values for row in rows if row.values <= last[row.subject]]
            shares.append(share := len(same) / len(rows))
            if len(same) > 3 and share > 0.5 and len(set(same)) > (MOST_GRADES if share < 1 else 1):
                return True
    return False if max(shares, default=1) < 2 / 3 else None


def _find_baseline(
    visits: Sequence[StudyVisit], stated: Iterable[str], is_shared: bool, is_unsettled: bool
) -> tuple[StudyVisit | None, str]:
    """Return the baseline, with a notice if another could be meant."""
    for visit in visits:
        if any(row.name in stated for row in visit.rows):
            visit.settled_by = "--baseline"
            return visit, ""
    called = [visit for visit in visits if visit.moment.stage == Stage.BASELINE]
    most = max((len(visit.subjects) for visit in visits), default=0)
    usual = [v for v in visits if 2 * len(v.subjects) >= most or v.moment.day is not None]
    is_in_order = is_shared
    if is_unsettled:  # a rare name need not cost the other subjects their baseline
        usual, unsure = sort_surely(usual, lambda a, b: compare_moments(a.moment, b.moment))
        is_in_order = not unsure
    if called := called or [v for v in usual if v.moment.day == 1 and not is_in_order]:
        return called[0], ""
    later = [visit for visit in usual if visit.moment.stage > Stage.BASELINE]
    if not (later and is_in_order):
        return None, ""
    start = next((visit for visit in later if visit.moment.day == 1), later[0])
    is_late = start.moment.is_late
    if is_late and start is not usual[0]:
        start = usual[usual.index(start) - 1]
    notice = (
        f"No visit is called baseline, so `{start.name}` is taken for it. If it is another, name "
        "it with --baseline."
    )
    return start, notice * (is_late or start is not visits[0])


def _has_actual_days(visits: Sequence[StudyVisit]) -> bool:
    """Tell whether different subjects have days close to each other, as `Day 83` and `Day 85`."""
    timed = {visit.moment.day: visit for visit in visits if visit.moment.day}
    close = close_times({day: visit.subjects for day, visit in timed.items()})
    return len(close) > 1 or any(timed[day].moment.in_days for pair in close for day in pair)


def close_times(subjects: Mapping[float, Set[str]]) -> list[tuple[float, float]]:
    """Return the pairs of times that lie close to each other, and have different subjects."""
    return [
        (time, later)
        for time, later in pairwise(sorted(subjects))
        if 4 * (later - time) < later and are_apart(subjects[time], subjects[later])
    ]


def _complete_baseline(
    baseline: StudyVisit, visits: Sequence[StudyVisit], has_actual_days: bool
) -> None:
    """Let `Day 1` stand in for the baseline of those who have only that. Among actual days, it is
    a subject's last day up to then."""
    for visit in reversed(visits):
        day, present = visit.moment.day, baseline.subjects
        if (
            visit is not baseline
            and day is not None
            and (day <= 1 if has_actual_days else day == 1)
        ):
            theirs = [row for row in visit.rows if row.subject not in present]
            if has_actual_days or 2 * len(theirs) > len(visit.rows):
                baseline.rows += theirs
                visit.rows = [row for row in visit.rows if row.subject in present]
                visit.role = visit.role if has_actual_days else OFF
