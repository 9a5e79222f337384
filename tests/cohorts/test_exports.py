"""Tables as SPSS, Stata, REDCap and Excel write them, for a cohort and for grading alike."""

import openpyxl
import pytest

from acnegrade.cohorts.folds import FoldAssignment
from acnegrade.cohorts.labelled_table import RowFilter
from acnegrade.cohorts.photo_table import read_listed_photos
from acnegrade.cohorts.splits import read_splits_file
from acnegrade.errors import Remarks, UserError
from clinic import Clinic

REDCAP = """\
record_id,redcap_repeat_instrument,redcap_repeat_instance,subject,age,drug,image,grade
1,,,P1,19,,,
1,drugs,1,,,zinc,,
1,drugs,2,,,soap,,
1,photos,1,,,,a.jpg,Mild
1,photos,2,,,,b.jpg,Severe
2,,,P2,23,,,
2,photos,1,,,,c.jpg,Mild
"""
VIEWS = "subject,visit,Left,Front,grade,count\nP1,0,a,b,Mild,4\nP1,8,.,c,Severe,30\nP2,0,,,,\n"


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path, ["a.jpg", "b.jpg", "c.jpg"])


def table_of(column, *cells):
    rows = zip("abc", cells, strict=False)
    if column == "grade":
        return "image;grade\n" + "".join(f"{name};{cell}\n" for name, cell in rows)
    return f"image;grade;{column}\n" + "".join(f"{name};Mild;{cell}\n" for name, cell in rows)


def of(checked, field):
    return [getattr(row, field) for row in checked.listings.values()]


def entries(clinic, needed="subject", **columns):
    files = sorted((clinic.folder / "photos").iterdir())
    return read_listed_photos(
        clinic.folder / "labels.csv", files, columns, needed, RowFilter(None), Remarks()
    )


@pytest.mark.parametrize("empty", ["#NULL!", ".", ".a", "#REF!"])
def test_a_missing_value_is_no_subject_and_no_count(clinic, empty):
    assert of(clinic.read(table_of("count", 3, empty)), "count") == [3, None]
    checked = clinic.read(table_of("subject", 7, empty, empty))
    assert of(checked, "subject") == ["7", None, None]
    assert any("row 3: `subject` has errors" in n for n in checked.remarks.notices) == (
        empty == "#REF!"
    )
    assert [entry.subject for entry in entries(clinic)] == ["7", "", ""]


@pytest.mark.parametrize(
    ("cells", "settings", "meant"),
    [
        (["2 - Mild", "3 = Moderate", "Severe (4)"], {"scale": "iga"}, [2, 3, 4]),
        (["1, Almost clear", "[0] Clear", "IGA 2: mild"], {"scale": "iga"}, [1, 0, 2]),
        (["1. Mild", "Grade IV (very severe)", "2"], {}, [0, 3, 1]),
        (["0_mild", "Severe – 2", "1"], {}, [0, 2, 1]),
        (["3 - Mild", "1 Clear"], {"scale": "iga", "first_grade": 1}, [2, 0]),
        (["II - moderate", "Grade 1 (mild)"], {"scale": "pillsbury"}, [1, 0]),
    ],
)
def test_a_grade_may_be_a_number_and_a_name(clinic, cells, settings, meant):
    assert of(clinic.read(table_of("grade", *cells), **settings), "grade") == meant


@pytest.mark.parametrize(
    ("cells", "scale", "message"),
    [
        (["1 - Mild"], "iga", "row 2: the grade `1 - Mild` contradicts the scale"),
        (["2 - Mild"], "hayashi", "on which Mild is 0 or 1"),
        (["1 - Mild", "2 - Moderate", "2 - Severe"], "hayashi", "row 4: the grade `2 - Severe`"),
        (["2 - Mild to moderate"], "iga", "is not one of"),
        (["II - III"], "pillsbury", "is not one of"),
        (["2-3"], "pillsbury", "is not one of"),
    ],
)
def test_a_number_and_a_name_must_agree(clinic, cells, scale, message):
    [problem] = clinic.problems(table_of("grade", *cells), scale=scale)
    assert message in problem


def test_redcaps_other_rows_are_passed_over_and_lend_their_values(clinic):
    checked = clinic.read(REDCAP)
    assert of(checked, "subject") == ["P1", "P1", "P2"]
    assert [(its["age"], its["drug"]) for its in of(checked, "columns")] == [
        ("19", ""),
        ("19", ""),
        ("23", ""),
    ]
    assert "passed over rows 2, 3, 4, 7, with no photo" in checked.remarks.notices[0]
    for needed in ("subject", "grade"):
        assert [entry.subject for entry in entries(clinic, needed)] == ["P1", "P1", "P2"]


def test_a_grade_with_no_photo_is_left_out_only_when_the_config_says_so(clinic):
    [problem] = clinic.problems("image,grade\na,Mild\n,Severe\n")
    assert "row 3: `image` is empty" in problem
    assert len(clinic.read(allow_missing_photos=True).remarks.left_out) == 1
    with pytest.raises(UserError, match="row 3: `image` is empty"):
        entries(clinic, "grade")


def test_descriptions_of_the_columns_and_totals_are_no_photos(clinic):
    checked = clinic.read("image,grade,subject\nFile name,Severity,ID\na,Mild,P1\nTotal,,1\n")
    assert list(checked.listings) == ["a.jpg"]
    assert [entry.path.name for entry in entries(clinic)] == ["a.jpg"]
    assert "no photo `photo x`" in clinic.problems("image,grade\nphoto x,Mild\na,Mild\n")[0]


@pytest.mark.parametrize("photo", ["P007.jpg", "7.jpg"])
def test_a_number_format_names_a_photo_and_a_subject(tmp_path, photo):
    book = openpyxl.Workbook()
    for line in (["image", "grade", "subject", "count"], [7, "Mild", 7, 2], ["Total", *["=1"] * 3]):
        book.active.append(line)
    book.active["A2"].number_format = book.active["C2"].number_format = '"P"000'
    book.save(tmp_path / "t.xlsx")
    assert Clinic(tmp_path, [photo]).read(file="t.xlsx").subjects == {photo: "P007"}


@pytest.mark.parametrize(
    ("ids", "doubt"),
    [
        *(
            (["P01", other], "look alike")
            for other in ["P1", "P-01", "P 01", "PO1", "\u042001", 'P01"', "1"]
        ),
        (["1,001", "1001"], "look alike"),
        (["-99", "-99"], "-99 counts as one subject"),
        (["2-Jan", "7"], "made into dates"),
        (["1234567890123450", "1234567890123460"], "cut to 15 digits"),
        (["A1", "B1", "A11"], None),
        (["1-11", "11-1", "111"], None),
        (["1", "1,000", "1,001"], None),
    ],
)
def test_doubtful_ids_are_kept_as_written_and_named(clinic, ids, doubt):
    checked = clinic.read(table_of("subject", *ids))
    assert of(checked, "subject") == ids
    told = [notice for notice in checked.remarks.notices if "subject" in notice.split(": ")[1]]
    assert doubt in told[0] if doubt else not told


def test_full_width_digits_make_no_other_subject(clinic):
    assert of(clinic.read(table_of("subject", "P1", "p\uff11")), "subject") == ["P1", "P1"]


def test_an_id_in_scientific_notation_is_read_unless_it_was_rounded(clinic):
    checked = clinic.read(table_of("subject", "1e+05", "1.001E+03", "1E5"))
    assert of(checked, "subject") == ["100000", "1001", "1E5"]
    assert "has rounded" in clinic.problems(table_of("subject", "1.00E+03"))[0]
    [problem] = clinic.problems(table_of("subject", "7", "1.23457E+15"))
    assert "row 3: `subject` is 1.23457E+15, an id that a spreadsheet has rounded" in problem


def test_a_row_may_be_a_visit_with_a_column_for_each_view(clinic):
    meant = [("a.jpg", "0", "Left"), ("b.jpg", "0", "Front"), ("c.jpg", "8", "Front")]
    checked = clinic.read(VIEWS, columns={"image": ["left", "Front"]})
    assert [(photo, row.visit, row.view) for photo, row in checked.listings.items()] == meant
    assert (of(checked, "grade"), of(checked, "count")) == ([0, 0, 2], [None] * 3)
    assert any("`count` is not used" in notice for notice in checked.remarks.notices)
    for needed in ("subject", "grade"):
        found = entries(clinic, needed, image=("Left", "Front"))
        assert [(entry.path.name, entry.visit, entry.view) for entry in found] == meant


def test_the_views_in_a_row_are_one_visit_of_one_person(clinic):
    columns = {"image": ["L", "R"]}
    checked = clinic.read("L,R,grade\na,b,Mild\nc,,Mild\n", columns=columns)
    assert of(checked, "subject") == ["row 2", "row 2", "row 3"]
    checked = clinic.read("L,R,grade,subject\na,b,Mild,7\nc,,Mild,7\n", columns=columns)
    assert of(checked, "visit") == ["row 2", "row 2", "row 3"]


@pytest.mark.parametrize("columns", [{"grade": ["a", "b"]}, {"image": ["Left", "left"]}])
def test_only_different_images_may_share_a_key(clinic, columns):
    with pytest.raises(UserError, match=r"clinic\.columns: .* given"):
        clinic.source(columns=columns)


def test_the_splits_file_may_come_back_from_a_statistics_program(clinic):
    path = clinic.write("s.csv", 'image,test_fold,validation\n="07",0,.\n8.0,1.00,1.00\n')
    meant = {"07.jpg": FoldAssignment(0, False), "8.jpg": FoldAssignment(1, True)}
    assert read_splits_file(path, list(meant), 2) == (meant, [])
