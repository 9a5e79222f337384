"""What the one reader of tables does for every command."""

import pytest

from acnegrade.cohorts.labelled_table import Condition, RowFilter
from acnegrade.cohorts.photo_table import read_listed_photos
from acnegrade.cohorts.withdrawn import add_withdrawal, read_withdrawn, subject_mark
from acnegrade.errors import Remarks, UserError
from acnegrade.evaluation.comparison import read_grade_sheet
from acnegrade.longitudinal.visit_sheet import EndpointRequest, read_visit_sheet
from acnegrade.settings import shipped_scales
from clinic import Clinic

TABLE = "image,Patient ID,visit,grade,model\na,P1,Baseline,Mild,Mild\nb,P2,Baseline,Mild,Severe\n"
HAYASHI = shipped_scales()["hayashi"]


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path)


def graded_subjects(clinic, wanted):
    files = sorted((clinic.folder / "photos").iterdir())
    listed = read_listed_photos(clinic.write("t.csv", TABLE), files, {}, "grade", wanted, Remarks())
    return [photo.subject for photo in listed]


def trial_subjects(clinic, wanted):
    path, (withdrawn, conditions, _) = clinic.write("t.csv", TABLE), wanted
    request = EndpointRequest(path, conditions=conditions, scale=HAYASHI, withdrawn=withdrawn)
    return [row.subject for row in read_visit_sheet(request, Remarks()).rows]


def test_remarks_carry_their_rows(clinic):
    checked = clinic.check("image,grade,note\na,Mild,\n,,x\nb,Mld,\n,,y\ngone,Mild,\nTotal,,\n")
    found = [
        (remark.kind, remark.topic, [place.row for place in remark.rows])
        for remark in checked.remarks.found
        if remark.rows
    ]
    assert found == [
        ("notice", None, [7]),
        ("notice", None, [3, 5]),
        ("problem", "unknown_grade", [4]),
        ("problem", None, [6]),
    ]


@pytest.mark.parametrize("subjects", [graded_subjects, trial_subjects])
def test_a_subject_who_withdrew_stops_it_unless_their_rows_are_not_chosen(clinic, subjects):
    assert subjects(clinic, RowFilter(None)) == ["P1", "P2"]
    add_withdrawal(clinic.folder, [subject_mark("p2")])
    withdrawn = read_withdrawn(clinic.folder)
    with pytest.raises(UserError, match="row 3: P2 is a subject who withdrew"):
        subjects(clinic, RowFilter(withdrawn))
    assert subjects(clinic, RowFilter(withdrawn, [Condition("image", "a")])) == ["P1"]


def test_a_comparison_tells_of_all_its_problems_at_once(clinic):
    path = clinic.write("t.csv", "truth,a\nMild,Mild,x\nMild,\nMild,Mld\n")
    with pytest.raises(UserError, match=r"(?s)3 problems.*row 2: has more.*row 3, `a`.*row 4, `a`"):
        read_grade_sheet(path, "truth", None, ["a"], [HAYASHI], None)
