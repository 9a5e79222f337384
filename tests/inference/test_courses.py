"""From `acnegrade grade --table` to the endpoints: takes, refusals, sides, repeats and bundles."""

import csv
import json
import logging
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

from acnegrade.cli.app import app
from acnegrade.cohorts.labelled_table import Condition
from acnegrade.errors import UserError
from acnegrade.inference import grader
from acnegrade.longitudinal.endpoints import compute_endpoints
from acnegrade.longitudinal.retest import RetestError
from acnegrade.longitudinal.visit_sheet import EndpointRequest

RELEASE = Path(__file__).parents[1] / "released/v2"
EXPORT = RELEASE / "exports/ordinal"
PHOTOS = {2: "0.jpg", 19: "1.jpg", 53: "2.jpg", 40: "3.jpg", "dark": "dark.png"}  # by their counts


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def grade(tmp_path, monkeypatch, cache):
    """Grades a table whose rows start with a photo's count, and returns the rows of visits.csv.

    Bytes after its end make each photo a file of its own, unless a `=` asks for a plain copy."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("acnegrade"), "propagate", True)
    monkeypatch.setattr(grader, "check_probes", lambda _: None)

    def run(header, rows, *options, bundle=EXPORT, out="out"):
        shutil.rmtree("photos", ignore_errors=True)
        Path("photos").mkdir()
        lines = [f"image,{header}"]
        for number, row in enumerate(rows.split()):
            key, _, cells = row.partition(",")
            name = PHOTOS[key if key == "dark" else int(key.lstrip("="))]
            tail = b"" if key[0] == "=" else bytes(sum(line.count(name) for line in lines))
            data = (RELEASE / "new" / name).read_bytes() + tail
            Path(f"photos/{number}-{name}").write_bytes(data)
            lines.append(f"{number}-{name},{cells}")
        Path("table.csv").write_text("\n".join(lines))
        arguments = ["grade", bundle, "photos", "--table", "table.csv", "--out", out]
        arguments += ["--cache", cache, "--device", "cpu", *options]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 3 * ("dark" in rows)
        return rows_of(f"{out}/visits.csv")

    return run


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write(path, rows):
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, dict.fromkeys(name for row in rows for name in row))
        writer.writeheader()
        writer.writerows(rows)


def column(rows, name):
    return [row[name] for row in rows]


def analysed(table="out/visits.csv", **options):
    return compute_endpoints(EndpointRequest(Path(table), **options))


def changes(result, measure):
    return {r["arm"]: r["change"]["mean"] for r in result["change"] if r["measure"] == measure}


def left_out(result, measure):
    return [(r["subject"], r["reason"]) for r in result["left_out"] if measure in r["measures"]]


@pytest.mark.parametrize("again", ["left", "Left", "left_retake", "left(take2)"])
def test_a_second_take_neither_removes_its_visit_nor_adds_to_it(grade, again):
    visits = grade(
        "subject,visit,view,count",
        f"""53,a,1,left,50 40,a,1,{again},44 40,a,1,right,41 19,a,2,left,20 2,a,2,right,3
        53,b,1,left,50 19,b,1,right,21 40,b,2,left,38 2,b,2,right,1 19,b,2,{again},38""",
    )
    assert column(visits, "count") == ["93", "21", "72", "42"]
    assert column(visits, "clinician_count") == ["91", "23", "71", "39"]
    result = analysed()
    assert result["left_out"] == []
    assert changes(result, "count") == {"all": (21 - 93 + 42 - 72) / 2}


def test_a_retake_stands_in_for_a_refused_photo(grade):
    visits = grade("subject,visit,view,count", "dark,a,1,left,50 53,a,1,left, 19,a,2,left,20")
    assert column(visits, "status") == ["graded", "graded"]
    result = analysed()
    assert (changes(result, "count"), changes(result, "clinician_count")) == (
        {"all": 19 - 53},
        {"all": 20 - 50},
    )


def test_a_take_that_is_not_deferred_counts_before_one_that_is(grade):
    Path("rules.yaml").write_text("widest_set: 1")  # which defers the photos of 19 and 53
    rows = "53,a,1,left 40,a,1,left 19,a,2,left 2,a,2,left"
    grade("subject,visit,view", rows, "--routing", "rules.yaml")
    assert changes(analysed(), "count") == {"all": 2 - 40}


def test_views_that_only_their_side_tells_apart_are_no_takes(grade):
    visits = grade(
        "subject,visit,view,Side",
        "53,a,1,profile,L 40,a,1,profile,R 19,a,2,profile,L 2,a,2,profile,R",
    )
    assert (column(visits, "count"), visits[1]["retest_from"]) == (["93", "21"], "")


@pytest.mark.parametrize("views", [("left", "right"), ("", "")], ids=["named", "unnamed"])
def test_a_refused_photo_drops_the_models_values_and_not_the_clinicians(grade, views):
    rows = """dark,a,1,{0},50,Severe,7 40,a,1,{1},41,Severe,5
        19,a,2,{0},20,Mild,2 2,a,2,{1},3,Mild,1
        53,b,1,{0},50,Severe,7 19,b,1,{1},21,Mild,3 dark,b,2,{0},8,Mild,1 dark,b,2,{1},1,Mild,2"""
    grade("subject,visit,view,count,grade,score", rows.format(*views))
    result = analysed()
    assert {subject for subject, _ in left_out(result, "count")} == {"a", "b"}
    assert changes(result, "clinician_count") == {"all": (23 - 91 + 9 - 71) / 2}
    assert changes(result, "clinician_grade") == {"all": -2}
    assert changes(result, "clinician_score") == {"all": (1.5 - 6 + 1.5 - 5) / 2}


def test_a_clinicians_sum_is_of_the_same_views_at_each_visit_or_is_told(grade, caplog):
    visits = grade(
        "subject,visit,view,count",
        """53,a,1,left,50 40,a,1,right,41 2,a,1,front, 19,a,2,left,20 2,a,2,right,3 2,a,2,front,
        53,b,1,left,50 19,b,1,right,21 40,b,2,left,38 2,b,2,right,NA
        53,c,1,left,50 19,c,1,right,21 40,c,2,left,38""",
    )
    assert column(visits, "clinician_count") == ["91", "23", "71", "", "71", ""]
    assert "table.csv, rows 4, 7, 11, 14: `count` is given for only some" in caplog.text
    result = analysed()
    assert changes(result, "clinician_count") == {"all": 23 - 91}
    assert left_out(result, "clinician_count") == [("b", "no_value"), ("c", "no_value")]


def test_a_clinicians_count_of_the_whole_face_outlasts_a_missing_view(grade):
    visits = grade("subject,visit,view,count", "53,a,1,left,90 40,a,1,right,90 19,a,2,left,25")
    assert changes(analysed(), "clinician_count") == {"all": 25 - 90}
    # Before tables named their bundle, such a count could be the sum of fewer views.
    write("old.csv", [{name: row[name] for name in row if name != "bundle"} for row in visits])
    assert left_out(analysed("old.csv"), "clinician_count") == [("a", "other_views")]


@pytest.mark.parametrize("code", ["-1", "many"])
def test_a_sum_of_views_hides_no_cell_that_is_not_a_count(grade, code):
    grade("subject,visit,view,count", f"53,a,1,l,50 40,a,1,r,41 19,a,2,l,{code} 2,a,2,r,3")
    with pytest.raises(UserError, match=f"row 3.*{code}"):
        analysed()


def test_a_count_of_999_is_added_only_if_it_is_said_to_be_real(grade):
    table = "subject,visit,view,count", "53,a,1,l,50 40,a,1,r,41 19,a,2,l,999 2,a,2,r,3"
    with pytest.raises(UserError, match="row 4, `count`: 999 is a usual code"):
        grade(*table)
    assert column(grade(*table, "--real", "999"), "clinician_count") == ["91", "1002"]


SPLIT_FACE = """53,a,1,{l},gel,50 40,a,1,{r},vehicle,41 2,a,2,{l},gel,3 40,a,2,{r},vehicle,39
    53,b,1,{l},vehicle,52 53,b,1,{r},gel,55 40,b,2,{l},vehicle,44 19,b,2,{r},gel,20"""


@pytest.mark.parametrize(
    ("header", "left", "right", "options"),
    [
        ("view,arm", "left", "right", []),
        ("side,Treatment", "Left", "Right", []),
        ("view,side,arm", "cheek,left", "cheek,right", []),
        ("view,kit", "left_cheek", "right_cheek", ["--split-face"]),
    ],
)
def test_each_side_of_a_split_face_has_its_own_rows(grade, header, left, right, options):
    rows = SPLIT_FACE.format(l=left, r=right)
    visits = grade(f"subject,visit,{header},count", rows, *options)
    assert column(visits, "side") == ["left", "left", "right", "right"] * 2
    assert column(visits, header.split(",")[-1]) == ["gel"] * 2 + ["vehicle"] * 4 + ["gel"] * 2
    assert column(visits, "count") == ["53", "2", "40", "40", "53", "40", "53", "19"]
    assert column(visits, "clinician_count") == ["50", "3", "41", "39", "52", "44", "55", "20"]
    assert column(visits, "change_count")[1::2] == ["-51", "0", "-13", "-34"]
    assert column(rows_of("out/course.csv"), "side") == ["left", "right"] * 2
    result = analysed(columns={"arm": header.split(",")[-1:]})
    assert changes(result, "count") == {"vehicle": -13 / 2, "gel": (-51 - 34) / 2}
    assert changes(result, "clinician_count") == {"vehicle": -5, "gel": (-47 - 35) / 2}


def test_a_blind_split_face_trial_is_analysed_only_from_its_sides(grade):
    rows = SPLIT_FACE.format(l="left", r="right").replace(",gel", "").replace(",vehicle", "")
    arms = "subject,side,arm a,left,gel a,right,vehicle b,left,vehicle b,right,gel"
    Path("arms.csv").write_text(arms.replace(" ", "\n"))
    grade("subject,visit,view,count", rows)
    with pytest.raises(UserError, match="grade them again with --split-face"):
        analysed(arms=Path("arms.csv"))
    grade("subject,visit,view,count", rows, "--split-face")
    assert changes(analysed(arms=Path("arms.csv")), "count") == {"vehicle": -6.5, "gel": -42.5}


def test_a_sides_views_are_added_and_a_refusal_spares_the_other_side(grade):
    visits = grade(
        "subject,visit,view,arm",
        """53,a,1,left-cheek,gel 2,a,1,left-jaw,gel 40,a,1,right-cheek,vehicle
        19,a,2,left-cheek, 2,a,2,left-jaw, dark,a,2,right-cheek,""",
    )
    assert column(visits, "count") == ["55", "21", "40", ""]
    assert visits[1]["status"] == "graded"


def test_one_mistyped_arm_makes_no_split_face_trial(grade):
    rows = SPLIT_FACE.format(l="left", r="right").replace("vehicle", "gel", 3)
    assert len(grade("subject,visit,view,arm,count", rows)) == 4
    with pytest.raises(UserError, match="row 5: adds up views that are in different arms"):
        analysed()


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("date", "53,a,{0}T08:00 2,a,{0}T13:00 40,a,{0}T21:00 19,a,{1}T09:00"),
        ("visit,date,view", "53,a,1,{0},left 2,a,2,{0},left 40,a,3,{0},left 19,a,4,{1},left"),
        ("visit,view", "53,a,1,left 2,a,1,left 40,a,1,left 19,a,2,left"),
    ],
)
@pytest.mark.parametrize("days", [("2026-03-01", "2026-03-02"), ("01/03/2026", "02/03/2026")])
def test_a_few_photos_of_one_day_give_the_retest_error(grade, header, rows, days):
    if header == "date" and "/" in days[0]:
        days = ("13/03/2026", "14/03/2026")  # nothing else gives their order
    visits = grade(f"subject,{header}", rows.format(*days))
    roots = np.sqrt(np.array([53, 2, 40, 19]) + 3 / 8)
    limit = stats.t.ppf(0.975, 2) * np.sqrt(2) * roots[:3].std(ddof=1)
    assert visits[-1]["retest_from"] == "2 repeated photos"
    assert float(visits[-1]["retest_error_count"]) == round(limit * (roots[0] + roots[3]), 1)
    for name in ("beyond_retest_count", "beyond_doubt"):
        assert set(column(visits[1:], name)) == {"False"}


def test_copies_other_views_other_days_and_other_people_are_no_repeats(grade):
    visits = grade(
        "subject,visit,date,view",
        """=53,a,1,2026-03-01,left =53,a,1,2026-03-01,left 40,a,1,2026-03-01,right
        2,a,2,2026-03-02,left 19,a,2,2026-03-02,right 19,b,1,2026-03-01,left""",
    )
    assert set(column(visits, "retest_from") + column(visits, "beyond_retest_count")) == {""}


def test_a_change_beyond_real_repeats_is_called(grade):
    rows = "53,a,1,left 53,a,1,left 53,a,1,left 2,a,2,left"
    _, after = grade("subject,visit,view", rows)
    assert (after["beyond_retest_count"], after["beyond_doubt"]) == ("True", "True")


@pytest.mark.parametrize(("days", "views"), [(1, 1), (3, 1), (12, 3)])
def test_unchanged_skin_is_seldom_called_with_few_repeats_or_shared_light(days, views):
    rng, called = np.random.default_rng(0), []
    for _ in range(600):
        light = rng.normal(0, 0.4, (days + 1, 1, 2))
        *repeats, new = np.rint((3 + light + rng.normal(0, 0.1, (days + 1, views, 2))) ** 2)
        grades = np.vectorize(lambda n: SimpleNamespace(count=n, score=None, typed_counts={}))
        before, after = new.sum(axis=0)
        retest = RetestError.from_days(grades(repeats).tolist())
        called.append(abs(after - before) > retest.error("count", before, after))
    assert 0.01 < np.mean(called) < 0.07


def checksum(bundle):
    return json.loads((bundle / "bundle.json").read_text())["checksum"]


def test_the_tables_and_the_endpoints_name_their_bundle(grade):
    visits = grade("subject,visit", "53,a,1 19,a,2 dark,b,1", "--fold", "0")
    for name in ("grades", "visits", "course"):
        assert set(column(rows_of(f"out/{name}.csv"), "bundle")) == {checksum(EXPORT)}
    write("more.csv", [*visits, {"subject": "c", "visit": "1", "clinician_count": "9"}])
    assert analysed("more.csv")["bundles"] == [checksum(EXPORT)]


@pytest.mark.slow
def test_rows_of_another_bundle_or_of_none_stop_the_endpoints(grade):
    first = grade("subject,visit", "53,a,1 19,a,2")
    other = grade("subject,visit", "53,b,1 2,b,2", bundle=RELEASE / "bundles/ordinal", out="other")
    assert other[0]["bundle"] == checksum(RELEASE / "bundles/ordinal")
    for rows in (other, [row | {"bundle": ""} for row in other]):
        write("joined.csv", [*first, *rows])
        with pytest.raises(UserError, match=f"rows 2, 3: by the bundle `{checksum(EXPORT)}.*4, 5"):
            analysed("joined.csv")
        result = analysed("joined.csv", conditions=[Condition("bundle", checksum(EXPORT))])
        assert changes(result, "count") == {"all": 19 - 53}


@pytest.mark.slow
def test_one_fold_is_another_bundle_and_replacing_its_grades_is_told(grade, caplog):
    bundle = RELEASE / "bundles/two_folds"
    for _ in range(2):
        [visit] = grade("subject", "53,a", "--fold", "1", bundle=bundle)
    assert visit["bundle"] == f"{checksum(bundle)} fold 1"
    assert "another bundle" not in caplog.text
    [visit] = grade("subject", "53,a", bundle=bundle)
    assert visit["bundle"] == checksum(bundle)
    assert f"replaced the grades of another bundle ({checksum(bundle)} fold 1)" in caplog.text


def test_a_released_table_opens_and_says_that_it_names_no_bundle():
    result = analysed(RELEASE / "grades/ordinal/visits.csv", keep_deferred=True)
    assert result["bundles"] == []
    assert any("names no bundle" in notice for notice in result["notices"])
