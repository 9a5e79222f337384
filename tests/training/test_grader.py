import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from acnegrade.config.jobs import OrdinalJob
from acnegrade.models.ordinal import fit_ordinal
from acnegrade.training.grader import Candidate, Evidence, Grader, Known, choose
from helpers import HAYASHI, changed

JOB = OrdinalJob(
    model="m",
    fold=0,
    scale=HAYASHI,
    synthetic=True,
    privileged=False,
    thresholds="auto",
    appearance=True,
    prior_smoothing=0.08,
)
FOLDS = np.arange(600) % 4


def cohort(seen):
    """`seen` makes the detector's count from the true one and from the lesions' appearance."""
    rng = np.random.default_rng(0)
    counts, appearance = np.exp(rng.uniform(0, 4.5, 600)).round(), rng.normal(size=(600, 6))
    grades = np.digitize(counts, [5.5, 20.5, 50.5])
    return Known(Evidence(seen(counts, appearance), appearance), grades, counts)


def test_on_two_grades_it_is_logistic_regression():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(500, 3))
    features = (features - features.mean(0)) / features.std(0)
    grades = (features @ [1, -2, 0] + rng.logistic(size=500) > 0.5).astype(int)
    ours = fit_ordinal(features, grades, 2, np.full(3, 20.0)).probabilities(features)
    theirs = LogisticRegression(C=1 / 20, tol=1e-8).fit(features, grades).predict_proba(features)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_it_recovers_the_thresholds_that_made_the_grades():
    rng = np.random.default_rng(0)
    features = rng.normal(5, 2, (20_000, 1))
    grades = np.digitize(1.5 * features[:, 0] + rng.logistic(size=20_000), [4, 7, 12])
    model = fit_ordinal(features, grades, 4, np.zeros(1))
    np.testing.assert_allclose([*model.weights, *model.thresholds], [1.5, 4, 7, 12], rtol=0.03)


@pytest.mark.parametrize("grades", [[0, 0, 3, 3], [1, 1, 1, 1]])
def test_absent_grades_give_finite_probabilities(grades):
    features = np.array([[0.0], [1], [2], [3]])
    found = fit_ordinal(features, np.array(grades), 4, np.full(1, 0.01)).probabilities(features)
    assert found.argmax(axis=1).tolist() == grades
    np.testing.assert_allclose(found.sum(axis=1), 1)


def test_a_detector_that_counts_right_keeps_the_scales_thresholds():
    assert choose(JOB, cohort(lambda counts, _: counts), FOLDS)[0] == Candidate("fixed")


def test_one_that_sees_half_gets_refitted_thresholds_and_counts_unless_they_are_fixed():
    known = cohort(lambda counts, _: counts / 2)
    winner, _ = choose(JOB, known, FOLDS)
    assert winner == Candidate("refitted", None, refit_counts=True)
    probabilities, counts = Grader.fit(JOB, winner, known).grade(Evidence(np.array([5.0]), None))
    assert (probabilities.argmax(), counts[0]) == (1, 10)
    assert choose(changed(JOB, thresholds="fixed"), known, FOLDS)[0] == Candidate("fixed")


def test_appearance_is_used_where_it_helps_and_is_allowed():
    known = cohort(lambda counts, appearance: counts * np.exp(appearance[:, 0] / 2))
    assert choose(JOB, known, FOLDS)[0].penalty is not None
    assert choose(changed(JOB, appearance=False), known, FOLDS)[0].penalty is None
