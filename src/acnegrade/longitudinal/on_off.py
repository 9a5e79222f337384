"""One person on and off a treatment, compared with themselves.

Photos that follow each other are alike, so they are no independent evidence. The unit is the
period: an unbroken run of visits under one treatment.
"""

from collections.abc import Iterator, Mapping
from itertools import groupby

import numpy as np

from acnegrade.cohorts.timeline import Calendar
from acnegrade.errors import Place, raise_all, rows_named
from acnegrade.longitudinal.agreement import change_agreement
from acnegrade.longitudinal.estimates import Design, compare_means, estimate
from acnegrade.longitudinal.visit_sheet import VisitSheet
from acnegrade.store.records import Record


def everyone_alternates(sheet: VisitSheet, calendar: Calendar) -> bool:
    """Whether each subject leaves a treatment and returns to it, which no slip would explain."""
    arm_of = {given.where: given.arm for given in sheet.arms}
    for rows in _in_time(sheet, calendar).values():
        arms = filter(None, (arm_of.get(sheet.rows[row].where) for row in rows))
        if len(periods := [arm for arm, _ in groupby(arms)]) == len(set(periods)):
            return False
    return True


def on_off_endpoints(
    sheet: VisitSheet, calendar: Calendar, arms: list[str], notices: list[str]
) -> Record:
    arm_of = {given.where: given.arm for given in sheet.arms}
    _check(sheet, calendar, notices)
    points, left_out = [], []
    for subject, rows in _in_time(sheet, calendar).items():
        period, last = 0, None
        for number in rows:
            row = sheet.rows[number]
            arm, date = arm_of.get(row.where), calendar.timelines[subject].dates.get(row.visit)
            about = {"subject": subject, "arm": arm, "visit": row.visit}
            gaps = {
                name: "no_value" if np.isnan(values[number]) else sheet.doubt(number, name)
                for name, values in sheet.measures.items()
            }
            gaps = gaps if arm else dict.fromkeys(gaps, "no_arm")
            for reason in filter(None, dict.fromkeys(gaps.values())):
                names = [name for name in gaps if gaps[name] == reason]
                left_out.append(
                    {**about, "reason": reason, "measures": names, "row": row.where.row}
                )
            if arm:
                period, last = period + (arm != last), arm
                values = {n: float(sheet.measures[n][number]) for n in gaps if not gaps[n]}
                when = {"date": date and date.isoformat(), "period": period}
                points.append({**about, **when, "values": values})
    people = {name: list(group) for name, group in groupby(points, lambda point: point["subject"])}
    effects, steps = [], {name: list[float]() for name in sheet.measures}
    for subject, course in people.items():
        for name in sheet.measures:
            means, rows_of_arms = _periods(course, name, arms)
            effects += [{"subject": subject, "measure": name, **row} for row in rows_of_arms]
            steps[name] += np.diff(means).tolist()
    agreed = change_agreement({name: np.array(values) for name, values in steps.items()}, {})
    for pair in agreed:  # successive steps share a period, so the usual interval would not hold
        pair["correlation"] = pair["correlation"] and estimate(pair["correlation"]["value"])
    return {
        "design": "on_off",
        "effects": effects,
        "agreement": agreed,
        "course": points,
        "left_out": left_out,
    }


def _periods(
    points: list[Record], measure: str, arms: list[str]
) -> tuple[list[float], list[Record]]:
    """The mean of each period, and each treatment's estimates."""
    periods = [list(group) for _, group in groupby(points, lambda point: point["period"])]
    values = [
        [p["values"][measure] for p in period if measure in p["values"]] for period in periods
    ]
    means = np.array([np.mean(series) if series else np.nan for series in values])
    sizes, used = np.array(list(map(len, values))), ~np.isnan(means)
    arm_of = np.array([arms.index(period[0]["arm"]) for period in periods])
    return means.tolist(), [
        {
            "arm": arms[arm],
            "periods": int((used & (arm_of == arm)).sum()),
            "visits": int(sizes[arm_of == arm].sum()),
            "mean": fitted["adjusted"],
            "difference": fitted["difference"],
            "p": fitted["p"],
        }
        for arm, fitted in compare_means(
            means[None, used], Design(arm_of[used]), robust=False
        ).items()
    ]


def _in_time(sheet: VisitSheet, calendar: Calendar) -> Mapping[str, list[int]]:
    """The places of each subject's rows."""
    rows: dict[tuple[str, str], list[int]] = {}
    for number, row in enumerate(sheet.rows):
        rows.setdefault((row.subject, row.visit), []).append(number)
    return {
        subject: [number for visit in timeline.placed for number in rows[subject, visit]]
        for subject, timeline in calendar.timelines.items()
    }


def _check(sheet: VisitSheet, calendar: Calendar, notices: list[str]) -> None:
    problems = [timeline.doubt for timeline in calendar.timelines.values() if timeline.doubt]
    arms: dict[Place, set[str]] = {}
    for allocation in sheet.arms:
        arms.setdefault(allocation.where, set()).add(allocation.arm)
    for (subject, visit), wheres in _by_visit(sheet):
        if len(set().union(*(arms.get(where, ()) for where in wheres))) > 1:
            problems.append(f"{rows_named(wheres)}: {subject} has two treatments at `{visit}`.")
        elif visit in calendar.timelines[subject].unplaced:
            notices.append(f"{rows_named(wheres)}: not used, as `{visit}` has no place in time.")
        elif len(wheres) > 1:
            notices.append(
                f"{rows_named(wheres)}: {subject} has `{visit}` more than once. All count."
            )
    raise_all(problems)


def _by_visit(sheet: VisitSheet) -> Iterator[tuple[tuple[str, str], list[Place]]]:
    rows = sorted(sheet.rows, key=lambda row: (row.subject, row.visit))
    for key, group in groupby(rows, lambda row: (row.subject, row.visit)):
        yield key, [row.where for row in group]
