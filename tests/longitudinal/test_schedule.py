from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from acnegrade.cohorts.timeline import Timing, VisitRow, build_calendar
from acnegrade.errors import Place, Remarks, UserError
from acnegrade.longitudinal.endpoints import compute_endpoints
from acnegrade.longitudinal.visit_sheet import EndpointRequest
from acnegrade.report.schedule import schedule_table, visit_times
from acnegrade.store.dates import date_readings, without_time

LEAVERS = "Baseline@0,Week 4@28,Week 12@84#0123,Early termination@80#45,ET@50#6,Unscheduled@83#0"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_of(plan):
    """Eight subjects at `NAME@DAY#SUBJECTS`. Each count is 50, less the place of its visit."""
    for subject in range(8):
        for place, visit in enumerate(plan.split(",")):
            visit, _, who = visit.partition("#")
            name, _, day = visit.partition("@")
            when = str(date(2026, 1, 13) + timedelta(subject + int(day))) if day else ""
            if str(subject) in (who or "01234567"):
                yield f"p{subject}", name, when, 50 - place


def analysed(rows, at=None, **timing):
    rows = list(rows_of(rows)) if isinstance(rows, str) else rows
    lines = [",".join(map(str, row)) for row in reversed(rows)]
    Path("t.csv").write_text("\n".join(["subject,visit,date,count", *lines]))
    return compute_endpoints(EndpointRequest(Path("t.csv"), timing=Timing(**timing), at=at))


def changes(result):
    return {row["visit"]: row["change"]["mean"] for row in result["change"]}


def timelines(plan):
    rows = [VisitRow(Place("t.csv", n), *row[:3]) for n, row in enumerate(rows_of(plan))]
    return build_calendar(rows, Timing(), Remarks()).timelines


@pytest.mark.parametrize(
    ("plan", "visits"),
    [
        ("D-7,D0,D42", "D0,D42"),
        ("J-14,J0,J28", "J0,J28"),
        ("Day-1,Day 1,Day 29", "Day 1,Day 29"),
        ("Baseline,Week-4,Week-12", "Baseline,Week-4,Week-12"),
        ("Baseline,Week-4#0,Week 4#1234567", "Baseline,Week 4"),
        ("Screening (Day -28 to -1),Run-in week 2,Randomisation,W4", "Randomisation,W4"),
        ("Pre-baseline,BL,6 weeks post-baseline", "BL,6 weeks post-baseline"),
        ("Day 1,Week 8,Worst post-baseline,Week 8 LOCF,Last on treatment", "Day 1,Week 8"),
        ("Baseline,Week 4,Week 8 (LOCF)", "Baseline,Week 4,Week 8 (LOCF)"),
        ("Baseline,Endpoint", "Baseline,Endpoint"),
        ("Baseline@0,Week 8@56,End of treatment@56", "Baseline,Week 8"),
        ("Baseline@0,Week 8@56,End of treatment@84", "Baseline,Week 8,End of treatment"),
        ("BL@0,Week 2@14,Week 8@56,Follow-up week 2@70", "BL,Week 2,Week 8,Follow-up week 2"),
        ("BL,Week 8,Week 16 follow-up", "BL,Week 8,Week 16 follow-up"),
        ("BL,Week 8,2 weeks after last dose", "BL,Week 8,2 weeks after last dose"),
        ("pre,post,follow-up", "pre,post,follow-up"),
        ("Unscheduled@-3#0,Day 1@0,Unscheduled@9#0,Unsch 2.1@11#1,Week 4@28", "Day 1,Week 4"),
        ("Baseline,Early termination#7,Week 12/ET#0123456", "Baseline,Week 12/ET"),
        ("1,2,2.1#3,3", "1,2,3"),
        ("Visit 0#0,Visit 1,Visit 2", "Visit 1,Visit 2"),
        ("Baseline#01234,Day 1#567,Week 4", "Baseline,Week 4"),
        ("V1,V2 (Baseline),V3 (Week 4)#0123,Wk 4#45,V3#67", "V2 (Baseline),V3 (Week 4)"),
        ("v1_arm_1#0123,v1_arm_2#4567,v2_arm_1#0123,v2_arm_2#4567", "v1,v2"),
        ("Enrolment@-9,Day 1@0,Rash@3#0,Week 4@28#01234,Week 4 (late)@31#567", "Day 1,Week 4"),
    ],
)
def test_the_schedule_follows_from_names_and_dates(plan, visits):
    result = analysed(plan)
    assert result["visits"] == visits.split(",")
    assert (
        result["schedule"][[v["role"] for v in result["schedule"]].index("baseline")]["subjects"]
        == 8
    )
    assert not any(timeline.doubt for timeline in timelines(plan).values())


@pytest.mark.parametrize(
    "plan",
    [
        "Baseline,Week 4,Follow-up week 2",
        "Baseline,Week 2,Week 8,4 weeks post-treatment",
        "Baseline,Week 4 Day 1,Week 8",
        "Baseline,Week 4,Week 4 after washout",
        "Baseline,Week-4,Week 8",
        "Baseline,Week 4,Week 8 (home)#0",
    ],
)
def test_a_name_that_is_partly_understood_stops_it_with_a_remedy_that_works(plan):
    with pytest.raises(UserError, match=r"t\.csv, rows .* is not known, as `.* --visits '"):
        analysed(plan)
    order = plan.replace("#0", "").split(",")
    assert changes(analysed(plan, order=order)) == {v: -n for n, v in enumerate(order) if n}


def test_an_endpoint_with_values_of_its_own_is_the_last_visit():
    assert changes(analysed("Baseline,Week 8,Endpoint")) == {"Week 8": -1, "Endpoint": -2}


def test_the_stated_order_may_leave_out_copies_and_unscheduled_visits():
    result = analysed("Baseline,Unscheduled#0,Wk 8,Endpoint", order=["baseline", "Week 8"])
    assert changes(result) == {"Wk 8": -2}


def test_the_stated_baseline_chooses_between_two():
    with pytest.raises(UserError, match=r"two baselines.* give --baseline"):
        analysed("Pre-treatment,Baseline,Week 4")
    assert changes(analysed("Pre-treatment,Baseline,Week 4", baseline="Baseline")) == {"Week 4": -1}


def test_the_schedule_is_stored_and_shown():
    result = analysed("Screening@-7,BL@0,Week 4@28#01234,Wk 4@29#56,Follow-up@60,Extra@9#0")
    assert [tuple(visit.values()) for visit in result["schedule"]] == [
        ("Screening", ["Screening"], "before the baseline", -7, None, 8, "name"),
        ("BL", ["BL"], "baseline", 0, None, 8, "name"),
        ("Week 4", ["Week 4", "Wk 4"], "analysed", 28, None, 7, "name"),
        ("Follow-up", ["Follow-up"], "analysed", 60, None, 8, "dates"),
        ("Extra", ["Extra"], "off the schedule", None, None, 1, "name"),
    ]
    assert schedule_table(result).rows[2][-1] == "Week 4, Wk 4"
    assert visit_times(result) == {"BL": 0, "Week 4": 28, "Follow-up": 60}


@pytest.mark.parametrize("windows", [["7"], ["Week 12=71-98"], ["Wk 4=22-35,Week 12=71..98"]])
def test_a_window_gives_an_early_termination_to_a_visit_that_was_missed(windows):
    assert changes(analysed(LEAVERS))["Week 12"] == -2
    assert changes(analysed(LEAVERS, windows=windows))["Week 12"] == pytest.approx(-14 / 6)


@pytest.mark.parametrize("window", ["7", "wk 12=71-98"])
def test_a_visit_keeps_its_name_whatever_its_window_brings(window):
    result = analysed("Baseline@0,Week 12@84#012,ET@80#34567", windows=[window])
    assert result["visits"] == ["Baseline", "Week 12"]


def test_in_one_window_the_nearest_row_with_a_value_counts_and_then_the_later():
    days = {"a": {80: 1, 85: 2}, "b": {82: 1, 86: 4}, "c": {84: "", 90: 6}}
    rows = [(s, f"Day {d}", "", n) for s in days for d, n in {0: 0, **days[s]}.items()]
    assert changes(analysed(rows, windows=["Week 12=71-98"])) == {"Week 12": (2 + 4 + 6) / 3}


@pytest.mark.parametrize(
    ("windows", "message"),
    [
        (["soon"], "--window `soon`: give the days"),
        (["Week 4=20-60", "Week 12=60-90"], "`Week 4` and `Week 12` overlap"),
        (["Week 20=130-150"], "no row is called `Week 20`"),
    ],
)
def test_a_faulty_window_is_named(windows, message):
    with pytest.raises(UserError, match=message):
        analysed(LEAVERS, windows=windows)


@pytest.mark.parametrize("by_date", [False, True])
def test_actual_days_give_what_the_planned_names_give(by_date):
    rng, planned, actual = np.random.default_rng(0), [], []
    for subject in range(60):
        for week in (0, 2, 4, 8, 12)[: 5 if subject % 6 else 3]:
            day, count = 1 + 7 * week + int(rng.integers(-3, 4)) * bool(week), rng.integers(20, 60)
            planned.append((subject, f"Week {week}", "", count))
            when = date(2026, 1, 13) + timedelta(subject + day)
            actual.append((subject, *(("", when) if by_date else (f"Day {day}", "")), count))
    result = analysed(actual, at="Week 8", windows=["6"] * by_date)
    assert list(changes(result).values()) == pytest.approx(
        list(changes(analysed(planned)).values())
    )
    assert [visit["subjects"] for visit in result["schedule"]] == [60, 60, 60, 50, 50]
    assert result["primary_visit"] == result["visits"][3]


def test_among_actual_days_the_baseline_is_the_last_day_up_to_day_1():
    plan = "Day -9,Day -2#0123,Day 1#4567,Day 27#0246,Day 30#1357"
    assert list(changes(analysed(plan)).values()) == [(3 + 4) / -2 + (1 + 2) / 2]
    assert [timelines(plan)[subject].baseline for subject in ("p0", "p4")] == ["Day -2", "Day 1"]


def test_days_that_show_no_schedule_need_windows():
    rows = [(s, f"Day {day}", "", 9) for s in range(40) for day in (0, 20 + 7 * s)]
    with pytest.raises(UserError, match=r"show no schedule.* --window"):
        analysed(rows)


def test_a_course_has_dated_extra_visits_in_their_places_and_the_others_apart():
    course = timelines("Week 4@28,Unscheduled@-3,Day 1@0,Week 4 LOCF@28,ET@30,Extra")["p0"]
    assert (course.baseline, course.placed) == ("Day 1", ["Unscheduled", "Day 1", "Week 4", "ET"])
    assert course.unplaced == ["Week 4 LOCF", "Extra"]


def test_one_subjects_odd_name_leaves_the_others_courses():
    found = timelines("Screening,Visit 2,Visit 3,later#0")
    assert found["p0"].doubt
    assert (found["p1"].doubt, found["p1"].baseline) == ("", "Visit 2")


@pytest.mark.parametrize(
    "text",
    [
        "13JAN2026:09:00:00",
        "13jan26:9:00",
        "13JAN2026:09:00:00.000",
        "2026-01-13T09",
        "20260113T0900",
    ],
)
def test_a_date_time_is_read_as_sas_writes_it(text):
    assert date_readings([text]) == [{text: datetime(2026, 1, 13, 9)}]
    assert list(date_readings([without_time(text)])[0].values()) == [datetime(2026, 1, 13)]
