"""The grade as a test for one decision: whether acne is severe enough to need a clinician."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acnegrade.dtypes import Floats
from acnegrade.evaluation.intervals import (
    LOGIT,
    Estimate,
    Jackknife,
    balancing_weights,
    by_subject,
    estimate_share,
    leave_one_out,
)
from acnegrade.evaluation.metrics import ratio
from acnegrade.evaluation.scoring import Scores
from acnegrade.scale import first_severe
from acnegrade.store.records import Record

THRESHOLDS = np.arange(1, 19) / 20

Flags = NDArray[np.bool_]


def score_referral(scored: Scores) -> Record:
    """Score referral by the grade, and by the probability of the severe grades."""
    answers, first = scored.answers, first_severe(scored.answers.grades)
    severe, risk = answers.truth >= first, answers.probabilities[:, first:].sum(axis=1)
    return {
        **referral_by_grade(scored),
        "auc": auc(severe, risk, scored.subjects),
        "net_benefit": np.column_stack([THRESHOLDS, net_benefit(severe, risk)]).tolist(),
    }


def referral_by_grade(scored: Scores) -> Record:
    """Score a grader who refers where its grade is severe."""
    answers, first = scored.answers, first_severe(scored.answers.grades)
    severe, referred = answers.truth >= first, answers.predicted >= first
    return referral_shares(severe, referred, scored.subjects)


def referral_shares(severe: Flags, referred: Flags, subjects: Sequence[str]) -> Record:
    wholes = {"sensitivity": severe, "specificity": ~severe, "ppv": referred, "npv": ~referred}
    return {
        "severe": int(severe.sum()),
        "missed": int((severe & ~referred).sum()),
        **{n: estimate_share(severe == referred, among, subjects) for n, among in wholes.items()},
    }


def auc(severe: Flags, risk: Floats, subjects: Sequence[str]) -> Estimate | None:
    """Return the share of the pairs of a severe and another unit that the risk puts in order."""
    if severe.all() or not severe.any():
        return None
    # Leaving out a subject takes away every pair that has one of their units. Ranked apart from
    # other subjects' units, they give the pairs that have two, which must be taken away only once.
    owners, ranks = (np.unique(column, return_inverse=True)[1] for column in (subjects, risk))
    start = (owners * len(ranks)).astype(float)
    apart = start + ranks
    within = _below(apart, apart[~severe]) - _below(start - 0.5, apart[~severe])
    in_order = np.where(severe, _below(risk, risk[~severe]), _below(-risk, -risk[severe]))
    total, removed = in_order[severe].sum(), by_subject(in_order - severe * within, subjects)
    pairs = leave_one_out(by_subject(np.column_stack([severe, ~severe]), subjects)).prod(axis=1)
    values = ratio(total - np.append(0, removed), pairs, undefined=np.nan)
    weights = by_subject(balancing_weights(severe.astype(int)), subjects)
    return Jackknife(values, weights).student(LOGIT)


def _below(values: Floats, others: Floats) -> Floats:
    """Count the others that lie below each value. A tie counts half."""
    ranked = np.sort(others)
    places = ranked.searchsorted(values, "left") + ranked.searchsorted(values, "right")
    return np.asarray(places / 2)


def net_benefit(severe: Flags, risk: Floats, thresholds: Floats = THRESHOLDS) -> Floats:
    """Return Vickers and Elkin's net benefit of referring at each threshold or above: right
    referrals per unit, less the needless ones, each weighed by the threshold's odds."""
    worth = np.where(severe[:, None], 1, -thresholds / (1 - thresholds))
    return np.asarray((worth * (risk[:, None] >= thresholds)).mean(axis=0))
