"""A user's table: its header, wherever that stands, and the rows of data below it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice, zip_longest
from pathlib import Path

from acnegrade.errors import Place, Remark, Remarks, UserError, some
from acnegrade.store.frames import Frame, TableSource
from acnegrade.store.grids import LIMITS, UNCALCULATED, Grid, check_table_size, read_grids
from acnegrade.text import (
    encoding_hint,
    is_failure,
    normalise_name,
    plain,
)

HEADER_WITHIN = 50  # rows
CALCULATE = "Open the workbook in Excel or LibreOffice, recalculate it, and save it."

_key = lru_cache(LIMITS["columns"])(normalise_name)  # each cell is looked up by its column's name


@dataclass(frozen=True, slots=True)
class Row:
    """A row of data, whose cells are looked up by any spelling of their column's name."""

    where: Place
    cells: dict[str, str]  # by the column's normalised name
    overflows: bool  # it has more cells than the header
    origins: Mapping[str, Place] | None = None  # of the cells that were moved here, by their keys

    def place(self, column: str) -> Place:
        """Return where a cell stands in the user's table."""
        return (self.origins or {}).get(_key(column)) or replace(self.where, column=column)

    def __getitem__(self, column: str) -> str:
        text = self.cells.get(_key(column), "")
        if text == UNCALCULATED:
            raise UserError(
                f"{self.where}: `{column}` is a formula with no stored value. {CALCULATE}"
            )
        return text

    def get(self, column: str) -> str:
        """Return a cell that may not be needed, so that an uncalculated formula is just empty."""
        text = self.cells.get(_key(column), "")
        return "" if text == UNCALCULATED else text


@dataclass(frozen=True)
class Sheet:
    """A table as text, whatever kind of file it came from."""

    path: Path
    title: str | None  # of its worksheet
    columns: dict[str, str]  # normalised name -> as written
    rows: list[Row]
    other_worksheets: list[str]  # that hold such a table too
    repeated: list[str]  # names that several columns have; the last of them is read
    remarks: list[Remark]

    def __contains__(self, column: str) -> bool:
        return normalise_name(column) in self.columns

    def find(self, *patterns: str) -> str:
        """Return the column whose normalised name fits the earliest pattern, or nothing."""
        fits = (n for p in patterns for key, n in self.columns.items() if re.fullmatch(p, key))
        return next(fits, "")

    def require(self, column: str, remedy: str = "") -> None:
        if column not in self:
            found = some(list(self.columns.values()), most=12)
            remedy += encoding_hint(column)
            raise UserError(f"{self.path}: has no column `{column}`, only {found}.{remedy}")

    def require_once(self, columns: Iterable[str]) -> None:
        """Stop if the header has one of these names twice."""
        if twice := set(map(normalise_name, self.repeated)) & set(map(normalise_name, columns)):
            raise UserError(f"{self.path}: has two columns named `{min(twice)}`. Rename one.")


def read_sheet(
    source: TableSource,
    columns: Collection[str],
    worksheet: str | None = None,
    header_only: bool = False,
) -> Sheet:
    """Read a table's file, or a frame. `columns` are the names that mark its header."""
    path, grids = Path(str(source)), read_grids(source, header_only)
    if worksheet is not None:
        titles = [title for title, _ in grids if title]
        grids = [(title, grid) for title, grid in grids if plain(title or "") == plain(worksheet)]
        if not grids:
            raise UserError(f"{path}: has no sheet `{worksheet}`. It has {some(titles) or 'none'}.")
    wanted = {normalise_name(name) for name in columns}
    readings = [_reading(title, grid, wanted) for title, grid in grids]
    if isinstance(source, Frame):
        readings = [replace(r, header=_find_header(r.top[:1], wanted)) for r in readings]
    chosen = max(readings, key=lambda reading: _rank(reading.header), default=None)
    is_table = chosen is not None and _rank(chosen.header) > (0, 1)
    for reading in readings:
        # With the wrong delimiter, quotation marks seem to stand in the wrong places.
        if reading.error and (reading is chosen or reading.title or not is_table):
            raise reading.error
    if chosen is None or not any(chosen.header.names):
        raise UserError(f"{path}: is empty.")
    title, header = chosen.title, chosen.header
    named = [(normalise_name(name), name) for name in header.names if name]
    last = {key: place for place, (key, _) in enumerate(named)}
    repeated = [name for place, (key, name) in enumerate(named) if place < last[key]]
    place = f"{path}, sheet {title}" if title and len(grids) > 1 else str(path)
    rows = [] if header_only else list(_rows(chosen, path, place))
    if isinstance(source, Frame):
        numbers = dict(enumerate(source.numbers, start=2))
        rows = [replace(r, where=Place(place, numbers[r.where.row or 0])) for r in rows]
    remarks = Remarks()
    _note_lost_cells(rows, dict(named), remarks)
    if len(header.rows) > 1:
        remarks.add(
            "notice",
            f"{place}: read rows {header.rows.stop - 1} and {header.rows.stop} as one header: "
            f"{some([name for _, name in named], most=12)}.",
        )
    others = [r.title for r in readings if r.header.named == header.named and r is not chosen]
    worksheets = sorted(filter(None, others))
    sheet = Sheet(path, title, dict(named), rows, worksheets, repeated, remarks.found)
    sheet.require_once(wanted)
    return sheet


@dataclass(frozen=True)
class _Header:
    names: list[str]
    rows: range  # from 0
    named: int  # how many of the wanted names it has


@dataclass(frozen=True)
class _Reading:
    """One grid of a file, read as far as its header may lie."""

    title: str | None
    header: _Header
    top: list[list[str]]
    rest: Grid
    error: UserError | None


def _reading(title: str | None, grid: Grid, wanted: set[str]) -> _Reading:
    top: list[list[str]] = []
    error = None
    try:
        for row in islice(grid, HEADER_WITHIN):
            top.append(row)
    except UserError as caught:
        error = caught
    return _Reading(title, _find_header(top, wanted), top, grid, error)


def _rows(reading: _Reading, path: Path, place: str) -> Iterator[Row]:
    header, top = reading.header, reading.top
    keys = [normalise_name(name) for name in header.names]
    again = [top[number] for number in header.rows]  # joined tables repeat their header
    rows = cells = characters = 0
    below = chain(top[header.rows.stop :], reading.rest)
    for number, texts in enumerate(below, start=header.rows.stop + 1):
        if any(texts) and texts not in again:
            rows, cells = rows + 1, cells + max(len(texts), len(keys))
            characters += sum(map(len, texts))
            check_table_size(path, rows=rows, cells=cells, characters=characters)
            by_name = {key: text for key, text in zip(keys, texts, strict=False) if key}
            # In a worksheet, a note beside the table shifts no cell.
            overflows = reading.title is None and any(texts[len(keys) :])
            yield Row(Place(place, number), by_name, overflows)


def _note_lost_cells(rows: Iterable[Row], columns: dict[str, str], remarks: Remarks) -> None:
    """Point at the first cell of each column in which a formula gave no value."""
    left = dict(columns)
    for row in rows:
        for key, text in row.cells.items():
            if key in left and text == UNCALCULATED:
                notice = f"`{left.pop(key)}` has uncalculated formulas. {CALCULATE}"
                remarks.add("notice", notice, at=row.where)
            elif key in left and is_failure(text):
                notice = f"`{left.pop(key)}` has errors such as {text}, read as empty."
                remarks.add("notice", notice, at=row.where)


def _find_header(top: Sequence[list[str]], wanted: set[str]) -> _Header:
    """Find the first row, or pair of rows, with most of the wanted names, or else the widest."""
    singles = (_Header(row, range(n, n + 1), _named(row, wanted)) for n, row in enumerate(top))
    best = max(singles, key=_rank, default=_Header([], range(0), 0))
    start = best.rows.start
    for first in (start, start - 1):
        if 0 <= first < len(top) - 1 and any(top[first]):
            pairs = list(zip_longest(top[first], top[first + 1], fillvalue=""))
            names = _joined(pairs, wanted)
            both = _Header(names, range(first, first + 2), _named(names, wanted))
            if both.named > best.named and _fit_together(pairs, names, wanted):
                return both
            if first == start and best.named and _has_subheadings(pairs, wanted):
                return both
    return best


def _rank(header: _Header) -> tuple[int, int]:
    return header.named, 0 if header.named else sum(map(bool, header.names))


def _named(names: list[str], wanted: set[str]) -> int:
    return len(wanted & {normalise_name(name) for name in names if name})


def _joined(pairs: list[tuple[str, str]], wanted: set[str]) -> list[str]:
    """A column is called by its lower cell, by both, or by an upper one that it has to itself."""
    groups: list[str] = []  # a heading spans to the next
    for upper, _ in pairs:
        groups.append(upper or (groups[-1] if groups else ""))
    lowers = Counter(lower for _, lower in pairs)
    sizes = Counter(group for group, pair in zip(groups, pairs, strict=True) if any(pair))
    names = []
    for group, (upper, lower) in zip(groups, pairs, strict=True):
        if lower in ("", upper):
            names.append(upper)
            continue
        both = f"{group} {lower}".strip()
        choices = [both, lower, upper if sizes[group] == 1 else ""]
        usual = lower if lowers[lower] == 1 else both
        names.append(next((name for name in choices if normalise_name(name) in wanted), usual))
    return names


def _fit_together(pairs: list[tuple[str, str]], names: list[str], wanted: set[str]) -> bool:
    """A title or a row of data may hold a wanted name by chance. In a header of two rows, a name
    has the height of both, or is made of both."""
    return any(
        normalise_name(name) in wanted and (lower in ("", upper) or name not in (upper, lower))
        for (upper, lower), name in zip(pairs, names, strict=True)
    )


def _has_subheadings(pairs: list[tuple[str, str]], wanted: set[str]) -> bool:
    """Tell whether the lower row adds nothing to the wanted names, and divides other columns."""
    under = [(upper, lower) for upper, lower in pairs if normalise_name(upper) in wanted]
    divides = any(lower and not upper for upper, lower in pairs[1:])
    is_merged = all(upper == lower for upper, lower in under) and len(under) > 1
    return is_merged or (divides and all(lower in ("", upper) for upper, lower in under))
