"""Cohorts whose photos do not each have a grade of their own, and those that can teach nothing."""

import pytest

from acnegrade.cohorts.training_labels import check_learnable
from acnegrade.errors import UserError
from acnegrade.store.tables import write_table
from clinic import Clinic
from helpers import HAYASHI

VISITS = "image,subject,grade\na.png,1,Mild\nb.png,1,{}\nc.png,2,Severe\n"


def test_a_visits_grade_may_stand_on_one_of_its_rows(tmp_path):
    checked = Clinic(tmp_path).read(VISITS.format(""), grade_is_of="visit")
    assert [row.grade for row in checked.listings.values()] == [0, 0, 2]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (VISITS.format("Severe"), "a.png, b.png are one visit of 1, but differ in grade"),
        ("image,grade\na.png,Mild\n", "`grade_is_of: visit` needs a column `subject`"),
    ],
)
def test_visits_that_cannot_be_told_are_refused(tmp_path, table, message):
    [problem] = Clinic(tmp_path).problems(table, grade_is_of="visit")
    assert message in problem


def test_a_grade_on_which_views_always_agree_is_taken_for_the_visits(tmp_path):
    names = [f"{number}.png" for number in range(20)]
    clinic = Clinic(tmp_path, names)

    def read(grades, counts=[""] * 20, **cohort):
        rows = (f"{name},s{n // 2},{grades[n]},{counts[n]}" for n, name in enumerate(names))
        return clinic.read("\n".join(["image,subject,grade,count", *rows]), **cohort)

    agreeing = ["Moderate"] * 20
    assert read(agreeing).by_visit
    assert read(agreeing, counts=[12, 1] * 10).by_visit
    once = read(["Moderate", ""] * 10)
    assert (once.by_visit, {row.grade for row in once.listings.values()}) == (True, {1})
    assert not read(["Severe", *agreeing[1:]]).by_visit
    assert not read(agreeing, counts=[12, 9] * 10).by_visit
    assert not read(agreeing, grade_is_of="photo").by_visit


def test_a_photo_with_a_count_and_no_grade_is_kept_and_named(tmp_path):
    clinic, table = Clinic(tmp_path), "image,grade,count\na.png,Mild,\nb.png,,4\n"
    checked = clinic.read(table)
    assert (checked.listings["b.png"].grade, checked.listings["b.png"].count) == (None, 4)
    assert "are never tested: b.png." in checked.remarks.notices[-1]
    assert list(clinic.read(table, skip_bad_photos=True).listings) == ["a.png"]


@pytest.mark.parametrize(
    ("grades", "subjects", "message"),
    [
        ([0, 1] * 3, 6, "it has 6 graded photos"),
        ([0, 1] * 6, 4, "too few independent subjects, 4, for 5 folds"),
        ([2] * 12, 12, "only one grade to learn from, Severe"),
    ],
)
def test_a_cohort_that_can_teach_nothing_is_stopped(tmp_path, grades, subjects, message):
    rows = (
        {"photo": str(n), "subject": f"s{n % subjects}", "grade": grade, "splits": []}
        for n, grade in enumerate(grades)
    )
    write_table(tmp_path / "labels", "labels", rows)
    with pytest.raises(UserError, match=message):
        check_learnable("c", HAYASHI, 5, tmp_path / "labels", tmp_path / "out")
