"""A study of parallel arms: change from baseline, success, and who is left out and why."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.timeline import Calendar
from acnegrade.dtypes import Floats, Integers
from acnegrade.errors import UserError, raise_all, rows_named, some
from acnegrade.longitudinal.estimates import change_agreement, compare_proportions, fit_group_means
from acnegrade.longitudinal.visit_sheet import Allocation, VisitSheet, measure_kind
from acnegrade.scale import Scale
from acnegrade.store.records import Record
from acnegrade.text import normalise_name

REASONS = ("missing", "no_value", "other_views", "deferred", "no_baseline")
ABSENT = -1

CLEAR = ["clear", "almost clear"]
BETTER_BY = 2  # grades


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


def parallel_endpoints(trial: Trial, sheet: VisitSheet, primary: int) -> Record:
    grades = [name for name in trial.values if measure_kind(name) == "grade"]
    iga, later = is_iga(sheet.scale), range(1, len(trial.visits))
    successes = {name: _successes(trial.values[name], iga) for name in grades}
    changes = {name: values[:, primary] - values[:, 0] for name, values in trial.values.items()}
    return {
        "design": "parallel",
        "arms": {arm: int((trial.arm_of == n).sum()) for n, arm in enumerate(trial.arms)},
        "visits": trial.visits,
        "primary_visit": trial.visits[primary],
        "change": [row for pair in product(trial.values, later) for row in _change(trial, *pair)],
        "success_is": ("iga" if iga else "two_grades_better") if grades else None,
        "success": [
            {"measure": name, "visit": trial.visits[visit], **row}
            for name, visit in product(grades, later)
            for row in _success(trial, successes[name][:, visit])
        ],
        "agreement": change_agreement(
            changes, {n: success[:, primary] for n, success in successes.items()}
        ),
        "flow": list(_flow(trial)),
        "left_out": list(_left_out(trial, sheet)),
    }


def is_iga(scale: Scale | None) -> bool:
    return scale is not None and list(map(normalise_name, scale.grades[:2])) == CLEAR


def _change(trial: Trial, measure: str, visit: int) -> Iterator[Record]:
    before, after = trial.values[measure][:, [0, visit]].T
    used = ~np.isnan(after) & (trial.arm_of != ABSENT)
    before, after, arm_of = before[used], after[used], trial.arm_of[used]
    absolute = fit_group_means(after - before, arm_of, before)
    # A share of nothing is undefined, and grades and scores have no true zero.
    some = (before > 0) & (measure_kind(measure) == "count")
    relative = fit_group_means(after[some] / before[some] - 1, arm_of[some], before[some])
    for arm, fitted in absolute.items():
        members = arm_of == arm
        yield {
            "measure": measure,
            "visit": trial.visits[visit],
            "arm": trial.arms[arm],
            "subjects": int(members.sum()),
            "baseline": _summary(before[members]),
            "value": _summary(after[members]),
            "change": _summary((after - before)[members]),
            **fitted,
            "relative": {"subjects": int((members & some).sum()), **relative[arm]}
            if arm in relative
            else None,
        }


def _summary(values: Floats) -> Record:
    sd = float(values.std(ddof=1)) if len(values) > 1 else None
    return {"mean": float(values.mean()), "sd": sd, "median": float(np.median(values))}


def _successes(grades: Floats, iga: bool) -> Floats:
    """1, 0 or NaN, for each subject and visit."""
    better = grades[:, :1] - grades >= BETTER_BY
    return np.where(np.isnan(grades), np.nan, better & ((grades < len(CLEAR)) | (not iga)))


def _success(trial: Trial, outcomes: Floats) -> Iterator[Record]:
    by_arm = [outcomes[trial.arm_of == arm] for arm in range(len(trial.arms))]
    observed = [(int(np.nansum(outcomes)), int((~np.isnan(outcomes)).sum())) for outcomes in by_arm]
    everyone = [(int(np.nansum(outcomes)), len(outcomes)) for outcomes in by_arm]
    for arm, name in enumerate(trial.arms):
        yield {
            "arm": name,
            "successes": observed[arm][0],
            **compare_proportions(*observed[arm], observed[0] if arm else None),
            "missing_as_failure": compare_proportions(*everyone[arm], everyone[0] if arm else None),
        }


def _flow(trial: Trial) -> Iterator[Record]:
    for name, gaps in trial.gaps.items():
        for (visit, when), (arm, called) in product(enumerate(trial.visits), enumerate(trial.arms)):
            of_arm = gaps[trial.arm_of == arm, visit]
            yield {
                "measure": name,
                "visit": when,
                "arm": called,
                "subjects": len(of_arm),
                "analysed": int((of_arm == "").sum()),
                **{reason: int((of_arm == reason).sum()) for reason in REASONS},
            }


def _left_out(trial: Trial, sheet: VisitSheet) -> Iterator[Record]:
    no_arm = (trial.arm_of == ABSENT)[:, None]
    gaps = {name: np.where(no_arm, "no_arm", reasons) for name, reasons in trial.gaps.items()}
    for subject, visit in np.argwhere(np.any([reasons != "" for reasons in gaps.values()], axis=0)):
        reasons = {name: str(reasons[subject, visit]) for name, reasons in gaps.items()}
        row, arm = trial.rows[subject, visit], trial.arm_of[subject]
        for reason in filter(None, dict.fromkeys(reasons.values())):
            yield {
                "subject": trial.subjects[subject],
                "arm": None if arm == ABSENT else trial.arms[arm],
                "visit": trial.visits[visit],
                "reason": reason,
                "measures": [name for name in reasons if reasons[name] == reason],
                "row": None if row == ABSENT else sheet.rows[row].where.row,
            }
