from datetime import date, timedelta
from pathlib import Path

import pytest

import acnegrade
from acnegrade import UserError

WEEKS = ("Baseline", "Week 4", "Week 8")
ARMS = ("vehicle", "gel")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def count(subject, visit, arm=None):
    """Each pair of subjects shares a course, on which the gel takes off 5 more at each visit."""
    arm = subject % 2 if arm is None else arm
    return 40 + subject // 2 - visit * (subject // 2 % 3 + 5 * arm)


def analysed(header, line, visits=3, **options):
    lines = (line(subject, visit) for subject in range(12) for visit in range(visits))
    Path("t.csv").write_text("\n".join([header, *filter(None, lines)]))
    return acnegrade.endpoints("t.csv", **options)


def effect(result):
    rows = (row for row in result["change"] if row["visit"] == result["primary_visit"])
    return round(next(row["difference"]["value"] for row in rows if row["difference"]), 6)


def usual(s, v, names=WEEKS):
    return f"p{s},{names[v]},{ARMS[s % 2]},{count(s, v)}"


def day(s, days):
    return date(2024, 3, 1) + timedelta(s + days)


@pytest.mark.parametrize(
    ("columns", "arms"),
    [
        ("count_left,count_right,arm_left,arm_right", ["vehicle,gel", "gel,vehicle"]),
        ("L count,R count,L treatment,R treatment,group", ["vehicle,gel,A", "gel,vehicle,B"]),
        ("count_left,count_right,gel_side", ["Right", "Left"]),
        ("count_left,count_right,vehicle_side", ["L", "R"]),
        ("CountLeft,CountRight,ProductLeft,ProductRight", ["vehicle,gel", "gel,vehicle"]),
        ("count_left,count_right,arm", ["right", "left"]),
        ("count_vehicle,count_gel", None),
    ],
)
def test_a_column_for_each_side_is_a_split_face(columns, arms):
    def line(s, v):
        left = s % 2 if arms else 0
        counts = f"p{s},{WEEKS[v]},{count(s, v, left)},{count(s, v, 1 - left)}"
        return f"{counts},{arms[left]}" if arms else counts

    result = analysed(f"subject,visit,{columns}", line)
    assert (result["design"], effect(result)) == ("split_face", -10)


def test_a_table_of_arms_by_side_makes_sides_of_the_columns():
    def line(s, v):
        return f"p{s},{WEEKS[v]},{count(s, v, 0)},{count(s, v, 1)}"

    arms = "".join(f"p{s},left,vehicle\np{s},right,gel\n" for s in range(12))
    Path("arms.csv").write_text(f"subject,side,arm\n{arms}")
    assert effect(analysed("subject,visit,count_l,count_r", line, arms="arms.csv")) == -10
    with pytest.raises(UserError, match="arms are by side"):
        analysed("subject,visit,count,score", line, arms="arms.csv")


def test_a_parallel_trial_keeps_its_arms_beside_a_count_for_each_side():
    header = "subject,visit,group,count_left,count_right,worse_side"
    result = analysed(header, lambda s, v: f"{usual(s, v)},{count(s, v)},left")
    assert (result["design"], effect(result)) == ("parallel", -10)


def test_the_sides_of_a_face_are_not_two_subjects():
    def line(s, v):
        return f"p{s // 2}-{'LR'[s % 2]},{WEEKS[v]},{ARMS[s % 2]},{count(s, v)}"

    with pytest.raises(UserError, match="one id, such as `p0`"):
        analysed("subject,visit,arm,count", line)


def test_redcaps_events_give_the_arms_and_their_instances_the_visits():
    def line(s, v):
        return f"{s},{'review' if v else 'baseline'}_arm_{s % 2 + 1},{v or ''},{count(s, v)}"

    header = "record_id,redcap_event_name,redcap_repeat_instance,count"
    assert effect(analysed(header, line, control="arm_1")) == -10


@pytest.mark.parametrize("names", [(1, 2, 3, 99), ("Basal", "Semana 2", "Mes 1", "Visita 999")])
def test_a_visit_with_a_code_for_its_number_is_not_the_last(names):
    assert effect(analysed("subject,visit,arm,count", lambda s, v: usual(s, v, names), 4)) == -10


def test_a_foreign_week_is_no_baseline():
    with pytest.raises(UserError, match="`Woche 4`, is after the start"):
        analysed("subject,visit,arm,count", lambda s, v: usual(s, v, ["Woche 4", "Woche 8"]), 2)


def test_a_wide_table_does_not_lose_its_first_visit():
    def line(s, _):
        return f"p{s},{ARMS[s % 2]},{count(s, 0)},{count(s, 1)},{count(s, 2)}"

    with pytest.raises(UserError, match=r"`count_inicio` names no visit.*`count s_baseline`"):
        analysed("subject,arm,count_inicio,count_s4,count_s8", line, 1)
    for header in ("count s_baseline,count_s4,count_s8", "count_basal,count_sem4,count_sem8"):
        assert effect(analysed(f"subject,arm,{header}", line, 1)) == -10


def test_an_unknown_visit_on_both_sides_of_a_planned_one_is_off_the_schedule():
    def line(s, v):
        days = 28 * v if v < 3 else 70 if s % 3 else 40
        return f"{usual(s, v, [*WEEKS, 'Dodatkowa'])},{day(s, days)}"

    assert effect(analysed("subject,visit,arm,count,date", line, 4)) == -10


@pytest.mark.parametrize("code", ["1900-01-01", "2999-01-01"])
def test_a_code_is_no_date(code):
    def line(s, v):
        return f"p{s},{ARMS[s % 2]},{count(s, v)},{code if (s, v) == (3, 1) else day(s, 28 * v)}"

    with pytest.raises(UserError, match=f"{code}.*Replace any code"):
        analysed("subject,arm,count,date", line)
    named = analysed("subject,arm,count,date,visit", lambda s, v: f"{line(s, v)},{WEEKS[v]}")
    assert effect(named) == -10


@pytest.mark.parametrize(("column", "value", "code"), [("score", 50, 88), ("IGA", 2, 9)])
def test_a_code_that_several_subjects_have_is_named(column, value, code):
    def line(s, v):
        return f"{usual(s, v)},{code if s < 2 and v == 2 else value - v}"

    with pytest.raises(UserError, match=f"row 7, `{column}`: .*{code}"):
        analysed(f"subject,visit,arm,count,{column}", line)


def test_the_column_that_tells_a_visits_rows_apart_is_read_or_named():
    def line(s, v):
        return f"{usual(s, v // 2)},{('papules', 'pustules')[v % 2]}"

    assert effect(analysed("subject,visit,arm,value,name", line, 6)) == -10
    with pytest.raises(UserError, match="--where kind=papules"):
        analysed("subject,visit,arm,count,kind", line, 6)
    assert effect(analysed("subject,visit,arm,count,kind", line, 6, where="kind=papules")) == -10
