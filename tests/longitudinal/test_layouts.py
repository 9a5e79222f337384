"""Each layout of a trial's table gives what its plain table does."""

import math
import struct
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pytest

from acnegrade.cohorts.labelled_table import Condition
from acnegrade.cohorts.timeline import Timing
from acnegrade.errors import Remarks, UserError
from acnegrade.longitudinal.endpoints import compute_endpoints
from acnegrade.longitudinal.visit_sheet import EndpointRequest, read_visit_sheet
from acnegrade.settings import parse_scale
from acnegrade.store.sheet import read_sheet

VISITS = ("Baseline", "Week 4", "Week 12")
COUNTS = {
    ("a", "vehicle"): (40, 38, 35),
    ("b", "vehicle"): (31, 33, 27),
    ("c", "vehicle"): (52, 45, 47),
    ("d", "gel"): (44, 30, 15),
    ("e", "gel"): (36, 25, 0),
    ("f", "gel"): (50, 29, 21),
}
ROWS = [(s, arm, v, n) for (s, arm), ns in COUNTS.items() for v, n in zip(VISITS, ns, strict=True)]
BY_SUBJECT = {subject: list(counts) for (subject, _), counts in COUNTS.items()}
WIDE = [(*key, *counts) for key, counts in COUNTS.items()]
ADAM = "USUBJID,TRTP,AVISIT,AVAL,PARAMCD,DTYPE,ANL01FL,ABLFL"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(header, rows, name="t.csv"):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return Path(name)


def read(header, rows, **options):
    return read_visit_sheet(EndpointRequest(write(header, rows), **options), Remarks())


def values(sheet, measure="count"):
    found = {}
    for row, value in zip(sheet.rows, sheet.measures[measure], strict=True):
        found.setdefault(row.subject, []).append(value)
    return found


def allocated(sheet):
    return {given.subject: given.arm for given in sheet.arms}


def adam_rows(code="INFL", more=0):
    flags = {True: ("", "Y"), False: ("Y", "")}
    return [(s, arm, v, n + more, code, "", *flags[v == "Baseline"]) for s, arm, v, n in ROWS]


@pytest.mark.parametrize(
    ("columns", "options", "measure"),
    [
        ("count_baseline,count_week4,count_week12", {}, "count"),
        ("Baseline count,Count at week 4,Count (Week 12)", {}, "count"),
        ("count.0,count.4,count.12", {}, "count"),
        ("count_base,count_w4,count_end", {}, "count"),
        ("count_bl,count_fu1,count_fu2", {}, "count"),
        ("countbaseline,countweek4,countweek12", {}, "count"),
        ("Count,,\n,,Baseline,Week 4,Week 12", {"columns": {"count": ["value"]}}, "count"),
        ("InflBL,InflW4,InflW12", {}, "count_infl"),
        ("count_papule_v1,count_papule_v2,count_papule_v3", {}, "count_papule"),
        ("Spots_BL,Spots_W4,Spots_W12", {"columns": {"count": ["Spots"]}}, "count"),
        ("Baseline,Week 4,Week 12", {"columns": {"count": VISITS}}, "count"),
        ("Baseline,Week 4,Week 12", {"columns": {"score": ["value"]}}, "score"),
        ("count_may,count_june,count_july", {"timing": Timing(["may", "june", "july"])}, "count"),
    ],
)
def test_a_column_for_each_visit(columns, options, measure):
    sheet = read(f"subject,arm,{columns}", [*WIDE, ("Mean", "", 42, 33, 24)], **options)
    assert list(sheet.measures) == [measure]
    assert values(sheet, measure) == BY_SUBJECT
    assert len({row.visit for row in sheet.rows}) == 3


def test_a_wide_table_gives_the_endpoints_of_its_plain_one():
    plain = write("subject,arm,visit,count", ROWS[:-1], "plain.csv")
    header = "subject,arm,Count Baseline,Count Week 4,Count Week 12,count_chg_w12,date,tel1,tel2"
    rows = [(*row, -3, "2026-01-05", 5, 6) for row in (*WIDE[:-1], (*WIDE[-1][:-1], ""))]
    first, second = (compute_endpoints(EndpointRequest(t)) for t in (plain, write(header, rows)))
    assert (first["change"], first["flow"]) == (second["change"], second["flow"])


def test_visits_under_their_measures_in_a_header_of_two_rows():
    header = "subject,arm,Count,,Score,\n,,Baseline,Week 4,Baseline,Week 4"
    sheet = read(header, [(*row[:4], 2, 1) for row in WIDE])
    assert (values(sheet)["a"], values(sheet, "score")["a"]) == ([40, 38], [2, 1])


def test_before_and_after_with_no_ids():
    sheet = read("arm,Prewt,Postwt", [row[1:4] for row in WIDE], columns={"score": ["wt"]})
    assert values(sheet, "score")["row 2"] == [40, 38]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("count,count_week4,count_week12", "`count` names no visit"),
        ("count_may,count_june,count_july", "If each visit has its own column"),
        ("Baseline,Week 4,Week 12", "--column count=value"),
    ],
)
def test_a_wide_table_in_doubt_names_the_cause(columns, message):
    with pytest.raises(UserError, match=message):
        read(f"subject,arm,{columns}", WIDE)


def test_each_parameter_becomes_a_measure():
    grades = [(*row[:3], 3, "IGA", *row[5:]) for row in adam_rows()]
    rows = [*adam_rows(), *adam_rows("NONINFL", 7), *grades, *adam_rows("SCARS", 1)]
    sheet = read(ADAM, rows, scale=parse_scale("iga"))
    assert list(sheet.measures) == ["count_infl", "count_noninfl", "grade"]
    assert values(sheet, "count_infl") == BY_SUBJECT
    assert values(sheet, "count_noninfl")["e"] == [43, 32, 7]
    assert allocated(sheet)["e"] == "gel"
    sheet = read(ADAM, rows, scale=parse_scale("iga"), columns={"count": ["AVAL"]})
    assert values(sheet, "count_scars")["e"] == [37, 26, 1]
    only = [Condition("PARAMCD", "INFL")]
    assert values(read(ADAM, rows, conditions=only, columns={"count": ["AVAL"]})) == BY_SUBJECT
    with pytest.raises(UserError, match="--where PARAMCD=ITCH"):
        read(ADAM, adam_rows("ITCH") + adam_rows("BURN"), columns={"score": ["AVAL"]})


def test_a_row_for_each_type_of_lesion():
    rows = [(*row, kind) for row in ROWS for kind in ("papules", "pustules")]
    sheet = read("subject,arm,visit,count,lesion type", rows)
    assert values(sheet, "count_papules") == values(sheet, "count_pustules") == BY_SUBJECT


def test_derived_and_unflagged_rows_are_not_observations():
    further = [
        ("f", "gel", "Week 12", 29, "INFL", "LOCF", "Y", ""),
        ("a", "vehicle", "Week 4", 2, "INFL", "", "", ""),
        ("a", "vehicle", "", 3, "INFL", "", "", ""),
        ("a", "vehicle", "Endpoint", 35, "INFL", "LOV", "Y", ""),
        ("g", "gel", "Week 12", 30, "INFL", "WOCF", "Y", ""),
        ("b", "vehicle", "Week 4", 34, "INFL", "AVERAGE", "Y", ""),
    ]
    sheet = read(ADAM, adam_rows()[:-1] + further)
    assert values(sheet, "count_infl") == BY_SUBJECT | {"f": [50, 29], "b": [31, 27, 34]}
    assert allocated(sheet)["g"] == "gel"


def test_the_baseline_is_the_flagged_row_or_else_base():
    rows = [(*row[:2], row[2].replace("Baseline", "Day 1"), *row[3:]) for row in adam_rows()]
    rows[0] = ("a", "vehicle", "Screening", *rows[0][3:])
    sheet = read(ADAM, rows)
    assert {row.visit for row in sheet.rows} == {sheet.baseline, "Week 4", "Week 12"}
    later = [(*row, "INFL", BY_SUBJECT[row[0]][0]) for row in ROWS if row[2] != "Baseline"]
    assert values(read("USUBJID,TRTP,AVISIT,AVAL,PARAMCD,BASE", later), "count_infl") == BY_SUBJECT


def test_redcaps_other_forms_and_events_are_no_visits():
    header = "record_id,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance"
    rows = [
        (s, "enrolment", "", "", arm, "north" if s != "a" else "south", "", "") for s, arm in COUNTS
    ]
    rows += [("g", "enrolment", "", "", "gel", "north", "", "")]
    rows += [(s, v, "", "", "", "", 1.5, "") for s, _, v, _ in ROWS]
    rows += [(s, v, "lesions", 1, "", "", "", n) for s, _, v, n in ROWS]
    rows += [("b", "Week 4", "adverse_event", n, "", "", "", "") for n in (1, 2)]
    sheet = read(f"{header},arm,site,score,count", rows, conditions=[Condition("site", "north")])
    assert values(sheet) == {s: counts for s, counts in BY_SUBJECT.items() if s != "a"}
    assert values(sheet, "score")["b"] == [1.5] * 3
    assert sorted(allocated(sheet)) == list("bcdefg")


def transport_file(columns, rows):
    """Write XPORT version 5, after SAS's technical note TS-140. A column is (name, width, format),
    and a width of 0 makes it a number."""

    def cards(data):
        return data.ljust(-(-len(data) // 80) * 80)

    def header(name, digits="0" * 30):
        return cards(f"HEADER RECORD*******{name:8}HEADER RECORD!!!!!!!{digits}".encode())

    def cell(value, width):
        if width or value in (None, 0):
            return (
                value.encode("cp1252").ljust(width)
                if width
                else (b"." if value is None else b"").ljust(8, b"\0")
            )
        power = math.floor(math.log(value, 16)) + 1
        return bytes([64 + power]) + round(value * 16 ** (14 - power)).to_bytes(7)

    stamp = "01JAN26:00:00:00"
    names = b"".join(
        struct.pack(
            ">hhhh8s40s8s",
            1 + bool(width),
            0,
            width or 8,
            n,
            name.encode().ljust(8),
            b" " * 40,
            form.encode().ljust(8),
        ).ljust(140, b"\0")
        for n, (name, width, form) in enumerate(columns, 1)
    )
    data = b"".join(cell(v, c[1]) for row in rows for v, c in zip(row, columns, strict=True))
    parts = [header("LIBRARY"), f"{'SAS     SAS     SASLIB':64}{stamp}{stamp:80}".encode()]
    parts += [header("MEMBER", "0" * 17 + "1600000000140"), header("DSCRPTR")]
    parts += [f"{'SAS     T       SASDATA':64}{stamp}{stamp:80}".encode()]
    parts += [header("NAMESTR", f"{len(columns):010}" + "0" * 20), cards(names), header("OBS")]
    return b"".join([*parts, cards(data)])


def test_a_sas_transport_file_keeps_its_zeros_dates_and_last_rows():
    day = (date(2026, 3, 2) - date(1960, 1, 1)).days
    columns = [("ID", 8, ""), ("N", 0, ""), ("SEEN", 0, "DATE"), ("ADTM", 0, ""), ("NOTE", 48, "")]
    rows = [
        ("Zoë", 0, day, day * 86400 + 3600, "x"),
        ("b", None, None, None, ""),
        ("c", 2.5, day, None, ""),
    ]
    Path("t.xpt").write_bytes(data := transport_file(columns, rows))
    assert [list(row.cells.values()) for row in read_sheet(Path("t.xpt"), ["id"]).rows] == [
        ["Zoë", "0", "2026-03-02", str(datetime(2026, 3, 2, 1)), "x"],
        ["b", "", "", "", ""],
        ["c", "2.5", "2026-03-02", "", ""],
    ]
    for damaged, cause in [(data[:-7], "cut short"), (data + data[240:], "several data sets")]:
        Path("t.xpt").write_bytes(damaged)
        with pytest.raises(UserError, match=cause):
            read_sheet(Path("t.xpt"), ["id"])


SITES = dict(zip("abcdefgh", ["Leeds", "Leeds", "York"] * 2 + ["Leeds", "York"], strict=True))
ARMS = [*COUNTS, ("g", "gel"), ("h", "gel")]  # the last two never came
BLIND = [(s, visit, n, SITES[s]) for s, _, visit, n in ROWS]


@pytest.mark.parametrize("where", [Condition("site", "leeds"), Condition("site", "York", False)])
@pytest.mark.parametrize("in_visits", ["site", "other"])
def test_where_chooses_among_the_table_of_arms_too(where, in_visits):
    arms = write("subject,arm,site", [(s, arm, SITES[s]) for s, arm in ARMS], "arms.csv")
    sheet = read(f"subject,visit,count,{in_visits}", BLIND, arms=arms, conditions=[where])
    assert (sorted(values(sheet)), sorted(allocated(sheet))) == (list("abde"), list("abdeg"))


def test_a_subject_who_never_came_needs_a_site():
    options = {
        "arms": write("subject,arm", COUNTS, "arms.csv"),
        "conditions": [Condition("site", "Leeds")],
    }
    assert sorted(allocated(read("subject,visit,count,site", BLIND, **options))) == list("abde")
    write("subject,arm", ARMS, "arms.csv")
    with pytest.raises(UserError, match=r"arms.csv, rows 8, 9: g, h never came.*their `site`"):
        read("subject,visit,count,site", BLIND, **options)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        (Condition("visit", "Week 4", False), "abcdefgh"),
        (Condition("subject", "c", False), "abdefgh"),
        (Condition("subject", "h", False), "abcdefg"),
        (Condition("arm", "gel"), "defgh"),
    ],
)
def test_only_a_condition_on_subjects_takes_any_out(where, kept):
    rows = [*BLIND, ("g", "Week 4", 30, "Leeds")]
    arms = write("USUBJID,TRT01P", [*ARMS, ("i", "Screen Failure")], "arms.csv")
    sheet = read("subject,visit,count,site", rows, arms=arms, conditions=[where])
    assert sorted(allocated(sheet)) == list(kept)


@pytest.mark.parametrize(
    ("measure", "code"),
    [
        ("count", 999),
        ("count", 888),
        ("papules", "999.0"),
        ("score", -99),
        ("score", -9),
        ("score", 9999),
    ],
)
def test_a_code_for_missing_stops_it_until_it_is_called_real(measure, code):
    rows = [*ROWS[:4], (*ROWS[4][:3], code), *ROWS[5:]]
    with pytest.raises(
        UserError, match=rf"t.csv, row 6, `{measure}`: .* add --real {float(code):g}\."
    ):
        read(f"subject,arm,visit,{measure}", rows)
    [column] = read(f"subject,arm,visit,{measure}", rows, real=[float(code)]).measures.values()
    assert column[4] == float(code)


def test_a_code_is_named_where_it_stands_in_any_layout():
    with pytest.raises(UserError, match="row 8, `n_week4`: 999"):
        read(
            "subject,arm,n_bl,n_week4,n_week12",
            [*WIDE, ("g", "gel", 9, 999, 3)],
            columns={"count": ["n"]},
        )
    coded = ("a", "vehicle", "Week 4", 999, "PAPULES", "", "Y", "")
    with pytest.raises(UserError, match="row 20, `AVAL`: 999"):
        read(ADAM, [*adam_rows(), coded])


def test_a_count_of_99_is_refused_only_among_mild_cases():
    for seed in range(20):
        counts = [99, *np.random.default_rng(seed).lognormal(4, 0.4, len(ROWS) - 1).round()]
        rows = [(*row[:3], count) for row, count in zip(ROWS, counts, strict=True)]
        assert read("subject,arm,visit,count", rows).measures["count"][0] == 99
    with pytest.raises(UserError, match="row 2, `count`: 99 "):
        read("subject,arm,visit,count", [rows[0], *((*row[:3], row[3] // 2) for row in ROWS[1:])])


def test_a_code_is_no_arm():
    rows = [(s, -99 if s == "f" else arm, *rest) for s, arm, *rest in ROWS]
    with pytest.raises(UserError, match="row 17: the arm -99 is a usual code"):
        read("subject,arm,visit,count", rows)


def test_a_code_in_a_covariate():
    ages = dict(zip("abcdef", [14, 19, 999, 23, 17, 31], strict=True))
    table = write("subject,arm,visit,count,age", [(*row, ages[row[0]]) for row in ROWS])
    with pytest.raises(UserError, match="row 8, `age`: 999"):
        compute_endpoints(EndpointRequest(table, adjust=["age"]))
