import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics as sk

from acnegrade.cohorts.groups import person_by_photo
from acnegrade.evaluation.intervals import LOG, Resampling, estimate_mean, estimate_share
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.referral import auc
from acnegrade.evaluation.scoring import compare_pairs, score_answers, score_baseline

RESAMPLING = Resampling(2000, 0)


def scored(truth, predicted, subjects=None, **others):
    answers = {
        name: Answers.from_grades(np.array(truth), np.array(given), 4)
        for name, given in {"m": predicted, **others}.items()
    }
    subjects = list(map(str, range(len(truth)) if subjects is None else subjects))
    return score_answers(answers, subjects, RESAMPLING)


def ends(estimate):
    return estimate["low"], estimate["high"]


def study(rng, subjects, photos=(1, 1, 2, 3, 8)):
    """A subject's photos share a grade, and each model's chance of being right on them."""
    owners = np.arange(subjects).repeat(rng.choice(photos, subjects))
    truth = rng.integers(4, size=subjects)[owners]
    right = rng.random((2, len(owners))) < rng.beta(0.3, 0.1, (2, subjects))[:, owners]
    return owners, truth, *np.where(right, truth, 3 - truth)


def jackknife_error(figure, owners, *columns):
    without = [figure(*(c[owners != n] for c in columns)) for n in np.unique(owners)]
    return np.sqrt((len(without) - 1) * np.mean((np.array(without) - figure(*columns)) ** 2))


@pytest.mark.parametrize(("right", "photos"), [(81, 263), (0, 20), (1, 29), (3, 3), (1, 1)])
def test_a_share_of_independent_photos_gets_clopper_and_pearsons_interval(right, photos):
    model = scored([1] * photos, [1] * right + [0] * (photos - right))["m"]
    for found in (model.estimates()["accuracy"], model.by_grade()["per_grade"]["recall"][1]):
        assert ends(found) == pytest.approx(tuple(stats.binomtest(right, photos).proportion_ci()))


def test_a_share_of_related_photos_agrees_with_r():
    """survey::svyciprop(method="beta"), on a design of type JK1 with mse=TRUE."""
    photos, right = [1, 1, 2, 2, 3, 3, 4, 6, 9, 15], [1, 0, 2, 1, 3, 0, 4, 5, 9, 6]
    hits = np.concatenate([np.arange(n) < k for n, k in zip(photos, right, strict=True)])
    found = estimate_share(hits, True, np.arange(10).repeat(photos))
    assert ends(found) == pytest.approx((0.25102723, 0.95096287))


@pytest.mark.parametrize(
    ("only_first", "only_second", "photos", "expected"),
    [
        (11, 1, 31, (0.077447, 0.528125)),
        (5, 0, 100, (-0.002228, 0.112834)),
        (6, 0, 10, (0.039732, 0.878455)),
        (34, 15, 100, (0.043734, 0.327498)),
        (1, 40, 100, (-0.495678, -0.267519)),
        (0, 0, 20, (-0.168434, 0.168434)),
        (20, 0, 20, (0.620905, 1)),
        (0, 3, 3, (-1, 0.41518)),
    ],
)
def test_a_difference_in_accuracy_agrees_with_r(only_first, only_second, photos, expected):
    """exact2x2::mcnemarExactDP."""
    sizes = [only_first, only_second, photos - only_first - only_second]
    scores = scored([0] * photos, np.repeat([0, 1, 0], sizes), rival=np.repeat([1, 0, 0], sizes))
    [pair] = compare_pairs(scores, [("m", "rival")])
    assert ends(pair["differences"]["accuracy"]) == pytest.approx(expected, abs=1e-4)
    assert pair["p"] == pair["p_bootstrap"]


def test_a_difference_leaves_out_0_exactly_where_its_p_is_small():
    rng, verdicts = np.random.default_rng(0), []
    for subjects in rng.integers(1, 40, 200):
        owners, truth, first, second = study(rng, subjects, (1,) if subjects % 2 else (1, 2, 9))
        first = np.where(rng.random(len(truth)) < 0.8, truth, first)
        [pair] = compare_pairs(scored(truth, first, owners, rival=second), [("m", "rival")])
        found = pair["differences"]["accuracy"]
        assert -1 <= found["low"] <= found["value"] <= found["high"] <= 1
        assert (found["low"] > 0 or found["high"] < 0) == (pair["p_bootstrap"] < 0.05)
        verdicts.append(pair["p_bootstrap"] < 0.05)
    assert 20 < sum(verdicts) < 180


def test_one_subject_with_many_photos_does_not_make_a_difference():
    owners = [0] * 15 + list(range(1, 100))
    scores = scored([0] * 114, [0] * 114, owners, rival=[1] * 15 + [0] * 99)
    [pair] = compare_pairs(scores, [("m", "rival")])
    assert pair["p"] < 0.001
    assert pair["p_bootstrap"] > 0.5


def test_kappa_has_the_jackknifes_t_interval_on_fishers_z():
    def kappa(truth, given):
        return sk.cohen_kappa_score(truth, given, weights="quadratic", labels=range(4))

    owners, truth, given, _ = study(np.random.default_rng(0), 25)
    value, error = kappa(truth, given), jackknife_error(kappa, owners, truth, given)
    freedom = len(owners) ** 2 / (np.bincount(owners) ** 2).sum() - 1
    expected = np.tanh(stats.t.interval(0.95, freedom, np.arctanh(value), error / (1 - value**2)))
    assert ends(scored(truth, given, owners)["m"].estimates()["kappa"]) == pytest.approx(expected)


def test_the_auc_has_the_jackknifes_t_interval_on_the_logit():
    rng = np.random.default_rng(0)
    owners = rng.permutation(study(rng, 25)[0])
    severe = rng.random(len(owners)) < 0.4
    risk = rng.integers(4, size=len(owners)) + 1.0 * severe  # with many ties
    value = sk.roc_auc_score(severe, risk)
    error = jackknife_error(sk.roc_auc_score, owners, severe, risk) / (value * (1 - value))
    weights = np.bincount(owners, np.where(severe, 1 / severe.sum(), 1 / (~severe).sum()))
    expected = expit(stats.t.interval(0.95, 4 / (weights**2).sum() - 1, logit(value), error))
    assert ends(auc(severe, risk, owners)) == pytest.approx(expected)


def test_balanced_accuracy_is_no_surer_than_its_rare_grade_allows():
    """Recalls from 45 and 5 photos make a mean as precise as 4 / (1/45 + 1/5) = 18 photos would."""
    found = scored([0] * 45 + [1] * 5, [0] * 40 + [1] * 10)["m"].estimates()["balanced_accuracy"]
    level = 2 * stats.norm.cdf(stats.t.ppf(0.975, 49)) - 1
    expected = stats.binomtest(17, 18).proportion_ci(level, "wilson")
    assert (found["value"], *ends(found)) == pytest.approx((17 / 18, *expected))


def test_114_subjects_with_no_large_error_get_about_the_plain_bootstraps_intervals():
    rng = np.random.default_rng(0)
    truth = rng.choice(4, 114, p=[0.34, 0.44, 0.12, 0.1])
    given = (truth + rng.choice([-1, 0, 1], 114, p=[0.1, 0.8, 0.1])).clip(0, 3)

    def kappa(truth, given, axis):
        spread = truth.var(axis) + given.var(axis) + (truth.mean(axis) - given.mean(axis)) ** 2
        return 1 - ((truth - given) ** 2).mean(axis) / spread

    plain = stats.bootstrap((truth, given), kappa, paired=True, method="percentile", random_state=0)
    found = scored(truth, given)["m"].estimates()["kappa"]
    assert ends(found) == pytest.approx(tuple(plain.confidence_interval), abs=0.008)


def test_copies_of_each_photo_do_not_narrow_an_interval():
    owners, truth, given, _ = study(np.random.default_rng(0), 60, (1,))
    once = scored(truth, given, owners)["m"].estimates()
    thrice = scored(*(np.tile(column, 3) for column in (truth, given, owners)))["m"].estimates()
    for name, estimate in once.items():
        assert ends(thrice[name]) == pytest.approx(ends(estimate), abs=0.01)


def test_three_subjects_are_too_few_for_anything_but_a_share():
    found = scored([0, 1, 2] * 4, [0, 1, 2] * 3 + [1, 1, 2], "abc" * 4)["m"].estimates()
    assert [name for name in found if found[name]["low"] is not None] == ["accuracy"]


def test_a_faultless_sample_gets_room_for_faults_or_no_interval():
    found = scored([0, 1, 2, 3] * 6, [0, 1, 2, 3] * 6, np.arange(24) // 2)["m"].estimates()
    assert ends(found["accuracy"]) == pytest.approx((0.025 ** (1 / 12), 1))
    assert found["balanced_accuracy"]["low"] == found["macro_f1"]["low"] < 0.75
    assert ends(found["kappa"]) == ends(found["grade_mae"]) == (None, None)
    assert estimate_mean([2] * 7, list("abcdefg")) == {"value": 2, "low": None, "high": None}


@pytest.mark.filterwarnings("error")
def test_no_small_table_gives_an_interval_that_is_empty_or_misses_its_value():
    rng = np.random.default_rng(0)
    for photos in rng.integers(1, 25, 150):
        truth, given, rival = rng.integers(rng.integers(1, 5, (3, 1)), size=(3, photos))
        owners = rng.geometric(rng.uniform(0.05, 0.9), photos)
        first, second = scored(truth, given, owners, rival=rival).values()
        found = [*first.estimates().values(), auc(truth > 1, 1.0 * given, owners)]
        found += [first.minus(second, name) for name in ("accuracy", "kappa", "macro_f1")]
        found += [share for shares in first.by_grade()["per_grade"].values() for share in shares]
        for low, value, high in ((e["low"], e["value"], e["high"]) for e in found if e):
            assert low is high is None or (low <= value <= high and 1e-3 < high - low < np.inf)


@pytest.mark.parametrize("subjects", [20, 50])
def test_intervals_cover_93_percent_or_more_with_unequal_numbers_of_photos(subjects):
    rng, covered = np.random.default_rng(0), []
    known = {"accuracy": 0.75, "balanced_accuracy": 0.75, "kappa": 0.5, "grade_mae": 0.5}
    for _ in range(600):
        owners, truth, given, _ = study(rng, subjects)
        found = scored(truth, given, owners)["m"].estimates(known)
        if found["kappa"]["low"] is not None:
            covered.append([found[m]["low"] <= known[m] <= found[m]["high"] for m in known])
    assert len(covered) > 590
    assert all(0.93 <= share <= 0.99 for share in np.mean(covered, axis=0))


def test_the_eces_interval_holds_its_own_value_and_that_of_a_calibrated_model():
    rng, lows = np.random.default_rng(0), []
    for _ in range(40):
        chances = rng.dirichlet(np.ones(4) / 2, 150)
        truth = rng.multinomial(1, chances).argmax(axis=1)
        answers = {"m": Answers(truth, chances, np.full(150, np.nan))}
        scores = score_answers(answers, list(map(str, range(150))), Resampling(300, 0))
        ece = scores["m"].estimates()["ece"]
        assert ece["low"] < ece["value"] < ece["high"]
        lows.append(ece["low"])
    assert np.mean(np.array(lows) == 0) >= 0.9


def test_the_eces_interval_excludes_0_for_an_overconfident_model():
    ece = scored([0] * 200, [0, 1] * 100)["m"].estimates()["ece"]
    assert (ece["low"], ece["high"]) == pytest.approx((0.5 - 0.075, 0.5 + 0.07), abs=0.01)


def test_a_mean_of_many_amounts_gets_students_interval():
    amounts = np.random.default_rng(0).normal(5, 2, 400)
    found = estimate_mean(amounts, list(map(str, range(400))))
    expected = stats.ttest_1samp(amounts, 0).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected), abs=0.001)


def test_the_baseline_always_gives_the_commonest_grade():
    found = score_baseline(scored([1] * 9 + [0] * 6 + [2] * 5, [1] * 2 + [0] * 18))
    assert (found["grade"], found["metrics"]["accuracy"]["value"]) == (1, 0.45)
    assert found["gains"]["m"]["value"] == pytest.approx(0.40 - 0.45)


def test_photos_of_one_face_are_one_person_unless_the_table_says_otherwise():
    subjects = {"a": None, "b": None, "c": None, "d": "7", "e": None, "f": "8"}
    pairs = [("ours", "a", "b"), ("ours", "d", "e"), ("ours", "d", "f"), ("theirs", "a", "c")]
    rows = (
        {"first_cohort": of, "first": a, "second_cohort": of, "second": b, "kind": "same_face"}
        for of, a, b in pairs
    )
    labels = {photo: {"subject": name} for photo, name in subjects.items()}
    persons = list(person_by_photo("ours", labels, rows).values())
    assert [persons.index(person) for person in persons] == [0, 0, 2, 3, 3, 5]


def test_a_mean_of_errors_is_jackknifed_on_the_logarithm():
    owners, errors = np.arange(20), np.random.default_rng(0).lognormal(size=20)
    error = jackknife_error(lambda kept: np.log(kept.mean()), owners, errors)
    expected = np.exp(stats.t.interval(0.95, 19, np.log(errors.mean()), error))
    assert ends(estimate_mean([*errors, np.nan], range(21), LOG)) == pytest.approx(expected)
    assert ends(estimate_mean([0] * 19 + [3], owners, LOG)) == (None, None)


def test_a_difference_that_one_subject_makes_has_about_two_degrees_of_freedom():
    first, second = scored([0] * 20, [0] * 19 + [2], rival=[0] * 20).values()
    expected = stats.t.interval(0.95, 2 * 19**2 / 18**2, 0.1, stats.sem([0] * 19 + [2]))
    assert ends(first.minus(second, "grade_mae")) == pytest.approx(expected)
