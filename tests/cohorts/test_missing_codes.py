"""Codes for "missing" in the tables of `check`, `compare` and `grade`."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from acnegrade.cli.app import app
from acnegrade.cohorts.missing_codes import find_codes

RELEASED = Path(__file__).parents[1] / "released"
PHOTOS = RELEASED / "v1/study/photos"


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    return result.exit_code, f"{result.output}{result.exception or ''}"


@pytest.mark.parametrize(
    ("values", "kind", "codes"),
    [
        ([3, 12, 20, 41, 99], "count", {99: True}),
        ([3, 12, 20, 64, 99], "count", {99: False}),
        ([3, 12, 77, 88, 99, 70], "count", {}),
        ([0, 0, 1, 2, 9], "count", {}),
        ([450, 610, 880, 999], "count", {}),
        ([12, 888, 999], "count", {888: True, 999: True}),
        ([0, 1, 2, 4, 9], "score", {9: True}),
        ([0, 14, 30, 55, -9, -97], "score", {-9: True, -97: True}),
        ([-12, -4, 3, 10, -9, -1, 9], "score", {}),
        ([1, 2, 4, 5, 9], "grade", {9: True}),
        ([0, 3, 5, 6, 7, 8, 9], "grade", {}),
    ],
)
def test_only_a_code_that_lies_apart_is_one(values, kind, codes):
    assert find_codes(values, kind) == codes


def test_a_grade_of_9_makes_no_scale_unless_that_is_stated(tmp_path):
    (table := tmp_path / "t.csv").write_text("truth,ours\n0,0\n1,2\n2,9\n3,3\n4,4\n")
    status, text = run("compare", table, "--truth", "truth")
    assert status
    assert "row 4, `ours`: 9 is a usual code" in text
    scale = text.rpartition("--scale ")[2].rstrip(".")
    assert run("compare", table, "--truth", "truth", "--scale", scale)[0] == 0


@pytest.fixture
def coded(tmp_path):
    rows = "image,subject,grade,count\ns002_left.jpg,a,Mild,3\ns005_left.jpg,a,Severe,999\n"
    (table := tmp_path / "t.csv").write_text(rows)
    return table


def test_a_cohorts_count_of_999(coded):
    status, text = run("check", coded, "--photos", PHOTOS)
    assert status
    assert "row 3, `count`: 999 is a usual code" in text
    assert run("check", coded, "--photos", PHOTOS, "--real", 999)[0] == 0


def test_a_clinicians_code_is_not_added_to_the_other_views(coded, tmp_path):
    bundle, out = RELEASED / "v2/bundles/ordinal", tmp_path / "out"
    status, text = run("grade", bundle, PHOTOS, "--table", coded, "--out", out, "--device", "cpu")
    assert status
    assert "row 3, `count`: 999 is a usual code" in text
