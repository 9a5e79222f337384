"""A user's table: its header, wherever that stands, and the rows of data below it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from acnegrade.errors import Place, UserError, some
from acnegrade.store.grids import LIMITS, check_size, read_grids
from acnegrade.text import (
    UNCALCULATED,
    Grid,
    encoding_hint,
    identifier,
    is_failure,
    normalise_name,
    plain,
)

# MERGED sheets.header: A table's header among its first rows. It takes one row, or two.


@dataclass(frozen=True)
class Header:
    names: list[str]
    rows: range  # from 0
    named: int  # how many of the wanted names it has


def find_header(top: Sequence[list[str]], wanted: set[str]) -> Header:
    """The first row that has most of the wanted names, and failing that the widest."""
    singles = (Header(row, range(n, n + 1), _named(row, wanted)) for n, row in enumerate(top))
    best = max(singles, key=rank, default=Header([], range(0), 0))
    start = best.rows.start
    for first in (start, start - 1):
        if 0 <= first < len(top) - 1 and any(top[first]):
            pairs = list(zip_longest(top[first], top[first + 1], fillvalue=""))
            names = _joined(pairs, wanted)
            both = Header(names, range(first, first + 2), _named(names, wanted))
            if both.named > best.named and _fit_together(pairs, names, wanted):
                return both
            if first == start and best.named and _has_subheadings(pairs, wanted):
                return both
    return best


def rank(header: Header) -> tuple[int, int]:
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
    """Whether the lower row has nothing new under the wanted names, and divides other columns."""
    under = [(upper, lower) for upper, lower in pairs if normalise_name(upper) in wanted]
    divides = any(lower and not upper for upper, lower in pairs[1:])
    is_merged = all(upper == lower for upper, lower in under) and len(under) > 1
    return is_merged or (divides and all(lower in ("", upper) for upper, lower in under))


# MERGED sheets.sheet: A table in CSV, TSV, xlsx or Parquet: its header, wherever that stands, and the rows below.

HEADER_WITHIN = 50  # rows
CALCULATE = "Open the workbook in Excel or LibreOffice, recalculate it, and save it."

_key = lru_cache(LIMITS["columns"])(normalise_name)  # each cell is looked up by its column's name


@dataclass(frozen=True, slots=True)
class Row:
    where: Place
    cells: dict[str, str]  # by the column's normalised name
    overflows: bool  # it has more cells than the header

    @property
    def number(self) -> int:
        return self.where.row or 0

    def __getitem__(self, column: str) -> str:
        text = self.cells.get(_key(column), "")
        if text == UNCALCULATED:
            raise UserError(
                f"{self.where}: `{column}` is a formula with no stored value. {CALCULATE}"
            )
        return text

    def get(self, column: str) -> str:
        """A cell that may not be needed, so that a formula with no stored value is just empty."""
        text = self.cells.get(_key(column), "")
        return "" if text == UNCALCULATED else text


@dataclass(frozen=True)
class Sheet:
    path: Path
    title: str | None  # of its worksheet
    columns: dict[str, str]  # normalised name -> as written
    rows: list[Row]
    passed_over: list[str]  # other worksheets that hold such a table
    repeated: list[str]  # names that several columns have; the last of them is read
    notices: list[str]

    def __contains__(self, column: str) -> bool:
        return normalise_name(column) in self.columns

    def require(self, column: str, remedy: str = "") -> None:
        if column not in self:
            found = some(list(self.columns.values()), most=12)
            remedy += encoding_hint(column)
            raise UserError(f"{self.path}: has no column `{column}`, only {found}.{remedy}")


def read_sheet(
    path: Path, columns: Collection[str], worksheet: str | None = None, header_only: bool = False
) -> Sheet:
    """`columns` are the names by which the header is found."""
    grids = read_grids(path, header_only)
    if worksheet is not None:
        titles = [title for title, _ in grids if title]
        grids = [(title, grid) for title, grid in grids if plain(title or "") == plain(worksheet)]
        if not grids:
            raise UserError(f"{path}: has no sheet `{worksheet}`. It has {some(titles) or 'none'}.")
    wanted = {normalise_name(name) for name in columns}
    readings = [_reading(title, grid, wanted) for title, grid in grids]
    chosen = max(readings, key=lambda reading: rank(reading.header), default=None)
    is_table = chosen is not None and rank(chosen.header) > (0, 1)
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
    if twice := sorted(wanted.intersection(map(normalise_name, repeated))):
        raise UserError(f"{path}: has two columns named `{twice[0]}`. Rename one.")

    place = f"{path}, sheet {title}" if title and len(grids) > 1 else str(path)
    rows = [] if header_only else list(_rows(chosen, path, place))
    notices = list(_lost_cells(rows, dict(named)))
    if len(header.rows) > 1:
        notices.append(
            f"{place}: read rows {header.rows.stop - 1} and {header.rows.stop} as one header: "
            f"{some([name for _, name in named], most=12)}."
        )
    others = [r.title for r in readings if r.header.named == header.named and r is not chosen]
    return Sheet(path, title, dict(named), rows, sorted(filter(None, others)), repeated, notices)


@dataclass(frozen=True)
class _Reading:
    title: str | None
    header: Header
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
    return _Reading(title, find_header(top, wanted), top, grid, error)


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
            check_size(path, rows=rows, cells=cells, characters=characters)
            by_name = {key: text for key, text in zip(keys, texts, strict=False) if key}
            # In a worksheet, a note beside the table shifts no cell.
            overflows = reading.title is None and any(texts[len(keys) :])
            yield Row(Place(place, number), by_name, overflows)


def _lost_cells(rows: Iterable[Row], columns: dict[str, str]) -> Iterator[str]:
    """The first cell of each column in which a formula gave no value."""
    left = dict(columns)
    for row in rows:
        for key, text in row.cells.items():
            if key in left and text == UNCALCULATED:
                yield f"{row.where}: `{left.pop(key)}` has uncalculated formulas. {CALCULATE}"
            elif key in left and is_failure(text):
                yield f"{row.where}: `{left.pop(key)}` has errors such as {text}, read as empty."


# MERGED sheets.selection: Choosing a table's rows by their cells, as `--where site=Leeds` does.


class Condition(NamedTuple):
    column: str
    value: str
    wanted: bool = True  # false: rows with this value are left out


def chosen_rows(
    sheet: Sheet, rows: Sequence[Row], conditions: Sequence[Condition], notices: list[str]
) -> list[Row]:
    """A row needs one of the wanted values in each column, and none of the unwanted ones."""
    if not conditions:
        return list(rows)
    wanted: dict[str, set[str]] = {}
    kept = list(rows)
    for column, value, is_wanted in conditions:
        sheet.require(column, " --where names it.")
        found = {_even(row[column]): row[column] for row in rows}
        if _even(value) not in found:
            raise UserError(
                f"{sheet.path}: no row has `{value}` under `{column}`, which --where names. "
                f"It holds {some(sorted(filter(None, found.values())), most=12) or 'nothing'}."
            )
        if is_wanted:
            wanted.setdefault(normalise_name(column), set()).add(_even(value))
        else:
            kept = [row for row in kept if _even(row[column]) != _even(value)]
    kept = [
        row for row in kept if all(_even(row[name]) in values for name, values in wanted.items())
    ]
    if not kept:
        raise UserError(f"{sheet.path}: no row meets all the conditions of --where.")
    notices.append(f"{sheet.path}: --where keeps {len(kept)} of its {len(rows)} rows.")
    return kept


def _even(text: str) -> str:
    return plain(identifier(text))


# MERGED sheets.skipping: Rows that stand among the data but are none, and how users are told that they were skipped.

TOTALS = ("total", "totals", "grand total", "sum", "mean", "average", "median")


def without_totals(
    rows: list[Row], column: str, is_data: Callable[[Row], bool], notices: list[str]
) -> list[Row]:
    """A spreadsheet often ends in rows that sum it up. `column` may hold their label."""
    end = len(rows)
    for row in reversed(rows[1:]):
        label = row.get(column) or next(filter(None, row.cells.values()), "")
        if plain(label).rstrip(":") not in TOTALS or is_data(row):
            break
        notices.append(f"{row.where}: taken for a summary, and passed over.")
        end -= 1
    return rows[:end]


def passed_over(rows: Sequence[Row], reason: str) -> list[str]:
    """A notice, if there are any such rows."""
    numbers = [str(row.number) for row in rows]
    named = f"row{'s' if len(rows) > 1 else ''} {some(numbers)}"
    return [f"{rows[0].where.source}: passed over {named}, {reason}."] if rows else []


# MERGED sheets.redcap: REDCap's exports, in which each repeated form and each event of a record has its own row.

# Under their names in the exports of raw data and of labels.
REPEATS = ("redcap repeat instance", "redcap event name", "repeat instance", "event name")


def with_record_values(sheet: Sheet, rows: list[Row], but: Collection[str]) -> list[Row]:
    """Some of the rows, with what only their record's other forms hold, such as its sex. A field
    that has several values in a record stays empty."""
    if not any(name in sheet for name in REPEATS):
        return rows
    record = next(iter(sheet.columns))  # REDCap's first field is always the record's id
    own = {key for row in rows for key, text in row.cells.items() if text}
    own.update(map(normalise_name, but))
    values: dict[str, dict[str, str]] = {}
    for row in sheet.rows:
        shared = values.setdefault(row.get(record), {})
        for key, text in row.cells.items():
            if text and key not in own and shared.setdefault(key, text) != text:
                shared[key] = ""
    values[""] = {}
    return [replace(row, cells=row.cells | values[row.get(record)]) for row in rows]
