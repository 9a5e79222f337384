from pathlib import Path

import pytest

from acnegrade.cohorts.timeline import Timing
from acnegrade.errors import UserError
from acnegrade.longitudinal.endpoints import compute_endpoints
from acnegrade.longitudinal.visit_sheet import EndpointRequest


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def analysed(course, header="visit", at=None, **timing):
    """Twelve subjects, each with a `course` of visits and their falls from a count of their own."""
    lines = [
        f"p{subject},{visit},{'' if fall is None else 30 + 3 * subject - fall}"
        for subject in range(12)
        for visit, fall in course(subject).items()
    ]
    Path("t.csv").write_text("\n".join([f"subject,{header},count", *lines]))
    return compute_endpoints(EndpointRequest(Path("t.csv"), timing=Timing(**timing), at=at))


def main(result):
    [row] = (row for row in result["change"] if row["visit"] == result["primary_visit"])
    return row["visit"], row["completers"]["subjects"], row["change"]["mean"]


def actual_days(subject):
    return {1: 0, 20 + subject % 3: 4, 55 + subject % 3: 9}


@pytest.mark.parametrize("header", ["day", "Study Day", "ADY", "Time (days)"])
def test_a_columns_name_gives_the_unit_of_its_numbers(header):
    assert main(analysed(actual_days, header)) == ("Day 56", 12, -9)
    assert main(analysed(actual_days, header, windows=["Week 8=50-60"])) == ("Week 8", 12, -9)


@pytest.mark.parametrize("at", ["2", "Week 2"])
def test_a_column_of_weeks_is_the_visit(at):
    assert main(analysed(lambda _: {6: 9, 0: 0, 2: 4}, "week", at)) == ("2", 12, -4)


def test_scattered_numbers_with_no_unit_need_one():
    with pytest.raises(UserError, match=r"t\.csv, rows .* no shared schedule.* --window 7"):
        analysed(actual_days)
    assert main(analysed(actual_days, windows=["7"])) == ("Day 56", 12, -9)


@pytest.mark.parametrize("names", [3, 6])
def test_a_late_visit_under_many_names_gives_no_main_visit(names):
    def course(subject):
        return {"Nap 1": 0, "Nap 21": 4, f"Nap {55 + subject % names}": 9}

    with pytest.raises(UserError, match=r"spread over `Nap.* --at"):
        analysed(course)
    assert main(analysed(course, at="Nap 21")) == ("Nap 21", 12, -4)


def test_a_study_day_places_an_early_termination_and_nothing_else_is_advised():
    def course(subject, day=52):
        return {"Baseline,1": 0, **({"Week 8,57": 9} if subject else {f"ET,{day}": 21})}

    assert main(analysed(course, "visit,ADY", windows=["7"])) == ("Week 8", 12, -10)
    assert main(analysed(course, "visit,ADY", windows=["3"])) == ("Week 8", 11, -9)
    assert "--window" not in str(analysed(lambda s: course(s, ""), "visit,ADY")["notices"])


@pytest.mark.parametrize(
    "order",
    [
        "Baseline,Week 8,Follow-up",
        "Before,Interim,After",
        "Enrolment,Week 0,Week 2,Midpoint,Week 8,Follow-up week 2",
    ],
)
def test_the_proposed_order_is_the_likely_one(order):
    for names in (order.split(",")[::-1], sorted(order.split(","))):
        with pytest.raises(UserError, match=f"--visits '{order}'"):
            analysed(lambda _, names=names: {name: n for n, name in enumerate(names)})


def test_no_order_is_proposed_for_names_that_hint_at_none():
    with pytest.raises(UserError, match="--visits 'FIRST,SECOND'"):
        analysed(lambda _: {"Baseline": 0, "summer": 1, "spring": 2})


@pytest.mark.parametrize("name", ["Final visit", "Last visit", "End of treatment", "Endpoint"])
def test_the_values_tell_a_last_visit_from_a_copy(name):
    def copied(subject):
        return {name: 9, "BL": 0, "W2": 4, "W8": 9} if subject > 2 else {name: 4, "BL": 0, "W2": 4}

    assert main(analysed(copied)) == ("W8", 9, -9)
    assert main(analysed(lambda _: {name: 9, "BL": 0, "W2": 4})) == (name, 12, -9)


def test_empty_rows_do_not_choose_the_main_visit():
    result = analysed(lambda s: {"BL": 0, "W2": 4, "W8": 9 if s < 4 else None})
    assert main(result) == ("W2", 12, -4)
    assert "Few subjects have `W8`" in str(result["notices"])


def test_a_visit_on_treatment_is_the_baseline_only_by_the_users_word():
    with pytest.raises(UserError, match=r"t\.csv, rows .* --baseline 'Week 2'"):
        analysed(lambda _: {"Week 2": 4, "Week 8": 9})
    assert main(analysed(lambda _: {"Week 2": 4, "Week 8": 9}, baseline="Week 2"))[2] == -5
