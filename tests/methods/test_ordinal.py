import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from acnegrade.methods.ordinal.model import Candidate, CountGrader, GraderData, choose_candidate
from acnegrade.odds import fit_ordinal
from helpers import HAYASHI

UNFITTED = CountGrader(HAYASHI, 0.08)
FOLDS = np.arange(600) % 4


def cohort(seen):
    """Its detector sees this share of the lesions."""
    counts = np.exp(np.random.default_rng(0).uniform(0, 4.5, 600)).round()
    return GraderData(seen * counts, seen * counts, np.digitize(counts, [5.5, 20.5, 50.5]), counts)


def test_on_two_grades_it_is_logistic_regression():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(500, 3))
    features = (features - features.mean(0)) / features.std(0)
    grades = (features @ [1, 2, 0.5] + rng.logistic(size=500) > 0.5).astype(int)
    ours = fit_ordinal(features, grades, 2).probabilities(features)
    theirs = LogisticRegression(C=100, tol=1e-8).fit(features, grades).predict_proba(features)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_it_recovers_the_thresholds_that_made_the_grades():
    rng = np.random.default_rng(0)
    features = rng.normal(5, 2, (20_000, 1))
    grades = np.digitize(1.5 * features[:, 0] + rng.logistic(size=20_000), [4, 7, 12])
    model = fit_ordinal(features, grades, 4)
    np.testing.assert_allclose([*model.weights, *model.thresholds], [1.5, 4, 7, 12], rtol=0.03)


@pytest.mark.parametrize("grades", [[0, 0, 3, 3], [1, 1, 1, 1]])
def test_absent_grades_give_finite_probabilities(grades):
    features = np.array([[0.0], [1], [2], [3]])
    found = fit_ordinal(features, np.array(grades), 4).probabilities(features)
    assert found.argmax(axis=1).tolist() == grades
    np.testing.assert_allclose(found.sum(axis=1), 1)


def test_more_lesions_never_lower_the_grade():
    assert fit_ordinal(np.arange(4.0)[:, None], np.array([3, 2, 1, 0]), 4).weights[0] == 0


def test_nothing_is_refitted_on_an_absent_grade_or_a_few_counts():
    known = cohort(0.5)
    mild = known.grade < 2
    assert choose_candidate(UNFITTED, "auto", known.subset(mild), FOLDS[mild])[0] == Candidate(
        False, False
    )
    few = known._replace(true_count=np.where(np.arange(600) < 9, known.true_count, np.nan))
    assert choose_candidate(UNFITTED, "auto", few, FOLDS)[0] == Candidate(
        refit_thresholds=True, refit_counts=False
    )


def test_refitted_counts_go_on_past_those_that_were_seen():
    grader = UNFITTED.fit(Candidate(True, True), cohort(0.5))
    assert grader.grade(np.array([0.0, 100]))[1].tolist() == [0, 200]


def test_counts_follow_the_map_although_raters_bunch_theirs_above_the_limits():
    known = cohort(1)
    bunched = np.where((known.true_count > 42) & (known.true_count < 73), 55, known.true_count)
    grader = UNFITTED.fit(Candidate(True, True), known._replace(true_count=bunched))
    sums = np.array([0, 0.3, 43, 72, 720])
    factor = bunched.sum() / known.soft_count.sum()
    np.testing.assert_allclose(grader.count(sums), factor * sums, atol=0.5)


def test_a_released_graders_staircase_becomes_a_line_and_its_grades_stay():
    ordinal = {"weights": [5.0], "thresholds": [9.0, 15.0, 19.0]}
    staircase = {"soft_counts": [1.0, 10, 32, 43, 72], "counts": [2.0, 12, 52, 54, 56]}
    sums = np.array([0.0, 43, 72, 300])
    probabilities, counts = UNFITTED.with_parts(ordinal | staircase).grade(sums)
    assert counts.tolist() == [0, 48, 80, 334]  # 176 lesions for 158 on the maps
    np.testing.assert_array_equal(probabilities, UNFITTED.with_parts(ordinal).grade(sums)[0])


def test_a_detector_that_counts_right_keeps_the_scales_thresholds():
    assert choose_candidate(UNFITTED, "auto", cohort(1), FOLDS)[0] == Candidate(False, False)


def test_one_that_sees_half_gets_refitted_thresholds_and_counts_unless_they_are_fixed():
    known = cohort(0.5)
    winner, _ = choose_candidate(UNFITTED, "auto", known, FOLDS)
    assert winner == Candidate(refit_thresholds=True, refit_counts=True)
    stored = UNFITTED.fit(winner, known).parts()
    probabilities, counts = UNFITTED.with_parts(stored).grade(np.array([5.0]))
    assert (probabilities.argmax(), counts[0]) == (1, 10)
    assert choose_candidate(UNFITTED, "fixed", known, FOLDS)[0] == Candidate(False, False)


def test_a_composition_that_tells_nothing_is_not_taken_up_by_chance():
    taken = 0
    for seed in range(10):
        rng, known = np.random.default_rng(seed), cohort(1).subset(np.arange(80))
        sums = known.pooled * rng.lognormal(0, 0.3, 80)
        known = known._replace(pooled=sums, by_type=sums[:, None] * rng.dirichlet([2, 2], 80))
        taken += choose_candidate(UNFITTED, "auto", known, FOLDS[:80])[0].composition
    assert taken <= 1
