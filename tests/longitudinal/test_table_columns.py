"""Baselines, arms, sides and ids are found where real tables keep them."""

from pathlib import Path

import numpy as np
import pytest

import acnegrade
from acnegrade import UserError

VISITS = ("Baseline", "Week 2", "Week 8")
COUNTS = [(30, 29, 27), (41, 30, 18), (35, 36, 30), (28, 22, 11), (47, 41, 43), (39, 33, 14)]
ARMS = ("vehicle", "gel")
ROWS = [
    (s + 1, ARMS[s % 2], visit, count)
    for s, counts in enumerate(COUNTS)
    for visit, count in zip(VISITS, counts, strict=True)
]
BASED = [(*row, COUNTS[row[0] - 1][0]) for row in ROWS]
ANCOVA = np.linalg.lstsq(
    np.array([(s % 2, 1, c[0]) for s, c in enumerate(COUNTS)]), [c[2] for c in COUNTS], rcond=None
)[0][0]
FACES = [((s + 1) // 2, "LR"[(s // 2) % 2], *rest) for s, *rest in ROWS]
PAIRED = "subject,side,arm,visit,count"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(header, rows, name="t.csv"):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return name


def analyse(header, rows, **options):
    return acnegrade.endpoints(write(header, rows), **options)


def differences(result):
    last = (row for row in result["change"] if row["visit"] == "Week 8" and row["difference"])
    return [row["difference"]["value"] for row in last]


def told(result, words):
    return [notice for notice in result["notices"] if words in notice]


@pytest.mark.parametrize("flag", ["ANL02FL", "ONTRTFL"])
@pytest.mark.parametrize("baseline_flag", ["ABLFL", "other"])
def test_choosing_by_a_flag_keeps_the_baselines(flag, baseline_flag):
    rows = [(*r, "INFL", *(("Y", "") if r[2] == "Baseline" else ("", "Y"))) for r in ROWS]
    rows.append((1, "vehicle", "Week 8", 3, "INFL", "", ""))
    header = f"USUBJID,TRTP,AVISIT,AVAL,PARAMCD,{baseline_flag},{flag}"
    result = analyse(header, rows, where=f"{flag}=Y")
    assert differences(result) == pytest.approx([ANCOVA])
    assert told(result, f"kept without `{flag}`")


def test_a_population_flag_still_takes_out_whole_subjects():
    rows = [(*r, "Y") for r in ROWS] + [(9, "gel", "Baseline", 80, "N")]
    result = analyse("subject,arm,visit,count,PPROTFL", rows, where="PPROTFL=Y")
    assert differences(result) == pytest.approx([ANCOVA])


@pytest.mark.parametrize(
    "columns", ["count,count_baseline", "papules,Baseline papules", "score,score_BL", "count,BASE"]
)
@pytest.mark.parametrize("first", [None, "Baseline", "Day 1"])
def test_a_column_of_baselines_is_no_endpoint(columns, first):
    rows = [(s, a, first if v == "Baseline" else v, *n) for s, a, v, *n in BASED]
    result = analyse(f"subject,arm,visit,{columns}", [row for row in rows if row[2]])
    assert differences(result) == pytest.approx([ANCOVA])
    assert result["visits"] == [first or "Baseline", *VISITS[1:]]


def test_two_baselines_in_a_column_stop():
    rows = [row for row in BASED if row[2] != "Baseline"]
    with pytest.raises(UserError, match="1 has several values of `count_baseline`"):
        analyse("subject,arm,visit,count,count_baseline", [(*rows[0][:4], 31), *rows[1:]])


@pytest.mark.parametrize("ids", ["01 02 03 04 05 06", "1 2 3 4 5 T-6", "1 2 3 4 5 66"])
def test_ids_that_do_not_match_the_table_of_arms_stop(ids):
    arms = write("subject,arm", zip(ids.split(), ARMS * 3, strict=True), "arms.csv")
    with pytest.raises(UserError, match=r"ids do not match those of arms\.csv"):
        analyse("subject,visit,count", [(s, v, n) for s, _, v, n in ROWS], arms=arms)


def test_someone_listed_with_no_arm_is_no_mismatch():
    listed = [*zip("12345", ARMS * 3, strict=False), (6, ""), (7, "gel")]
    arms = write("subject,treatment", listed, "arms.csv")
    result = analyse("subject,visit,count", [(s, v, n) for s, _, v, n in ROWS], arms=arms)
    assert told(result, "6 has no arm")


@pytest.mark.parametrize("name", ["treatment", "Group", "TRT", "Treatment group"])
def test_the_arm_under_another_name(name):
    result = analyse(f"subject,{name},visit,count", ROWS)
    assert differences(result) == pytest.approx([ANCOVA])
    assert told(result, f"`{name}` is taken for the arm")


def test_a_split_face_under_other_names():
    expected = differences(analyse(PAIRED, FACES))
    assert differences(analyse("subject,Cheek,treatment,visit,count", FACES)) == expected
    unsided = "subject,arm,visit,count", [(s, *rest) for s, _, *rest in FACES]
    with pytest.raises(UserError, match=r"^t\.csv: its subjects .* --column side=arm"):
        analyse(*unsided)
    assert differences(analyse(*unsided, columns={"side": "arm"})) == pytest.approx(expected)
    unarmed = "subject,side,visit,count", unsided[1]
    with pytest.raises(UserError, match=r"^t\.csv: has a row for each .* --column arm=NAME"):
        analyse(*unarmed)
    assert differences(analyse(*unarmed, columns={"arm": "side"})) == pytest.approx(expected)


def test_front_views_with_no_arm_get_one_notice():
    fronts = [(s, "front", "", visit, 9) for s in (1, 2, 3) for visit in VISITS]
    assert len(told(analyse(PAIRED, FACES + fronts), "no arm")) == 1


def test_parameters_that_are_not_analysed_are_named():
    rows = [(*row, "INFL") for row in ROWS] + [(1, "vehicle", "Week 8", 0, "RESP")]
    assert told(analyse("USUBJID,TRTP,AVISIT,AVAL,PARAMCD", rows), "not analysed: RESP")


def test_a_column_called_iga_names_its_scale():
    rows = [(*row[:3], row[3] // 10) for row in ROWS]
    assert analyse("subject,arm,visit,IGA", rows)["scale"][:2] == ["Clear", "Almost clear"]
    for name, more in (("grade", 0), ("IGA", 1)):
        with pytest.raises(UserError, match="which scale"):
            analyse(f"subject,arm,visit,{name}", [(*row[:3], row[3] + more) for row in rows])
