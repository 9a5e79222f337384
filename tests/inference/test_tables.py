"""`acnegrade grade --table`, on a released bundle whose grades are in its released cache."""

import csv
import logging
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

from acnegrade.cli.app import app
from acnegrade.errors import UserError
from acnegrade.inference.grader import Grader
from acnegrade.longitudinal.endpoints import compute_endpoints
from acnegrade.longitudinal.retest import RetestError
from acnegrade.longitudinal.visit_sheet import EndpointRequest
from acnegrade.report import grade_folder as outputs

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


def test_a_clinicians_typed_count_is_kept_under_the_name_that_endpoints_compares(grade):
    [visit, _] = grade(TABLE.replace("count", "Inflammatory lesions"))("visits")
    assert visit["clinician_count_inflammatory"] == "12"


def test_a_view_twice_at_a_visit_is_told_and_no_baseline_gives_no_change(grade, caplog):
    rows = ["0.jpg,a,Baseline,left", "1.jpg,a,Baseline,left", "2.jpg,a,Week 6,left"]
    grade("\n".join(["image,subject,visit,view", *rows]))
    assert "row 3: taken for a further take of a view" in caplog.text
    rows = ["0.jpg,a,Week 4", "2.jpg,a,Week 6", "1.jpg,b,Baseline"]
    a, _ = grade("\n".join(["image,subject,visit", *rows]))("course")
    assert a["change"] == a["between"] == ""


def test_other_columns_are_kept_and_replace_none_of_ours(grade):
    grade(TABLE.replace("Site", '"Site\n(town)"'))
    rows_of = grade(TABLE)  # the first run's tables are known as ours, and replaced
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


# The bundle counts 2, 19, 53 and 40 lesions on these photos, and grades them Mild and 3 × Severe.
TWO_VISITS = """image,subject,visit,view,Seen
0.jpg,a,Week 12,left,04/06/2025
1.jpg,a,Baseline,left,12/03/2025
2.jpg,a,Baseline,right,12/03/2025
"""


@pytest.fixture
def _limit_of_one(monkeypatch):
    """A retest error that is known, and that needs no repeated photos."""
    monkeypatch.setattr(
        outputs, "estimate_retest", lambda *_: RetestError({"count": 1}, "10 repeated photos")
    )


@pytest.mark.usefixtures("_limit_of_one")
def test_a_visit_that_lacks_a_view_is_flagged_and_compared_on_the_view_that_it_has(grade):
    rows_of = grade(TWO_VISITS, "--column", "date=Seen", "--date-format", "DD/MM/YYYY", "--review")
    before, after = rows_of("visits")
    assert [before[n] for n in ("visit", "count", "date")] == ["Baseline", "72", "2025-03-12"]
    assert "adds 2 photos" in before["caveats"]
    assert [after[n] for n in ("status", "flags", "day")] == ["deferred", "missing_view", "84"]
    changes = ("compared_views", "change_count", "percent_change_count", "change_grade")
    assert [after[name] for name in changes] == ["left", "-17", "-89.5", "-2"]
    assert float(after["retest_error_count"]) == round(2.375**0.5 + 19.375**0.5, 1)
    assert after["beyond_retest_count"] == "True"
    assert rows_of("course")[0]["change"] == ""
    assert "<strong>-17 (-90%)</strong>" in Path("out/course.html").read_text()
    assert '["Baseline", "Week 12"]' in Path("out/review/index.html").read_text()


@pytest.mark.usefixtures("_limit_of_one")
def test_later_rows_above_earlier_ones_do_not_turn_a_change_round(grade):
    rows_of = grade("image,subject,visit\n0,a,Week 12\n2,a,Baseline\n3,b,Week 12\n1,b,Week 0")
    assert [(row["order"], row["change"]) for row in rows_of("course")] == [
        ("time", "-2"),
        ("time", "0"),
    ]
    assert [row["change_count"] for row in rows_of("visits")] == ["", "-51", "", "21"]


@pytest.mark.usefixtures("_limit_of_one")
def test_a_small_change_is_within_the_retest_error(grade):
    _, after = grade("image,subject,date\n3,a,2025-02-01\n2,a,2025-01-01")("visits")
    assert (after["visit"], after["change_count"]) == ("2025-02-01", "-13")
    assert after["beyond_retest_count"] == "False"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            "0,a,autumn,\n2,a,spring,",
            "rows 2, 3: for a, the order of `autumn`, `spring` is not known",
        ),
        ("0,a,x,03/04/2025\n2,a,y,04/03/2025", "rows 2, 3: dates such as `03/04/2025` are ambig"),
        ("0,a,Week 12,\n2,b,Baseline,", "row 2: a has no baseline"),
        ("0,a,Baseline,\n1,a,Day 0,\n2,a,Week 4,", "rows 2, 3: a has two baselines"),
    ],
)
def test_a_course_in_doubt_names_its_rows_and_gives_no_change(grade, caplog, rows, message):
    rows_of = grade(f"image,subject,visit,date\n{rows}")
    assert f"table.csv, {message}" in caplog.text
    assert {row["change_count"] for row in rows_of("visits")} == {""}
    assert rows_of("course")[0]["change"] == ""


def test_the_retest_error_is_exceeded_by_one_in_twenty_at_low_and_high_counts():
    rng = np.random.default_rng(0)

    def grades(mean):
        return [
            SimpleNamespace(grade="x", count=n, score=None, typed_counts={})
            for n in rng.poisson(mean, 2)
        ]

    retest = RetestError.from_days([[grades(mean)] for mean in rng.uniform(5, 80, 5000)])
    for mean in (8, 70):
        pairs = rng.poisson(mean, (2000, 2))
        beyond = np.mean([abs(a - b) > retest.error("count", a, b) for a, b in pairs])
        assert beyond == pytest.approx(0.05, abs=0.02)


def test_no_change_is_called_without_repeats_and_endpoints_run_on_what_was_written(grade):
    table = "image,subject,visit,arm\n2,a,1,gel\n0,a,2,gel\n3,b,1,vehicle\n1,b,2,vehicle"
    after = grade(table)("visits")[1]
    assert after["retest_from"] == after["retest_error_count"] == after["beyond_retest_count"] == ""

    result = compute_endpoints(EndpointRequest(Path("out/visits.csv")))
    counts = [(r["arm"], r["change"]["mean"]) for r in result["change"] if r["measure"] == "count"]
    assert counts == [("vehicle", 19 - 40), ("gel", 2 - 53)]
    with pytest.raises(UserError, match="has a row for each photo"):
        compute_endpoints(EndpointRequest(Path("out/grades.csv")))


def test_views_that_were_photographed_twice_give_the_retest_error():
    takes = [SimpleNamespace(count=n, score=None, typed_counts={}) for n in (16, 25)]
    retest = RetestError.from_days([[takes]] * 10)
    assert retest.source == "10 repeated photos"
    assert retest.limits["count"] == pytest.approx(2.228 * (25.375**0.5 - 16.375**0.5), abs=1e-3)


@pytest.mark.usefixtures("_limit_of_one")
def test_each_types_count_has_a_course_and_endpoints(grade, monkeypatch):
    def typed(grader, predictions):
        found = untyped(grader, predictions)
        return replace(found, typed_counts={"non-inflammatory": 2 * found.count})

    untyped = Grader.guard
    monkeypatch.setattr(Grader, "guard", typed)
    _, after = grade("image,subject,visit\n2,a,1\n3,a,2")("visits")
    assert after["change_count_non-inflammatory"] == "-26"
    assert "<th>Non-inflammatory</th>" in Path("out/course.html").read_text()
    _, by_type, _ = compute_endpoints(EndpointRequest(Path("out/visits.csv")))["change"]
    assert (by_type["measure"], by_type["change"]["mean"]) == ("count_non_inflammatory", -26)


@pytest.mark.usefixtures("_limit_of_one")
def test_a_second_photo_of_a_view_is_not_taken_for_a_flare(grade):
    _, after = grade("image,subject,visit,view\n2,a,1,left\n3,a,2,left\n1,a,2,left")("visits")
    assert (after["count"], after["change_count"]) == ("40", "-13")
    assert "extra_view" not in after["flags"]


def test_a_course_follows_the_schedule_of_endpoints(grade):
    table = "image,subject,visit,date\n0.jpg,a,Unscheduled,2026-01-02\n1.jpg,a,Week 4,2026-02-03\n"
    rows_of = grade(table + "2.jpg,a,Day 1,2026-01-06\n3.jpg,a,Unscheduled,2026-01-20\n")
    assert [(row["visit"], row["day"]) for row in rows_of("visits")] == [
        ("Unscheduled (2026-01-02)", "-4"),
        ("Day 1", "0"),
        ("Unscheduled (2026-01-20)", "14"),
        ("Week 4", "28"),
    ]
    result = compute_endpoints(EndpointRequest(Path("out/visits.csv")))
    assert result["visits"] == ["Day 1", "Week 4"]
