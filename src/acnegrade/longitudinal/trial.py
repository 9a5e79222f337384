"""A trial as a grid of subjects and visits, with the reason for each gap."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.schedule import (
    ANALYSED,
    BASELINE,
    OFF,
    Schedule,
    StudyVisit,
    are_apart,
    find_names,
)
from acnegrade.cohorts.timeline import Calendar
from acnegrade.cohorts.visit_names import parse_moment
from acnegrade.cohorts.windows import RULE
from acnegrade.dtypes import Floats, Integers
from acnegrade.errors import UserError, raise_all, rows_named, some
from acnegrade.longitudinal.visit_sheet import Allocation, VisitSheet
from acnegrade.store.records import Record

REASONS = ("missing", "no_value", "other_views", "deferred", "no_baseline")
ABSENT = -1


@dataclass(frozen=True)
class Trial:
    subjects: list[str]
    arms: list[str]  # the control comes first
    arm_of: Integers  # (subjects,), or ABSENT
    visits: list[str]  # the baseline comes first
    rows: Integers  # (subjects, visits): the place of its row in the table, or ABSENT
    values: dict[str, Floats]  # (subjects, visits) for each measure; NaN where it is not usable
    gaps: dict[str, NDArray[np.str_]]  # the same, with one of REASONS or nothing

    def reordered(self, order: Sequence[int]) -> "Trial":
        return replace(
            self,
            subjects=[self.subjects[place] for place in order],
            arm_of=self.arm_of[order],
            rows=self.rows[order],
            values={name: grid[order] for name, grid in self.values.items()},
            gaps={name: grid[order] for name, grid in self.gaps.items()},
        )


def build_trial(
    sheet: VisitSheet, calendar: Calendar, arms: list[str], notices: list[str]
) -> Trial:
    given: dict[str, list[Allocation]] = {subject: [] for subject in calendar.timelines}
    for allocation in sheet.arms:
        given.setdefault(allocation.subject, []).append(allocation)
    planned = [visit for visit in calendar.schedule.visits if visit.role in (BASELINE, ANALYSED)]
    cells, problems = _choose_rows(sheet, planned)
    if not problems or calendar.problem:
        # A subject who has a fault, and yet a row at the baseline, has two.
        unsure = (
            timeline.doubt or timeline.fault * ((s, 0) in cells)
            for s, timeline in calendar.timelines.items()
        )
        problems = [calendar.problem] if calendar.problem else list(filter(None, unsure))
    raise_all([*problems, *filter(None, map(_changed_arm, given.values()))])
    if {visit.role for visit in planned} != {BASELINE, ANALYSED}:
        raise UserError(
            f"{rows_named(row.where for row in sheet.rows)}: no visit follows a baseline. If one "
            "does, state the order with --visits."
        )
    if (start := planned[0]).moment.is_late and start.settled_by != "--baseline":
        raise UserError(
            f"{rows_named(row.where for row in start.rows)}: the first visit, `{start.name}`, is "
            "after the start of treatment. Add the baseline's rows or, if the changes are to "
            f"count from this visit, give --baseline '{start.name}'."
        )
    visits = [visit.name for visit in planned]
    notices += _schedule_notices(calendar.schedule, set(cells.values()))
    notices += [timeline.fault for timeline in calendar.timelines.values() if timeline.fault]

    subjects = list(given)
    arm_of = np.array(
        [
            arms.index(allocations[0].arm) if allocations else ABSENT
            for allocations in given.values()
        ]
    )
    arm_of = arm_of if sheet.arms else np.zeros_like(arm_of)
    if armless := np.array(subjects)[arm_of == ABSENT].tolist():
        named = rows_named(row.where for row in sheet.rows if row.subject in armless)
        have = "have no arm, and are" if armless[1:] else "has no arm, and is"
        notices.append(f"{named}: {some(armless, most=12)} {have} left out.")
    rows = np.array([[cells.get((s, v), ABSENT) for v in range(len(visits))] for s in subjects])
    values, gaps = {}, {}
    for name, column in sheet.measures.items():
        doubts = np.array([sheet.doubt(row, name) for row in range(len(column))])
        by_row = np.where(np.isnan(column), "no_value", doubts)
        gap = np.where(rows == ABSENT, "missing", by_row[rows])
        gaps[name] = np.where((gap == "") & (gap[:, :1] != ""), "no_baseline", gap)
        values[name] = np.where(gap == "", column[rows], np.nan)
    return Trial(subjects, arms, arm_of, visits, rows, values, gaps)


def primary_visit(trial: Trial, schedule: Schedule, stated: str | None, notices: list[str]) -> int:
    """Return the last visit with half as many values as the best, so that no stray row is it."""
    later = range(1, len(trial.visits))
    if stated:
        planned = [visit for visit in schedule.visits if visit.role == ANALYSED]
        names = find_names((row for visit in planned for row in visit.rows), stated)
        wanted, day = parse_moment(stated), parse_moment(stated).day or -1
        found = [v for v in planned if parse_moment(v.name).words == wanted.words]
        found += [v for v in planned if names.intersection(v.names)]
        found += [v for v in planned if v.window and v.window[0] <= day <= v.window[1]]
        if found:
            return planned.index(found[0]) + 1
        raise UserError(f"--at `{stated}`: the visits after baseline are {some(trial.visits[1:])}.")
    has_value = np.isin(list(trial.gaps.values()), ("missing", "no_value"), invert=True).sum(0) > 0
    seen = [set(np.array(trial.subjects)[column]) for column in has_value.T]
    most = max(map(len, seen[1:]))
    chosen = max(visit for visit in later if 2 * len(seen[visit]) >= most)
    # Late visits that have different subjects may be one visit under several names.
    start = max(visit for visit in later if 2 * has_value[:, visit:].any(axis=1).sum() >= most)
    late = [v for v in later if seen[v] and (v >= start or are_apart(seen[v], seen[start]))]
    if 0 < 2 * max(map(len, seen[start:])) <= has_value[:, late].any(axis=1).sum():
        raise UserError(
            f"{schedule.visits[0].rows[0].where.source}: the subjects are spread over "
            f"{some([f'`{trial.visits[v]}`' for v in reversed(late)])}, so no late visit has most "
            "of them. Give each planned visit one name, or choose the main visit with --at."
        )
    if 2 * len(seen[chosen]) < (came := has_value[:, 1:].any(axis=1).sum()):
        notices.append(
            f"Only {len(seen[chosen])} of the {came} who were seen after the baseline have "
            f"`{trial.visits[chosen]}`. To choose another main visit, give --at."
        )
    if chosen < later[-1]:
        notices.append(
            f"Few subjects have `{trial.visits[-1]}`, so the main tables are for "
            f"`{trial.visits[chosen]}`. To choose another visit, give --at."
        )
    return chosen


def _changed_arm(given: Sequence[Allocation]) -> str | None:
    arms = dict.fromkeys(allocation.arm for allocation in given)
    if len(arms) < 2:
        return None
    return (
        f"{rows_named(row.where for row in given)}: {given[0].subject} changes arm, from "
        f"{' to '.join(arms)}. Give the arm that they were allocated to, or add --on-off if each "
        "person is compared with themselves."
    )


def schedule_records(schedule: Schedule, faces: Mapping[str, str]) -> list[Record]:
    """Describe each of the study's visits, as the results store them. A face counts once."""
    return [
        {
            "visit": visit.name,
            "names": visit.names,
            "role": visit.role,
            "day": visit.day,
            "window": visit.window and list(visit.window),
            "subjects": len({faces.get(subject, subject) for subject in visit.subjects}),
            "settled_by": visit.settled_by,
        }
        for visit in schedule.visits
    ]


def _choose_rows(
    sheet: VisitSheet, visits: Sequence[StudyVisit]
) -> tuple[dict[tuple[str, int], int], list[str]]:
    """Return the row that counts for each subject and visit, and the ties that nothing settles."""
    is_empty = [all(row) for row in np.isnan(list(sheet.measures.values())).T]
    cells, problems = {}, []
    for place, visit in enumerate(visits):
        for rows in group_by(visit.rows, lambda row: row.subject):
            ranks = {row.number: visit.ranks.get(row.number, ()) for row in rows}
            best = min(ranks, key=lambda number: (is_empty[number], ranks[number]))
            cells[rows[0].subject, place] = best
            if (tied := [row for row in rows if ranks[row.number] == ranks[best]])[1:]:
                option = "--visits" if place else "--baseline"
                problems.append(
                    f"{rows_named(row.where for row in tied)}: {rows[0].subject} has two "
                    + (f"rows for `{visit.name}`" if place else "baselines")
                    + ". The table needs one row for each visit."
                    + f" If they are two visits, give {option}." * (tied[0].name != tied[1].name)
                )
    return cells, problems


def _schedule_notices(schedule: Schedule, used: Set[int]) -> Iterator[str]:
    """Say what was made of the visits, and which rows are not used."""
    has_windows = any(visit.window for visit in schedule.visits)
    if not (schedule.is_shared or has_windows):
        yield (
            "The subjects share no schedule of visits, so each one's last visit is used, whenever "
            "it was. To compare them visit by visit, give --window, or name the visits."
        )
    if any(visit.role == ANALYSED and visit.settled_by == "window" for visit in schedule.visits):
        yield "The visits are put in windows around their usual days. To set these, give --window."
    reasons = {
        ANALYSED: "they are not a subject's last visit.",
        OFF: f"they are {OFF}. To count them by their days, give --window.",
    }
    if has_windows:
        reasons[ANALYSED] = f"their windows have a better row. {RULE}"
        reasons[OFF] = f"they are {OFF}, or lie in no window. To change that, give --window."
    for visits in group_by(schedule.visits, lambda visit: visit.role):
        if unused := [row for visit in visits for row in visit.rows if row.number not in used]:
            why = reasons.get(visits[0].role, f"they are {visits[0].role}.")
            if visits[0].role == OFF and not any(
                row.date or row.day or row.moment.day for row in unused
            ):
                why = f"they are {OFF}, and have no `date` or `day` by which to place them."
            called = some(list(dict.fromkeys(f"`{row.name}`" for row in unused)))
            yield f"{rows_named(row.where for row in unused)} ({called}): not used, as {why}"
