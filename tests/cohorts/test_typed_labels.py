import numpy as np
import pytest

from acnegrade.boxes import Boxes
from acnegrade.cohorts.annotations.classes import find_class_leak
from acnegrade.errors import UserError
from clinic import Clinic
from helpers import config_with, voc

TYPES = {"inflamed": ["papule", "pustule"], "other": "comedone"}
GRADES = ["Mild", "Moderate", "Severe", "Very severe"]


def box(clinic, **classes):
    for photo, names in classes.items():
        marks = [(name, 1 + 9 * n, 1, 8 + 9 * n, 8) for n, name in enumerate(names)]
        clinic.write(f"boxes/{photo}.xml", voc(marks))


def typed(checked):
    return [(row.count, row.typed_counts) for row in checked.listings.values()]


def test_classes_are_grouped_and_a_photo_with_an_unknown_class_has_no_typed_counts(tmp_path):
    box(
        clinic := Clinic(tmp_path),
        a=["Papule", "inflamed", "comedone"],
        b=["pustule", "spot"],
        c=[],
    )
    table = "image,grade\na.png,Mild\nb.png,Mild\nc.png,Mild"
    checked = clinic.read(table, boxes="boxes", count_types=TYPES)
    assert typed(checked) == [
        (3, {"inflamed": 2, "other": 1}),
        (2, {}),
        (0, {"inflamed": 0, "other": 0}),
    ]
    assert checked.raters["rater"].by_photo["b.png"].lesion_type.tolist() == ["inflamed", "spot"]
    assert any("of an unknown type: spot" in notice for notice in checked.remarks.notices)
    only = clinic.read(table, boxes="boxes", count_types=TYPES, lesion_types=["papule"])
    assert typed(only)[0] == (2, {"inflamed": 2, "other": 0})


def test_a_misspelt_class_is_a_problem(tmp_path):
    box(clinic := Clinic(tmp_path), a=["papules", "comedone"])
    [problem] = clinic.problems("image,grade\na.png,Mild", boxes="boxes", count_types=TYPES)
    assert "`papule`, which `count_types` lists, but some have `papules`" in problem


@pytest.mark.parametrize(
    "table",
    [
        "image,grade,count_inflamed,Count other\na.png,Mild,3,1\nb.png,Mild,2,\nc.png,Mild,n/a,",
        "image;grade;Papule;Pustule;Other\na.png;Mild;1;2;1\nb.png;Mild;2;0;\nc.png;Mild;;;",
    ],
)
def test_typed_counts_come_from_a_types_column_or_from_those_of_its_classes(tmp_path, table):
    checked = Clinic(tmp_path).read(table, count_types=TYPES)
    assert typed(checked) == [(4, {"inflamed": 3, "other": 1}), (None, {"inflamed": 2}), (None, {})]
    assert checked.listings["a.png"].columns == {}


def test_faulty_typed_counts_are_named_by_row_and_column(tmp_path):
    table = "image,grade,count,papule,pustule\na.png,Mild,,2.5,1\nb.png,Mild,,2,\nc.png,Mild,3,2,2"
    checked = Clinic(tmp_path).check(table, count_types=TYPES)
    first, second = checked.remarks.problems
    assert "row 2: `2.5` under `papule` is not a whole number" in first
    assert "row 3: `pustule` has no number" in second
    assert any("c.png (3, with 4 by type)" in notice for notice in checked.remarks.notices)


@pytest.mark.parametrize(
    ("types", "cause"),
    [(["papule"], "two types or more"), ({"a": ["x"], "b": ["X"]}, "`x` belongs to two types")],
)
def test_a_grouping_that_cannot_be_counted_is_refused(types, cause):
    with pytest.raises(UserError, match=cause):
        config_with(cohorts={"demo": {"count_types": types}})


def found_with(classes_of, photos=80, seed=0):
    """`classes_of` is told a photo's grade, and how many lesions to name."""
    rng = np.random.default_rng(seed)
    grades = {str(n): n % 4 for n in range(photos)}
    names = {p: classes_of(g, rng.integers(1, 6) * (1 + 2 * g), rng) for p, g in grades.items()}
    return find_class_leak({p: Boxes.of(np.ones((len(n), 5)), n) for p, n in names.items()}, grades)


# Like Pillsbury's scale, each grade brings a further type.
BY_GRADE = [[1, 0, 0, 0], [0.6, 0.4, 0, 0], [0.3, 0.4, 0.3, 0], [0.2, 0.3, 0.3, 0.2]]
LEAKING = {
    "the grade renamed": lambda g, n, _: ["abcd"[g]] * n,
    "two grades in one": lambda g, n, _: ["aabb"[g]] * n,
    "another rater's grade": lambda g, n, rng: ["abcdc"[g + (rng.random() < 0.35)]] * n,
    "a type with the grade": lambda g, n, rng: [f"{its}{g}" for its in rng.choice([*"xy"], n)],
}
HONEST = {
    "one class": lambda g, n, _: ["lesion"] * n,
    "types by chance": lambda g, n, rng: rng.choice([*"abcd"], n),
    "types that make the grade": lambda g, n, rng: rng.choice([*"abcd"], n, p=BY_GRADE[g]),
    "only severe photos typed": lambda g, n, rng: rng.choice([*"ab"] if g == 3 else ["lesion"], n),
    "a name for each annotator": lambda g, n, rng: [rng.choice([*"ab"])] * n,
}


@pytest.mark.parametrize("classes_of", LEAKING.values(), ids=LEAKING)
def test_classes_that_give_the_grade_away_are_found(classes_of):
    assert all(found_with(classes_of, seed=seed) for seed in range(10))


@pytest.mark.parametrize("photos", [12, 80])
@pytest.mark.parametrize("classes_of", HONEST.values(), ids=HONEST)
def test_true_types_are_left_alone(classes_of, photos):
    assert not any(found_with(classes_of, photos, seed) for seed in range(10))


@pytest.mark.parametrize("insists", [False, True])
def test_such_classes_reach_no_model_unless_the_user_insists(tmp_path, insists):
    clinic = Clinic(tmp_path, [f"{n}.png" for n in range(12)])
    box(clinic, **{str(n): ["abcd"[n % 4]] * 2 for n in range(12)})
    table = "image,grade\n" + "".join(f"{n}.png,{GRADES[n % 4]}\n" for n in range(12))
    checked = clinic.read(table, boxes="boxes", count_types=[*"abcd"], trust_box_classes=insists)
    [found] = checked.giveaways
    assert "one box gives 100% of grades, against 25%" in found.finding
    assert ("may read the answer" in found.finding) == insists
    kept = checked.raters["rater"].by_photo["1.png"].lesion_type.tolist()
    assert kept == (["b", "b"] if insists else [None, None])
    assert bool(checked.listings["1.png"].typed_counts) == insists
    assert checked.listings["1.png"].count == 2
