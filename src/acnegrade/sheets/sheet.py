"""A table in CSV, TSV, xlsx or Parquet: its header, wherever that stands, and the rows below."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from acnegrade.errors import UserError, some
from acnegrade.sheets.cells import UNCALCULATED, Grid
from acnegrade.sheets.grids import read_grids
from acnegrade.sheets.header import Header, find_header, rank
from acnegrade.sheets.limits import LIMITS, check_size
from acnegrade.sheets.text import encoding_hint, is_failure, normalise_name, plain

HEADER_WITHIN = 50  # rows
CALCULATE = "Open the workbook in Excel or LibreOffice, recalculate it, and save it."

_key = lru_cache(LIMITS["columns"])(normalise_name)  # each cell is looked up by its column's name


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    number: int
    cells: dict[str, str]  # by the column's normalised name
    overflows: bool  # it has more cells than the header

    @property
    def where(self) -> str:
        return f"{self.place}, row {self.number}"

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
            yield Row(place, number, by_name, reading.title is None and any(texts[len(keys) :]))


def _lost_cells(rows: Iterable[Row], columns: dict[str, str]) -> Iterator[str]:
    """The first cell of each column in which a formula gave no value."""
    left = dict(columns)
    for row in rows:
        for key, text in row.cells.items():
            if key in left and text == UNCALCULATED:
                yield f"{row.where}: `{left.pop(key)}` has uncalculated formulas. {CALCULATE}"
            elif key in left and is_failure(text):
                yield f"{row.where}: `{left.pop(key)}` has errors such as {text}, read as empty."
