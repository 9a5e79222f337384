"""Visit windows: the days that count for a visit, as stated or as the days themselves show."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.schedule import (
    ANALYSED,
    BASELINE,
    BEFORE,
    DERIVED,
    EARLIER,
    OFF,
    Attendance,
    StudyVisit,
    find_names,
)
from acnegrade.cohorts.visit_names import Moment, parse_moment
from acnegrade.errors import UserError, rows_named

EXAMPLE = "--window 'Week 4=22-35' --window 'Week 12=71-98'"
MOST_STEPS = 5
LEAST_NEAR = 0.6  # the share of rows near their visit's day, for windows that nobody stated
OUTSIDE = "in no window"
RULE = (
    "Of two rows in one window, the one with the visit's own name counts, or else the nearest to "
    "its day, or else the later."
)


class Window(NamedTuple):
    first: int
    last: int

    def holds(self, day: float) -> bool:
        return self.first <= day <= self.last


def place_in_days(
    visits: Sequence[StudyVisit], windows: Sequence[str], has_actual_days: bool
) -> list[StudyVisit]:
    """Give each visit its day, from its name or else from its dates, and apply the windows."""
    baseline = next((visit for visit in visits if visit.role == BASELINE), None)
    starts, start = (baseline.dates, round(baseline.moment.day or 0)) if baseline else ({}, 0)
    days, first_days = {}, {row.subject: row.day for row in baseline.rows} if baseline else {}
    for row in (row for visit in visits for row in visit.rows):
        if row.moment.day is not None:
            days[row.number] = round(row.moment.day)
        elif row.date and row.subject in starts:
            days[row.number] = start + (row.date.date() - starts[row.subject].date()).days
        elif row.day is not None:
            first = first_days.get(row.subject)
            days[row.number] = round(row.day if first is None else start + row.day - first)
    for visit in visits:
        known = [days[row.number] for row in visit.rows if row.number in days]
        if visit.role not in (OFF, DERIVED) and not visit.label and known:
            visit.day = median_low(known)
    if baseline:
        baseline.day = start
    if not (windows or has_actual_days):
        return list(visits)
    loose = [v for v in visits if v.role == ANALYSED or (v.role == OFF and windows)]
    placed = _apply_windows(loose, days, start, windows, has_actual_days)
    early = [visit for visit in visits if visit.role in (BEFORE, BASELINE)]
    aside = [visit for visit in visits if visit not in early + loose]
    if taken := {visit.name for visit in early} & {visit.label for visit in placed}:
        raise UserError(f"--window: `{min(taken)}` is no visit after the baseline.")
    if has_actual_days and early[2:]:
        before = [row for visit in early[:-1] for row in visit.rows]
        early[:-1] = [StudyVisit(before, Moment(""), BEFORE, label=EARLIER)]
    return early + placed + aside


def _apply_windows(
    visits: Sequence[StudyVisit],
    days: Mapping[int, int],
    start: int,
    stated: Sequence[str],
    has_actual_days: bool,
) -> list[StudyVisit]:
    """Move rows into the visits whose windows hold their days, and return the visits that remain.

    `visits` are those after the baseline, which is on day `start`, and those off the schedule.
    `days` has each row's day, by its number, where that is known."""
    reach, named = _parse_windows(stated)
    targets = [_named_target(visits, name, window) for name, window in named.items()]
    most = max((len(visit.subjects) for visit in visits), default=0)

    def is_loose(visit: StudyVisit) -> bool:
        """Tell whether its rows are at their own days, and not at a planned visit."""
        if (day := visit.moment.day) is None or visit.role == OFF:
            return visit.role == OFF or bool(visit.label)
        is_rare = 4 * len(visit.subjects) <= most and visit.settled_by != "--visits"
        is_actual = has_actual_days and (visit.moment.in_days or not named)
        return is_rare or is_actual or any(window.holds(day) for window in named.values())

    loose = [visit for visit in visits if visit not in targets and is_loose(visit)]
    kept = [visit for visit in visits if visit not in loose]
    if not named:
        targets = [visit for visit in kept if visit.day is not None and visit.day > start]
        if has_actual_days or not targets:
            timed = [row for visit in loose if visit.role != OFF for row in visit.rows]
            targets = _found_targets(timed, days, start)
        planned = [visit.day or 0 for visit in targets]
        for visit, window in zip(targets, _windows_around(planned, start, reach), strict=True):
            visit.label, visit.window = visit.name, window
    outside = []
    for row in (row for visit in loose for row in visit.rows):
        day = days.get(row.number, -1)
        if home := next((v for v in targets if v.window and Window(*v.window).holds(day)), None):
            hour = row.date.hour + row.date.minute / 60 if row.date else 0
            home.rows.append(row)
            home.ranks[row.number] = (abs(day - (home.day or 0)), -day, -hour)
        else:
            outside.append(row)
    if not targets:
        raise UserError(
            "--window needs the days of the visits after the baseline. Add a "
            "column `date` or `day`, or name the visits by their days or weeks."
        )
    for visit in targets:
        if not visit.rows:
            raise UserError(f"--window: no row is called `{visit.name}`, or lies in its days.")
    left = [StudyVisit(outside, outside[0].moment, OFF, "window", OUTSIDE)] if outside else []
    for visit in (visit for visit in targets if visit not in visits):
        earlier = (n for n, v in enumerate(kept, 1) if (v.day or math.inf) < (visit.day or 0))
        kept.insert(max(earlier, default=0), visit)
    return kept + left


def _named_target(visits: Sequence[StudyVisit], name: str, window: Window) -> StudyVisit:
    """Return the table's visit of that name, or a new one, with the window."""
    moment, planned = parse_moment(name), [v for v in visits if v.role == ANALYSED and not v.label]
    names = find_names((row for visit in planned for row in visit.rows), name)
    visit = next((visit for visit in planned if names & set(visit.names)), StudyVisit([], moment))
    day = visit.day or moment.day
    visit.day = round(day) if day and window.holds(day) else sum(window) // 2
    visit.label = visit.name if visit.rows and not visit.moment.in_days else name
    visit.window, visit.settled_by = window, "--window"
    return visit


def _found_targets(
    rows: Sequence[Attendance], days: Mapping[int, int], start: int
) -> list[StudyVisit]:
    """Return an empty visit for each day that the rows gather around."""
    later = [row for row in rows if days.get(row.number, start) > start]
    by_day = {days[group[0].number]: group for group in group_by(later, lambda r: days[r.number])}
    by_subject = group_by(later, lambda row: row.subject)
    courses = [sorted({days[row.number] for row in theirs}) for theirs in by_subject]
    planned = _find_planned_days(courses, start) if later else []
    if later and not planned:
        raise UserError(
            f"{rows_named(row.where for row in later)}: the visits lie on many days, which show no "
            f"schedule. Give each planned visit's first and last day, as in {EXAMPLE}."
        )
    visits = []
    for day in planned:
        called = StudyVisit(by_day[day], by_day[day][0].moment)
        is_bare = called.moment.in_days and called.name.isdigit()
        label = f"Day {day}" if called.moment.day is None or is_bare else called.name
        visits.append(replace(called, rows=[], settled_by="window", label=label, day=day))
    return visits


def _parse_windows(stated: Iterable[str]) -> tuple[int | None, dict[str, Window]]:
    """Return the days to each side of every visit, and the windows of named visits."""
    reach, named = None, dict[str, Window]()
    for text in (part.strip() for item in stated for part in re.split(r"(?<=\d),", item)):
        if found := re.fullmatch(r"(?:±|\+/?-)?(\d{1,5})", text):
            reach = int(found[1])
            continue
        found = re.fullmatch(r"(.+?) ?= ?(\d{1,5}) ?(?:[-–:]|\.\.|to) ?(\d{1,5})", text)
        if not found or int(found[2]) > int(found[3]) or found[1] in named:
            raise UserError(
                f"--window `{text}`: give the days to each side of every visit, as in --window 7, "
                f"or each visit once with its first and last day, as in {EXAMPLE}."
            )
        named[found[1]] = Window(int(found[2]), int(found[3]))
    if named and reach is not None:
        raise UserError("--window: give either one number of days, or each visit's own days.")
    for earlier, later in pairwise(sorted(named, key=named.__getitem__)):
        if named[earlier].last >= named[later].first:
            raise UserError(f"--window: `{earlier}` and `{later}` overlap. Give each day to one.")
    return reach, named


def _windows_around(days: Sequence[int], start: int, reach: int | None = None) -> list[Window]:
    """Give each day the days within `reach`, but none beyond halfway to its neighbours."""
    if not days:
        return []
    edges = [(earlier + later) // 2 for earlier, later in pairwise([start, *days])]
    edges.append(2 * days[-1] - edges[-1])
    if reach is None:
        return [Window(first + 1, last) for first, last in pairwise(edges)]
    edges[0], edges[-1] = start, days[-1] + reach
    return [
        Window(max(first + 1, day - reach), min(last, day + reach))
        for day, (first, last) in zip(days, pairwise(edges), strict=True)
    ]


def _find_planned_days(courses: Sequence[Sequence[int]], start: int) -> list[int]:
    """Return the days that the subjects' rising days gather around, if they plainly do.

    These are the k-medians, for the least k with which few subjects come twice to one visit."""
    days = sorted(day for course in courses for day in course)
    for size in sorted(set(map(len, courses))):
        whole = (course for course in courses if len(course) == size)
        planned = list(map(median_low, zip(*whole, strict=True)))
        for _ in range(MOST_STEPS):
            edges = [window.last for window in _windows_around(planned, start)[:-1]]
            groups = group_by(days, partial(bisect_left, edges))
            planned = list(map(median_low, groups))
        times = [Counter(map(partial(bisect_left, edges), course)) for course in courses]
        came, twice = (Counter(v for t in times for v in t if t[v] > least) for least in (0, 1))
        if all(max(3 * twice[visit], 5 * (twice[visit] - 1)) < came[visit] for visit in came):
            break
    # Days that are spread evenly would put half of a visit's rows in the middle half of its window.
    near = [
        sum(window.first + centre <= 2 * day + 1 <= window.last + centre + 2 for day in group)
        for centre, window, group in zip(
            planned, _windows_around(planned, start), groups, strict=True
        )
    ]
    is_plain = all(2 * count > len(group) for count, group in zip(near, groups, strict=True))
    return planned if is_plain and sum(near) >= LEAST_NEAR * len(days) else []
