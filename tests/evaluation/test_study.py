"""Visits, subgroups, raters and criterion adaptation."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import cohen_kappa_score

from acnegrade.boxes import Boxes
from acnegrade.evaluation.counts import (
    diagnose_lesions,
    icc,
    limits_of_agreement,
    score_counts,
    score_typed_counts,
)
from acnegrade.evaluation.criterion import adapt_to_models, adapt_to_raters, cross_val_probabilities
from acnegrade.evaluation.raters import study_raters
from acnegrade.evaluation.units import Units
from acnegrade.jobs import StatisticsJob, Transfer
from acnegrade.store.tables import typed_counts_cell
from helpers import DEFAULTS, HAYASHI


def job(**changes):
    plain = {
        "models": ["m"],
        "scale": HAYASHI,
        "synthetic": False,
        "privileged": [],
        "comparisons": [],
    }
    return StatisticsJob(**{**plain, "resamples": 200, "seed": 0, **changes})


def label(grade, **changes):
    empty = dict.fromkeys(["subject", "visit", "view", "count", "rater_grades", "columns"])
    return {**empty, "grade": grade, **changes}


def rows(grades, **columns):
    probabilities = np.eye(4)[list(grades.values())].tolist()
    plain = {"photo": list(grades), "model": "m", "seed": 0, "probabilities": probabilities}
    return pl.DataFrame({**plain, "count": None, **columns})


def lesions(types):
    return Boxes.of([(0, 0, 1, 1, 1)] * len(types), types)


@pytest.mark.parametrize(
    ("combine", "expected"), [("mean", 0), ("highest", 1), ("summed_count", 2)]
)
def test_a_visits_views_are_combined(combine, expected):
    labels = {p: label(int(p == "b"), subject="s", visit=str(p == "d"), count=5) for p in "abcd"}
    units = Units.from_labels(job(unit="visit", combine=combine, counting=["m"]), labels)
    answers = units.answers(rows({"a": 0, "b": 0, "c": 1, "d": 0}, count=[4, 4, 15, 1]))
    assert (answers.truth.tolist(), answers.predicted.tolist()) == ([1, 0], [expected, 0])
    assert answers.count_error.tolist() == [8, 4]


def test_a_summed_count_does_not_replace_the_answer_of_a_model_that_sees_more():
    labels = {photo: label(3, subject="s") for photo in "ab"}
    units = Units.from_labels(job(unit="visit", combine="summed_count"), labels)
    assert units.answers(rows({"a": 3, "b": 3}, count=[2, 2])).predicted == [3]


def test_the_icc_is_shrout_and_fleisss():
    ratings = np.array(
        [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    )
    found = icc(ratings.astype(float), list("abcdef"))
    assert found["value"] == pytest.approx(0.29, abs=0.005)
    assert limits_of_agreement(np.array([1.0, 3, 5]), np.zeros(3)) == pytest.approx(
        (3 - 3.92, 3 + 3.92)
    )


def test_the_model_stands_beside_each_rater_on_that_raters_photos():
    rng = np.random.default_rng(0)
    truth, first, second, model = rng.integers(4, size=(4, 40))
    labels = {
        f"{n:02d}": label(truth[n], rater_grades=[("x", first[n])] + [("y", second[n])] * (n < 25))
        for n in range(40)
    }
    tested = Units.from_labels(job(), labels).select(list(labels)[10:])
    study = study_raters(tested, {"m": rows(dict(zip(labels, model, strict=True)))}, {})
    [pair], beside = study["grade_pairs"], study["beside"][1]
    kappa = cohen_kappa_score(first[:25], second[:25], weights="quadratic")
    assert (pair["units"], pair["kappa"]["value"]) == pytest.approx((25, kappa))
    gap = np.mean(model[10:25] == truth[10:25]) - np.mean(second[10:25] == truth[10:25])
    assert (beside["units"], beside["differences"]["accuracy"]["value"]) == pytest.approx((15, gap))


def test_raters_counts_are_compared_on_the_photos_that_all_boxed():
    labels = {photo: label(grade) for photo, grade in {"a": 0, "b": 1, "c": 1}.items()}
    counts = {"x": {"a": 2, "b": 9, "c": 0}, "y": {"a": 7, "b": 10}}
    boxes = {r: {p: lesions([None] * n) for p, n in its.items()} for r, its in counts.items()}
    study = study_raters(
        Units.from_labels(job(), labels), {"m": rows(dict.fromkeys("abc", 1))}, boxes
    )
    assert (study["counts"]["photos"], study["counts"]["pairs"][0]["bias"]["value"]) == (2, -3)
    accuracy = {name: its["accuracy"]["value"] for name, its in study["oracles"]["models"].items()}
    assert accuracy == {"m": 0.5, "count rule [x]": 1, "count rule [y]": 0.5}
    assert study["oracles"]["privileged"] == ["count rule [x]", "count rule [y]"]


def test_lesion_types_explain_grades_that_the_count_does_not():
    labels = {str(n): label(n % 4) for n in range(40)}
    kinds = {
        p: ["nodule"] * 3 * row["grade"] + ["comedone"] * (12 - 3 * row["grade"])
        for p, row in labels.items()
    }
    boxes = {"x": {photo: lesions(its) for photo, its in kinds.items()}}
    source = Transfer(cohort="home", scale=HAYASHI, mapping=[0, 1, 2, 3])
    units = Units.from_labels(job(scale=DEFAULTS.scales["pillsbury"], source=source), labels)
    accuracy = {
        n: its["accuracy"]["value"] for n, its in adapt_to_raters(units, boxes)[0]["rules"].items()
    }
    assert (accuracy["locked"], accuracy["types"]) == (0.25, 1)
    assert accuracy["burden"] <= 0.5


def test_a_models_typed_counts_adapt_the_criterion_with_no_boxes():
    grades = {str(n): n % 4 for n in range(40)}
    labels = {photo: label(grade) for photo, grade in grades.items()}
    typed = [typed_counts_cell({"nodule": 3 * g, "comedone": 12 - 3 * g}) for g in grades.values()]
    units = Units.from_labels(job(scale=DEFAULTS.scales["pillsbury"]), labels)
    models = {"m": rows(grades, typed_counts=typed), "untyped": rows(grades)}
    [adapted] = adapt_to_models(units, models)
    assert adapted["rules"]["types"]["accuracy"]["value"] == 1
    assert adapted["rules"]["burden"]["accuracy"]["value"] <= 0.5


def test_each_type_is_scored_on_the_photos_that_have_the_raters_count_of_it():
    true = {"a": {"x": 1, "y": 5}, "b": {"x": 3}, "c": {"x": 8}, "d": {}}
    labels = {photo: label(0, typed_counts=typed_counts_cell(its)) for photo, its in true.items()}
    found = [typed_counts_cell({"x": x, "y": 4, "z": 1}) for x in (2, 2, 11, 50)]
    predicted = rows(dict.fromkeys(labels, 0), typed_counts=found)
    errors = score_typed_counts(Units.from_labels(job(), labels), predicted)
    assert {name: its["units"] for name, its in errors.items()} == {"x": 3, "y": 1}
    figures = [errors["x"][name]["value"] for name in ("mae", "bias", "icc")]
    # The mean squares are 38 for photos, 1.5 for raters and 2 for error.
    assert figures == pytest.approx([5 / 3, 1, (38 - 2) / (38 + 2 + 2 * (1.5 - 2) / 3)])
    assert errors["x"]["limits"] == pytest.approx((1 - 1.96 * 2, 1 + 1.96 * 2))


def test_a_subjects_own_grades_do_not_reach_its_cross_validated_answer():
    features, subjects = np.arange(8.0)[:, None], ["a"] * 4 + ["b"] * 4
    grades, swapped = np.array([0, 0, 1, 1, 0, 1, 0, 1]), np.array([1, 1, 0, 0, 0, 1, 0, 1])
    ours, theirs = (
        cross_val_probabilities(features, its, subjects, 2) for its in (grades, swapped)
    )
    np.testing.assert_array_equal(ours[:4], theirs[:4])
    assert not np.allclose(ours[4:], theirs[4:])


def test_counts_are_compared_by_true_grade():
    labels = {"a": label(0, count=2), "b": label(3, count=60), "c": label(3, count=54)}
    labels["uncounted"] = label(3)
    predictions = rows(dict.fromkeys(labels, 0), count=[3, 50, 48, 9])
    found = score_counts(Units.from_labels(job(), labels), predictions)
    assert (found["bias"]["value"], found["points"]) == (-5, [[2, 3], [60, 50], [54, 48]])
    too_few = {"value": -8, "low": None, "high": None}
    assert found["by_grade"][3] == {"units": 2, "true_mean": 57, "bias": too_few}


def test_the_diagnostics_by_hand():
    labels = {"a": label(0), "b": label(2)}
    columns = {"count": [3, 30], "gate": [0.2, 0.8], "correction": [1, 2], "lesion_size": [None, 9]}
    units = Units.from_labels(job(max_lesions={"m": 16}), labels)
    found = diagnose_lesions(units, "m", rows({"a": 0, "b": 1}, **columns))
    assert found.pop("gate_points") == [[0, 3, 0.2], [2, 30, 0.8]]
    assert found == {
        "lesion_size": 9,
        "boxes_per_view": 16.5,
        "over_max_lesions": 0.5,
        "agrees_with_count_rule": 0.5,
        "correction": 1.5,
        "gate": 0.5,
        "gate_by_grade": [0.2, None, 0.8, None],
    }
