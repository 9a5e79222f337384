"""The order of each subject's visits, from their dates or names, and which is the baseline."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.schedule import (
    ANALYSED,
    BASELINE,
    BEFORE,
    EARLIER,
    OFF,
    Attendance,
    Schedule,
    StudyVisit,
    Values,
    close_times,
    resolve_schedule,
    sort_surely,
)
from acnegrade.cohorts.visit_names import (
    VISIT,
    Moment,
    Stage,
    compare_moments,
    likely_place,
    parse_moment,
    read_names,
)
from acnegrade.cohorts.windows import place_in_days
from acnegrade.errors import Place, Remarks, UserError, rows_named
from acnegrade.store.dates import DateReading, date_readings, strptime_format, without_time
from acnegrade.text import decimal_number, is_given

MOST_LISTED = 20
FORMAT_REMEDY = "State how they are written, as in --date-format DD/MM/YYYY."
REWRITE = "Replace any code, count of days or seconds, or foreign month with a date as YYYY-MM-DD."
FARTHEST = timedelta(30 * 365)  # from the other dates; beyond it lie codes such as 1900-01-01


class Timing(NamedTuple):
    """What the user has stated of the visits' order, dates, baseline and windows."""

    order: Sequence[str] = ()
    date_format: str | None = None
    baseline: str | None = None
    windows: Sequence[str] = ()  # as written for --window
    unit: str = ""  # of the visits that are bare numbers


UNSTATED = Timing()


class VisitRow(NamedTuple):
    """Whose visit a table's row is, and when it was, as written."""

    where: Place
    subject: str
    visit: str
    date: str
    day: float | None = None  # of the study
    values: Values = frozenset()


@dataclass(frozen=True)
class Timeline:
    """One subject's visits."""

    visits: list[str]  # in time, unless there is a `doubt`
    dates: dict[str, datetime]  # those that are certain
    baseline: str | None
    doubt: str = ""  # why the order is not known
    fault: str = ""  # why there is no baseline
    unplaced: Collection[str] = ()  # the last of `visits`: derived, or unscheduled with no date

    @property
    def placed(self) -> list[str]:
        return [visit for visit in self.visits if visit not in self.unplaced]


@dataclass(frozen=True)
class Calendar:
    """The study's schedule, and the timelines of all subjects."""

    timelines: dict[str, Timeline]
    schedule: Schedule
    problem: str = ""  # why the subjects cannot be compared visit by visit

    @property
    def doubts(self) -> int:
        return sum(bool(timeline.doubt) for timeline in self.timelines.values())


def build_calendar(rows: Sequence[VisitRow], timing: Timing, remarks: Remarks) -> Calendar:
    """Resolve the schedule. Where day and month may be swapped, keep what holds either way."""
    dated, readings = _read_dates(rows, timing.date_format, remarks)
    certain = {text: date for text, date in readings[0].items() if readings[-1][text] == date}
    moments, problem = _read_moments(rows, timing)
    unread = {
        row.subject
        for row, as_read in zip(rows, dated, strict=True)
        if as_read.date not in certain and (is_given(row.date) or row.visit in readings[0])
    }

    def resolve(reading: DateReading) -> Calendar:
        seen = [
            Attendance(
                n, at, who, name, moments[name], reading.get(date), name in reading, day, values
            )
            for n, (at, who, name, date, day, values) in enumerate(dated)
        ]
        return _calendar(seen, timing, unread)

    calendars = [resolve(reading) for reading in readings]
    fewest = min(calendar.doubts for calendar in calendars)
    first, last = ([c for c in calendars if c.doubts == fewest][end] for end in (0, -1))
    if readings[1:]:
        first = _agreed(first, last, resolve(certain))
    remarks.add("notice", *filter(None, [first.schedule.notice]))
    return replace(first, problem=problem or first.problem)


def _read_moments(rows: Sequence[VisitRow], timing: Timing) -> tuple[dict[str, Moment], str]:
    """Read the visits' names, and say so if they are numbers that need a unit and have none."""
    subjects = {g[0].visit: {row.subject for row in g} for g in group_by(rows, lambda r: r.visit)}
    moments = read_names(subjects)
    bare = {
        n: m.marks[VISIT] for n, m in moments.items() if decimal_number(n) is not None and m.marks
    }
    close = close_times({time: subjects[name] for name, time in bare.items() if time % 1 == 0})
    is_scattered = len(close) > 1 and not timing.order
    if unit := timing.unit or "day" * (is_scattered and bool(timing.windows)):
        for name, time in bare.items():
            moments[name] = replace(parse_moment(f"{unit} {time:g}"), words=moments[name].words)
    elif is_scattered:
        early, late = close[-1]
        return moments, (
            f"{rows_named(row.where for row in rows if bare.get(row.visit) in close[-1])}: some "
            f"subjects have visit {early:g} and others {late:g}, so the numbers are no shared "
            f"schedule. Write their unit, as in `Day {late:g}`, or for days give --window 7. If "
            "they are planned visits, list them in --visits."
        )
    return moments, ""


def name_unscheduled(rows: Sequence[VisitRow]) -> list[VisitRow]:
    """Add the date to a name such as `Unscheduled` where a subject has it on several days."""
    days: dict[tuple[str, str], set[str]] = {}
    for row in rows:
        if is_given(row.date) and parse_moment(row.visit).stage == Stage.UNSCHEDULED:
            days.setdefault((row.subject, row.visit), set()).add(without_time(row.date))
    return [
        row._replace(visit=f"{row.visit} ({without_time(row.date)})")
        if len(days.get((row.subject, row.visit), ())) > 1 and is_given(row.date)
        else row
        for row in rows
    ]


def _agreed(first: Calendar, last: Calendar, certain: Calendar) -> Calendar:
    """Return what two readings of the dates agree on, and else what the certain dates tell."""
    timelines = {
        subject: replace(one, dates=sure.dates)
        if (one.visits, one.baseline) == (other.visits, other.baseline)
        else sure
        for subject, one in first.timelines.items()
        for other, sure in [(last.timelines[subject], certain.timelines[subject])]
    }
    ours, theirs = (
        [(v.role, v.ranks, [row.number for row in v.rows]) for v in calendar.schedule.visits]
        for calendar in (first, last)
    )
    if ours != theirs:
        source = first.schedule.visits[0].rows[0].where.source
        problem = f"{source}: the schedule depends on dates that are ambiguous. {FORMAT_REMEDY}"
        return Calendar(timelines, certain.schedule, _first_doubt(timelines) or problem)
    for visit, other in zip(first.schedule.visits, last.schedule.visits, strict=True):
        visit.day = visit.day if visit.day == other.day else None
    return replace(first, timelines=timelines)


def _calendar(rows: Sequence[Attendance], timing: Timing, unread: Collection[str]) -> Calendar:
    """Order the visits by one reading of the dates. The `unread` subjects have further dates."""
    schedule = resolve_schedule(rows, timing.order, timing.baseline)
    visits = {row.number: v for v in (*schedule.visits, *schedule.aside) for row in v.rows}
    places = {visit: place for place, visit in enumerate(schedule.visits)}
    places = places if schedule.is_shared and not schedule.unsettled else {}
    timelines = {
        theirs[0].subject: _timeline(theirs, schedule, visits, places, timing, unread)
        for theirs in group_by(rows, lambda row: row.subject)
    }
    if schedule.unsettled:
        pair = [visit.rows[0] for visit in schedule.unsettled]
        return Calendar(
            timelines, schedule, _first_doubt(timelines) or _unknown_order(pair, schedule, unread)
        )
    planned = _planned_visits(schedule, timelines)
    try:
        planned = place_in_days(planned, timing.windows, schedule.has_actual_days)
    except UserError as error:  # a subject's own course needs no windows
        return Calendar(timelines, schedule, str(error))
    return Calendar(timelines, replace(schedule, visits=planned, aside=[]))


def _first_doubt(timelines: Mapping[str, Timeline]) -> str:
    return next((timeline.doubt for timeline in timelines.values() if timeline.doubt), "")


def _timeline(
    rows: Sequence[Attendance],
    schedule: Schedule,
    visits: Mapping[int, StudyVisit],
    places: Mapping[StudyVisit, int],
    timing: Timing,
    unread: Collection[str],
) -> Timeline:
    """Order one subject's visits by their names, or else by their dates, or else as the others'."""
    named = {group[0].name: group for group in group_by(rows, lambda row: row.name)}
    visit = {name: visits[group[0].number] for name, group in named.items()}
    dates = {n: min(ds) for n, group in named.items() if (ds := [r.date for r in group if r.date])}

    def compare(a: str, b: str) -> float:
        by_place = places[visit[a]] - places[visit[b]] if places else 0
        by_dates = (dates[a] - dates[b]) / timedelta(1) if a in dates and b in dates else 0
        by_names = compare_moments(visit[a].moment, visit[b].moment)
        if timing.order or (places and schedule.baseline in (visit[a], visit[b])):
            return by_place
        return by_names or by_dates or by_place

    order, unsure = sort_surely((name for name in named if visit[name].role == ANALYSED), compare)
    starts = [n for n in order if visit[n] is schedule.baseline] if schedule.baseline else order[:1]
    baseline, fault = _baseline([row for name in starts for row in named[name]], rows, schedule)
    if starts[1:]:
        doubt = fault  # two baselines are why the order is not known
    elif unsure:
        doubt = _unknown_order([named[name][0] for name in unsure], schedule, unread)
    else:
        doubt = "" if timing.order else _contradiction([named[name] for name in order])
    if doubt:
        return Timeline(list(named), dates, None, doubt, fault)
    aside = [name for name in named if name not in order]
    for name in aside:
        if visit[name].role == OFF and name in dates and dates.keys() & order:
            earlier = (n for n, v in enumerate(order, 1) if v in dates and dates[v] <= dates[name])
            order.insert(max(earlier, default=0), name)
    unplaced = [name for name in aside if name not in order]
    return Timeline(order + unplaced, dates, baseline, doubt, fault, unplaced)


def _contradiction(visits: Sequence[Sequence[Attendance]]) -> str:
    """Name the first two of a subject's visits whose days run backwards, given each one's rows."""
    dated = [sorted((row.date.date(), row.number, row) for row in v if row.date) for v in visits]
    for (day, _, row), (next_day, _, later) in pairwise(rows[0] for rows in dated if rows):
        if day > next_day:
            return (
                f"{rows_named([row.where, later.where])}: for {row.subject}, the dates of "
                f"`{row.name}`, `{later.name}` contradict their names. Mend them, or give --visits."
            )
    return ""


def _unknown_order(pair: Sequence[Attendance], schedule: Schedule, unread: Collection[str]) -> str:
    """Say why two rows have no order, and which option settles it."""
    first, second = sorted(pair, key=lambda row: row.number)
    whose = f"for {first.subject}, " * (first.subject == second.subject)
    vague = max(pair, key=lambda row: row.moment.stage)
    why = {
        Stage.UNKNOWN: f", as `{vague.name}` is not understood in full",
        Stage.END: f", as `{vague.name}` may be a visit or a copy of one",
        Stage.FOLLOW_UP: f", as `{vague.name}` may count from the start or the end of treatment",
    }.get(vague.moment.stage, "")
    listed = ",".join(visit.name.replace(",", "") for visit in schedule.visits)
    remedy = f"Add a column `date` or, if this is their order, give --visits '{listed}'."
    if any(likely_place(visit.moment)[0] == Stage.UNKNOWN for visit in schedule.visits):
        remedy = "Add a column `date`, or list all visits in time, as in --visits 'FIRST,SECOND'."
    remedy += " Leave a copy out of that list." * (vague.moment.stage == Stage.END)
    if schedule.visits[MOST_LISTED:] or not schedule.is_shared:
        remedy = (
            "Add a column `date`, state the order with --visits, or leave one out with --where."
        )
    if first.subject in unread or second.subject in unread:
        why, remedy = ", as their dates are not clear", f"{FORMAT_REMEDY} {REWRITE}"
    return (
        f"{rows_named([first.where, second.where])}: {whose}the order of `{first.name}`, "
        f"`{second.name}` is not known{why}. {remedy}"
    )


def _baseline(
    starts: Sequence[Attendance], rows: Sequence[Attendance], schedule: Schedule
) -> tuple[str | None, str]:
    """Return the name of a subject's baseline, or else why there is no single one."""
    subject, days = rows[0].subject, {row.date.date() for row in starts if row.date}
    if len({row.name for row in starts}) > 1 or len(days) > 1:
        named = rows_named(row.where for row in starts)
        remedy = ", or choose with --baseline" * (len({row.name for row in starts}) > 1)
        return None, f"{named}: {subject} has two baselines. Rename or take out one{remedy}."
    if starts:
        return starts[0].name, ""
    named, start = rows_named(row.where for row in rows), schedule.baseline
    called = f" (`{start.name}`)" if start else ""
    return None, f"{named}: {subject} has no baseline{called}, and so no change."


def _planned_visits(schedule: Schedule, timelines: Mapping[str, Timeline]) -> list[StudyVisit]:
    """Return all visits with their roles. With no shared schedule, the later ones are as one."""
    if schedule.is_shared and schedule.baseline:
        for visit in schedule.visits[: schedule.visits.index(schedule.baseline)]:
            visit.role = BEFORE
        schedule.baseline.role = BASELINE
        return schedule.visits + schedule.aside
    parts: dict[str, list[Attendance]] = {BEFORE: [], BASELINE: [], ANALYSED: []}
    for row in (row for visit in schedule.visits for row in visit.rows):
        order, start = timelines[row.subject].visits, timelines[row.subject].baseline
        step = order.index(row.name) - order.index(start) if start is not None else 1
        parts[BEFORE if step < 0 else ANALYSED if step else BASELINE].append(row)
    labels = {BEFORE: EARLIER, BASELINE: "baseline", ANALYSED: "last visit"}
    visits = [StudyVisit(parts[role], Moment(""), role, "order", labels[role]) for role in parts]
    visits[-1].ranks = {
        row.number: (-timelines[row.subject].visits.index(row.name),) for row in visits[-1].rows
    }
    return [visit for visit in visits if visit.rows] + schedule.aside


def _read_dates(
    rows: Sequence[VisitRow], stated: str | None, remarks: Remarks
) -> tuple[Sequence[VisitRow], list[DateReading]]:
    """Read the rows' dates in each way that fits. Where a row has none, its visit may be one."""
    form, by_name = stated and strptime_format(stated), not any(is_given(r.date) for r in rows)
    expected = rows if by_name and stated else [row for row in rows if is_given(row.date)]
    wheres = {row.where for row in expected}
    rows = [row if is_given(row.date) else row._replace(date=row.visit) for row in rows]
    readings = date_readings({row.date for row in rows if is_given(row.date)}, form)
    first, last = readings[0], readings[-1]
    middle = median_low(first.values() or [datetime.min])
    both = {text for text in first.keys() & last.keys() if abs(first[text] - middle) < FARTHEST}
    if unread := [row for row in rows if row.where in wheres and row.date not in both]:
        at, example = [row.where for row in unread], unread[0].date
        if stated:
            raise UserError(
                f"{rows_named(at)}: `{example}` is not a date of the form {stated}. Mend it, or "
                "--date-format."
            )
        notice = f"`{example}` is not a date like the others, and is not used. {FORMAT_REMEDY}"
        remarks.add("notice", notice, at=at)
    if ambiguous := [row for row in rows if first.get(row.date) != last.get(row.date)]:
        remarks.add(
            "notice",
            f"dates such as `{ambiguous[0].date}` are ambiguous, as the day or the month could "
            f"come first. {FORMAT_REMEDY}",
            at=[row.where for row in ambiguous],
        )
    return rows, [{text: reading[text] for text in both} for reading in readings]
