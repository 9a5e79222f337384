"""The grade as a test for one decision: whether acne is severe enough to need a clinician."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acnegrade.dtypes import Floats
from acnegrade.evaluation.bootstrap import Estimate, Resampling, estimate
from acnegrade.evaluation.scoring import Scored
from acnegrade.scale import first_severe
from acnegrade.store.records import Record

THRESHOLDS = np.arange(1, 19) / 20
SHARES = ("sensitivity", "specificity", "ppv", "npv")

Flags = NDArray[np.bool_]


def score_referral(scored: Scored) -> Record:
    """The AUC and the decision curve go by the probability of the severe grades."""
    answers, first = scored.answers, first_severe(scored.answers.grades)
    severe, risk = answers.truth >= first, answers.probabilities[:, first:].sum(axis=1)
    return {
        **referral_by_grade(scored),
        "auc": auc(severe, risk, scored.subjects, scored.resampling),
        "net_benefit": np.column_stack([THRESHOLDS, net_benefit(severe, risk)]).tolist(),
    }


def referral_by_grade(scored: Scored) -> Record:
    """A grader refers where its grade is severe."""
    answers, first = scored.answers, first_severe(scored.answers.grades)
    severe, referred = answers.truth >= first, answers.predicted >= first
    return referral_shares(severe, referred, scored.subjects, scored.resampling)


def referral_shares(
    severe: Flags, referred: Flags, subjects: Sequence[str], resampling: Resampling
) -> Record:
    wholes = np.column_stack([severe, ~severe, referred, ~referred]).astype(float)
    shares = resampling.shares(wholes * (severe == referred)[:, None], wholes, subjects)
    return {
        "severe": int(severe.sum()),
        "missed": int((severe & ~referred).sum()),
        **dict(zip(SHARES, map(estimate, shares.T), strict=True)),
    }


def auc(
    severe: Flags, risk: Floats, subjects: Sequence[str], resampling: Resampling
) -> Estimate | None:
    """It is the mean of DeLong's placements in either class: the share of the other class that a
    unit is rightly ranked against. A resample moves it as far as it moves both means, and the two
    share one imagined subject."""
    if severe.all() or not severe.any():
        return None
    placed = np.where(severe, _below(risk, risk[~severe]), 1 - _below(risk, risk[severe]))
    classes = np.column_stack([severe, ~severe]).astype(float)
    means = resampling.shares(classes * placed[:, None], classes, subjects, imagined=0.5)
    return estimate((means.sum(axis=1) - means[0, 0]).clip(0, 1), len(set(subjects)))


def _below(values: Floats, others: Floats) -> Floats:
    """The share of the others that lie below each value. A tie counts half."""
    ranked = np.sort(others)
    places = ranked.searchsorted(values, "left") + ranked.searchsorted(values, "right")
    return np.asarray(places / (2 * len(ranked)))


def net_benefit(severe: Flags, risk: Floats, thresholds: Floats = THRESHOLDS) -> Floats:
    """Vickers and Elkin's, of referring at each threshold or above: right referrals per unit, less
    the needless ones, each weighed by the threshold's odds."""
    worth = np.where(severe[:, None], 1, -thresholds / (1 - thresholds))
    return np.asarray((worth * (risk[:, None] >= thresholds)).mean(axis=0))
