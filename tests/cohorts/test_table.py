import datetime
import re

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from acnegrade.cohorts.intake import disagreements_table
from acnegrade.cohorts.names import PhotoNames
from acnegrade.errors import UserError
from clinic import Clinic, damaged
from helpers import HAYASHI, noise, save_photo

CLEAN = "image,grade,count,subject,split\né.jpg,Very severe,60,0870,train\nb.jpg,Mild,,7,test\n"
MEANT = {"é.jpg": (3, 60, "0870", {0: "train"}), "b.jpg": (0, None, "7", {0: "test"})}


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path, ["é.jpg", "a.jpg", "b.jpg", "c.jpg"])


def rows(checked):
    return {p: (r.grade, r.count, r.subject, r.splits) for p, r in checked.listings.items()}


def grades(checked):
    return [row.grade for row in checked.listings.values()]


def table_of(*cells):
    return "image,grade\n" + "".join(f"{n},{c}\n" for n, c in zip("abc", cells, strict=False))


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for number, lines in enumerate(sheets):
        sheet = book.create_sheet(f"S{number}")
        for line in lines:
            sheet.append(line)
    book.save(path)
    return book


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("60", "60,0"),
        CLEAN.replace(",", "\t").replace("60", "6.0E+01"),
        CLEAN.replace(",", " , "),
        "Image\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
        CLEAN.replace("image,grade", "Image,GRADE").replace("Very severe", "very_severe"),
        CLEAN.replace("60", "60.0").replace(",,7", ",NA,7.0").replace("test", "Test"),
        CLEAN.replace("b.jpg", r"C:\study\photos\B.JPG"),
        CLEAN.replace("b.jpg", "image,grade,count,subject,split\nb.jpg"),
        CLEAN + "Total:,,60,,\n,Mean,60,,\n",
        CLEAN.replace("Very severe", "3.0").replace("Mild", "0"),
        CLEAN.replace("Very severe", "Grade IV").replace("Mild", "I"),
    ],
)
def test_every_way_of_saving_a_table_reads_the_same(clinic, content):
    assert rows(clinic.read(content)) == MEANT


@pytest.mark.parametrize(
    ("name", "code_page"),
    [("лицо", "cp1251"), ("患者", "gbk"), ("顔", "cp932"), ("Łódź", "cp1250")],
)
def test_photos_named_in_another_code_page_ask_for_utf8(tmp_path, name, code_page):
    clinic = Clinic(tmp_path, [f"{name}_1.jpg", "b.jpg"])
    table = f"image,grade,subject\n{name}_1.jpg,Mild,{name}\n"
    assert clinic.read(table).listings[f"{name}_1.jpg"].subject == name
    for text in (table, table + "b.jpg,Mild,7\n"):
        [problem] = clinic.problems(text.encode(code_page))
        assert re.search("(?i)save (the file|it) as UTF-8", problem)


def test_garbled_names_are_told_even_where_photos_may_be_absent(tmp_path):
    table = "image,grade\nŁódź.jpg,Mild\nb.jpg,Mild\n".encode("cp1250")
    checked = Clinic(tmp_path, ["Łódź.jpg", "b.jpg"]).read(table, allow_missing_photos=True)
    assert "save the file as UTF-8" in checked.remarks.notices[0]


def test_a_workbook_is_read_as_its_owner_sees_it(clinic):
    path = clinic.folder / "t.xlsx"
    lines = [["Our study"], [], ["Image", "Grade", "Subject", "Visit"]]
    lines += [["a", 0, 870, datetime.date(2024, 2, 1)], ["b", 3.0, None, 2]]
    book = workbook(path, [["Notes on the grade"]], lines)
    book["S1"]["C4"].number_format = "0000"
    book["S1"].merge_cells("C4:C5")
    book.save(path)
    listings = clinic.read(file="t.xlsx").listings.values()
    found = [(row.grade, row.subject, row.visit) for row in listings]
    assert found == [(0, "0870", "2024-02-01"), (3, "0870", "2")]


def test_of_two_worksheets_the_first_is_read_and_the_other_is_named(clinic):
    sheets = ([["image", "grade"], [name, "Mild"]] for name in "ab")
    book = workbook(clinic.folder / "t.xlsx", *sheets)
    checked = clinic.read(file="t.xlsx")
    assert list(checked.listings) == ["a.jpg"]
    assert any("did not read the sheets S1" in notice for notice in checked.remarks.notices)
    assert list(clinic.read(file="t.xlsx", sheet="s1").listings) == ["b.jpg"]
    book["S0"].sheet_state = "hidden"
    book.save(clinic.folder / "t.xlsx")
    assert list(clinic.read(file="t.xlsx").listings) == ["b.jpg"]


def test_ids_that_differ_by_leading_zeros_get_a_notice(clinic):
    notices = clinic.read("image,grade,subject\na,Mild,0870\nb,Mild,870\n").remarks.notices
    assert "the subjects 0870 also appear without their leading zeros" in notices[0]


def test_parquet_reads_the_same(clinic):
    columns = {"image": list(MEANT), "grade": [3, 0], "count": [60.0, float("nan")]}
    columns |= {"subject": ["0870", "7"], "split": ["train", "test"]}
    pq.write_table(pa.table(columns), clinic.folder / "t.parquet")
    assert rows(clinic.read(file="t.parquet")) == MEANT
    assert clinic.source(table="t.parquet").folds == (0,)


def test_columns_are_mapped_and_further_ones_are_kept(clinic):
    table = "File,Severity,Patient ID,Sex\na,Mild,P01,f\nb,Severe,p01,m\n"
    assert "has no column `image`, only File, Severity" in clinic.problems(table)[0]
    names = {"image": "file", "grade": "Severity", "subject": "patient_id"}
    found = [(r.grade, r.subject, r.columns) for r in clinic.read(columns=names).listings.values()]
    assert found == [(0, "P01", {"Sex": "f"}), (2, "P01", {"Sex": "m"})]


@pytest.mark.parametrize(
    ("heading", "cells", "subjects"),
    [
        ("Patient ID", ("7", "7", "8"), ["7", "7", "8"]),
        ("MRN", ("7", "7", "8"), ["7", "7", "8"]),
        ("Patient", ("Mild", "", "Severe"), [None] * 3),
        ("subject,Patient", ("x,1", "y,1", "y,1"), ["x", "y", "y"]),
    ],
)
def test_a_column_that_plainly_names_the_patients_is_used_unasked(clinic, heading, cells, subjects):
    lines = [f"{name},Mild,{cell}\n" for name, cell in zip("abc", cells, strict=True)]
    listings = clinic.read(f"image,grade,{heading}\n{''.join(lines)}").listings
    assert [row.subject for row in listings.values()] == subjects


def test_two_columns_that_disagree_about_the_patients_are_refused(clinic):
    table = "image,grade,Patient,Participant\na,Mild,1,1\nb,Mild,1,2\n"
    assert "Patient, Participant disagree" in clinic.problems(table)[0]


@pytest.mark.parametrize(
    ("cells", "settings", "meant", "notice"),
    [
        ((1, 3), {"first_grade": 0}, [1, 3], None),
        ((1, 3), {"first_grade": 1}, [0, 2], None),
        ((0, 2), {}, [0, 2], "0 is Mild"),
        ((2, 4), {}, [1, 3], "1 is Mild"),
        ((1, "III"), {"scale": "pillsbury"}, [0, 2], None),
        (("Grade 0", "Grade 1"), {"scale": "pillsbury", "first_grade": 0}, [0, 1], None),
        ((0, "I", "III"), {}, [0, 1, 3], "0 is Mild"),
        (("I", "III"), {}, [0, 2], "1 is Mild"),
        (("I", "III"), {"scale": "iga"}, [1, 3], "0 is Clear"),
        ((1, 3), {"scale": "iga"}, [1, 3], "0 is Clear"),
        ((3.0, 1), {"scale": "own", "scales": {"own": {"grades": [1, 2, 3]}}}, [2, 0], None),
        (
            ("None", "Some"),
            {"scale": "s", "scales": {"s": {"grades": ["None", "Some"]}}},
            [0, 1],
            None,
        ),
    ],
)
def test_numbered_grades_are_read_as_declared_or_with_a_notice(
    clinic, cells, settings, meant, notice
):
    checked = clinic.read(table_of(*cells), **settings)
    assert grades(checked) == meant
    told = [text for text in checked.remarks.notices if "numbered grades" in text]
    assert notice in told[0] if notice else not told


@pytest.mark.parametrize("cells", [(1, 3), (0, 4)])
def test_numbered_grades_are_never_guessed(clinic, cells):
    [problem] = clinic.problems(table_of(*cells))
    assert "Mild could be 0 or 1" in problem


RATED = "image,x,y,z,final\na,Mild,Mild,Mild,\nb,Mild,Severe,Moderate,Severe\nc,Mild,,Severe,Mild\n"
RATERS = {name.upper(): {"grade": name} for name in "xyz"}


@pytest.mark.parametrize(
    ("reference", "meant"),
    [("Z", [0, 1, 2]), ("median", [0, 1, 2]), ("final", [0, 2, 0]), ("X", [0, 0, 0])],
)
def test_the_reference_is_a_rater_the_median_or_an_adjudication(clinic, reference, meant):
    assert grades(clinic.read(RATED, raters=RATERS, reference=reference)) == meant


def test_raters_need_a_reference_and_their_disagreements_are_listed(clinic):
    assert "Set the cohort's `reference`" in clinic.problems(RATED, raters=RATERS)[0]
    listings = clinic.read(raters=RATERS, reference="final").listings
    assert disagreements_table(listings, HAYASHI) == (
        ["image", "reference", "X", "Y", "Z", "spread"],
        [
            ["b.jpg", "Severe", "Mild", "Severe", "Moderate", 2],
            ["c.jpg", "Mild", "Mild", None, "Severe", 2],
        ],
    )


def test_without_grades_they_follow_from_the_counts(clinic):
    assert grades(clinic.read("image,count\na,5\nb,6\nc,51\n")) == [0, 1, 3]


@pytest.mark.parametrize("parent", ["", "Train/"])
def test_a_folder_for_each_grade_needs_no_table(tmp_path, parent):
    clinic = Clinic(tmp_path, [f"{parent}mild/1.jpg", f"{parent}Very_Severe/x/1.jpg", "logo.png"])
    checked = clinic.read(file=None)
    assert sorted(grades(checked)) == [0, 3]
    assert checked.unlisted == ["logo.png"]
    assert len(clinic.source(table=None).folds) == (1 if parent else 5)
    if parent:
        save_photo(tmp_path / "photos/Severe/1.jpg", noise(0))
        assert "none of them holds Severe/1.jpg" in clinic.problems(file=None)[0]
    (tmp_path / f"photos/{parent}mild").rename(tmp_path / f"photos/{parent}mlid")
    assert "folder mlid: the grade `mlid` is not one of" in clinic.problems(file=None)[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("Mild", "Mlid"), "row 3: the grade `Mlid` is not one of Mild, Moderate"),
        (CLEAN.replace("Mild", "4"), "row 3: the grade 4 is outside 0 to 3"),
        (CLEAN.replace("Mild", "-1"), "row 3: the grade `-1` is not one of"),
        (CLEAN.replace("Mild", ""), "row 3: b.jpg has no grade"),
        (CLEAN.replace("60", "-1"), "row 2: the count `-1` is not a whole number"),
        (CLEAN.replace("60", "1.000"), "row 2: the count `1.000` is not a whole number"),
        (CLEAN.replace("60", "6.5"), "row 2: the count `6.5` is not a whole number"),
        (CLEAN.replace("test", "holdout"), "row 3: the split `holdout`"),
        (CLEAN.replace("test", "test,x"), "row 3: has more cells than the header"),
        (CLEAN.replace("0870", '"0870'), "row 2: a quotation mark is never closed"),
        (CLEAN.replace("b.jpg", "É.JPG"), "row 3: é.jpg is already listed at labels.csv, row 2"),
        (CLEAN.replace("b.jpg", "gone.jpg"), "row 3: there is no photo `gone.jpg`"),
        (CLEAN.replace("b.jpg", "b.heic"), "row 3: there is no photo `b.heic`. Is it b.jpg?"),
        (CLEAN.replace("count", "grade"), "has two columns named `grade`"),
        ("image,grade\n", "has no rows"),
        ("", "is empty"),
        (b"PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_a_bad_table_is_refused_with_its_row(clinic, content, message):
    [problem] = clinic.problems(content, first_grade=0)
    assert re.match(r"labels\.csv.*" + re.escape(message), problem)


def test_bad_photos_are_left_out_only_when_the_config_says_so(clinic):
    for name in ("a.jpg", "é.jpg"):
        clinic.write(f"photos/{name}", "not a photo")
    table = table_of("Mild", "", "Mild") + "gone,Mild\n"
    assert len(clinic.problems(table)) == 3
    checked = clinic.read(skip_bad_photos=True, allow_missing_photos=True)
    assert (list(checked.listings), checked.absent) == (["c.jpg"], ["gone"])
    assert [re.search(r"\w\.jpg", line)[0] for line in checked.remarks.left_out] == [
        "a.jpg",
        "b.jpg",
    ]
    assert "é.jpg: unreadable" in checked.remarks.notices[-1]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_damaged_table_gives_our_own_error(clinic, suffix):
    path, lines = clinic.folder / f"t.{suffix}", [line.split(",") for line in CLEAN.split("\n")[:3]]
    if suffix == "xlsx":
        workbook(path, lines)
    elif suffix == "parquet":
        pq.write_table(pa.table(list(zip(*lines[1:], strict=True)), lines[0]), path)
    else:
        path.write_text(CLEAN, encoding="utf-8")
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(60):
        path.write_bytes(damaged(whole, rng))
        problems = clinic.problems(file=path.name)
        assert all(problem.startswith(path.name) for problem in problems)
        refused += bool(problems)
    assert refused > 20


@pytest.mark.parametrize(
    ("written", "photo"),
    [
        ("A.jpg", "a.JPG"),
        ("a", "a.JPG"),
        (r"C:\study\photos\left\1.jpg", "left/1.jpg"),
        ("./right/1", "right/1.jpg"),
        ("e\u0301.png", "é.png"),
        ("front/1.jpg", None),
        ("a.png", None),
    ],
)
def test_names_are_matched_to_photos(written, photo):
    assert PhotoNames(["a.JPG", "left/1.jpg", "right/1.jpg", "é.png"]).find(written, "") == photo


def test_a_name_that_fits_two_photos_is_refused():
    with pytest.raises(UserError, match=re.escape("could be left/1.jpg, right/1.jpg")):
        PhotoNames(["left/1.jpg", "right/1.jpg"]).find("1.jpg", "")
