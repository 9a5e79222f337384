"""`acnegrade init` works out a study's settings from a table and a folder of photos."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from acnegrade.cli.app import app
from acnegrade.errors import UserError
from helpers import save_photo

NAMES = ["1.jpg", "2.jpg", "3.jpg", "4.jpg"]
GRADES = ["Mild", "Moderate", "Severe", "Very severe"]


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Write a table from its columns, start a study on it, and return what was printed."""
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(NAMES):
        save_photo(tmp_path / "photos" / name, np.full((32, 32, 3), 40 * number, np.uint8))

    def run(columns, *options, folder="study", status=0):
        rows = [columns, *zip(*columns.values(), strict=True)]
        Path("t.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
        command = ["init", folder, "--table", "t.csv", "--photos", "photos", *options]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout

    return run


def written(folder="study"):
    [cohort] = yaml.safe_load(Path(folder, "study.yaml").read_text())["cohorts"].values()
    return cohort


def test_columns_are_found_by_their_headings_and_their_cells(init, tmp_path):
    table = {"Bild": NAMES, "Patient ID": "aabc", "Befund": GRADES, "Lesion count": [1, 9, 30, 60]}
    printed = init(table | {"Age": [1, 1, 22, 30]})
    assert written() == {
        "folder": str(tmp_path / "photos"),
        "table": str(tmp_path / "t.csv"),
        "columns": {
            "image": "Bild",
            "grade": "Befund",
            "count": "Lesion count",
            "subject": "Patient ID",
        },
        "scale": "hayashi",
    }
    assert "1 Mild, 1 Moderate, 1 Severe, 1 Very severe.\nThey show 3 subjects." in printed


def test_several_columns_of_photos_are_a_visits_views(init):
    printed = init({"Left": [1, 2], "Right": [3, 4], "Acne IGA": [0, 4]})
    assert written()["columns"] == {"image": ["Left", "Right"], "grade": "Acne IGA"}
    assert "2 Clear, 0 Almost clear, 0 Mild, 0 Moderate, 2 Severe" in printed


def test_a_table_with_no_subjects_is_said_to_have_none(init):
    assert "No column says which patient" in init(
        {"image": NAMES, "grade": GRADES, "Patient": GRADES}
    )


@pytest.mark.parametrize(
    ("columns", "cause", "remedy"),
    [
        ({"grade": [1, 2, 3, 4]}, "do not tell their scale", ["--scale", "pillsbury"]),
        ({"grade": [*GRADES[:3], "Mild"]}, "do not tell their scale", ["--scale", "iga"]),
        ({"grade": "abab"}, "do not tell their scale", ["--scale", "a,b"]),
        ({"Dr A": GRADES, "Dr B": GRADES}, "could hold the grade", ["--column", "grade=Dr B"]),
        ({"Stufe": "abab"}, "holds the grade", ["--column", "grade=Stufe", "--scale", "a,b"]),
        ({"grade": GRADES, "Copy": NAMES}, "could hold the image", ["--column", "image=File"]),
        (
            {"grade": GRADES, "Patient no": "aabb", "Subject ID": "abcd"},
            "could hold the subject",
            ["--column", "subject=Patient no"],
        ),
    ],
)
def test_a_doubt_writes_nothing_until_an_option_settles_it(init, columns, cause, remedy):
    with pytest.raises(UserError, match=rf"t\.csv: .*{cause}.*{remedy[0]}"):
        init({"File": NAMES} | columns)
    assert not Path("study").exists()
    assert "4 photos listed, no problems" in init({"File": NAMES} | columns, *remedy)


def test_problems_are_listed_and_the_settings_are_there_to_mend(init):
    table = {"File": [*NAMES[:3], "5.jpg"], "Grade": ["Mlid", *GRADES[1:]]}
    printed = init(table, status=1)
    assert "row 2: the grade `Mlid` is not" in printed
    assert "row 5: there is no photo `5.jpg`" in printed
    assert written()["scale"] == "hayashi"


def test_files_inside_the_study_move_with_it(init):
    init({"File": NAMES, "Grade": GRADES}, folder=".")
    assert (written(".")["folder"], written(".")["table"]) == ("photos", "t.csv")


def test_a_folder_for_each_grade_needs_no_table(tmp_path):
    for number, grade in enumerate(["clear", "Mild"]):
        save_photo(tmp_path / "photos" / grade / "a.jpg", np.full((32, 32, 3), number, np.uint8))
    command = ["init", str(tmp_path / "study"), "--photos", str(tmp_path / "photos")]
    assert "1 Clear, 0 Almost clear, 1 Mild" in CliRunner().invoke(app, command).stdout
