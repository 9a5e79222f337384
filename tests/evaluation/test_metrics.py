import numpy as np
import pytest
from sklearn import metrics as sk

from acnegrade.evaluation.metrics import (
    Answers,
    compute_metrics,
    confusion_from_sums,
    grade_metrics,
    per_grade_scores,
    tally_answers,
)
from acnegrade.evaluation.statistics import seed_spread


def generated(seed, photos=None):
    rng = np.random.default_rng(seed)
    grades, photos = rng.integers(3, 6), photos or rng.integers(4, 60)
    truth = rng.choice(grades, photos, p=rng.dirichlet(np.ones(grades)))
    scores = rng.dirichlet(np.ones(grades), photos) + 0.3 * np.eye(grades)[truth]
    errors = np.where(np.arange(photos) % 3 == 1, np.nan, rng.integers(9, size=photos))
    return Answers(truth, scores / 1.3, errors)


def test_the_published_values():
    first = np.array([[89, 9, 1, 0], [9, 113, 9, 0], [0, 3, 30, 3], [0, 0, 3, 23]], float)
    expected = {
        "accuracy": 255 / 292,
        "balanced_accuracy": 0.869884,
        "macro_f1": 0.857619,
        "kappa": 0.917317,
        "grade_mae": 38 / 292,
    }
    assert grade_metrics(first) == pytest.approx(expected, abs=5e-7)
    second = grade_metrics(np.array([[103, 0, 0, 0], [5, 119, 3, 0], [0, 1, 35, 0], [0, 0, 2, 24]]))
    assert (second["macro_f1"], second["kappa"]) == pytest.approx((0.9552, 0.9773), abs=5e-5)
    spread = seed_spread(np.array([281, 281, 278]) / 2.92)
    assert (spread["seed_mean"], spread["seed_sd"]) == pytest.approx((95.89, 0.59), abs=5e-3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(30))
def test_metrics_agree_with_scikit_learn(seed):
    answers = generated(seed)
    truth, probabilities, labels = answers.truth, answers.probabilities, range(answers.grades)
    predicted, confidence = probabilities.argmax(1), probabilities.max(1)
    bins = np.digitize(confidence, np.linspace(0, 1, 11), right=True)
    sums = tally_answers(answers).sum(0)
    assert compute_metrics(sums, answers.grades) == pytest.approx(
        {
            "accuracy": sk.accuracy_score(truth, predicted),
            "balanced_accuracy": sk.balanced_accuracy_score(truth, predicted),
            "macro_f1": sk.f1_score(truth, predicted, average="macro"),
            "kappa": sk.cohen_kappa_score(truth, predicted, labels=labels, weights="quadratic"),
            "grade_mae": sk.mean_absolute_error(truth, predicted),
            "nll": sk.log_loss(truth, probabilities, labels=labels),
            "brier": sum(sk.brier_score_loss(truth == k, probabilities[:, k]) for k in labels),
            "ece": sum(
                np.mean(bins == b)
                * abs(np.mean((truth == predicted)[bins == b]) - confidence[bins == b].mean())
                for b in set(bins)
            ),
            "count_mae": np.nanmean(answers.count_error),
        }
    )
    expected = sk.precision_recall_fscore_support(truth, predicted, labels=labels, zero_division=0)
    found = per_grade_scores(confusion_from_sums(sums, answers.grades))
    np.testing.assert_allclose([found["precision"], found["recall"], found["f1"]], expected[:3])


def test_one_grade_throughout_gives_no_nan():
    answers = Answers(np.zeros(3, int), np.eye(4)[[0, 0, 0]], np.zeros(3))
    values = compute_metrics(tally_answers(answers).sum(0), 4)
    assert np.isfinite(list(values.values())).all()
    assert values["kappa"] == 1
