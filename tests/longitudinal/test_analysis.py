"""The figures marked R are from R 4.2 with mice 3.15 and sandwich 3.0, on these very data."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from acnegrade.cohorts.labelled_table import Condition
from acnegrade.errors import UserError
from acnegrade.longitudinal.endpoints import compute_endpoints
from acnegrade.longitudinal.estimates import Design, compare_shares, pool
from acnegrade.longitudinal.visit_sheet import EndpointRequest
from acnegrade.report.endpoints import endpoints_text, result_sentence, write_endpoints
from acnegrade.settings import parse_scale

VISITS = ["Baseline", "Week 4", "Week 12"]
HEADER = "subject,visit,arm,site,age,count,grade"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trial(gaps=False, subjects=120):
    """The worse the skin at week 4, the likelier week 12 is missed. Others are missed by chance."""
    rng, rows = np.random.RandomState(0), []
    for subject in range(subjects):
        arm, site, age = ("vehicle", "gel")[subject % 2], 701 + subject // 25, rng.randint(12, 40)
        counts = rng.normal(60, 10) + rng.normal(0, 5, 3).cumsum() + 2 * (site - 701)
        counts -= np.array([0, 10, 22]) + (arm == "gel") * np.array([0, 4, 7])
        grades = np.digitize(counts + rng.normal(0, 4, 3), [20, 36, 48, 66])
        missed = rng.random_sample(3) < [0, 0.1, 0.6 if counts[1] > 55 else 0.05]
        rows += [
            [f"p{subject:03}", visit, arm, site, age, round(counts[n]) + 20, grades[n]]
            for n, visit in enumerate(VISITS)
            if not (gaps and missed[n])
        ]
    return rows


def analysed(rows, header=HEADER, **options):
    Path("t.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return compute_endpoints(EndpointRequest(Path("t.csv"), scale=parse_scale("iga"), **options))


def gel(result, table="change", measure="count"):
    key = measure, "Week 12", "gel"
    [row] = [r for r in result[table] if (r["measure"], r["visit"], r["arm"]) == key]
    return row


def three(estimate):
    return [estimate["value"], estimate["low"], estimate["high"]]


def test_rubins_rules_are_those_of_r():
    found = pool(np.array([1.0, 1.6, 0.7, 1.3]), np.array([0.2, 0.25, 0.22, 0.3]), 40)
    assert found.p == pytest.approx(0.113000952, abs=1e-6)


def test_all_who_were_randomised_give_what_r_imputes():
    row = gel(analysed(trial(gaps=True)))
    assert (row["subjects"], row["completers"]["subjects"]) == (60, 60 - row["imputed"])
    value, low, high = three(row["difference"])
    assert value == pytest.approx(-8.534, abs=0.1)  # both have a Monte Carlo error
    assert high - low == pytest.approx(11.634 - 5.435, rel=0.1)  # R has one spread at all levels
    assert three(row["completers"]["difference"]) == pytest.approx(
        [-7.733027, -10.906176, -4.559877], abs=1e-5
    )


def test_a_rare_imputed_success_leaves_a_share_of_none_about_as_certain():
    outcomes = np.zeros((100, 15))
    outcomes[0, 0] = 1
    share = compare_shares(outcomes, Design(np.zeros(15, int)))[0]["share"]
    wilson = stats.binomtest(0, 15).proportion_ci(method="wilson")
    assert share["high"] == pytest.approx(wilson.high, abs=0.005)


def test_the_order_of_the_rows_changes_no_imputed_figure():
    first, second = analysed(trial(gaps=True)), analysed(trial(gaps=True)[::-1])
    assert [first["change"], first["success"]] == [second["change"], second["success"]]


def test_a_subject_without_a_baseline_is_analysed_with_the_visits_that_they_have():
    whole, rows = gel(analysed(trial())), trial()
    del rows[3]
    row = gel(analysed(rows))
    assert (row["subjects"], row["imputed"], row["relative"]["subjects"]) == (60, 1, 59)
    assert row["difference"]["value"] == pytest.approx(whole["difference"]["value"], abs=0.2)


def test_a_visit_that_few_have_is_not_imputed_and_says_so():
    result = analysed([*trial(), *([*row[:1], "Week 20", *row[2:]] for row in trial()[:30:3])])
    assert {r["subjects"] for r in result["change"] if r["visit"] == "Week 20"} == {5}
    assert "only completers count: count at Week 20" in endpoints_text(result)


def test_a_site_is_a_factor_and_an_age_a_number_as_in_r():
    result = analysed(trial(), adjust=["site", "age"])
    assert gel(result)["adjusted_for"] == ["baseline", "site", "age"]
    assert three(gel(result)["difference"]) == pytest.approx(
        [-8.538258, -11.232466, -5.844050], abs=1e-5
    )
    success = gel(analysed(trial(), adjust=["site"]), "success", "grade")
    assert (success["test"], success["p"]) == ("mantel_haenszel", pytest.approx(1.2563769e-05))
    assert success["difference"]["value"] == pytest.approx(0.402536716, abs=1e-6)


def test_a_site_with_one_subject_changes_no_difference():
    alone = [
        ["z", visit, "gel", 999, 20, count, 2]
        for visit, count in zip(VISITS, [50, 9, 80], strict=True)
    ]
    with_them, without = (
        gel(analysed(rows, adjust=["site"])) for rows in ([*trial(), *alone], trial())
    )
    assert three(with_them["difference"]) == pytest.approx(three(without["difference"]))


def test_a_covariate_may_stand_in_the_table_of_arms():
    Path("arms.csv").write_text(
        "subject,arm,site\n" + "\n".join(f"{r[0]},{r[2]},{r[3]}" for r in trial()[::3])
    )
    blind = [[*row[:2], *row[5:]] for row in trial()]
    result = analysed(blind, "subject,visit,count,grade", arms=Path("arms.csv"), adjust=["site"])
    assert result["change"] == analysed(trial(), adjust=["site"])["change"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adjust": ["centre"]}, "has no column `centre`"),
        ({"adjust": ["subject"]}, "`subject` has 120 levels among 120 subjects"),
        ({"primary": ["spots"]}, "--primary `spots`: the measures of t.csv are count, grade"),
        ({"effect": "big"}, "--effect `big`: give a difference"),
        ({"effect": "5", "power": 90}, "--power 90: give it as a fraction"),
    ],
)
def test_an_option_that_cannot_be_followed_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        analysed(trial(), **options)


@pytest.mark.parametrize(
    ("column", "rows", "text", "message"),
    [
        ("site", [1], 705, "rows 2, 3: p000 has several values of `site`"),
        ("age", [0, 1, 2], "unknown", "row 2, `age`: `unknown` is no number"),
    ],
)
def test_a_slip_in_a_covariate_is_named(column, rows, text, message):
    table = trial()
    for row in rows:
        table[row][HEADER.split(",").index(column)] = text
    with pytest.raises(UserError, match=message):
        analysed(table, adjust=[column])


def test_a_measure_as_a_covariate_is_its_value_at_baseline():
    rows = trial()
    rows = [[*row, rows[n - n % 3][6]] for n, row in enumerate(rows)]
    found = (analysed(rows, f"{HEADER},start", adjust=[name]) for name in ("grade", "start"))
    first, second = (gel(result)["difference"] for result in found)
    assert first == second != gel(analysed(trial()))["difference"]


def test_the_first_sentence_says_when_an_arm_has_no_values():
    rows = [row for row in trial() if row[1:3] != ["Week 12", "vehicle"]]
    assert "in only 60 of 120 subjects" in result_sentence(analysed(rows, at="Week 12"))


def test_a_term_that_is_dropped_is_not_claimed():
    rows = [[*row[:6], 3 if row[1] == "Baseline" else row[6]] for row in trial()]
    result = analysed(
        [[*row[:3], row[2], row[6]] for row in rows],
        "subject,visit,arm,site,grade",
        adjust=["site"],
    )
    assert gel(result, measure="grade")["adjusted_for"] == []
    text = endpoints_text(result)
    assert ", adjusted for" not in text
    assert "The change in grade has no term for `site`" in text


@pytest.mark.parametrize(("table", "measure"), [("change", "count"), ("success", "grade")])
def test_the_tipping_point_lies_where_the_shifts_lose_significance(table, measure):
    rows = [r for r in trial(gaps=True) if (r[1], r[2]) != ("Week 12", "gel") or r[0] < "p060"]
    result = analysed(rows)
    tipping, main = gel(result, "tipping_point", measure), gel(result, table, measure)
    *significant, last = tipping["steps"]
    assert significant[0]["difference"] == main["difference"]
    assert max(step["p"] for step in significant) < 0.05 <= last["p"]
    assert significant[-1]["shift"] < tipping["tips_at"] <= last["shift"]
    if table == "change":  # the arm's mean moves by the shift, in the share that was imputed
        moved = last["difference"]["value"] - main["difference"]["value"]
        assert moved == pytest.approx(last["shift"] * main["imputed"] / 60, rel=0.1)


def test_co_primary_endpoints_must_all_be_significant_and_arms_get_holms_correction():
    rows = [[r[0], r[1], "foam" if r[2] == "gel" and r[3] > 703 else r[2], *r[3:]] for r in trial()]
    result = analysed(rows, primary=["count", "success"])
    rows = [*result["change"], *result["success"]]
    primary = [row for row in rows if row["role"] == "primary" and row["p"]]
    assert {(r["measure"], r["visit"], "share" in r) for r in primary} == {
        ("count", "Week 12", False),
        ("grade", "Week 12", True),
    }
    low, high = sorted(max(r["p"] for r in primary if r["arm"] == arm) for arm in ("foam", "gel"))
    expected = [min(2 * low, 1), max(min(2 * low, 1), high)]
    assert sorted(arm["p"] for arm in result["primary"]) == pytest.approx(expected)


def test_the_next_trial_is_as_large_as_r_makes_it_and_a_percentage_suits_any_counter():
    rows = [[*row, 2 * row[5]] for row in trial()]
    ours, theirs = analysed(rows, f"{HEADER},clinician_count", effect="3")["next_trial"]
    assert (ours["subjects"], theirs["subjects"]) == (111, 440)
    ours, theirs = analysed(rows, f"{HEADER},clinician_count", effect="5%")["next_trial"]
    assert ours["subjects"] == theirs["subjects"]
    [lossy] = analysed(trial(gaps=True), effect="3")["next_trial"]
    staying = sum(row[1] == "Week 12" for row in trial(gaps=True)) / 120
    assert lossy["to_randomise"] == np.ceil(lossy["subjects"] / staying)


def faces(column="side"):
    """Each pair of the trial's subjects becomes one face, whose sides start alike."""
    rows = np.array(trial(subjects=40), object).reshape(20, 2, 3, -1)
    rows[:, 1, 0, 5:] = rows[:, 0, 0, 5:]
    table = [
        [f"f{face}", row[1], row[2], ("left", "right")[(face + side) % 2], *row[5:]]
        for face, side in np.ndindex(20, 2)
        for row in rows[face, side]
    ]
    return table, f"subject,visit,arm,{column},count,grade", rows[:, :, :, 5:].astype(float)


@pytest.mark.parametrize("column", ["side", "view"])
def test_the_sides_of_a_face_are_compared_within_it(column):
    table, header, values = faces(column)
    result = analysed(table, header)
    expected = stats.ttest_rel(values[:, 1, 2, 0], values[:, 0, 2, 0])
    low, high = expected.confidence_interval()
    reach = (high - low) / 2 * np.sqrt(20 / 19)  # HC3 of a plain mean
    assert result["design"] == "split_face"
    assert three(gel(result)["difference"]) == pytest.approx(
        (low + high) / 2 + reach * np.array([0, -1, 1])
    )
    cured = (values[..., 2, 1] < 2) & (values[..., 0, 1] - values[..., 2, 1] >= 2)
    only = (cured & ~cured[:, ::-1]).sum(axis=0)
    success = gel(result, "success", "grade")
    assert success["p"] == pytest.approx(stats.binomtest(only[0], only.sum()).pvalue)
    assert "in all 20 subjects" in result_sentence(result)


def test_a_missing_side_is_imputed_and_its_face_is_no_completer():
    table, header, _ = faces()
    result = analysed(table[:-1], header)
    assert [
        (r["subjects"], r["imputed"], r["completers"]["subjects"]) for r in result["change"][2:4]
    ] == [(20, 0, 19), (20, 1, 19)]
    assert result["left_out"][0]["subject"] == "f19 (left)"


def test_one_side_of_a_split_face_is_not_taken_for_a_parallel_trial():
    table, header, _ = faces("view")
    with pytest.raises(UserError, match="is a split-face trial"):
        analysed(table, header, conditions=[Condition("view", "left")])


@pytest.mark.slow
def test_the_page_opens_with_the_result_shows_each_figure_once_and_names_grades(tmp_path):
    result = analysed(trial(gaps=True))
    write_endpoints(result, tmp_path)
    page = (tmp_path / "endpoints.html").read_text(encoding="utf-8")
    value, low, high = three(gel(result)["difference"])
    opening = "At Week 12, in all 120 subjects (34 with imputed values), the change in the "
    opening += f"count was {-value:.2f} lower"
    assert re.search("<p[^>]*>(.*?)</p>", page)[1].startswith(opening)
    assert page.count(f"{value:.2f}<small>{low:.2f} to {high:.2f}") == 1
    assert re.search(r"<td>Moderate, 3\.\d\d", page)


def test_a_clinicians_column_that_came_through_grading_is_named_if_it_is_not_analysed():
    rows = [[*row, 1, "4; 5", 28] for row in trial(subjects=8)]
    notices = analysed(rows, f"{HEADER},format_version,Lesion count,day")["notices"]
    assert any("the numbers under `Lesion count` are not used" in notice for notice in notices)
