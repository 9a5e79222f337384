"""A table's file or frame as grids of text cells: one for each delimiter or worksheet."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, time
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

from acnegrade.errors import UserError, first_line
from acnegrade.files import read_bytes
from acnegrade.store.frames import Frame, TableSource
from acnegrade.store.sas import read_transport
from acnegrade.text import MAX_MEGABYTES, Formatted, read_text

# At these limits, a table is read and checked in less than 3.8 GB.
TEXT_MEGABYTES = 100  # unpacked
LIMITS = {
    "rows": 500_000,
    "photos": 500_000,
    "columns": 16_384,
    "cells": 10_000_000,
    "characters": 100_000_000,
}
UNCALCULATED = "\0formula"  # stands for a formula with no stored value; no file's text has a NUL
INVISIBLE = "\u200b\u200e\u200f\u202a\u202c\u202d\u2060\ufeff"
# In a number format: quoted or escaped text, padding, a [part], the value, or one character.
FORMAT_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|General|.', re.IGNORECASE)
DIGITS = ("0", "#", "?")

Grid = Iterator[list[str]]
Merges = dict[int, dict[int, int]]  # first row -> first column -> last row


def read_grids(path: TableSource, header_only: bool) -> list[tuple[str | None, Grid]]:
    """Return each grid, with its worksheet's name if it has one. Rows are read on demand."""
    if isinstance(path, Frame):
        return [(None, _as_text([path.header, *path.rows]))]
    suffix = path.suffix.lower()
    if suffix in (".xpt", ".xport"):
        return [(None, _guarded(_as_text(read_transport(read_bytes(path, TEXT_MEGABYTES))), path))]
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".sav", ".dta", ".sas7bdat"):
        raise UserError(f"{path}: this kind of spreadsheet is not read. Save it as xlsx or CSV.")
    if suffix not in (".xlsx", ".xlsm", ".parquet"):
        text = read_text(path, TEXT_MEGABYTES)
        return [(None, _delimited(text, delimiter, path)) for delimiter in ",;\t|"]
    data = io.BytesIO(read_bytes(path, MAX_MEGABYTES))
    if suffix == ".parquet":
        return [(None, _guarded(_parquet(data, path), path))]
    with _parsing(path):
        return [(name, _guarded(grid, path)) for name, grid in _worksheets(data, path, header_only)]


def check_table_size(path: Path, **sizes: int) -> None:
    for unit, size in sizes.items():
        if size > LIMITS[unit]:
            raise UserError(
                f"{path}: has more than the limit of {LIMITS[unit]:,} {unit}. Take out the rows "
                "and columns that are not needed."
            )


def _check_unpacked(path: Path, size: int) -> None:
    if size > TEXT_MEGABYTES * 1e6:
        raise UserError(
            f"{path}: unpacks to more than the limit of {TEXT_MEGABYTES} MB. Save the columns that "
            "are needed as CSV."
        )


def _as_text(rows: Iterable[Iterable[object]]) -> Grid:
    return (list(map(_cell_text, row)) for row in rows)


def _cell_text(value: object) -> str:
    """Return a cell's value as text, without what spreadsheets put around it."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        text = value.strip().strip(INVISIBLE).strip()
        # ="0870" and '0870 keep a spreadsheet from seeing a number, and '=1 from seeing a formula.
        if text.startswith(("=", "'")):
            return re.sub(r"""^="([^"]*)"$|^'(?=[=+@-]|\d+$)""", r"\1", text)
        return text
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else str(value)


def _delimited(text: str, delimiter: str, path: Path) -> Grid:
    """Yield a CSV file's rows. A stray quotation mark would swallow some, and is refused."""
    taken: list[str] = []  # the lines of the row that is being read

    def lines() -> Iterator[str]:
        """The last is empty, and only a cell that is still open takes it in."""
        for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)?", text):
            taken.append(line[0])
            yield line[0]

    number, width, spaced = 0, 0, False
    try:
        for row in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True):
            number += 1
            check_table_size(path, columns=len(row))
            if row and not taken[-1] and set(row[-1]) & {delimiter, "\r", "\n"}:
                raise UserError(
                    f"{path}, row {number}: a quotation mark is never closed. Take it out."
                )
            if len(taken) > 1 and _are_rows(taken, delimiter, width, spaced):
                raise UserError(
                    f"{path}, row {number}: a quotation mark opens a cell that swallows the rows "
                    f"down to row {number + len(taken) - 1}. Take it out or, if all that is one "
                    "cell, save the table as xlsx."
                )
            if len(row) > width:
                width, spaced = len(row), taken[0].count(f"{delimiter} ") >= len(row) - 1
            taken.clear()
            yield [_cell_text(cell) for cell in row] if any(row) else []
    except csv.Error as error:
        raise UserError(
            f"{path}, row {number + 1}: not CSV ({error}). Is a quotation mark never closed?"
        ) from error


def _are_rows(lines: list[str], delimiter: str, width: int, spaced: bool) -> bool:
    """Tell whether the first line and a later one are each a whole row.

    The commas of a note have a space after them, and count only if the table's have one too.
    """
    between = re.escape(delimiter) + ("" if spaced else r"(?! \w)")
    first, *later = (len(re.split(between, line)) >= width > 1 for line in lines)
    return first and any(later)


def _in_format(value: object, number_format: str) -> str:
    """Return what Excel shows for an id in a number format: 7 in `"P"000` is P007.

    Formats that only style a quantity, such as `#,##0.00`, leave it as it is.
    """
    text = _cell_text(value)
    if not text or number_format == "General":
        return text
    sections = _sections(number_format)
    if isinstance(value, str):
        tokens = sections[-1] if "@" in sections[-1] else ["@"]
    elif text.isdecimal():
        tokens = sections[2] if text == "0" and len(sections) > 2 else sections[0]
    else:
        return text
    shown = "" if {",", "%", "E", "e"} & set(tokens) else _filled(tokens, text)
    if shown in ("", text) or not any(map(str.isalnum, shown)):
        return text
    if shown.isdecimal() and shown.lstrip("0") == text.lstrip("0"):
        return shown
    cell = Formatted(text)
    cell.shown = shown
    return cell


@cache
def _sections(number_format: str) -> list[list[str]]:
    """Split a format into its tokens for positive numbers, negative ones, zero and text."""
    sections: list[list[str]] = [[]]
    for token in FORMAT_TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        elif token[0] not in "[_*":
            sections[-1].append(token)
    return sections


def _filled(tokens: list[str], text: str) -> str:
    """Digits fill their places from the right, and the first place takes all that are left."""
    point = tokens.index(".") if "." in tokens else len(tokens)
    places = [place for place, token in enumerate(tokens[:point]) if token in DIGITS]
    shown = [
        text if token.lower() in ("general", "@") else re.sub(r'^\\|^"|"$|^[#?]$', "", token)
        for token in tokens
    ]
    for place in reversed(places):
        digits, text = (text, "") if place == places[0] else (text[-1:], text[:-1])
        shown[place] = digits or shown[place]
    return "".join(shown).strip()


def _worksheets(data: io.BytesIO, path: Path, header_only: bool) -> list[tuple[str, Grid]]:
    """Return each worksheet's rows as its owner sees them, the visible worksheets first."""
    import openpyxl

    archive = zipfile.ZipFile(data)
    parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
    _check_unpacked(path, sum(part.file_size for part in parts))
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
            else _in_format(cell.value, cell.number_format or "General")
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
    """Find the merged ranges and the formulas with no value, which read-only openpyxl hides."""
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


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except (ImportError, UserError):
        raise
    except Exception as error:  # a damaged file can fail in any way while it is parsed
        cause = first_line(error)
        raise UserError(f"{path}: not a readable {path.suffix.lower()} file ({cause}).") from error


def _guarded(grid: Grid, path: Path) -> Grid:
    with _parsing(path):
        yield from grid


def _parquet(data: io.BytesIO, path: Path) -> Grid:
    import pyarrow.parquet as pq

    with pq.ParquetFile(data) as file:
        about = file.metadata
        rows, columns = about.num_rows, about.num_columns
        check_table_size(path, rows=rows, columns=columns, cells=rows * columns)
        groups = map(about.row_group, range(about.num_row_groups))
        _check_unpacked(path, sum(group.total_byte_size for group in groups))
        yield [_cell_text(name) for name in file.schema_arrow.names]
        # A long text is stored once, however many rows hold it, so few are unpacked at a time.
        for batch in file.iter_batches(batch_size=256, use_threads=False):
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                yield [_cell_text(value) for value in row]
