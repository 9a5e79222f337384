"""The statistics of a treatment study, with 95% intervals."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import fisher_exact, pearsonr
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from acnegrade.dtypes import Floats, Integers
from acnegrade.evaluation.counts import limits_of_agreement
from acnegrade.longitudinal.visit_sheet import CLINICIAN, measure_kind
from acnegrade.store.records import Record


def estimate(value: float, low: float = np.nan, high: float = np.nan) -> Record:
    """The interval's ends are None where the data give none."""
    ends = {"low": low, "high": high}
    return {"value": float(value)} | {n: None if np.isnan(x) else float(x) for n, x in ends.items()}


def fit_group_means(
    values: Floats, groups: Integers, covariate: Floats | None = None
) -> dict[int, Record]:
    """Least squares: each group's mean at the covariate's mean, and its difference from group 0.
    With the baseline as the covariate, this is the analysis of covariance."""
    present = np.unique(groups).tolist()
    if not present:
        return {}
    design = (groups[:, None] == present).astype(float)
    if covariate is not None:
        wider = np.column_stack([design, covariate - covariate.mean()])
        design = wider if np.linalg.matrix_rank(wider) == wider.shape[1] else design
    fit, picks = OLS(values, design).fit(), np.eye(design.shape[1])
    has_spread = fit.df_resid > 0 and fit.ssr > 1e-12

    def contrast(weights: Floats) -> tuple[Record, float | None]:
        if not has_spread:
            return estimate(weights @ fit.params), None
        test = fit.t_test(weights)
        return estimate(test.effect[0], *test.conf_int()[0]), float(test.pvalue)

    found = {}
    for place, group in enumerate(present):
        is_compared = group and present[0] == 0
        difference, p = contrast(picks[place] - picks[0]) if is_compared else (None, None)
        found[group] = {"adjusted": contrast(picks[place])[0], "difference": difference, "p": p}
    return found


def compare_proportions(successes: int, subjects: int, control: tuple[int, int] | None) -> Record:
    """Wilson's interval and, against the control's successes and subjects, Newcombe's interval
    and Fisher's exact test."""
    found: Record = {"subjects": subjects, "share": None, "difference": None, "p": None}
    if subjects:
        ends = proportion_confint(successes, subjects, method="wilson")
        found["share"] = estimate(successes / subjects, *np.clip(ends, 0, 1))
    if subjects and control and control[1]:
        ends = confint_proportions_2indep(successes, subjects, *control, method="newcomb")
        found["difference"] = estimate(successes / subjects - control[0] / control[1], *ends)
        table = [[successes, subjects - successes], [control[0], control[1] - control[0]]]
        found["p"] = float(fisher_exact(table).pvalue)
    return found


def correlation(first: Floats, second: Floats) -> Record | None:
    if len(first) < 4 or not (np.ptp(first) and np.ptp(second)):
        return None
    test = pearsonr(first, second)
    return estimate(test.statistic, *test.confidence_interval())


def weighted_kappa(first: Floats, second: Floats) -> Record | None:
    """Return Cohen's kappa of whole numbers, with quadratic weights."""
    both = np.array([first, second], int)
    if len(first) < 4 or not np.ptp(both):
        return None
    table = np.zeros((np.ptp(both) + 1,) * 2)
    np.add.at(table, tuple(both - both.min()), 1)
    with np.errstate(all="ignore"):
        test = cohens_kappa(table, wt="quadratic")
    if not test.var_kappa > 1e-12:  # as when all agree, which proves no perfect agreement
        return estimate(test.kappa)
    return estimate(test.kappa, max(test.kappa_low, -1), min(test.kappa_upp, 1))


def change_agreement(
    changes: Mapping[str, Floats], successes: Mapping[str, Floats]
) -> list[Record]:
    """Compare the model's changes with the clinicians'. Each array has a value for each subject,
    or NaN. A measure that only the clinicians have is correlated with the model's first."""
    ours = [name for name in changes if not name.startswith(CLINICIAN)]
    found = []
    for theirs in [name for name in changes if name not in ours] if ours else ():
        same = theirs.removeprefix(CLINICIAN)
        measure = same if same in ours else ours[0]
        first, second = _paired(changes[measure], changes[theirs])
        row: Record = {"measure": measure, "against": theirs, "pairs": len(first)}
        row["correlation"] = correlation(first, second)
        row |= dict.fromkeys(["bias", "kappa", "same_success"])
        # Two scores need not have one unit.
        if measure == same and measure_kind(same) != "score" and len(first) > 1:
            row["bias"] = estimate((first - second).mean(), *limits_of_agreement(first, second))
        if measure == same and same in successes:
            alike = np.equal(*_paired(successes[same], successes[theirs]))
            row["kappa"] = weighted_kappa(first, second)
            row["same_success"] = compare_proportions(int(alike.sum()), len(alike), None)["share"]
        found.append(row)
    return found


def _paired(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    both = ~np.isnan(first + second)
    return first[both], second[both]
