"""The endpoints of a controlled trial: change from baseline, success, and who has which values.

The main analysis is of all who were randomised, with their missing values imputed. The arms are
groups of subjects, or the two sides of each face.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from statsmodels.stats.multitest import multipletests

from acnegrade.dtypes import Floats
from acnegrade.longitudinal.agreement import change_agreement
from acnegrade.longitudinal.estimates import ALPHA, Design, compare_means, compare_shares
from acnegrade.longitudinal.imputation import impute
from acnegrade.longitudinal.measures import measure_kind, rater_of
from acnegrade.longitudinal.trial import ABSENT, REASONS, Trial
from acnegrade.longitudinal.visit_sheet import VisitSheet
from acnegrade.scale import Scale
from acnegrade.store.records import Record
from acnegrade.text import normalise_name

CLEAR = ["clear", "almost clear"]
BETTER_BY = 2  # grades
SHIFTS = (0.5, 1, 2, 4, 8, 16)  # of imputed values, in standard deviations or in quarter grades
NOBODY: Record = {"share": None, "difference": None, "p": None}


@dataclass(frozen=True)
class Outcome:
    """One measure at the baseline and at one later visit, in the subjects who are analysed."""

    design: Design
    before: Floats  # (imputations, subjects)
    after: Floats
    observed: NDArray[np.bool_]  # (subjects, 2): which of the two values are not imputed

    def among(self, chosen: NDArray[np.bool_]) -> "Outcome":
        chosen = self.design.whole_pairs(chosen)
        copies = 1 if self.observed[chosen].all() else None
        before, after = self.before[:copies, chosen], self.after[:copies, chosen]
        return Outcome(self.design.among(chosen), before, after, self.observed[chosen])

    def completers(self) -> "Outcome":
        return self.among(self.observed[:, 0] & self.observed[:, 1])

    def sizes(self, arm: int) -> Record:
        members = self.design.arm_of == arm
        imputed = members & ~self.observed.all(axis=1)
        return {"subjects": int(members.sum()), "imputed": int(imputed.sum())}

    def change(self) -> dict[int, Record]:
        return compare_means(self.after - self.before, self.design, self.before)

    def relative_change(self) -> dict[int, Record]:
        """A share of nothing is undefined, so this is of those who were seen to have lesions."""
        part = self.among(self.observed[:, 0] & (self.before[0] > 0))
        fits = compare_means(part.after / part.before - 1, part.design, part.before)
        return {arm: part.sizes(arm) | fitted for arm, fitted in fits.items()}

    def successes(self, scale: Scale) -> Floats:
        """Return 1 or 0 for each imputation and subject. An imputed grade is rounded."""
        before, after = np.clip(np.round([self.before, self.after]), 0, len(scale.grades) - 1)
        is_clear = (after < len(CLEAR)) | (not is_iga(scale))
        return np.asarray(1.0 * ((before - after >= BETTER_BY) & is_clear))


def parallel_endpoints(
    trial: Trial, sheet: VisitSheet, design: Design, at: int, primary: Sequence[str]
) -> Record:
    """`design` is of the subjects who have an arm. `primary` are the measures named as such."""
    values = {name: grid[trial.arm_of != ABSENT] for name, grid in trial.values.items()}
    completed = impute_measures(values, design)
    grades = [name for name in values if measure_kind(name) == "grade"]
    headline = primary or list(dict.fromkeys([next(iter(values)), *grades[:1]]))
    found: dict[str, list[Record]] = {"change": [], "success": [], "tipping_point": []}
    changes, successes = {}, {}
    for name, visit in product(values, range(1, len(trial.visits))):
        both, observed = completed[name][..., [0, visit]], ~np.isnan(values[name][:, [0, visit]])
        everyone = Outcome(design, both[..., 0], both[..., 1], observed)
        # A visit that is too thin to impute has only its completers.
        is_seen = observed[:, 0] & observed[:, 1]
        outcome = everyone.among(is_seen if np.isnan(both).any() else np.ones_like(is_seen))
        scale = sheet.scale if name in grades else None
        rows = {"change": _change(outcome, measure_kind(name) == "count")}
        if scale:
            rows["success"] = _success(outcome, everyone, scale, len(trial.arms))
        if visit == at:
            changes[name] = values[name][:, visit] - values[name][:, 0]
            if scale:
                successes[name] = np.where(is_seen, everyone.successes(scale)[0], np.nan)
            if name in headline:
                rows["tipping_point"] = _tipping_points(outcome, scale)
        for table, by_arm in rows.items():
            is_primary = name in primary and visit == at and (table == "change") != bool(scale)
            about = {"measure": name, "visit": trial.visits[visit]}
            role = {"role": "primary" if is_primary else "unadjusted"}
            found[table] += [
                about | {"arm": trial.arms[arm]} | row | (role if table != "tipping_point" else {})
                for arm, row in by_arm
            ]
    return {
        "design": "split_face" if design.is_paired else "parallel",
        "arms": {arm: int((trial.arm_of == n).sum()) for n, arm in enumerate(trial.arms)},
        "visits": trial.visits,
        "primary_visit": trial.visits[at],
        "headline": list(headline),
        "primary": _co_primary([*found["change"], *found["success"]], trial.arms, len(primary)),
        "success_is": ("iga" if is_iga(sheet.scale) else "two_grades_better") if grades else None,
        **found,
        "agreement": change_agreement(changes, successes),
        "flow": list(_flow(trial)),
        "left_out": list(_left_out(trial, sheet)),
    }


def is_iga(scale: Scale | None) -> bool:
    return scale is not None and list(map(normalise_name, scale.grades[:2])) == CLEAR


def impute_measures(values: dict[str, Floats], design: Design) -> dict[str, Floats]:
    """Impute each measure from its other visits, and a grade also from its rater's count."""
    completed: dict[str, Floats] = {}
    for name, grid in values.items():
        counts = [n for n in completed if measure_kind(n) == "count"]
        counts.sort(key=lambda n: rater_of(n) != rater_of(name))
        is_grade = measure_kind(name) == "grade"
        count = completed[counts[0]] if counts and is_grade else None
        if not design.is_paired:
            # One small arm's regression is so uncertain that it would impute too many successes.
            terms = list(design.terms().values())
            completed[name] = impute(grid, design.arm_of, terms, count, by_arm=not is_grade)
            continue
        # A face is one row, whose columns are each visit's two sides.
        faces, visits = len(grid) // 2, grid.shape[1]
        by_face = grid.reshape(faces, 2, visits).transpose(0, 2, 1).reshape(faces, -1)
        filled = impute(by_face, np.zeros(faces, int)).reshape(-1, faces, visits, 2)
        completed[name] = filled.transpose(0, 1, 3, 2).reshape(-1, *grid.shape)
    return completed


def _change(outcome: Outcome, is_count: bool) -> Iterator[tuple[int, Record]]:
    """Grades and scores have no true zero, so only counts get a relative change."""

    def analyse(part: Outcome) -> dict[int, Record]:
        relative = part.relative_change() if is_count else {}
        fits = part.change().items()
        return {a: part.sizes(a) | fitted | {"relative": relative.get(a)} for a, fitted in fits}

    seen = outcome.completers()
    completers = analyse(seen)
    for arm, row in (completers if outcome.observed.all() else analyse(outcome)).items():
        before, after = (v[0, seen.design.arm_of == arm] for v in (seen.before, seen.after))
        summaries = {"baseline": before, "value": after, "change": after - before}
        described = {key: _summary(values) for key, values in summaries.items()}
        yield arm, row | described | {"completers": completers.get(arm)}


def _summary(values: Floats) -> Record:
    if not len(values):
        return dict.fromkeys(["mean", "sd", "median"])
    sd = float(values.std(ddof=1)) if len(values) > 1 else None
    return {"mean": float(values.mean()), "sd": sd, "median": float(np.median(values))}


def _success(
    outcome: Outcome, everyone: Outcome, scale: Scale, arms: int
) -> Iterator[tuple[int, Record]]:
    seen = outcome.completers()
    seen_successes = seen.successes(scale)
    completers = compare_shares(seen_successes, seen.design)
    main = compare_shares(outcome.successes(scale), outcome.design)
    proven = everyone.successes(scale)[:1] * everyone.observed.all(axis=1)
    as_failures = compare_shares(proven, everyone.design)
    for arm in range(arms):
        members = everyone.design.arm_of == arm
        successes = {"successes": int(seen_successes[0, seen.design.arm_of == arm].sum())}
        failing = {"subjects": int(members.sum()), "successes": int(proven[0, members].sum())}
        others = {
            "completers": seen.sizes(arm) | successes | completers.get(arm, NOBODY),
            "missing_as_failure": failing | as_failures.get(arm, NOBODY),
        }
        yield arm, outcome.sizes(arm) | successes | main.get(arm, NOBODY) | others


def _tipping_points(outcome: Outcome, scale: Scale | None) -> Iterator[tuple[int, Record]]:
    """Shift the imputed values against each difference, until it is no longer significant.

    The treated arm's values are shifted or, if none of them is imputed, the control's.
    """
    arm_of, gaps = outcome.design.arm_of, ~outcome.observed[:, 1]

    def compare(arm: int, chosen: NDArray[np.bool_], shift: float) -> Record:
        moved = replace(outcome, after=outcome.after + shift * chosen)
        fits = compare_shares(moved.successes(scale), moved.design) if scale else moved.change()
        return fits[arm]

    for arm in np.unique(arm_of)[1:].tolist():
        shifted = arm if gaps[arm_of == arm].any() else 0
        chosen = gaps & (arm_of == shifted)
        at_shift = cache(partial(compare, arm, chosen))  # the search asks for some shifts again
        if not chosen.any() or (fitted := at_shift(0.0))["p"] is None:
            continue
        # Higher values lower a share of successes, and raise a change.
        is_raised = (fitted["difference"]["value"] < 0) ^ bool(scale) ^ (shifted == 0)
        unit = (0.25 if scale else fitted["residual_sd"]) * (1 if is_raised else -1)
        steps = _shifted_steps(at_shift, fitted, unit)
        yield arm, {"shifted": "treatment" if shifted else "control", **steps}


def _shifted_steps(compare: Callable[[float], Record], unshifted: Record, unit: float) -> Record:
    """Return the shift at which significance is lost, and the comparisons on the way to it."""

    def margin(fitted: Record) -> float:
        is_reversed = fitted["difference"]["value"] * unshifted["difference"]["value"] <= 0
        return (1 if is_reversed or fitted["p"] is None else float(fitted["p"])) - ALPHA

    fits, point = {0.0: unshifted}, 0.0 if margin(unshifted) >= 0 else None
    for last, shift in pairwise(unit * size for size in (0, *SHIFTS)):
        if point is not None:
            break
        fits[shift] = compare(shift)
        if margin(fits[shift]) >= 0:
            point = brentq(lambda by: margin(compare(by)), last, shift, xtol=abs(unit) / 100)
    steps = [{"shift": by, "difference": f["difference"], "p": f["p"]} for by, f in fits.items()]
    return {"tips_at": point, "steps": steps}


def _co_primary(rows: Sequence[Record], arms: Sequence[str], endpoints: int) -> list[Record]:
    """Test each arm on all primary endpoints together, with Holm's correction for several arms.

    Since every endpoint must be significant, an arm's p is its largest, and needs no correction
    for their number.
    """
    largest = []
    for arm in arms[1:] if endpoints else ():
        found = [row["p"] for row in rows if (row["role"], row["arm"]) == ("primary", arm)]
        largest.append(max(found) if len(found) == endpoints and None not in found else 1.0)
    corrected = multipletests(largest, method="holm")[1] if largest else []
    return [
        {"arm": arm, "p": float(p), "all_significant": bool(p < ALPHA)}
        for arm, p in zip(arms[1:], corrected, strict=False)
    ]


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
