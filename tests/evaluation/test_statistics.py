import polars as pl
import pytest

from acnegrade.boxes import Boxes
from acnegrade.evaluation.detection import average_precision, count_mae, froc
from acnegrade.evaluation.statistics import score_split
from acnegrade.evaluation.units import Units, by_model
from acnegrade.jobs import StatisticsJob
from acnegrade.scale import Scale

LABELS = {photo: {"grade": 0, "count": 2, "subject": None, "visit": None} for photo in "abcd"}


def rows(model, seed, chances, count=None):
    common = {"model": model, "seed": seed, "count": count, "gate": None, "flags": []}
    return [{"photo": photo, "probabilities": [p, 1 - p], **common} for photo, p in chances.items()]


def evaluated(predictions, *comparisons):
    job = StatisticsJob(
        models=list(dict.fromkeys(row["model"] for row in predictions)),
        scale=Scale(grades=["low", "high"]),
        synthetic=False,
        privileged=[],
        comparisons=comparisons,
        resamples=200,
        seed=0,
    )
    return score_split(Units.from_labels(job, LABELS), by_model(pl.DataFrame(predictions)))


def test_seeds_are_averaged_before_grading_and_also_scored_alone():
    predictions = rows("m", 0, {"a": 0.9, "b": 0.9}) + rows("m", 1, {"a": 0.4, "b": 0.9})
    metrics = evaluated(predictions)["models"]["m"]["metrics"]
    accuracy = metrics["accuracy"]
    assert (accuracy["value"], accuracy["seed_mean"]) == (1, 0.75)
    assert accuracy["seed_sd"] == pytest.approx(0.5 / 2**0.5)
    assert "count_mae" not in metrics


def test_a_models_own_combination_of_its_seeds_is_what_is_scored():
    predictions = rows("m", 0, {"a": 0.1}) + rows("m", 1, {"a": 0.1}) + rows("m", None, {"a": 0.6})
    accuracy = evaluated(predictions)["models"]["m"]["metrics"]["accuracy"]
    assert (accuracy["value"], accuracy["seed_values"]) == (1, [0, 0])


def test_a_photo_that_two_folds_test_counts_once():
    result = evaluated(rows("m", 0, {"a": 0.9, "b": 0.2}, count=3) + rows("m", 0, {"a": 0.7}, 7))
    metrics = result["models"]["m"]["metrics"]
    assert (result["photos"], metrics["accuracy"]["value"]) == (2, 0.5)
    assert metrics["count_mae"]["value"] == (3 + 1) / 2


def test_comparisons_are_paired():
    mixed = {"a": 1, "b": 0, "c": 0, "d": 0}
    predictions = rows("x", 0, mixed) + rows("copy", 0, mixed)
    predictions += rows("best", 0, dict.fromkeys("abcd", 1))
    same, better = evaluated(predictions, ("x", "copy"), ("best", "x"))["comparisons"]
    reach = 1 - 0.025 ** (1 / 4)  # the exact bound on a share of which none of four was seen
    expected = {"value": 0, "low": -reach, "high": reach}
    assert same["differences"]["accuracy"] == pytest.approx(expected)
    assert better["differences"]["accuracy"]["value"] == 0.75
    assert (better["only_first"], better["only_second"]) == (3, 0)
    assert (better["p"], better["p_holm"]) == pytest.approx((0.25, 0.5))


def test_average_precision_by_hand():
    true = Boxes.of([[0, 0, 10, 10, 1], [20, 0, 30, 10, 1], [40, 0, 50, 10, 1]])
    # A hit, a second box on the same lesion, one that overlaps too little, and another hit.
    found = Boxes.of(
        [[0, 0, 10, 9, 0.9], [0, 0, 10, 10, 0.8], [40, 0, 44, 10, 0.7], [21, 0, 30, 10, 0.6]]
    )
    none = Boxes.of([])
    assert average_precision([(found, true)]) == pytest.approx((1 + 2 / 4) / 3)
    assert average_precision([(none, true)]) == 0
    assert average_precision([(found, none)]) is None
    curve = dict(froc([(found, true), (none, none)]))
    assert (curve[0.5], curve[1]) == pytest.approx((1 / 3, 2 / 3))
    assert count_mae([(found, true), (found, none)], confidence=0.75) == (1 + 2) / 2
