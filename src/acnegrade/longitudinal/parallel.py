"""A study of parallel arms: change from baseline, success, and who is left out and why."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from acnegrade.dtypes import Floats
from acnegrade.longitudinal.estimates import change_agreement, compare_proportions, fit_group_means
from acnegrade.longitudinal.trial import ABSENT, REASONS, Trial
from acnegrade.longitudinal.visit_sheet import VisitSheet, measure_kind
from acnegrade.scale import Scale
from acnegrade.store.records import Record
from acnegrade.text import normalise_name

CLEAR = ["clear", "almost clear"]
BETTER_BY = 2  # grades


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
