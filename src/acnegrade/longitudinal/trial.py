"""A trial as a grid of subjects and visits, with the reason for each gap."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.timeline import Calendar
from acnegrade.dtypes import Floats, Integers
from acnegrade.errors import UserError, raise_all, rows_named, some
from acnegrade.longitudinal.visit_sheet import Allocation, VisitSheet
from acnegrade.text import normalise_name

REASONS = ("missing", "no_value", "other_views", "deferred", "no_baseline")
ABSENT = -1


@dataclass(frozen=True)
class Trial:
    subjects: list[str]
    arms: list[str]  # the control comes first
    arm_of: Integers  # (subjects,), or ABSENT
    visits: list[str]  # the baseline comes first
    rows: Integers  # (subjects, visits): the place of its row in the table, or ABSENT
    values: dict[str, Floats]  # (subjects, visits) for each measure; NaN where there is a gap
    gaps: dict[str, NDArray[np.str_]]  # the same, with one of REASONS or nothing


def build_trial(
    sheet: VisitSheet, calendar: Calendar, arms: list[str], notices: list[str]
) -> Trial:
    given: dict[str, list[Allocation]] = {subject: [] for subject in calendar.timelines}
    for allocation in sheet.arms:
        given.setdefault(allocation.subject, []).append(allocation)
    visits, places = _schedule(sheet, calendar, notices)
    cells: dict[tuple[str, int], list[int]] = {}
    for number, row in enumerate(sheet.rows):
        if (place := places.get((row.subject, row.visit))) is not None:
            cells.setdefault((row.subject, place), []).append(number)
    problems = [
        f"{rows_named(sheet.rows[number].where for number in numbers)}: {subject} has two "
        + (f"rows for `{visits[place]}`" if place else "baselines")
        + ". The table needs one row for each visit."
        for (subject, place), numbers in cells.items()
        if len(numbers) > 1
    ]
    # A subject who has a fault, and yet a row at the baseline, has two.
    unsure = (
        timeline.doubt or timeline.fault * ((s, 0) in cells)
        for s, timeline in calendar.timelines.items()
    )
    problems = problems or list(filter(None, unsure))
    raise_all([*problems, *filter(None, map(_changed_arm, given.values()))])
    notices += [timeline.fault for timeline in calendar.timelines.values() if timeline.fault]

    subjects = list(given)
    arm_of = np.array(
        [
            arms.index(allocations[0].arm) if allocations else ABSENT
            for allocations in given.values()
        ]
    )
    arm_of = arm_of if sheet.arms else np.zeros_like(arm_of)
    for subject in np.array(subjects)[arm_of == ABSENT]:
        named = rows_named(row.where for row in sheet.rows if row.subject == subject)
        notices.append(f"{named}: {subject} has no arm, and is left out.")
    rows = np.array(
        [[cells.get((s, v), [ABSENT])[0] for v in range(len(visits))] for s in subjects]
    )
    values, gaps = {}, {}
    for name, column in sheet.measures.items():
        doubts = np.array([sheet.doubt(row, name) for row in range(len(column))])
        by_row = np.where(np.isnan(column), "no_value", doubts)
        gap = np.where(rows == ABSENT, "missing", by_row[rows])
        gaps[name] = np.where((gap == "") & (gap[:, :1] != ""), "no_baseline", gap)
        values[name] = np.where(gaps[name] == "", column[rows], np.nan)
    return Trial(subjects, arms, arm_of, visits, rows, values, gaps)


def primary_visit(trial: Trial, stated: str | None, notices: list[str]) -> int:
    """The last one that was attended half as well as the best, so that a stray row is not it."""
    later = range(1, len(trial.visits))
    if stated:
        for visit in later:
            if normalise_name(trial.visits[visit]) == normalise_name(stated):
                return visit
        raise UserError(f"--at `{stated}`: the visits after baseline are {some(trial.visits[1:])}.")
    attended = (trial.rows != ABSENT).sum(axis=0)
    chosen = max(visit for visit in later if 2 * attended[visit] >= attended[1:].max())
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


def _schedule(
    sheet: VisitSheet, calendar: Calendar, notices: list[str]
) -> tuple[list[str], dict[tuple[str, str], int]]:
    """The study's visits from the baseline on, and the place of each subject's visit among them."""
    timelines, shared = calendar.timelines, calendar.places
    if shared:
        starts = [
            shared[timeline.baseline]
            for timeline in timelines.values()
            if timeline.baseline is not None
        ]
        spellings = Counter(row.visit for row in sheet.rows).most_common()
        names = {shared[name]: name for name, _ in reversed(spellings) if name in shared}
        kept = sorted(place for place in names if place >= min(starts, default=0))
        visits, why = [names[place] for place in kept], "before the baseline, or off the schedule"
        order = {place: number for number, place in enumerate(kept)}
        places = {
            (row.subject, row.visit): order[shared[row.visit]]
            for row in sheet.rows
            if shared.get(row.visit) in order
        }
    else:
        visits = ["baseline", "last visit"]
        why = "neither a subject's baseline nor their last visit"
        notices.append(
            "The subjects share no schedule of visits, so each one's last visit is used, whenever "
            "it was. To compare them visit by visit, name the visits, and give --visits."
        )
        places = {(subject, timeline.visits[-1]): 1 for subject, timeline in timelines.items()}
        places |= {
            (s, timeline.baseline): 0 for s, timeline in timelines.items() if timeline.baseline
        }
    is_known = not any(timeline.doubt for timeline in timelines.values())
    unused = [row for row in sheet.rows if (row.subject, row.visit) not in places]
    if unused and is_known:
        called = some(list(dict.fromkeys(f"`{row.visit}`" for row in unused)))
        named = rows_named(row.where for row in unused)
        notices.append(f"{named} ({called}): not used, as they are {why}.")
    if is_known and not any(places.values()):
        raise UserError(f"{rows_named(r.where for r in sheet.rows)}: no visit follows a baseline.")
    return visits, places
