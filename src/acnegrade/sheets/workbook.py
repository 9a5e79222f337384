"""The rows of each worksheet of an xlsx file, as its owner sees them."""

import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

from acnegrade.sheets.cells import UNCALCULATED, Grid
from acnegrade.sheets.limits import check_unpacked
from acnegrade.sheets.number_formats import in_format

Merges = dict[int, dict[int, int]]  # first row -> first column -> last row


def worksheets(data: io.BytesIO, path: Path, header_only: bool) -> list[tuple[str, Grid]]:
    """The visible ones come first."""
    import openpyxl

    archive = zipfile.ZipFile(data)
    parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
    check_unpacked(path, sum(part.file_size for part in parts))
    about = b"".join(archive.read(part) for part in parts if part.filename.endswith("workbook.xml"))
    to_calculate = bool(re.search(rb'fullCalcOnLoad="(1|true)"', about))
    # Any other way of loading makes an object of every cell of a range, be it empty or merged.
    with warnings.catch_warnings(action="ignore"):  # about styles that would be lost on saving
        book = openpyxl.load_workbook(data, read_only=True, data_only=True, keep_links=False)
    sheets = sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
    return [(sheet.title, _rows(sheet, to_calculate, header_only)) for sheet in sheets]


def _rows(sheet: Any, to_calculate: bool, header_only: bool) -> Grid:
    merges, formulas = ({}, set()) if header_only else _merges_and_formulas(sheet, to_calculate)
    sheet.reset_dimensions()  # the stated size may be too small, or reach to XFD1048576
    carried: dict[int, tuple[int, str]] = {}
    for number, row in enumerate(sheet.iter_rows(), start=1):
        texts = {
            column: UNCALCULATED
            if (number, column) in formulas
            else in_format(cell.value, cell.number_format or "General")
            for column, cell in enumerate(row, start=1)
            if cell.value is not None or (number, column) in formulas
        }
        # A subject or a grade is often written once, down the rows of its photos.
        carried = {column: merged for column, merged in carried.items() if merged[0] >= number}
        for column, last in merges.get(number, {}).items():
            if texts.get(column):
                carried[column] = last, texts[column]
        texts |= {column: text for column, (_, text) in carried.items()}
        width = max((column for column, text in texts.items() if text), default=0)
        yield [texts.get(column, "") for column in range(1, width + 1)]


def _merges_and_formulas(sheet: Any, to_calculate: bool) -> tuple[Merges, set[tuple[int, int]]]:
    """What openpyxl's read-only way does not tell: the merged ranges, and the row and column of
    each formula that has no stored value."""
    from openpyxl.utils.cell import coordinate_to_tuple
    from openpyxl.xml.constants import SHEET_MAIN_NS

    space = f"{{{SHEET_MAIN_NS}}}"
    merges: Merges = {}
    stored: dict[tuple[int, int], str] = {}
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag == f"{space}mergeCell":
                corners = [coordinate_to_tuple(name) for name in element.attrib["ref"].split(":")]
                merges.setdefault(corners[0][0], {})[corners[0][1]] = corners[-1][0]
            elif element.tag == f"{space}row":
                for cell in element.iterfind(f"{space}c[@r][{space}f]"):
                    # Empty text is a value too, and Excel marks it as text.
                    value = cell.findtext(f"{space}v")
                    if value != "" or cell.get("t") != "str":
                        stored[coordinate_to_tuple(cell.attrib["r"])] = value or ""
                element.clear()
    # XlsxWriter stores 0 for every formula, and asks for them to be calculated on loading.
    no_value = {"", "0"} if to_calculate and set(stored.values()) <= {"", "0"} else {""}
    return merges, {place for place, value in stored.items() if value in no_value}
