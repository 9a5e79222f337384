"""Exports that are only partly done."""

import pytest
from typer.testing import CliRunner

from acnegrade.cli.app import app
from clinic import Clinic
from helpers import voc

PHOTOS = [f"{name}.png" for name in "abcd"]


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path, PHOTOS)


def export(clinic, numbers, file="boxes.xml"):
    """Write CVAT's export of the photos a, b, ..., with so many lesions on each."""
    corners = [(5 * (n % 12), 5 * (n // 12)) for n in range(max(numbers))]
    boxes = [f'<box xtl="{x}" ytl="{y}" xbr="{x + 4}" ybr="{y + 4}"/>' for x, y in corners]
    images = (
        f'<image name="{photo}">{"".join(boxes[:number])}</image>'
        for photo, number in zip(PHOTOS, numbers, strict=False)
    )
    clinic.write(file, f"<annotations>{''.join(images)}</annotations>")
    return file


def table(header, *rows):
    return "\n".join([f"image,{header}", *map(",".join, zip(PHOTOS, rows, strict=False))])


def boxed(checked, rater="rater"):
    return {photo[0]: len(boxes) for photo, boxes in checked.raters[rater].by_photo.items()}


@pytest.mark.parametrize(
    ("labels", "settings", "expected"),
    [
        (table("grade", "Mild", "Mild", "Mild"), {}, "abc"),
        (table("grade,count", "Mild,", "Mild,3", "Mild,"), {}, "a"),
        (table("grade,count", "Mild,", "Severe,0", "Mild,0"), {}, "ac"),
        (table("grade,x,y", "Mild,,", "Mild,1,", "Mild,0,0"), {"count_types": ["x", "y"]}, "ac"),
        (table("grade", "Grade 1", "Grade 2", "Grade 1"), {"scale": "pillsbury"}, "a"),
        (table("grade", "Mild", "Moderate", "Clear"), {"scale": "iga"}, "ac"),
        (table("grade", "Mild", "Severe", "Mild"), {"no_boxes_means": "not_annotated"}, "a"),
        (table("grade", "Mild", "Mild", "Mild", "Severe"), {"no_boxes_means": "no_lesions"}, "abc"),
        (table("site", "x", "x", "x"), {"skip_bad_photos": True}, "a"),
    ],
)
def test_any_grade_or_count_may_contradict_an_empty_entry(clinic, labels, settings, expected):
    checked = clinic.read(labels, boxes=export(clinic, [2, 0, 0]), **settings)
    assert "".join(boxed(checked)) == expected


@pytest.mark.parametrize(
    ("numbers", "expected"), [([6, 0], {"a": 6, "b": 0}), ([2, 0], {"a": 2}), ([0, 0], {})]
)
def test_a_view_may_be_clear_only_if_the_others_account_for_the_visits_grade(
    clinic, numbers, expected
):
    labels = table("subject,grade", "1,Moderate", "1,")
    assert (
        boxed(clinic.read(labels, boxes=export(clinic, numbers), grade_is_of="visit")) == expected
    )


def test_a_visits_grade_on_another_row_contradicts_without_any_setting(clinic):
    labels = table("subject,grade", "1,Very severe", "1,")
    checked = clinic.check(labels, boxes=export(clinic, [3, 0]))
    assert boxed(checked) == {"a": 3}
    assert "but its visit was graded Very severe" in checked.remarks.left_out[0]


def test_each_raters_empty_entries_are_held_against_the_others_grades_and_boxes(clinic):
    clinic.write("labels.csv", table("grade,own", "Mild,Mild", "Mild,Mild", "Mild,Severe"))
    raters = {
        "one": {"boxes": export(clinic, [6, 1, 1], "one.xml")},
        "two": {"boxes": export(clinic, [0, 1, 0], "two.xml"), "grade": "own"},
    }
    checked = clinic.read(raters=raters)
    assert (boxed(checked, "one"), boxed(checked, "two")) == ({"a": 6, "b": 1, "c": 1}, {"b": 1})
    causes = "but the rater `one` boxed 6", "but it was graded Severe"
    assert all(cause in text for cause, text in zip(causes, checked.remarks.left_out, strict=True))


def test_an_entry_with_only_an_outline_of_the_face_is_empty(clinic):
    clinic.write("b/a.xml", voc([("face", 1, 1, 60, 40)]))
    clinic.write("b/b.xml", voc([("papule", 1, 1, 4, 4)]))
    labels = table("grade", "Severe", "Moderate")
    assert boxed(clinic.read(labels, boxes="b")) == {"b": 1}


def test_the_tag_vouches_for_a_clear_photo_but_not_against_its_grade(clinic):
    images = "".join(f'<image name="{p}"><tag label="No lesions"/></image>' for p in PHOTOS[:2])
    clinic.write("b.xml", f"<annotations>{images}</annotations>")
    assert boxed(clinic.read(table("grade", "Severe", "Mild"), boxes="b.xml")) == {"b": 0}


def test_boxes_that_fall_far_short_of_the_written_count_teach_no_detector(clinic):
    labels = table("grade,count", "Severe,30", "Severe,30")
    checked = clinic.read(labels, boxes=export(clinic, [3, 24]))
    assert boxed(checked) == {"b": 24}
    assert [row.count for row in checked.listings.values()] == [30, 30]
    assert "a.png has only 3 of its 30 lesions boxed" in checked.remarks.left_out[0]


def test_the_check_does_not_call_a_partly_done_export_free_of_problems(clinic, monkeypatch):
    monkeypatch.chdir(clinic.folder)
    clinic.write("labels.csv", table("grade", "Mild", "Very severe"))
    command = f"check labels.csv --photos photos --print --boxes {export(clinic, [2, 0])}"
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.stderr.endswith("2 photos listed, usable without the 1 item left out.\n")
    assert result.stdout.splitlines()[1:] == ["a.png,Mild,2", "b.png,Very severe,"]
