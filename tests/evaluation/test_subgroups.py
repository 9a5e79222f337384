"""Which columns and levels a report shows, and that no small group can be worked out from them."""

from itertools import product

import numpy as np
import polars as pl
import pytest

from acnegrade.errors import UserError
from acnegrade.evaluation.subgroups import (
    describe_splits,
    find_untaught,
    score_subgroups,
    shown_columns,
)
from acnegrade.evaluation.units import Units
from acnegrade.jobs import StatisticsJob
from helpers import HAYASHI


def cohort(columns, subgroups=None, photos_each=1, grades=(0,)):
    """Each column has a cell for each subject. Photos are numbered from 0."""
    job = StatisticsJob(
        models=["m"],
        scale=HAYASHI,
        synthetic=False,
        privileged=[],
        comparisons=[],
        resamples=100,
        seed=0,
        subgroups=subgroups,
    )
    rows = [
        list(zip(columns, map(str, row), strict=True))
        for row in zip(*columns.values(), strict=True)
    ]
    labels = {
        str(n): {"subject": f"s{n // photos_each}", "visit": None, "view": None, "count": n}
        | {"grade": grades[n % len(grades)], "columns": rows[n // photos_each]}
        for n in range(len(rows) * photos_each)
    }
    return Units.from_labels(job, labels)


def subgroups_of(everyone, tested=None):
    """Of a model that is wrong on every third photo."""
    tested = tested or everyone
    answers = np.eye(4)[[int(int(photo) % 3 == 0) for photo in tested.photos]].tolist()
    rows = {"photo": tested.photos, "model": "m", "seed": 0, "count": None}
    predictions = {"m": pl.DataFrame(rows | {"probabilities": answers})}
    return score_subgroups(tested, predictions, shown_columns(everyone, tested))


def sizes(units):
    return {group["level"]: group["subjects"] for group in subgroups_of(units)}


def test_each_level_is_scored_whatever_its_case():
    found = subgroups_of(cohort({"Sex": "FfM" * 5}))
    scores = [(g["level"], g["units"], g["models"]["m"]["accuracy"]["value"]) for g in found]
    assert scores == [("F", 10, 0.5), ("M", 5, 1)]


HARMLESS = ["Sex", "GENDER", "Age (years)", "age_band", "Fitzpatrick skin type", "Site", "arm"]
OTHERS = ["Surname", "Phone", "HIV status", "Sex partner", "Age at abortion", "Site nurse", "姓名"]


@pytest.mark.parametrize(
    ("asked", "shown"), [(None, HARMLESS), (["sex", "hiv_status"], ["Sex", "HIV status"]), ([], [])]
)
def test_only_columns_that_are_asked_for_or_plainly_harmless_are_shown(asked, shown):
    units = cohort(dict.fromkeys(HARMLESS + OTHERS, "ab" * 10), asked)
    columns = shown_columns(units, units)
    assert list(dict.fromkeys(group["column"] for group in subgroups_of(units))) == shown
    assert list(describe_splits(units, units.photos, [], columns)[0]["levels"]) == ["Grade", *shown]


def test_a_column_that_the_table_lacks_is_refused():
    with pytest.raises(UserError, match=r"has no column age\. It has .*Sex"):
        subgroups_of(cohort({"Sex": "FM"}, ["age"]))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("a" * 9 + "b" * 6 + "ccc" + "dd", {"a": 9, "b": 6, "(other)": 5}),
        ("a" * 9 + "b" * 6 + "c", {"a": 9, "b or other": 7}),
        ("a" * 9 + "b" * 6 + "-", {"a": 9, "b or other": 7}),
        ("a" * 9 + "-" * 5, {"a": 9, "(not known)": 5}),
        ("a" * 19 + "b", {}),
        ("abcdefghijkl", {}),
    ],
)
def test_rare_levels_are_pooled_however_many_photos_they_have(cells, expected):
    assert sizes(cohort({"HIV": cells}, ["hiv"], photos_each=6)) == expected


def test_amounts_are_cut_into_as_many_bands_as_can_be_filled_and_codes_are_not():
    quartiles = ["up to 14", "over 14, up to 19", "over 19, up to 24", "over 24"]
    assert sizes(cohort({"Age": range(10, 30)})) == dict.fromkeys(quartiles, 5)
    assert sizes(cohort({"Age": range(15, 25)}, photos_each=8)) == {"up to 19": 5, "over 19": 5}
    assert sizes(cohort({"Age": [*range(1, 11), "19y"]})) == {"up to 5 or other": 6, "over 5": 5}
    assert sizes(cohort({"Site": [*range(1, 9)] * 5})) == dict.fromkeys("12345678", 5)


@pytest.mark.parametrize(
    ("heading", "cells", "is_tone"),
    [
        ("Fitzpatrick", ["II", "V"], True),
        ("Monk skin tone (1-10)", [2, 8], True),
        ("skin_type", [1, 4], True),
        ("Skin type", ["Oily", "Dry"], False),
        ("Sex", ["F", "M"], False),
    ],
)
def test_a_column_of_skin_tones_is_recognised(heading, cells, is_tone):
    units = cohort({heading: cells * 5})
    assert shown_columns(units, units)[heading].is_skin_tone is is_tone


def splits_of(sides):
    return [
        {"fold": fold, "photo": str(photo), "split": split}
        for fold, splits in enumerate(sides)
        for photo, split in enumerate(splits)
    ]


def test_each_split_is_described_and_a_grade_that_a_fold_never_saw_is_found():
    units = cohort({"Sex": "FMF"}, photos_each=2, grades=[0, 1, 2, 3, 0, 0])
    sides = [["train"] * 4 + ["test"] * 2, ["train"] * 2 + ["test"] * 2 + ["validation"] * 2]
    parts = describe_splits(units, "2345", splits_of(sides), shown_columns(units, units))
    everything, train = parts[:2]
    assert (everything["photos"], everything["subjects"], train["subjects"]) == (6, 3, 2)
    assert train["count_quartiles"] == [0.75, 1.5, 2.25]
    assert find_untaught(parts) == {"Severe": [1], "Very severe": [1]}


def described(cells, sides, leaked=()):
    everyone, splits = cohort({"Site": cells}), splits_of(sides)
    tested = everyone.among({r["photo"] for r in splits if r["split"] == "test"} - set(leaked))
    parts = describe_splits(everyone, tested.photos, splits, shown_columns(everyone, tested))
    return everyone, tested, splits, parts


def test_a_split_with_a_rare_level_is_hidden_with_another_that_would_give_it_away():
    sides = [["train"] * 20 + ["test"] * 10 + ["validation"] * 7]
    *_, parts = described("ab" * 15 + "aaaaaab", sides)
    assert {part["split"]: part["levels"].get("Site") for part in parts} == {
        "all": {"a": 21, "b": 16},
        "train": None,
        "validation": None,
        "test": {"a": 5, "b": 5},
    }


@pytest.mark.parametrize("seed", range(30))
def test_no_sum_or_difference_of_the_numbers_shown_counts_under_five_subjects(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(30, 300)
    cells = rng.choice(list("abcd"), size, p=rng.dirichlet([1] * 4))
    sides = rng.choice(["train", "validation", "test"], (1 + seed % 2, size), p=[0.5, 0.2, 0.3])
    leaked = map(str, range(seed % 3 * 4))
    everyone, tested, splits, parts = described(cells, sides, leaked)
    levels = shown_columns(everyone, tested)["Site"].levels

    def photos_of(part):
        side = {r["photo"] for r in splits if (r["fold"], r["split"]) == (part["fold"], "test")}
        special = {"all": everyone.photos, "test": side & set(tested.photos)}
        usual = {
            r["photo"] for r in splits if (r["fold"], r["split"]) == (part["fold"], part["split"])
        }
        return set(special.get(part["split"], usual))

    shown = [photos_of(part) for part in parts if "Site" in part["levels"]]
    shown += [set(tested.photos)] * bool(subgroups_of(everyone, tested))
    members = np.array([[photo in photos for photo in levels] for photos in shown], int)
    for signs in product([-1, 0, 1], repeat=len(shown)) if shown else ():
        weights = np.array(signs) @ members
        for level in set(levels.values()):
            assert not 0 < np.count_nonzero(weights[np.array([*levels.values()]) == level]) < 5
