import json
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import ttest_1samp
from sklearn.metrics import cohen_kappa_score, f1_score
from typer.testing import CliRunner

from acnegrade.cli.app import app
from acnegrade.errors import UserError
from acnegrade.evaluation.intervals import Resampling
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.scoring import score_answers


@pytest.fixture
def compare(tmp_path):
    def run(text, *options):
        (tmp_path / "t.csv").write_text(text)
        arguments = ["compare", str(tmp_path / "t.csv"), "--truth", "truth", "--json", *options]
        return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)

    return run


def table(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "\n".join(",".join(map(str, row)) for row in rows)


def test_metrics_and_mcnemar(compare):
    truth = np.arange(100) % 4
    first, second = (
        np.where(wrong, 3 - truth, truth) for wrong in (np.arange(100) < 15, np.arange(100) >= 66)
    )
    result = compare(table(case=range(100), truth=truth, a=first, b=second, c=truth))
    assert list(result["models"]) == ["a", "b", "c"]
    scores, pair = result["models"]["b"], result["comparisons"][0]
    assert scores["kappa"]["value"] == pytest.approx(
        cohen_kappa_score(truth, second, weights="quadratic")
    )
    assert scores["macro_f1"]["value"] == pytest.approx(f1_score(truth, second, average="macro"))
    assert (pair["only_first"], pair["only_second"]) == (34, 15)
    assert (pair["p"], pair["p_holm"]) == pytest.approx((0.0093992415, 0.0093992415))
    assert result["comparisons"][1]["p_holm"] == pytest.approx(2 * 2 * 0.5**15)


def test_the_baseline_is_shown_and_a_model_below_it_is_warned_of(tmp_path):
    truth = ["Mild"] * 9 + ["Moderate"] * 6 + ["Severe"] * 5
    poor = ["Mild"] * 2 + ["Moderate"] * 18
    (tmp_path / "t.csv").write_text(table(truth=truth, poor=poor, good=truth))
    text = CliRunner().invoke(app, ["compare", str(tmp_path / "t.csv"), "--truth", "truth"]).stdout
    assert re.search(r"\npoor +40.0 .*\ngood +100.0 \(8.*\nalways saying Mild +45.0 ", text)
    assert re.findall("Warning: (.*):", text) == ["poor does not beat always saying Mild"]


def test_a_constant_model_and_a_rare_grade_give_no_nan(compare):
    result = compare(table(truth=[1] * 9 + [3], flat=[1] * 10))
    scores = result["models"]["flat"]
    assert (scores["kappa"]["value"], scores["balanced_accuracy"]["value"]) == (0, 0.5)
    assert scores["grade_mae"]["value"] == 0.2
    assert "NaN" not in json.dumps(result)


def test_a_subjects_photos_are_resampled_together(compare):
    columns = {
        "truth": [0] * 40,
        "a": [0] * 40,
        "b": [1] * 10 + [0] * 30,
        "who": np.arange(40) // 10,
    }
    result = compare(table(**columns), "--subject", "who")
    [pair] = result["comparisons"]
    assert pair["p"] < 0.002
    assert pair["p_bootstrap"] == 1
    assert pair["differences"]["accuracy"]["low"] < 0


def test_the_p_by_subject_is_near_a_normal_tests_on_many_subjects(compare):
    a, b = [0] * 120 + [1] * 80, [1] * 120 + [0] * 80
    result = compare(table(truth=[0] * 200, a=a, b=b, who=np.arange(200) // 2), "--subject", "who")
    expected = ttest_1samp([1] * 60 + [-1] * 40, 0).pvalue
    assert result["comparisons"][0]["p_bootstrap"] == pytest.approx(expected, abs=0.02)


def test_the_terminal_shows_only_the_p_that_allows_for_subjects(tmp_path):
    columns = {"truth": [0] * 40, "a": [0] * 40, "b": [1] * 10 + [0] * 30}
    (tmp_path / "t.csv").write_text(table(**columns, subject=np.arange(40) // 10))
    text = CliRunner().invoke(app, ["compare", str(tmp_path / "t.csv"), "--truth", "truth"]).stdout
    assert re.search(r"10 v 0 +1.0000 +1.0000\n", text)
    assert "Korn and Graubard" in text


@pytest.mark.parametrize("name", ["subject", "SUBJECT", " Subject ", "subject_id", "Participant"])
def test_a_subject_column_is_used_unasked_and_is_never_a_model(compare, name):
    columns = {"truth": [0, 1, 2, 3] * 3, "a": [0, 1, 2, 2] * 3, name: [1, 2, 3] * 4}
    result = compare(table(**columns))
    assert (result["subjects"], list(result["models"]), result["notices"]) == (3, ["a"], [])
    assert result == compare(table(**columns), "--subject", name.strip())
    other = compare(table(**columns, who=list("xy" * 6)), "--subject", "who")
    assert (other["subjects"], list(other["models"])) == (2, ["a"])


def test_of_several_columns_that_could_name_the_subject(compare):
    grades = {"truth": ["Mild"] * 4, "a": ["Mild"] * 4}
    assert compare(table(**grades, patient="wxyz", subject="xxyy"))["subjects"] == 2
    assert compare(table(**grades, patient="wxxz", patient_id="1223"))["subjects"] == 3
    assert compare(table(**grades, patient=["Mild", "Severe"] * 2))["subjects"] == 4
    with pytest.raises(UserError, match="patient, patient_id disagree"):
        compare(table(**grades, patient="xxyy", patient_id="1212"))


def test_names_are_ordered_by_their_scale_and_not_by_the_alphabet(compare):
    text = table(truth=["low", "High", "mid"], a=["mid", "high", "LOW"])
    assert compare(text, "--scale", "low,mid,high")["models"]["a"]["grade_mae"]["value"] == 2 / 3
    text = table(truth=["Clear", "Mild", "Severe"], a=["Almost clear", "mild", "Mild"])
    assert compare(text)["models"]["a"]["grade_mae"]["value"] == 1


@pytest.mark.parametrize(
    ("cell", "message"), [("", "row 3, `a`: has no grade"), ("Mld", "row 3, `a`: the grade `Mld`")]
)
def test_a_slip_in_a_models_column_is_an_error(compare, cell, message):
    with pytest.raises(UserError, match=message):
        compare(table(truth=["Mild"] * 3, a=["Mild", cell, "Severe"]))


@pytest.mark.parametrize("empty", ["#NULL!", ".", ".b"])
def test_a_missing_subject_is_nobody_elses(compare, empty):
    text = table(truth=[0, 1, 2, 3], a=[0, 1, 2, 2], who=[7, 7, empty, empty])
    assert compare(text, "--subject", "who")["subjects"] == 3


def test_numbers_beside_the_names_tell_the_scale(compare):
    result = compare(table(truth=["2 - Mild", "4 - Severe"], a=["Moderate (3)", 4]))
    assert (result["grades"][0], result["models"]["a"]["grade_mae"]["value"]) == ("Clear", 0.5)


def test_only_rows_of_grades_and_columns_of_models_are_scored(compare):
    lines = ["record_id,redcap_repeat_instance,truth,a,form_complete", "ID,No.,Doctor,Model,Done"]
    lines += ["P1,,,,", "P1,1,0,0,2", "P01,1,2,1,2", "Mean,,1,1,"]
    result = compare("\n".join(lines), "--subject", "record_id")
    assert (result["rows"], list(result["models"])) == (2, ["a"])
    for part in ["passed over row 2", "passed over row 3", "row 6: taken for a summary", "alike"]:
        assert any(part in notice for notice in result["notices"])


def test_it_needs_no_torch(tmp_path):
    (tmp_path / "t.csv").write_text(table(truth=[0, 1], a=[0, 0]))
    script = "import sys; sys.modules['torch'] = None; from acnegrade.cli.app import main; main()"
    command = [sys.executable, "-c", script, "compare", tmp_path / "t.csv", "--truth", "truth"]
    assert re.search(r"\na +50.0 \(", subprocess.check_output(command, text=True))


def test_intervals_cover_about_95_percent_with_correlated_photos():
    """Each subject's three photos share a chance of being right. Their mean is 0.75."""
    rng, covered = np.random.default_rng(0), {"by subject": [], "by photo": []}
    for _ in range(400):
        truth = rng.integers(4, size=80).repeat(3)
        right = rng.random(240) < rng.beta(0.3, 0.1, 80).repeat(3)
        answers = {"m": Answers.from_grades(truth, np.where(right, truth, 3 - truth), 4)}
        for name, units in [("by subject", np.arange(240) // 3), ("by photo", np.arange(240))]:
            found = score_answers(answers, units, Resampling(300, 0))["m"].estimates(
                ["accuracy", "kappa"]
            )
            known = {"accuracy": 0.75, "kappa": 0.5}
            covered[name].append([found[m]["low"] <= known[m] <= found[m]["high"] for m in known])
    assert np.mean(covered["by subject"], axis=0) == pytest.approx(0.95, abs=0.035)
    assert np.mean(covered["by photo"]) < 0.87
