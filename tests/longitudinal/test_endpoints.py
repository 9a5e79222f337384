import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score
from typer.testing import CliRunner

from acnegrade.cli.app import app
from acnegrade.cohorts.labelled_table import Condition
from acnegrade.cohorts.timeline import Timing
from acnegrade.errors import UserError
from acnegrade.longitudinal.endpoints import compute_endpoints
from acnegrade.longitudinal.estimates import Design, compare_means
from acnegrade.longitudinal.visit_sheet import EndpointRequest
from acnegrade.report.endpoints import endpoints_text
from acnegrade.settings import parse_scale

IGA = parse_scale("iga")
# Leprosy bacilli before and after two antibiotics and a control: Snedecor and Cochran (1967,
# p. 422), as in the SAS/STAT User's Guide, PROC GLM, "Analysis of Covariance".
LEPROSY = {
    "A": ([11, 8, 5, 14, 19, 6, 10, 6, 11, 3], [6, 0, 2, 8, 11, 4, 13, 1, 8, 0]),
    "D": ([6, 6, 7, 8, 18, 8, 19, 8, 5, 15], [0, 2, 3, 1, 18, 4, 14, 9, 1, 9]),
    "F": ([16, 13, 11, 9, 21, 16, 12, 12, 7, 12], [13, 10, 18, 5, 23, 12, 5, 16, 1, 20]),
}
SMALL = """subject,visit,arm,grade,count
a,Week 12,gel,Almost clear,4
a,Baseline,gel,Moderate,40
b,Baseline,gel,Severe,60
b,Week 12,gel,Mild,21
c,Baseline,gel,Mild,20
c,Week 12,gel,Almost clear,3
d,Baseline,gel,Moderate,33
e,Baseline,vehicle,Moderate,35
e,Week 12,vehicle,Moderate,30
f,Baseline,vehicle,Moderate,44
f,Week 12,vehicle,Mild,31
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def analysed(table, **options):
    lines = table if isinstance(table, str) else "\n".join(",".join(map(str, r)) for r in table)
    Path("t.csv").write_text(lines)
    return compute_endpoints(EndpointRequest(Path("t.csv"), **{"scale": IGA, **options}))


def row_of(rows, **wanted):
    [row] = [row for row in rows if wanted.items() <= row.items()]
    return row


def ends(estimate):
    return [estimate["low"], estimate["high"]]


def test_the_published_analysis_of_covariance():
    rows = [
        (f"{arm}{n}", visit, arm, count)
        for arm, both in LEPROSY.items()
        for visit, counts in zip(["pre", "post"], both, strict=True)
        for n, count in enumerate(counts)
    ]
    f, a, d = analysed([("subject", "visit", "arm", "count"), *rows], control="F")["change"]
    baseline = np.mean([before for before, _ in LEPROSY.values()])
    means = [baseline + arm["adjusted"]["value"] for arm in (a, d, f)]
    assert means == pytest.approx([6.7149635, 6.8239348, 10.1611017], abs=1e-7)
    assert a["residual_sd"] == pytest.approx(4.005778, abs=1e-6)
    # The robust standard errors are those of vcovHC in R's package sandwich.
    assert [a["p"], d["p"]] == pytest.approx([0.164150, 0.145765], abs=5e-6)
    reach = stats.t.ppf(0.975, 26) * 2.40706963
    assert ends(a["difference"]) == pytest.approx([-3.446138 - reach, -3.446138 + reach], abs=1e-5)


def test_the_published_intervals_of_two_shares():
    """56 of 70 against 48 of 80 is the first example of Newcombe (1998, Stat Med 17:873)."""
    rows = [
        (f"{arm}{n}", visit, arm, 1 if visit and n < cured else 3)
        for arm, cured, size in [("gel", 56, 70), ("vehicle", 48, 80)]
        for n in range(size)
        for visit in (0, 1)
    ]
    _, gel = analysed([("subject", "visit", "arm", "grade"), *rows])["success"]
    assert ends(gel["difference"]) == pytest.approx([0.0524, 0.3339], abs=5e-5)
    assert ends(gel["share"]) == pytest.approx(
        stats.binomtest(56, 70).proportion_ci(method="wilson")
    )


def test_success_needs_both_a_clear_face_and_two_grades():
    result = analysed(SMALL)
    gel = row_of(result["success"], arm="gel")
    seen = gel["completers"]
    assert (seen["successes"], seen["subjects"], seen["share"]["value"]) == (1, 3, 1 / 3)
    assert gel["missing_as_failure"]["share"]["value"] == 1 / 4
    other = analysed(SMALL, scale=parse_scale("Nil,Almost clear,Mild,Moderate,Severe"))
    assert (other["success_is"], other["success"][1]["successes"]) == ("two_grades_better", 2)


def test_numbered_grades_and_other_spellings_give_the_same_endpoints():
    numbered = SMALL.replace("e,Week 12,vehicle", "E,Wk 12,Vehicle").replace(
        "f,Baseline", "f,Week 0"
    )
    for name, number in sorted(zip(IGA.grades, "01234", strict=True)):
        numbered = numbered.replace(name, number)
    first, second = analysed(SMALL), analysed(numbered)
    assert [first[key] for key in ("change", "success")] == [second["change"], second["success"]]


def test_percent_change_is_a_fraction_and_leaves_out_a_baseline_of_zero():
    lines = ["subject,visit,count", "a,1,10", "a,2,5", "b,1,10", "b,2,7", "c,1,0", "c,2,3"]
    [row] = analysed("\n".join(lines))["change"]
    assert (row["subjects"], row["relative"]["subjects"]) == (3, 2)
    assert row["relative"]["adjusted"]["value"] == pytest.approx(-0.4)


def test_everyone_who_is_left_out_is_counted_and_named():
    table = SMALL.replace("count\n", "count,status,flags\n") + (
        "g,Week 12,gel,Clear,0\n"
        "h,Baseline,gel,Severe,76\nh,Week 12,gel,Clear,9,deferred,missing_view\n"
        "i,Baseline,gel,Severe,50\ni,Week 12,gel,Clear,1,deferred,wide_set\n"
        "j,Baseline,gel,Severe,50\nj,Week 12,gel,,,retake\n"
        "k,Baseline,,Mild,9\n"
    )
    result = analysed(table)
    flow = row_of(result["flow"], measure="count", visit="Week 12", arm="gel")
    assert list(flow.values())[3:] == [8, 3, 1, 1, 1, 1, 1]
    left = [
        (r["subject"], r["reason"], r["row"]) for r in result["left_out"] if r["visit"] == "Week 12"
    ]
    assert left == [
        ("d", "missing", None),
        ("g", "no_baseline", 13),
        ("h", "other_views", 15),
        ("i", "deferred", 17),
        ("j", "no_value", 19),
        ("k", "no_arm", None),
    ]
    assert "t.csv, row 13: g has no baseline (`Baseline`), and so no change." in result["notices"]
    assert "t.csv, row 20: k has no arm, and is left out." in result["notices"]
    kept = row_of(analysed(table, keep_deferred=True)["success"], arm="gel")
    assert (kept["subjects"], kept["completers"]["subjects"]) == (8, 4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("d,Baseline,gel", "c,Baseline,gel", "rows 6, 8: c has two baselines"),
        ("d,Baseline,gel", "c,Day 0,gel", "rows 6, 8: c has two baselines"),
        ("d,Baseline,gel", "c,Week 12,gel", "rows 7, 8: c has two rows for `Week 12`"),
        ("b,Week 12,gel", "b,Week 12,vehicle", "rows 4, 5: b changes arm, from gel to vehicle"),
        ("b,Week 12", "b,later", "rows 4, 5: for b, the order of `Baseline`, `later` is not"),
        ("Mild,21", "Mild,-99", "row 5, `count`: `-99` is no count"),
        ("Mild,21", "Mlid,21", "row 5, `grade`: the grade `Mlid` is not one of"),
        ("d,Baseline", ",Baseline", "row 8: has no subject"),
        ("vehicle", "cream", "needs --control ARM. Its arms are cream, gel"),
        ("grade,count", "gags,spots", "has no values under `grade`, `count` or `score`"),
    ],
)
def test_a_fault_names_its_rows(old, new, message):
    with pytest.raises(UserError, match=message):
        analysed(SMALL.replace(old, new))


def test_two_baselines_stop_it_even_where_their_order_is_stated():
    with pytest.raises(UserError, match="rows 6, 8: c has two baselines"):
        analysed(
            SMALL.replace("d,Baseline", "c,Day 0"), timing=Timing(["Baseline", "Day 0", "Week 12"])
        )


def test_visits_that_are_dates_give_the_change_to_each_subjects_last():
    table = "subject,date,count\na,03/04/2025,9\na,04/03/2025,20\n"
    table += "b,01/02/2025,8\nb,05/06/2025,7\nb,06/06/2025,5"
    with pytest.raises(UserError, match=r"rows 2, 3: for a, the order .* --date-format"):
        analysed(table)
    result = analysed(table, timing=Timing(date_format="DD/MM/YYYY"))
    assert result["change"][0]["change"]["mean"] == (-11 - 3) / 2
    assert any("t.csv, row 5 (`05/06/2025`): not used" in told for told in result["notices"])


def test_screening_is_the_baseline_where_the_next_visit_is_on_treatment():
    result = analysed(SMALL.replace("Baseline", "Screening") + "a,Week 6,gel,Mild,20\n")
    assert result["visits"] == ["Screening", "Week 6", "Week 12"]
    assert result["change"][-1] == analysed(SMALL)["change"][-1]
    assert "`Screening` is taken for it" in result["notices"][0]
    day_1 = SMALL.replace("Baseline", "Day 1") + "a,Screening,gel,Mild,20\n"
    assert analysed(day_1)["visits"] == ["Day 1", "Week 12"]
    assert analysed(day_1, timing=Timing(baseline="screening"))["visits"][0] == "Screening"


def test_a_visit_off_the_schedule_leaves_the_others_analysis_as_it_is():
    rows = [[*line.split(","), "date"] for line in SMALL.splitlines()]
    for row in rows[1:]:
        row[-1] = "2026-01-05" if row[1] == "Baseline" else "2026-03-30"
    result = analysed([*rows, ["d", "Early termination", "gel", "Severe", 70, "2026-02-01"]])
    assert result["change"] == analysed(SMALL)["change"]
    assert "row 13 (`Early termination`): not used" in result["notices"][0]


def test_one_stray_later_visit_is_not_the_primary_one():
    table = SMALL + "a,Week 13,gel,Clear,0\n"
    assert analysed(table)["primary_visit"] == "Week 12"
    assert analysed(table, at="week 13")["primary_visit"] == "Week 13"
    with pytest.raises(UserError, match="the visits after baseline are Week 12, Week 13"):
        analysed(table, at="Week 2")


def test_dates_that_lost_their_format_are_not_taken_for_numbered_visits():
    days = [("a", 46029, 9), ("a", 46113, 4), ("b", 46030, 8), ("b", 46115, 1)]
    [row] = analysed([("subject", "date", "count"), *days])["change"]
    assert (row["subjects"], row["change"]["mean"]) == (2, -6)


def test_the_fields_own_names_are_read_and_other_numbers_are_named():
    header, *rows = SMALL.splitlines()
    header = "subject,visit,arm,IGA,Inflammatory lesions,redness"
    result = analysed("\n".join([header, *(f"{row},2" for row in rows)]))
    assert result["measures"] == ["count_inflammatory", "grade"]
    assert result["change"][0]["adjusted"] == analysed(SMALL)["change"][0]["adjusted"]
    assert "the numbers under `redness` are not used" in result["notices"][0]


def test_the_arms_may_be_in_a_table_of_their_own_with_subjects_who_never_came():
    Path("arms.csv").write_text(
        "subject,arm\n" + "\n".join(f"{s},gel" for s in "ABCDz") + "\ne,vehicle\nf,vehicle"
    )
    blind = SMALL.replace(",arm", "").replace(",gel", "").replace(",vehicle", "")
    result = analysed(blind, arms=Path("arms.csv"))
    assert result["change"] == analysed(SMALL)["change"]
    assert result["arms"] == {"vehicle": 2, "gel": 5}
    assert row_of(result["left_out"], subject="z", visit="Baseline")["reason"] == "missing"


def test_typed_counts_and_the_clinicians_get_the_same_endpoints_and_are_compared():
    rng = np.random.default_rng(0)
    grades, counts = rng.integers(5, size=(40, 2)), rng.poisson(30, (40, 2))
    theirs, their_counts = (
        (grades + rng.integers(-1, 2, (40, 2))).clip(0, 4),
        counts + rng.integers(9, size=(40, 2)),
    )
    header = "subject,visit,site,grade,count,count_papule,clinician_grade,clinician_count"
    rows = [
        (s, v, "x", grades[s, v], counts[s, v], 2 * counts[s, v], theirs[s, v], their_counts[s, v])
        for s, v in np.ndindex(40, 2)
    ]
    table = [header.split(","), *rows, (99, 0, "y", *[1] * 5)]
    result = analysed(table, conditions=[Condition("site", "x")])
    change = {row["measure"]: row["change"]["mean"] for row in result["change"]}
    assert change["count_papule"] == pytest.approx(2 * np.diff(counts).mean())
    assert change["clinician_grade"] == pytest.approx(np.diff(theirs).mean())
    assert [row["measure"] for row in result["success"]] == ["grade", "clinician_grade"]
    by_count, by_grade = result["agreement"]
    first, second = np.diff(counts)[:, 0], np.diff(their_counts)[:, 0]
    assert by_count["correlation"]["value"] == pytest.approx(np.corrcoef(first, second)[0, 1])
    assert by_count["bias"]["value"] == pytest.approx((first - second).mean())
    steps = np.diff(grades)[:, 0], np.diff(theirs)[:, 0]
    expected = cohen_kappa_score(*steps, labels=range(-4, 5), weights="quadratic")
    assert by_grade["kappa"]["value"] == pytest.approx(expected)


@pytest.mark.slow
def test_skewed_counts_with_no_effect_show_none_in_95_percent_of_draws():
    rng, arms, found = np.random.default_rng(1), np.arange(40) % 2, 0
    for _ in range(1000):
        severity = rng.lognormal(3, 0.6, 40)
        before, after = rng.poisson(severity), rng.poisson(severity * rng.lognormal(-0.3, 0.4, 40))
        found += (
            compare_means(1.0 * (after - before)[None], Design(arms), 1.0 * before[None])[1]["p"]
            < 0.05
        )
    assert 30 <= found <= 70


def test_one_person_is_compared_with_themselves_by_periods():
    scores = np.random.default_rng(2).random((6, 3, 2)).round(2)
    rows = [
        (1, f"0{period + 3}{visit + 1}0-2022", period % 2 == 1, *scores[period, visit])
        for period, visit in np.ndindex(6, 3)
    ]
    columns = {"subject": ["Id"], "date": ["When"], "arm": ["On"], "score": ["a", "b"]}
    table = [("Id", "When", "On", "a", "b"), *reversed(rows)]
    result = analysed(table, columns=columns, timing=Timing(date_format="MMDD-YYYY"))
    _, on = result["effects"]
    means = scores.mean(axis=(1, 2))
    expected = stats.ttest_ind(means[1::2], means[::2])
    assert (result["design"], on["periods"], on["visits"]) == ("on_off", 3, 9)
    assert on["p"] == pytest.approx(expected.pvalue)
    assert ends(on["difference"]) == pytest.approx(expected.confidence_interval())


def test_one_period_on_and_one_off_give_no_interval():
    table = "subject,visit,arm,score\na,1,off,5\na,2,off,5; 7\na,3,on,2\na,4,on,1"
    _, on = analysed(table, on_off=True)["effects"]
    assert on["difference"] == {"value": pytest.approx(-4), "low": None, "high": None}


def command(*arguments):
    return CliRunner().invoke(app, ["endpoints", *arguments], catch_exceptions=False).stdout


@pytest.mark.slow
def test_the_command_prints_json_and_writes_a_papers_files():
    Path("t.csv").write_text(SMALL.replace("gel", "<b>=$gel$"))
    figures = json.loads(command("t.csv", "--scale", "iga", "--control", "Vehicle", "--json"))
    assert figures == json.loads(Path("endpoints/endpoints.json").read_text())
    assert figures["success"][1]["share"]["value"] == 1 / 3
    assert "&lt;b&gt;=$gel$" in Path("endpoints/endpoints.html").read_text()
    with Path("endpoints/paper/tables/change.csv").open() as file:
        assert float(list(csv.DictReader(file))[1]["Change"]) == pytest.approx(-92 / 3)
    plots = {path.name for path in Path("endpoints/paper/figures").glob("*.pdf")}
    assert plots == {"change_count.pdf", "success_grade.pdf"}
    assert "Missing: d at Week 12." in command("t.csv")

    Path("endpoints.json").write_text("{}")
    with pytest.raises(UserError, match=r"endpoints\.json: is not acnegrade's"):
        command("t.csv", "--out", ".")


def test_a_slip_that_hides_the_scale_is_named():
    with pytest.raises(UserError, match="No usual scale has `Mld` beside the others"):
        analysed(SMALL.replace("Mild,21", "Mld,21"), scale=None)


@pytest.mark.parametrize(
    ("arm", "is_named"), [("gel.", True), ("\uff47el", True), ("gel 2", False)]
)
def test_an_arm_that_looks_like_another_is_named(arm, is_named):
    result = analysed(SMALL.replace("d,Baseline,gel", f"d,Baseline,{arm}"))
    notice = f"t.csv, row 8: the arm `{arm}` looks like `gel`, but counts as another."
    assert (notice in result["notices"]) == is_named


def test_a_visit_that_lacks_one_measure_is_not_said_to_have_no_value():
    table = SMALL.replace("Mild,21", "Mild,").replace("Mild,31", ",")
    expected = "No value: b at Week 12 (for some measures), f at Week 12."
    assert expected in endpoints_text(analysed(table))


def test_new_lesions_are_compared_at_the_baselines_count_and_the_same_skin_leads():
    rows = [["subject", "visit", "arm", "count", "count_same_skin", "count_new", "bundle"]]
    for arm, (before, after) in LEPROSY.items():
        for number, (start, new) in enumerate(zip(before, after, strict=True)):
            rows.append([f"{arm}{number}", "Baseline", arm, start, start, "", "a" * 64])
            rows.append([f"{arm}{number}", "Week 4", arm, 0, number, new, "a" * 64])
    result = analysed(rows, control="F")
    means = [row_of(result["states"], arm=arm)["adjusted"]["value"] for arm in LEPROSY]
    assert means == pytest.approx([6.7150, 6.8239, 10.1611], abs=1e-4)  # the guide's LS-means
    assert result["measures"] == ["count_same_skin", "count"]
    assert result["left_out"] == []
