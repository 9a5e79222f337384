"""`acnegrade grade --table`, on a released bundle whose grades are in its released cache."""

import csv
import logging
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from acnegrade.cli.app import app
from acnegrade.errors import UserError

RELEASE = Path(__file__).parents[1] / "released/v2"
TABLE = """image,subject,visit,view,Arm,Site,grade,count,status,Days
0.jpg,a,1,left,gel,Leeds,Mild,3,seen,-7
1.jpg,a,1,right,gel,Leeds,Moderate,9,seen,-7
2.jpg,b,1,left,vehicle,York,Severe,30,seen,0
"""


@pytest.fixture
def grade(tmp_path, monkeypatch):
    """Grades 0.jpg to 3.jpg with a table, and returns a reader of what was written."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("acnegrade"), "propagate", True)
    shutil.copytree(RELEASE / "new", "new", ignore=shutil.ignore_patterns("*.png", "broken*"))
    shutil.copytree(RELEASE / "grade_cache", "cache")

    def rows_of(name):
        with Path(f"out/{name}.csv").open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    def run(table, *options):
        Path("table.csv").write_text(table)
        arguments = ["grade", str(RELEASE / "bundles/ordinal"), "new", "--table", "table.csv"]
        arguments += ["--out", "out", "--cache", "cache", "--device", "cpu", *options]
        assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
        return rows_of

    return run


def test_other_columns_are_kept_and_replace_none_of_ours(grade):
    rows_of = grade(TABLE)
    kept = ("Arm", "clinician_grade", "clinician_count", "table_status", "Days")
    photos, visits = ([[row[n] for n in kept] for row in rows_of(t)] for t in ("grades", "visits"))
    assert photos[1] == ["gel", "Moderate", "9", "seen", "-7"]
    assert photos[3] == [""] * 5
    assert visits[0] == ["gel", "Mild; Moderate", "12", "seen", "-7"]
    assert rows_of("visits")[0]["count"] == "21"


def test_a_count_that_never_differs_within_a_visit_is_not_added_up(grade):
    assert grade(TABLE.replace(",9,", ",3,"))("visits")[0]["clinician_count"] == "3"


def test_a_photo_that_the_table_does_not_list_is_named_and_still_graded(grade, caplog):
    assert grade(TABLE)("grades")[3]["grade"]
    assert "table.csv: does not list 1 photo: new/3.jpg." in caplog.text


@pytest.mark.parametrize(
    ("conditions", "photos"),
    [
        (["site=leeds"], "01"),
        (["Site=Leeds", "site=York", "view=left"], "02"),
        (["arm!=gel"], "2"),
    ],
)
def test_only_the_chosen_rows_are_graded(grade, caplog, conditions, photos):
    rows = grade(TABLE, *(f"--where={condition}" for condition in conditions))("grades")
    assert [row["image"] for row in rows] == [f"new/{number}.jpg" for number in photos]
    assert "does not list 1 photo: new/3.jpg." in caplog.text


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        (["site=Leds"], "no row has `Leds` under `site`.*It holds Leeds, York"),
        (["centre=Leeds"], "has no column `centre`"),
        (["site=York", "arm=gel"], "no row meets all"),
    ],
)
def test_a_condition_that_chooses_nothing_is_told(grade, conditions, message):
    with pytest.raises(UserError, match=message):
        grade(TABLE, *(f"--where={condition}" for condition in conditions))
