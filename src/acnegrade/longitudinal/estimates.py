"""Compares a trial's arms, with 95% intervals.

Outcomes are (imputations, subjects). Each imputation is analysed alone, and Rubin's rules pool the
results. Complete data are the case of one imputation.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.linalg import orth
from statsmodels.regression.linear_model import OLS
from statsmodels.stats import proportion as proportions
from statsmodels.stats.contingency_tables import StratifiedTable, mcnemar

from acnegrade.dtypes import Floats, Integers
from acnegrade.store.records import Record

ALPHA = 0.05


@dataclass(frozen=True)
class Design:
    """Who is compared with whom, and what the comparison is adjusted for."""

    arm_of: Integers  # (subjects,); the control is 0
    covariates: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # numbers, or levels
    is_paired: bool = False  # each control side is followed by the treated side of the same face

    def whole_pairs(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return the chosen subjects, less the sides whose other side is not chosen."""
        return np.repeat(chosen[::2] & chosen[1::2], 2) if self.is_paired else chosen

    def among(self, chosen: NDArray[np.bool_]) -> Self:
        covariates = {name: values[chosen] for name, values in self.covariates.items()}
        return replace(self, arm_of=self.arm_of[chosen], covariates=covariates)

    def terms(self) -> dict[str, Floats]:
        """Return each covariate's columns in a regression: its numbers, or dummies for levels."""
        return {
            name: values[:, None]
            if values.dtype.kind == "f"
            else 1.0 * (values[:, None] == np.unique(values)[1:])
            for name, values in self.covariates.items()
        }


class Pooled(NamedTuple):
    estimate: Record
    p: float | None


def estimate(value: float, low: float = np.nan, high: float = np.nan) -> Record:
    """Return an estimate as it is stored. The interval's ends are None where the data give none."""
    ends = {"low": low, "high": high}
    return {"value": float(value)} | {n: None if np.isnan(x) else float(x) for n, x in ends.items()}


def pool(values: Floats, variances: Floats, freedom: float) -> Pooled:
    """Apply Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999)."""
    count, value = len(values), values.mean()
    between = (1 + 1 / count) * values.var(ddof=1) if count > 1 else 0
    total = variances.mean() + between
    if not (freedom > 0 and variances.mean() > 1e-20):
        return Pooled(estimate(value), None)
    if (missing := between / total) > 1e-12:
        seen = freedom * (1 - 2 / (freedom + 3)) * (1 - missing)
        freedom = 1 / (missing**2 / (count - 1) + 1 / seen)
    reach = stats.t.isf(ALPHA / 2, freedom) * np.sqrt(total)
    p = 2 * stats.t.sf(abs(value) / np.sqrt(total), freedom)
    return Pooled(estimate(value, value - reach, value + reach), float(p))


def compare_means(
    outcomes: Floats, design: Design, baselines: Floats | None = None, robust: bool = True
) -> dict[int, Record]:
    """Return each arm's mean at the covariates' means, and its difference from the control.

    With `baselines` this is the analysis of covariance. `adjusted_for` names the terms that were
    used: one that is the same for all, or that tells the arm, cannot be.
    """
    arms, sizes = np.unique(design.arm_of, return_counts=True)
    if not len(arms):
        return {}
    columns = 1.0 * (design.arm_of[:, None] == arms)
    used, covariates = [], columns[:, :0]
    for name, term in design.terms().items():
        if _can_adjust(np.hstack([columns, covariates]), term, covariates):
            used.append(name)
            covariates = orth(np.hstack([covariates, term - term.mean(axis=0)]))
    x = np.tile(np.hstack([columns, covariates]), (len(outcomes), 1, 1))
    if baselines is not None and _can_adjust(x[0], baselines[0][:, None], covariates):
        used.insert(0, "baseline")
        x = np.dstack([x, baselines - baselines.mean(axis=1, keepdims=True)])
    picks = np.eye(x.shape[2])[: len(arms)]
    fits, sd = _regress(outcomes, x, np.vstack([picks, picks - picks[0]]), robust)
    means, differences = fits[: len(arms)], fits[len(arms) :]
    if design.is_paired:
        differences[1], sd, adjusted = _compare_sides(outcomes, baselines)
        used = ["baseline"] * adjusted
    found = {}
    for arm, size, mean, difference in zip(arms.tolist(), sizes, means, differences, strict=True):
        if robust and size == 1:  # an arm of one subject shows no spread of its own
            mean = Pooled(estimate(mean.estimate["value"]), None)
        if robust and 1 in (size, sizes[0]):
            difference = Pooled(estimate(difference.estimate["value"]), None)
        is_compared = arm and arms[0] == 0
        found[arm] = {
            "adjusted": mean.estimate,
            "difference": difference.estimate if is_compared else None,
            "p": difference.p if is_compared else None,
            "adjusted_for": used,
            "residual_sd": sd,
        }
    return found


def compare_shares(outcomes: Floats, design: Design) -> dict[int, Record]:
    """Return each arm's share of ones, its difference from the control, and the test's name."""
    arms = np.unique(design.arm_of).tolist()
    counts = {arm: _effective_counts(outcomes[:, design.arm_of == arm]) for arm in arms}
    found = {}
    for arm in arms:
        found[arm] = {"share": proportion(*counts[arm]), "difference": None, "p": None}
        if arm and arms[0] == 0:
            both = np.isin(design.arm_of, [0, arm])
            adjusted = _adjusted_shares(outcomes[:, both], design.among(both), arm)
            is_imputed = bool(np.ptp(outcomes[:, both], axis=0).any())
            found[arm] |= adjusted or _plain_shares(counts[arm], counts[0], is_imputed)
    return found


def proportion(successes: float, subjects: float) -> Record | None:
    """Return a share with Wilson's interval."""
    if not subjects:
        return None
    ends = proportions.proportion_confint(successes, subjects, method="wilson")
    return estimate(successes / subjects, *np.clip(ends, 0, 1))


def _can_adjust(x: Floats, term: Floats, covariates: Floats) -> bool:
    """Tell whether a term adds to the covariates, and leaves the arms in `x` estimable."""

    def gain(columns: Floats) -> int:
        rank = np.linalg.matrix_rank
        return int(rank(np.hstack([columns, term])) - rank(columns))

    return 0 < gain(np.column_stack([np.ones(len(x)), covariates])) == gain(x)


def _regress(
    outcomes: Floats, x: Floats, contrasts: Floats, robust: bool
) -> tuple[list[Pooled], float | None]:
    """Return contrasts of least-squares coefficients, and the residuals' standard deviation."""
    subjects, terms = x.shape[1:]
    # HC3 divides by zero for a subject who is alone at their site. Their row is given twice,
    # which changes no coefficient and leaves their residual at zero.
    leverage = (x[0] * np.linalg.pinv(x[0]).T).sum(axis=1)
    rows = np.concatenate([np.arange(subjects), np.flatnonzero(robust & (leverage > 1 - 1e-8))])
    freedom, values, variances, squares = subjects - terms, [], [], []
    for y, columns in zip(outcomes[:, rows], x[:, rows], strict=True):
        fit = OLS(y, columns, hasconst=True).fit()
        covariance = fit.cov_HC3 if robust else fit.normalized_cov_params * fit.ssr / (freedom or 1)
        values.append(contrasts @ fit.params)
        variances.append((contrasts @ covariance * contrasts).sum(axis=1))
        squares.append(fit.ssr)
    by_contrast = zip(np.transpose(values), np.transpose(variances), strict=True)
    sd = float(np.sqrt(np.mean(squares) / freedom)) if freedom else None
    return [pool(*contrast, freedom) for contrast in by_contrast], sd


def _compare_sides(outcomes: Floats, baselines: Floats | None) -> tuple[Pooled, float | None, bool]:
    """Regress the difference between each face's sides on their difference at baseline."""
    differences = outcomes[:, 1::2] - outcomes[:, ::2]
    x = np.ones((*differences.shape, 1))
    if baselines is not None and np.ptp((before := baselines[:, 1::2] - baselines[:, ::2])[0]):
        x = np.dstack([x, before])
    [difference], sd = _regress(differences, x, np.eye(x.shape[2])[:1], robust=True)
    return difference, sd, x.shape[2] > 1


def _effective_counts(outcomes: Floats) -> tuple[float, float]:
    """Return the successes and the subjects of a complete sample that would be as certain."""
    shares, subjects = outcomes.mean(axis=1), outcomes.shape[1]
    if not np.ptp(shares):
        return float(outcomes[0].sum()), subjects
    # Without one more success and failure, a single imputed success would halve a sample of zeros.
    smoothed = (shares.mean() * subjects + 1) / (subjects + 2)
    within = smoothed * (1 - smoothed) / subjects
    effective = subjects * within / (within + (1 + 1 / len(shares)) * shares.var(ddof=1))
    return shares.mean() * effective, effective


def _plain_shares(
    arm: tuple[float, float], control: tuple[float, float], is_imputed: bool
) -> Record:
    """Return Newcombe's interval, with Fisher's exact test if the counts are whole."""
    ends = proportions.confint_proportions_2indep(*arm, *control, method="newcomb")
    difference = estimate(arm[0] / arm[1] - control[0] / control[1], *ends)
    if is_imputed:
        test, p = "score", proportions.proportions_ztest(*zip(arm, control, strict=True))[1]
    else:
        test, p = "fisher", stats.fisher_exact([[s, n - s] for s, n in (arm, control)]).pvalue
    return {"difference": difference, "p": float(p), "test": test, "adjusted_for": []}


def _adjusted_shares(outcomes: Floats, design: Design, arm: int) -> Record:
    """Compare within faces or within strata, or return nothing if no covariate can be used.

    For strata, the regression's difference is the one with Mantel-Haenszel weights.
    """
    if not (design.is_paired or design.covariates):
        return {}
    fitted = compare_means(outcomes, design)[arm]
    if not (design.is_paired or fitted["adjusted_for"]):
        return {}
    value, *ends = (np.nan if end is None else end for end in fitted["difference"].values())
    found = {"difference": estimate(value, *np.clip(ends, -1, 1)), "p": fitted["p"]}
    found |= {"test": "regression", "adjusted_for": fitted["adjusted_for"]}
    covariates = (design.covariates[name] for name in fitted["adjusted_for"])
    if factors := [values for values in covariates if values.dtype.kind != "f"]:
        strata = np.unique(np.column_stack(factors), axis=0, return_inverse=True)[1].ravel()
        p = _mantel_haenszel(outcomes, design.arm_of == arm, strata)
        return found | {"p": p, "test": "mantel_haenszel"}
    if design.is_paired and not np.ptp(outcomes, axis=0).any():
        table = np.histogram2d(outcomes[0, ::2], outcomes[0, 1::2], [[0, 0.5, 1]] * 2)[0]
        return found | {"p": float(mcnemar(table).pvalue), "test": "mcnemar"}
    return found


def _mantel_haenszel(
    outcomes: Floats, treated: NDArray[np.bool_], strata: Integers
) -> float | None:
    """Test within strata, and pool the statistic's signed root over the imputations."""
    roots = []
    for successes in outcomes.astype(int):
        tables = np.zeros((2, 2, strata.max() + 1))
        np.add.at(tables, (treated.astype(int), successes, strata), 1)
        if not (telling := tables.sum(axis=0).all(axis=0) & tables.sum(axis=1).all(axis=0)).any():
            roots.append(0.0)
            continue
        table = StratifiedTable(tables[..., telling])
        with np.errstate(divide="ignore"):
            roots.append(
                np.sign(table.oddsratio_pooled - 1) * table.test_null_odds().statistic ** 0.5
            )
    return pool(np.array(roots), np.ones(1), np.inf).p
