"""The one reader of users' labelled tables, whether a row is a photo, a visit or a prediction.

`open_table` finds the header and the subject's column. A command then looks at the columns to say
which rows are its data, and `LabelledTable.read_rows` does all the rest.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from acnegrade.cohorts.grades import grade_names
from acnegrade.cohorts.ids import id_doubts, id_key, read_ids
from acnegrade.cohorts.withdrawn import refuse_subject
from acnegrade.errors import Remark, Remarks, UserError, some
from acnegrade.jobs import Withdrawn
from acnegrade.scale import Scale
from acnegrade.schema import SUBJECT
from acnegrade.settings import shipped_scales
from acnegrade.store.frames import TableSource
from acnegrade.store.sheet import Row, Sheet, read_sheet
from acnegrade.text import identifier, is_given, normalise_name, plain

TOTALS = ("total", "totals", "grand total", "sum", "mean", "average", "median")
# Under their names in REDCap's exports of raw data and of labels.
REDCAP_COLUMNS = ("redcap repeat instance", "redcap event name", "repeat instance", "event name")
REDCAP_RECORD = ("record id", ".*")  # where it was renamed, it is still the first field


class Condition(NamedTuple):
    """One `--where`, such as `site=Leeds`."""

    column: str
    value: str
    wanted: bool = True  # false: rows with this value are left out


class RowFilter(NamedTuple):
    """Which rows are used, and whose rows must not be among them."""

    withdrawn: Withdrawn | None
    conditions: Sequence[Condition] = ()
    cohort: str | None = None  # in a study, an id holds only within its cohort


class RowRules(NamedTuple):
    """How one kind of table tells its data from the rows that stand among them."""

    values: Collection[str]  # the columns that a row never takes from REDCap's other forms
    is_data: Callable[[Row], bool]  # surely, even if it is called `Total`
    is_blank: Callable[[Row], bool]
    blank_reason: str
    no_data: str  # the error, if no row is left
    total_column: str = ""  # holds a total's label, if the row's first cell does not
    has_description: Callable[[list[Row]], bool] = lambda _: False  # of the columns, in row one


class LabelledRow(NamedTuple):
    row: Row
    subject: str | None
    visit: str | None
    is_chosen: bool  # by the conditions


@dataclass(frozen=True)
class LabelledTable:
    sheet: Sheet
    columns: dict[str, Sequence[str]]  # the table's names for each of ours, present or not
    option: str  # how a user names a column, with {key} for our name

    def column(self, key: str) -> str:
        """Return the table's name for one of our columns, or nothing if it is not asked for."""
        return self.columns.get(key, [""])[0]

    def with_column(self, key: str, name: str) -> Self:
        return replace(self, columns={**self.columns, key: (name,)})

    def with_declared(self, declared: Mapping[str, Sequence[str]]) -> Self:
        """Take the user's names for some of our columns, which the table must have."""
        for key, names in declared.items():
            for name in names:
                self.sheet.require(name, f" It is given as the column for `{key}`. Mend that name.")
        return replace(self, columns={**self.columns, **declared})

    def has(self, key: str) -> bool:
        return self.column(key) in self.sheet

    def require(self, key: str) -> None:
        self.sheet.require(self.column(key), f" Say which it is: {self.option.format(key=key)}.")

    def other_columns(self, but: Iterable[str] = ()) -> list[str]:
        """Return the names that are neither one of our columns nor among `but`."""
        taken = {normalise_name(name) for names in (*self.columns.values(), but) for name in names}
        return [name for key, name in self.sheet.columns.items() if key not in taken]

    def rows_by_subject(self) -> dict[str, list[Row]]:
        """Return all rows, chosen or not, under each subject's `id_key`."""
        rows: dict[str, list[Row]] = {}
        for row in self.sheet.rows:
            rows.setdefault(id_key(row.get(self.column("subject"))), []).append(row)
        return rows

    def with_subject_cells(
        self, columns: dict[str, str], cells: Mapping[str, dict[str, str]]
    ) -> Self:
        """Add further `columns`, and give each row the `cells` under its subject's `id_key`."""
        sheet, subject = self.sheet, self.column("subject")
        rows = [
            replace(r, cells=r.cells | cells.get(id_key(r.get(subject)), {})) for r in sheet.rows
        ]
        return replace(self, sheet=replace(sheet, columns=sheet.columns | columns, rows=rows))

    def read_rows(
        self, rules: RowRules, wanted: RowFilter, remarks: Remarks, keep_unchosen: bool = False
    ) -> list[LabelledRow]:
        """Return the rows of data with their ids, and stop at a subject who withdrew.

        Rows that the conditions do not choose are dropped unread, unless `keep_unchosen`.
        """
        sheet = self.sheet
        remarks.found += sheet.remarks
        rows = _with_record_values(sheet, _data_rows(sheet, rules, remarks), but=rules.values)
        for row in rows:
            if row.overflows:
                problem = "has more cells than the header. Quote its text."
                remarks.add("problem", problem, at=row.where)
        chosen = {row.where for row in _chosen_rows(sheet, rows, wanted.conditions, remarks)}
        rows = [row for row in rows if keep_unchosen or row.where in chosen]
        subjects, visits = (read_ids(rows, self.column(key)) for key in ("subject", "visit"))
        if self.has("subject") and not any(subjects):
            remarks.add("notice", f"{sheet.path}: the column `{self.column('subject')}` is empty.")
        remarks.add("notice", *(f"{sheet.path}: {doubt}" for doubt in id_doubts(subjects)))
        for row, subject in zip(rows, subjects, strict=True):
            if subject and row.where in chosen:
                refuse_subject(wanted.withdrawn, subject, wanted.cohort, row.where)
        return [
            LabelledRow(row, subject, visit, row.where in chosen)
            for row, subject, visit in zip(rows, subjects, visits, strict=True)
        ]


def open_table(
    path: TableSource,
    usual: Iterable[str],
    declared: Mapping[str, Sequence[str]],
    option: str,
    scales: Iterable[Scale] | None = None,
    worksheet: str | None = None,
) -> LabelledTable:
    """Open a table that may have the `usual` columns, and must have those that its user `declared`.

    With no subject's column among them, one such as `Patient ID` is taken for it, unless it holds
    grades of the `scales`, which by default are the shipped ones.
    """
    columns = {**{key: (key,) for key in usual}, **declared}
    sheet = read_sheet(path, [name for names in columns.values() for name in names], worksheet)
    table = LabelledTable(sheet, columns, option).with_declared(declared)
    if table.has("subject"):
        return table
    subject = _find_subject_column(table, grade_names(scales or shipped_scales().values()))
    return table.with_column("subject", subject) if subject else table


def is_redcap(sheet: Sheet) -> bool:
    return any(name in sheet for name in REDCAP_COLUMNS)


def without_totals(rows: list[Row], column: str, is_data: Callable[[Row], bool]) -> list[Row]:
    """Drop the last rows if they sum the table up. `column` may hold their label."""
    end = len(rows)
    for row in reversed(rows[1:]):
        label = row.get(column) or next(filter(None, row.cells.values()), "")
        if plain(label).rstrip(":") not in TOTALS or is_data(row):
            break
        end -= 1
    return rows[:end]


def skip_rows(
    rows: list[Row], is_skipped: Callable[[Row], bool], reason: str, remarks: Remarks
) -> list[Row]:
    """Return the other rows, and add a notice that names the skipped ones."""
    skipped = tuple(row.where for row in rows if is_skipped(row))
    if not skipped:
        return rows
    named = f"row{'s' if skipped[1:] else ''} {some([str(place.row) for place in skipped])}"
    text = f"{skipped[0].source}: passed over {named}, {reason}."
    remarks.found.append(Remark("notice", text, skipped))
    places = set(skipped)
    return [row for row in rows if row.where not in places]


def meets_conditions(row: Row, conditions: Sequence[Condition]) -> bool:
    """Tell whether a row has a wanted value in each column, and none of the unwanted ones."""
    met = [c for c in conditions if _even(row[c.column]) == _even(c.value)]
    found = {normalise_name(c.column) for c in met}
    return all(c.wanted for c in met) and all(
        normalise_name(c.column) in found for c in conditions if c.wanted
    )


def _even(text: str) -> str:
    return plain(identifier(text))


def _find_subject_column(table: LabelledTable, grades: set[str]) -> str | None:
    sheet = table.sheet
    cells = {
        name: [normalise_name(row.get(name)) for row in sheet.rows]
        for name in table.other_columns()
        if SUBJECT.fullmatch(normalise_name(name))
    }
    # A `patient` column of named grades is what the patients thought of their own acne.
    found = [name for name in cells if any(map(is_given, set(cells[name]) - grades))]
    found = [name for name in found if normalise_name(name) in ("subject", "usubjid")] or found
    groupings = {len(set(cells[name])) for name in found}
    groupings.add(len(set(zip(*(cells[name] for name in found), strict=True))))
    if len(groupings) > 1:
        raise UserError(
            f"{sheet.path}: the columns {some(found)} disagree about which photos show one person. "
            f"Name the right one with {table.option.format(key='subject')}."
        )
    sheet.require_once(found)
    return found[0] if found else None


def _data_rows(sheet: Sheet, rules: RowRules, remarks: Remarks) -> list[Row]:
    if not sheet.rows:
        raise UserError(f"{sheet.path}: has no rows under its header.")
    rows = without_totals(sheet.rows, rules.total_column, rules.is_data)
    for row in reversed(sheet.rows[len(rows) :]):
        remarks.add("notice", "taken for a summary, and passed over.", at=row.where)
    if rules.has_description(rows):
        reason = "which seems to describe the columns"
        rows = skip_rows(rows, lambda row: row is sheet.rows[0], reason, remarks)
    if not (rows := skip_rows(rows, rules.is_blank, rules.blank_reason, remarks)):
        raise UserError(f"{sheet.path}: {rules.no_data}.")
    return rows


def _with_record_values(sheet: Sheet, rows: list[Row], but: Collection[str]) -> list[Row]:
    """Give the rows of a REDCap export what only their record's other forms hold, such as its sex.

    Each repeated form and each event has its own row. A field with several values stays empty.
    """
    if not is_redcap(sheet):
        return rows
    record = sheet.find(*REDCAP_RECORD)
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


def _chosen_rows(
    sheet: Sheet, rows: list[Row], conditions: Sequence[Condition], remarks: Remarks
) -> list[Row]:
    if not conditions:
        return rows
    for column, value, _ in conditions:
        sheet.require(column, " --where names it.")
        found = {_even(row[column]): row[column] for row in rows}
        if _even(value) not in found:
            raise UserError(
                f"{sheet.path}: no row has `{value}` under `{column}`, which --where names. "
                f"It holds {some(sorted(filter(None, found.values())), most=12) or 'nothing'}."
            )
    if not (kept := [row for row in rows if meets_conditions(row, conditions)]):
        raise UserError(f"{sheet.path}: no row meets all the conditions of --where.")
    remarks.add("notice", f"{sheet.path}: --where keeps {len(kept)} of its {len(rows)} rows.")
    return kept
