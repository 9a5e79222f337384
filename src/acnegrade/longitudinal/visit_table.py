"""Opens a trial's table in any of its layouts, and gives it a row for each visit."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from acnegrade.cohorts.labelled_table import (
    REDCAP_COLUMNS,
    REDCAP_RECORD,
    Condition,
    LabelledRow,
    LabelledTable,
    RowFilter,
    RowRules,
    open_table,
)
from acnegrade.errors import Remarks, UserError
from acnegrade.longitudinal import long_table
from acnegrade.longitudinal.arms_table import ARMS
from acnegrade.longitudinal.long_table import Declared
from acnegrade.longitudinal.measures import KINDS, is_measure, measure_kind
from acnegrade.longitudinal.wide_table import melt, stem_names
from acnegrade.scale import Scale
from acnegrade.store.frames import TableSource
from acnegrade.store.sheet import Row
from acnegrade.text import is_given, normalise_name

# What ADaM, SDTM and REDCap call our columns, as patterns in the order of preference.
USUAL_NAMES = {
    "visit": ("avisit", "visit", "(redcap )?event name"),
    "date": ("date", "adt", "adtm", "(fa|qs|rs)dtc"),
    "arm": ARMS,
}


class Visits(NamedTuple):
    table: LabelledTable
    rows: list[LabelledRow]  # one for each visit
    spare: list[LabelledRow]  # they are no visits, but may give a subject's arm or covariate
    declared: Declared
    baseline: str | None = None  # the visit that the table itself flags as that


def open_visit_table(
    source: TableSource,
    declared: Declared,
    scale: Scale | None,
    visits: Sequence[str],
    is_blind: bool,
    remarks: Remarks,
) -> LabelledTable:
    """Find the table's columns. With no column of visits, each date is one."""
    named = {key: declared[key] for key in ("subject", "visit") if key in declared}
    keys, measures = ["subject", "visit", "date", "side", "arm"], [*KINDS]
    for key, names in declared.items():
        (measures if measure_kind(key) else keys).extend(names)
    # Above a second row of the header, a measure's name heads its visits and is no column.
    for usual in ([*keys, *measures], keys):
        table = open_table(source, usual, named, "--column {key}=NAME", [scale] if scale else None)
        first = [row.get(table.column("subject")) for row in table.sheet.rows[:1]]
        if table.has("visit") or table.has("date") or not table.has("subject") or all(first):
            break
    table = replace(table, columns={**table.columns, **declared})
    sheet, optional = table.sheet, ["arm"] if is_blind else []
    if not sheet.rows:
        raise UserError(f"{sheet.path}: has no rows under its header.")
    has_gaps = not all(row.get(table.column("subject")) for row in sheet.rows)
    if _is_redcap(table) and has_gaps and "subject" not in named:
        table = table.with_column("subject", sheet.find(*REDCAP_RECORD))
    for key, names in USUAL_NAMES.items():
        name = sheet.find(*names)
        if key not in (*declared, *optional) and normalise_name(name) not in ("", key):
            table = table.with_column(key, name)
            remarks.add("notice", f"{sheet.path}: `{name}` is taken for the {key}.")
    is_dated = table.has("date") and len(table.rows_by_subject()) < len(sheet.rows)
    if not (table.has("visit") or is_dated or "format_version" in sheet):
        melted = melt(sheet, table.column("subject"), list(chain(*declared.values())), visits)
        if melted is not sheet:
            declared = {key: stem_names(melted, names) for key, names in declared.items()}
            table = replace(table, sheet=melted, columns={**table.columns, **declared})
            table = _with_numbered_subjects(table)
    table.require("subject")
    if not table.has("visit"):
        when = (
            table.column("date") if table.has("date") else sheet.find("(redcap )?repeat instance")
        )
        table = table.with_column("visit", when or "visit")
    table.sheet.require(
        table.column("visit"),
        " Say which it is: --column visit=NAME. If each visit has its own column, call those like "
        "`count_baseline` and `count_week4`, or name their visits with --visits.",
    )
    table.with_declared(
        {k: n for k, n in declared.items() if not (measure_kind(k) or k in optional)}
    )
    table.sheet.require_once(filter(measure_kind, table.sheet.repeated))
    return table


def spread_subject_cells(table: LabelledTable, conditions: Sequence[Condition]) -> LabelledTable:
    """Repeat on all of a subject's rows what --where names and a table states once, like a site."""
    for column in {normalise_name(c.column) for c in conditions if c.column in table.sheet}:
        subjects = table.rows_by_subject()
        filled = {s: [row for row in rows if row[column]] for s, rows in subjects.items()}
        once = {subject: rows[0] for subject, rows in filled.items() if len(rows) == 1}
        is_early = all(row is subjects[subject][0] for subject, row in once.items())
        is_at_one_visit = len({row.get(table.column("visit")) for row in once.values()}) == 1
        if (
            2 * len(once) > len(subjects)
            and len({row[column] for row in once.values()}) > 1
            and (is_early or is_at_one_visit or _is_redcap(table))
            and not (is_measure(column) or any(rows[1:] for rows in filled.values()))
        ):
            table = table.with_subject_cells({}, {s: {column: r[column]} for s, r in once.items()})
    return table


def read_visits(
    table: LabelledTable,
    stated: Iterable[str],
    wanted: RowFilter,
    finds_baseline: bool,
    remarks: Remarks,
) -> Visits:
    """Read the chosen rows, and join those of one visit. The user has `stated` some columns."""
    declared: Declared = {key: table.columns[key] for key in stated}
    rows = chosen = table.read_rows(_row_rules(table), wanted, remarks)
    is_ours, baseline = "format_version" in table.sheet, None
    if found := not is_ours and long_table.find_parameters(table, declared):
        chosen_by = [condition.column for condition in wanted.conditions]
        rows = long_table.analysis_rows(table, rows, found.code, chosen_by, remarks)
        if not rows:
            raise UserError(f"No row is left to analyse. {remarks.notices[-1]}")
        if finds_baseline:
            rows, baseline = long_table.with_baseline(rows, found.code, remarks)
        table, rows, declared = long_table.pivot(table, rows, found, declared)
    elif _is_redcap(table) and not is_ours:
        measures = [name for name in table.sheet.columns.values() if is_measure(name)]
        measures += [name for key in declared if measure_kind(key) for name in declared[key]]
        rows = long_table.without_other_forms(table, rows, measures, remarks)
        rows = long_table.merge_rows(table, rows, measures)
    table = table.with_declared(
        {key: names for key, names in declared.items() if measure_kind(key)}
    )
    used, columns = {entry.row.where for entry in rows}, table.sheet.columns
    spare = [
        entry._replace(row=replace(entry.row, cells={key: entry.row.get(key) for key in columns}))
        for entry in chosen
        if entry.subject and entry.row.where not in used
    ]
    return Visits(table, rows, spare, declared, baseline)


def _is_redcap(table: LabelledTable) -> bool:
    return any(name in table.sheet for name in REDCAP_COLUMNS)


def _with_numbered_subjects(table: LabelledTable) -> LabelledTable:
    """Where a row has nothing but an arm and its visits, it is a subject of its own."""
    sheet = table.sheet
    moved = {key for row in sheet.rows for key in row.origins or ()}
    if sheet.columns.keys() - moved - {"visit", normalise_name(table.column("arm"))}:
        return table
    rows = [replace(r, cells={**r.cells, "subject": f"row {r.where.row}"}) for r in sheet.rows]
    columns = {**sheet.columns, "subject": "subject"}
    return replace(table, sheet=replace(sheet, columns=columns, rows=rows))


def _row_rules(table: LabelledTable) -> RowRules:
    when = [table.column("visit"), table.column("date")]

    def is_visit(row: Row) -> bool:
        return any(is_given(row.get(name)) for name in when)

    return RowRules(
        values=[*when, *filter(measure_kind, table.sheet.columns)],
        is_data=is_visit,
        is_blank=lambda row: sum(map(bool, row.cells.values())) == 1 and not is_visit(row),
        blank_reason="with only one cell filled",
        no_data="has no rows under its header",
        total_column=table.column("subject"),
    )
