import re

import pytest

from acnegrade.cohorts.csv_layout import read_csv_listings
from acnegrade.cohorts.names import PhotoNames
from acnegrade.errors import UserError
from acnegrade.scale import Scale
from helpers import HAYASHI

CLEAN = "image,grade,count,subject,split\né.jpg,Very severe,60,0870,train\nb.jpg,Mild,,7,test\n"


def read(tmp_path, content, first_grade=None, scale=HAYASHI):
    path = tmp_path / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    listings = read_csv_listings(path, scale, first_grade)
    return [(row.name, row.grade, row.count, row.subject, row.splits) for row in listings]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("60", "60,0"),
        CLEAN.replace(",", "\t").replace("60", "6.0E+01"),
        CLEAN.replace(",", " , "),
        "Our study\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
        CLEAN.replace("image,grade", "Image,GRADE").replace("Very severe", "very_severe"),
        CLEAN.replace("60", "60.0").replace(",,", ",NA,").replace("test", "Test"),
    ],
)
def test_every_way_of_saving_a_table_reads_the_same(tmp_path, content):
    assert read(tmp_path, content) == [
        ("é.jpg", 3, 60, "0870", {0: "train"}),
        ("b.jpg", 0, None, "7", {0: "test"}),
    ]


def test_a_subject_in_another_letter_case_is_the_same_person(tmp_path):
    rows = read(tmp_path, "image,grade,subject\na,Mild,P01\nb,Mild,p01\nc,Mild,P1\n")
    assert [row[3] for row in rows] == ["P01", "P01", "P1"]


def test_numbered_grades_are_never_guessed(tmp_path):
    table = "image,grade\na.jpg,1\nb.jpg,3\n"
    assert [row[1] for row in read(tmp_path, table, first_grade=0)] == [1, 3]
    assert [row[1] for row in read(tmp_path, table, first_grade=1)] == [0, 2]
    with pytest.raises(UserError, match=r"line 2: .*`first_grade`"):
        read(tmp_path, table)


def test_a_scale_may_name_its_grades_with_numbers(tmp_path):
    scale = Scale(grades=[1, 2, 3])
    assert read(tmp_path, "image,grade\na.jpg,3.0\n", scale=scale)[0][1] == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("Mild", "Mlid"), "line 3: the grade `Mlid` is not one of Mild, Moderate"),
        (CLEAN.replace("Mild", "4"), "line 3: the grade 4 is outside 0 to 3"),
        (CLEAN.replace("60", "-1"), "line 2: the count `-1` is not a whole number"),
        (CLEAN.replace("60", "1.000"), "line 2: the count `1.000` is not a whole number"),
        (CLEAN.replace("60", "6.5"), "line 2: the count `6.5` is not a whole number"),
        (CLEAN.replace("test", "holdout"), "line 3: the split `holdout`"),
        (CLEAN.replace("b.jpg", "b,c.jpg"), "line 3: has more cells than the header"),
        (CLEAN.replace("count", "grade"), "has two columns named `grade`"),
        (CLEAN.replace("image", "file"), "found no header"),
        ("image,grade\n", "has no rows"),
        (b"PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(UserError, match=r"labels\.csv.*" + re.escape(message)):
        read(tmp_path, content, first_grade=0)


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
