import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq

from acnegrade.cohorts.groups import persons_of
from acnegrade.evaluation.bootstrap import Resampling
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.scoring import baseline, score
from acnegrade.store.tables import write_table


def scored(truth, predicted, subjects=None, resamples=20_000):
    answers = Answers.of_grades(np.array(truth), np.array(predicted), 4)
    subjects = list(map(str, range(len(truth)) if subjects is None else subjects))
    return score({"m": answers}, subjects, Resampling(resamples, 0))


def mid_p(right, photos):
    def root(tail):
        def gap(p):
            return stats.binom.sf(right, photos, p) + stats.binom.pmf(right, photos, p) / 2 - tail

        return brentq(gap, 0, 1)

    return root(0.025) if right else 0, root(0.975) if right < photos else 1


def test_the_mid_p_here_is_newcombes():
    """Statistics in Medicine 1998;17:857, Table I."""
    assert mid_p(81, 263) == pytest.approx((0.2544, 0.3658), abs=1e-4)
    assert mid_p(0, 20) == pytest.approx((0, 0.1391), abs=1e-4)


@pytest.mark.parametrize(("right", "photos"), [(81, 263), (0, 20), (1, 29), (3, 3), (1, 1)])
def test_a_share_of_independent_photos_gets_the_mid_p_interval(right, photos):
    [its] = scored([1] * photos, [1] * right + [0] * (photos - right)).values()
    for found in (its.estimates()["accuracy"], its.by_grade()["per_grade"]["recall"][1]):
        assert (found["low"], found["high"]) == pytest.approx(mid_p(right, photos), abs=0.008)


def test_three_subjects_are_too_few_for_anything_but_a_share():
    found = scored([0, 1, 2] * 4, [0, 1, 2] * 4, "abc" * 4)["m"].estimates()
    assert found["kappa"] == {"value": 1, "low": None, "high": None}
    assert found["accuracy"]["low"] == pytest.approx(mid_p(3, 3)[0], abs=0.01)


def test_a_faultless_sample_leaves_room_for_faults():
    found = scored([0, 1, 2, 3] * 3, [0, 1, 2, 3] * 3)["m"].estimates()
    assert all(its["high"] - its["low"] > 0.1 for its in found.values())


@pytest.mark.slow
@pytest.mark.parametrize("subjects", [10, 20, 40])
def test_intervals_cover_93_percent_or_more_with_few_subjects(subjects):
    """Each subject's three photos share a grade and a chance of being right."""
    rng, known, covered = np.random.default_rng(0), {"accuracy": 0.75, "kappa": 0.5}, []
    for _ in range(600):
        truth = rng.integers(4, size=subjects).repeat(3)
        right = rng.random(3 * subjects) < rng.beta(0.3, 0.1, subjects).repeat(3)
        given, owners = np.where(right, truth, 3 - truth), np.arange(subjects).repeat(3)
        found = scored(truth, given, owners, resamples=500)["m"].estimates(known)
        covered.append([found[m]["low"] <= known[m] <= found[m]["high"] for m in known])
    assert all(0.93 <= share <= 0.99 for share in np.mean(covered, axis=0))


def test_the_eces_interval_holds_its_own_value_and_that_of_a_calibrated_model():
    rng, lows = np.random.default_rng(0), []
    for _ in range(40):
        chances = rng.dirichlet(np.ones(4) / 2, 150)
        truth = rng.multinomial(1, chances).argmax(axis=1)
        answers = {"m": Answers(truth, chances, np.full(150, np.nan))}
        ece = score(answers, list(map(str, range(150))), Resampling(300, 0))["m"].estimates()["ece"]
        assert ece["low"] < ece["value"] < ece["high"]
        lows.append(ece["low"])
    assert np.mean(np.array(lows) == 0) >= 0.9


def test_the_eces_interval_excludes_0_for_an_overconfident_model():
    ece = scored([0] * 200, [0, 1] * 100)["m"].estimates()["ece"]
    assert (ece["low"], ece["high"]) == pytest.approx(mid_p(100, 200), abs=0.01)


def test_a_mean_of_many_amounts_gets_students_interval():
    amounts = np.random.default_rng(0).normal(5, 2, 400)
    found = Resampling(20_000, 0).mean(amounts, list(map(str, range(400))))
    expected = stats.ttest_1samp(amounts, 0).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected), abs=0.015)


def test_the_baseline_always_gives_the_commonest_grade():
    found = baseline(scored([1] * 9 + [0] * 6 + [2] * 5, [1] * 2 + [0] * 18))
    assert (found["grade"], found["metrics"]["accuracy"]["value"]) == (1, 0.45)
    assert found["gains"]["m"]["value"] == pytest.approx(0.40 - 0.45)


def test_photos_of_one_face_are_one_person_unless_the_table_says_otherwise(tmp_path):
    subjects = {"a": None, "b": None, "c": None, "d": "7", "e": None, "f": "8"}
    pairs = [("ours", "a", "b"), ("ours", "d", "e"), ("ours", "d", "f"), ("theirs", "a", "c")]
    rows = (
        {"first_cohort": of, "first": a, "second_cohort": of, "second": b, "kind": "same_face"}
        for of, a, b in pairs
    )
    write_table(tmp_path / "pairs.parquet", "duplicates", rows)
    labels = {photo: {"subject": name} for photo, name in subjects.items()}
    persons = list(persons_of("ours", labels, tmp_path / "pairs.parquet").values())
    assert [persons.index(person) for person in persons] == [0, 0, 2, 3, 3, 5]


def test_seven_counts_with_no_error_do_not_show_that_there_is_never_one():
    mean = Resampling(2000, 0).mean([0] * 7, list("abcdefg"))
    assert mean["low"] == mean["value"] == 0 < mean["high"] < 1
