from datetime import datetime

import pytest

from acnegrade.cohorts.timeline import Timing, VisitRow, build_calendar
from acnegrade.errors import Place, Remarks, UserError
from acnegrade.store.dates import date_readings, strptime_format


def timelines(rows, **timing):
    """Each row is `subject|visit|date`. Returns the notices too."""
    seen = [VisitRow(Place("t.csv", n), *row.split("|")) for n, row in enumerate(rows, start=2)]
    return build_calendar(seen, Timing(**timing), remarks := Remarks()).timelines, remarks.notices


@pytest.mark.parametrize(
    "in_time",
    [
        "Baseline,Week 4,Week 12",
        "Screening,BL,Day 10,2 weeks,Month 1,W12,End of study",
        "Day -7,Day 0,Day 7",
        "Visit 9,V10,11",
        "Visit 1 (Baseline),Visit 2 (Wk 4)",
        "baseline_arm_1,week_2_arm_1,week_12_arm_1",
        "pre,post",
        "baseline,follow-up 1,Follow up 2",
        "2025-02-03,2025-11-01",
        "28 Jan 2025,3rd April 2025",
        "28.01.2025,04.03.2025,03.04.2025",
        "1/28/25 9:05 AM,1/28/25 1:05 PM",
    ],
)
def test_visits_are_ordered_by_their_names_and_not_by_their_rows(in_time):
    names = in_time.split(",")
    found, notices = timelines([f"a|{name}|" for name in reversed(names)])
    assert (found["a"].visits, found["a"].doubt, notices) == (names, "", [])
    assert found["a"].baseline == names[names[0] in ("Screening", "Day -7")]


@pytest.mark.parametrize(
    "names",
    ["03/04/2025,04/03/2025", "spring,autumn", "Visit 2,Week 4", "Week 4,follow-up", "row 2,row 3"],
)
def test_an_order_that_is_not_certain_names_its_rows_and_gives_no_baseline(names):
    found, _ = timelines([f"a|{name}|" for name in names.split(",")])
    assert found["a"].doubt.startswith("t.csv, rows 2, 3: for a, the order of")
    assert found["a"].baseline is None


def test_dates_order_names_that_say_nothing():
    found, _ = timelines(["a|autumn|2025-10-01", "a|spring|2025-04-01", "b|autumn|2025-10-02"])
    assert (found["a"].visits, found["a"].baseline) == (["spring", "autumn"], "spring")
    assert found["b"].fault == "t.csv, row 4: b has no baseline (`spring`), and so no change."


def test_the_order_can_be_stated():
    rows = ["a|autumn|", "a|Spring|"]
    assert timelines(rows, order=["spring", "autumn"])[0]["a"].visits == ["Spring", "autumn"]
    with pytest.raises(UserError, match="row 2: --visits does not name `autumn`"):
        timelines(rows, order=["spring"])
    with pytest.raises(UserError, match="names `winter`, which no row"):
        timelines(rows, order=["winter", "spring", "autumn"])


def test_ambiguous_dates_are_named_and_used_only_once_their_format_is_stated():
    rows = ["a|x|03/04/2025", "a|y|04/03/2025"]
    found, [notice] = timelines(rows)
    assert notice.startswith("t.csv, rows 2, 3: dates such as `03/04/2025` are ambiguous")
    assert found["a"].dates == {}
    assert timelines(rows, date_format="DD/MM/YYYY")[0]["a"].visits == ["y", "x"]
    assert timelines(rows, date_format="%m/%d/%Y")[0]["a"].visits == ["x", "y"]
    with pytest.raises(UserError, match="rows 2, 3: `03/04/2025` is not a date of the form"):
        timelines(rows, date_format="YYYY-MM-DD")


def test_a_visit_that_is_named_after_its_date_needs_no_other():
    rows = ["a|03/04/2025|", "a|01/01/2025|2025-01-01", "a|04/03/2025|"]
    found, _ = timelines(rows, date_format="DD/MM/YYYY")
    assert found["a"].visits == ["01/01/2025", "04/03/2025", "03/04/2025"]


def test_dates_of_both_kinds_in_one_table_are_not_trusted():
    found, notices = timelines(["a|x|28/01/2025", "a|y|01/29/2025"])
    assert "rows 2, 3: `28/01/2025` is not a date like the others" in notices[0]
    assert found["a"].doubt


def test_dates_that_contradict_the_names_are_told():
    found, _ = timelines(["a|Baseline|2025-06-01", "a|Week 12|2025-03-01"])
    assert "rows 2, 3: for a, the dates of `Baseline`, `Week 12` contradict" in found["a"].doubt


@pytest.mark.parametrize("second", ["a|Baseline|2025-02-01", "a|Week 0|2025-01-02"])
def test_two_baselines_are_named(second):
    found, _ = timelines(["a|Baseline|2025-01-01", "a|Week 12|2025-06-01", second])
    assert found["a"].fault.startswith("t.csv, rows 2, 4: a has two baselines")
    assert found["a"].baseline is None


@pytest.mark.parametrize(
    "text", ["20251026", "45956", "Sun, 26 Oct 2025", "October 26, 2025", "26-Oct-25", "26OCT2025"]
)
def test_a_date_is_read_as_tools_write_it(text):
    assert date_readings([text]) == [{text: datetime(2025, 10, 26)}]


def test_a_format_may_have_a_time():
    form = strptime_format("MMDD-YYYY-HHMMSS")
    [reading] = date_readings(["1026-2022-123018"], form)
    assert list(reading.values()) == [datetime(2022, 10, 26, 12, 30, 18)]
    with pytest.raises(UserError, match="`day first` is no date format"):
        strptime_format("day first")
