"""How well the model's changes agree with the clinicians'."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import pearsonr
from statsmodels.stats.inter_rater import cohens_kappa

from acnegrade.dtypes import Floats
from acnegrade.evaluation.counts import limits_of_agreement
from acnegrade.longitudinal.estimates import estimate, proportion
from acnegrade.longitudinal.measures import CLINICIAN, measure_kind
from acnegrade.store.records import Record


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
        row["correlation"] = _correlation(first, second)
        row |= dict.fromkeys(["bias", "kappa", "same_success"])
        # Two scores need not have one unit.
        if measure == same and measure_kind(same) != "score" and len(first) > 1:
            row["bias"] = estimate((first - second).mean(), *limits_of_agreement(first, second))
        if measure == same and same in successes:
            alike = np.equal(*_paired(successes[same], successes[theirs]))
            row["kappa"] = _weighted_kappa(first, second)
            row["same_success"] = proportion(alike.sum(), len(alike))
        found.append(row)
    return found


def _paired(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    both = ~np.isnan(first + second)
    return first[both], second[both]


def _correlation(first: Floats, second: Floats) -> Record | None:
    if len(first) < 4 or not (np.ptp(first) and np.ptp(second)):
        return None
    test = pearsonr(first, second)
    return estimate(test.statistic, *test.confidence_interval())


def _weighted_kappa(first: Floats, second: Floats) -> Record | None:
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
