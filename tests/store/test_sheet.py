import csv
import io
import re
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from acnegrade.errors import UserError
from acnegrade.store import grids as limits
from acnegrade.store.sheet import read_sheet
from acnegrade.text import identifier, is_given

WANTED = ["image", "grade", "subject"]
WORDS = ["a", "0870", "é", "患者", '"', '5"', ",", ";", "\t", "|", " ", "2.50", "x y", "#", "\\"]


def write(path, lines, merges=(), formats=None, **dialect):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for line in lines:
            book.active.append([cell if cell != "" else None for cell in line])
        for name, number_format in (formats or {}).items():
            book.active[name].number_format = number_format
        for cells in merges:
            book.active.merged_cells.add(cells)
        book.save(path)
    elif path.suffix == ".parquet":
        pq.write_table(pa.table(list(zip(*lines[1:], strict=True)), lines[0]), path)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, **dialect).writerows(lines)
    return path


def edit(path, old, new):
    """Change a worksheet's XML into what another program writes."""
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as source, zipfile.ZipFile(path, "w") as to:
        for name in source.namelist():
            text = source.read(name).decode()
            to.writestr(name, re.sub(old, new, text) if "worksheets/" in name else text)


def cells(path, wanted=WANTED):
    sheet = read_sheet(path, wanted)
    return [{name: row[name] for name in sheet.columns.values()} for row in sheet.rows]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_written_table_reads_back_the_same(tmp_path, suffix):
    rng = np.random.default_rng(0)
    for _ in range(40):
        header = rng.permutation([*WANTED, "note", "Größe"]).tolist()
        rows = [
            ["".join(rng.choice(WORDS, rng.integers(4))).strip() for _ in header]
            for _ in range(rng.integers(1, 70))
        ]
        for number, row in enumerate(rows):
            row[header.index("image")] = f"{number}.jpg"
        rows[-1][header.index("note")] = "red, dry,\nitchy, sore, raw, and so on, too"
        dialect = {
            "delimiter": rng.choice(list(",;\t|")),
            "lineterminator": rng.choice(["\n", "\r\n"]),
            "quoting": int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        }
        path = write(tmp_path / f"t.{suffix}", [header, *rows], **dialect)
        assert cells(path) == [dict(zip(header, row, strict=True)) for row in rows]


def test_what_statistics_programs_and_failed_formulas_write_is_empty():
    empty = "#NULL! . .a .Z ._ #N/A #NV #REF! #DIV/0! #NAME? #SPILL! #WERT! #¡VALOR! <NA> Err:502"
    assert not any(map(is_given, empty.split()))
    assert all(map(is_given, ["#12", "#A1", ".5", "a.", "Nat", "0", "-1"]))


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (7, '"P"000', "P007"),
        (1234, r"\P000", "P1234"),
        (870, "0000", "0870"),
        (870, "[$-409]0000;@", "0870"),
        (1007, r"00\-000", "01-007"),
        (1007, r"00\.000", "01.007"),
        (7, '"S0-"#', "S0-7"),
        (7, '000"_L.jpg"', "007_L.jpg"),
        (7, '[Red]"a;b"General', "a;b7"),
        ("7b", '"P"@', "P7b"),
        ("7b", '"P"000', "7b"),
        (1007, "#,##0", "1007"),
        (7, "0.00", "7"),
        (7, "0.00E+00", "7"),
        (7, "0_);(0)", "7"),
        (0, '0;-0;"-"', "0"),
        (7, ";;;", "7"),
    ],
)
def test_an_id_is_what_its_cell_shows(tmp_path, value, number_format, shown):
    path = write(tmp_path / "t.xlsx", [["image"], [value]], formats={"A2": number_format})
    assert identifier(cells(path)[0]["image"]) == shown


def test_a_quantity_is_its_value_whatever_its_cell_shows(tmp_path):
    path = write(tmp_path / "t.xlsx", [["count"], [12]], formats={"A2": '0 "lesions"'})
    assert cells(path) == [{"count": "12"}]


@pytest.mark.parametrize("written", ['="0870"', '"=""0870"""', "'0870", "\t0870", "0870\u200b"])
def test_what_keeps_an_id_from_becoming_a_number_is_taken_off(tmp_path, written):
    (tmp_path / "t.csv").write_text(f"image,subject\na,{written}\n", "utf-8")
    assert cells(tmp_path / "t.csv") == [{"image": "a", "subject": "0870"}]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("upper", "lower", "names"),
    [
        ("image,Doctor,,Patient,", ",grade,count,subject,age", "image,grade,count,subject,age"),
        ("image,grade,subject,Skin,", ",,,type,tone", "image,grade,subject,type,tone"),
        ("image,Left,,Right,", ",grade,n,grade,n", "image,Left grade,Left n,Right grade,Right n"),
        ("Photo,Doctor,,Patient,", "image,grade,n,subject,age", "image,grade,n,subject,age"),
    ],
)
def test_a_header_may_take_two_rows(tmp_path, suffix, upper, lower, names):
    lines = [["Our study"], upper.split(","), lower.split(","), list("abcde")]
    tall = [f"{c}2:{c}3" for c, cell in zip("ABCDE", lines[2], strict=True) if not cell]
    path = write(tmp_path / f"t.{suffix}", lines, tall)
    wanted = ["image", "Left grade"] if "Left" in names else WANTED
    assert cells(path, wanted) == [dict(zip(names.split(","), "abcde", strict=True))]


def test_a_wanted_name_in_a_title_or_a_first_row_makes_no_header(tmp_path):
    lines = [["", "", "Subject"], ["image", "grade", "note"], ["a", "1", "subject"]]
    meant = {"image": "a", "grade": "1", "note": "subject"}
    assert cells(write(tmp_path / "t.csv", lines)) == [meant]


@pytest.mark.parametrize("stored", ["<v></v>", "", "<v>0</v>"])
def test_a_formula_with_no_stored_value_is_refused_where_it_is_needed(tmp_path, stored):
    path = write(tmp_path / "t.xlsx", [["image", "subject"], ["a", "=LEFT(A2,1)"]])
    edit(path, "</f>.*?</c>", f"</f>{stored}</c>")
    sheet = read_sheet(path, WANTED)
    assert (sheet.rows[0]["image"], sheet.rows[0].get("subject")) == ("a", "")
    assert "row 2: `subject` has uncalculated formulas" in sheet.remarks[0].text
    with pytest.raises(UserError, match="row 2: `subject` is a formula with no stored value"):
        sheet.rows[0]["subject"]


@pytest.mark.parametrize("value", ["P01", ""])
def test_a_formula_is_read_as_its_stored_value(tmp_path, value):
    path = write(tmp_path / "t.xlsx", [["image", "subject"], ["a", "=C2"]])
    edit(path, '<c r="B2".*?</c>', f'<c r="B2" t="str"><f>C2</f><v>{value}</v></c>')
    assert cells(path) == [{"image": "a", "subject": value}]


@pytest.mark.parametrize("between", [",", ", ", ";", "\t"])
@pytest.mark.parametrize(
    ("notes", "message"),
    [
        (['"big', "", '5"'], "row 2: a quotation mark opens a cell .* down to row 4"),
        (["", '"', '"'], "row 3: a quotation mark opens a cell .* down to row 4"),
        (['"big', "", '"so" red'], "row 2: a quotation mark opens a cell"),
        (['5"', '"big', ""], "row 3: a quotation mark is never closed"),
    ],
)
def test_stray_quotation_marks_swallow_no_rows(tmp_path, between, notes, message):
    lines = [["image", "grade", "note"], *(["a.jpg", "Mild", note] for note in notes)]
    (tmp_path / "t.csv").write_text("".join(between.join(line) + "\n" for line in lines))
    with pytest.raises(UserError, match=message):
        read_sheet(tmp_path / "t.csv", WANTED)


def test_far_cells_vast_merges_and_a_wrong_size_change_nothing(tmp_path):
    lines = [["image", "subject"], ["a", "P1", "", "a note beside the table"], ["b"]]
    path = write(tmp_path / "t.xlsx", lines, ["B2:B3", "F5:XFC1048576"])
    far = '<row r="1048576"><c r="XFD1048576" t="inlineStr"><is><t> </t></is></c></row>'
    edit(path, "</sheetData>", f"{far}</sheetData>")
    edit(path, '<dimension ref=".*?"', '<dimension ref="A1"')
    rows = read_sheet(path, WANTED).rows
    assert [(*row.cells.values(), row.overflows) for row in rows] == [
        ("a", "P1", False),
        ("b", "P1", False),
    ]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize(("unit", "size"), [("rows", 3), ("cells", 6), ("characters", 15)])
def test_a_table_is_read_up_to_each_limit(tmp_path, monkeypatch, suffix, unit, size):
    path = write(tmp_path / f"t.{suffix}", [["image", "grade"], *([n, "Mild"] for n in "abc")])
    monkeypatch.setitem(limits.LIMITS, unit, size)
    assert len(cells(path)) == 3
    monkeypatch.setitem(limits.LIMITS, unit, size - 1)
    with pytest.raises(UserError, match=f"more than the limit of {size - 1} {unit}"):
        cells(path)


def test_a_table_that_is_too_wide_is_refused(tmp_path):
    with pytest.raises(UserError, match="limit of 16,384 columns"):
        cells(write(tmp_path / "t.csv", [["image"] + ["x"] * 16_384]))
