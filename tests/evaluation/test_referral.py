import numpy as np
import pytest
from sklearn import metrics as sk

from acnegrade.evaluation.intervals import Resampling
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.referral import auc, net_benefit, score_referral
from acnegrade.evaluation.scoring import score_answers


def referral(truth, probabilities):
    answers = {"m": Answers(truth, probabilities, np.full(len(truth), np.nan))}
    return score_referral(
        score_answers(answers, list(map(str, range(len(truth)))), Resampling(200, 0))["m"]
    )


@pytest.mark.parametrize(("grades", "first_severe"), [(2, 1), (3, 1), (4, 2), (5, 3)])
def test_the_figures_agree_with_scikit_learn(grades, first_severe):
    rng = np.random.default_rng(grades)
    truth = rng.integers(grades, size=80)
    votes = rng.integers(1, 4, (80, grades)) + np.eye(grades)[truth]  # with many ties
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    severe, referred = truth >= first_severe, probabilities.argmax(axis=1) >= first_severe
    expected = {
        "sensitivity": sk.recall_score(severe, referred),
        "specificity": sk.recall_score(~severe, ~referred),
        "ppv": sk.precision_score(severe, referred),
        "npv": sk.precision_score(~severe, ~referred),
        "auc": sk.roc_auc_score(severe, probabilities[:, first_severe:].sum(axis=1)),
    }
    found = referral(truth, probabilities)
    assert {name: found[name]["value"] for name in expected} == pytest.approx(expected)
    assert found["missed"] == sk.confusion_matrix(severe, referred)[1, 0]


def test_the_auc_of_hanley_and_mcneils_example():
    """Radiology 1982;143:29. They give an area of 0.893, with a standard error of 0.032."""
    ratings = np.tile(np.arange(5.0), 2).repeat([33, 6, 6, 11, 2, 3, 2, 2, 11, 33])
    found = auc(np.arange(109) >= 58, ratings, list(map(str, range(109))))
    assert found["value"] == pytest.approx(0.893, abs=5e-4)
    assert found["high"] == pytest.approx(0.893 + 1.96 * 0.032, abs=0.015)
    assert 0.79 < found["low"] < 0.893 - 1.96 * 0.032


def test_the_net_benefit_of_vickers_and_elkins_example():
    """Medical Decision Making 2006;26:565: 65 true and 225 false positives of 902, at 10%."""
    severe = np.repeat([True, False, True, False], [65, 225, 22, 590])
    risk = np.where(np.arange(902) < 290, 0.1, 0.09)
    assert net_benefit(severe, risk, np.array([0.1])) == pytest.approx([0.0443], abs=5e-5)


def test_without_severe_photos_there_is_no_sensitivity_or_auc():
    found = referral(np.array([0, 1, 1]), np.eye(4)[[0, 1, 2]])
    assert (found["sensitivity"], found["auc"], found["ppv"]["value"]) == (None, None, 0)
