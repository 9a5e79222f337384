"""Opens a trial's table in any of its layouts, and gives it a row for each visit."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from acnegrade.cohorts.arms import ARMS
from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.labelled_table import (
    REDCAP_RECORD,
    Condition,
    LabelledRow,
    LabelledTable,
    RowFilter,
    RowRules,
    is_redcap,
    open_table,
)
from acnegrade.errors import Remarks, UserError
from acnegrade.longitudinal import long_table
from acnegrade.longitudinal.long_table import Declared
from acnegrade.longitudinal.measures import KINDS, is_measure, measure_kind
from acnegrade.longitudinal.side_columns import melt_sides
from acnegrade.longitudinal.wide_table import melt, stem_names
from acnegrade.scale import Scale
from acnegrade.store.frames import TableSource
from acnegrade.store.sheet import Row
from acnegrade.text import is_given, normalise_name, plain

# What ADaM, SDTM and REDCap call our columns, as patterns in the order of preference.
USUAL_NAMES = {
    "visit": ("avisit", "visit", "(redcap )?event name"),
    "date": ("date", "adt", "adtm", "(fa|qs|rs)dtc"),
    "arm": ARMS,
}
SIDE = re.compile(r"(left|right|front(al)?|[lr]t?)([ _-](cheek|side|half|face))?|")
# The columns whose names state the unit of a visit's time. A planned time is the better visit.
TIME = r"(study|analysis|actual|visit|time( in)?)? ?\(?{}s?\)?( no| number| (since|from) baseline)?"
TIMES = {unit: TIME.format(unit) for unit in ("week", "month", "day")}
TIMES["day"] += "|(a|fa|qs|rs)dy"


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
    if is_redcap(table.sheet) and has_gaps and "subject" not in named:
        table = table.with_column("subject", sheet.find(*REDCAP_RECORD))
    for key, names in USUAL_NAMES.items():
        name = sheet.find(*names)
        if key not in (*declared, *optional) and normalise_name(name) not in ("", key):
            table = table.with_column(key, name)
            remarks.add("notice", f"{sheet.path}: `{name}` is taken for the {key}.")
    time = sheet.find(*TIMES.values())
    is_dated = (table.has("date") or time) and len(table.rows_by_subject()) < len(sheet.rows)
    if not (table.has("visit") or is_dated or "format_version" in sheet):
        melted = melt(sheet, table.column("subject"), list(chain(*declared.values())), visits)
        if melted is not sheet:
            declared = {key: stem_names(melted, names) for key, names in declared.items()}
            table = replace(table, sheet=melted, columns={**table.columns, **declared})
            table = _with_numbered_subjects(table)
    table.require("subject")
    if not is_blind and (sided := melt_sides(table, declared, remarks)) is not table:
        table, declared = sided, {key: sided.columns[key] for key in declared}
    elif is_redcap(table.sheet) and not (is_blind or table.has("arm") or "arm" in declared):
        table = long_table.with_event_arms(table, remarks)
    table = table.with_column("day", sheet.find(TIMES["day"]))
    if not table.has("visit"):
        when = table.column("date") if table.has("date") else time
        table = table.with_column(
            "visit", when or sheet.find("(redcap )?repeat instance") or "visit"
        )
    table.sheet.require(
        table.column("visit"),
        " Say which it is: --column visit=NAME. If each visit has its own column, call those like "
        "`count_baseline` and `count_week4`, or name their visits with --visits.",
    )
    if not (table.has("side") or "view" in sheet) and (side := _find_side(table)):
        table = table.with_column("side", side)
        remarks.add("notice", f"{sheet.path}: `{side}` is taken for the side.")
    table.with_declared(
        {k: n for k, n in declared.items() if not (measure_kind(k) or k in optional)}
    )
    table.sheet.require_once(filter(measure_kind, table.sheet.repeated))
    return table


def visit_unit(table: LabelledTable) -> str:
    """Return the unit that the name of the visits' column states, if it does."""
    name = normalise_name(table.column("visit"))
    return next((unit for unit, pattern in TIMES.items() if re.fullmatch(pattern, name)), "")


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
            and (is_early or is_at_one_visit or is_redcap(table.sheet))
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
    is_ours, baseline = "format_version" in table.sheet, None
    found = None if is_ours else long_table.find_parameters(table, declared)
    own = [name for key in declared if measure_kind(key) for name in declared[key]]
    measures = [*filter(is_measure, table.sheet.columns.values()), *own]
    code, measures = (found.code, [found.value]) if found else ("", measures)
    bases = {} if is_ours else long_table.baseline_columns(table.sheet, measures)
    bases = {key: name for key, name in bases.items() if name not in own}
    table = long_table.with_flagged_baselines(table, code, wanted.conditions, remarks)
    rows = chosen = table.read_rows(_row_rules(table), wanted, remarks)
    if found:
        chosen_by = [condition.column for condition in wanted.conditions]
        if not (rows := long_table.analysis_rows(table, rows, code, chosen_by, remarks)):
            raise UserError(f"No row is left to analyse. {remarks.notices[-1]}")
    elif is_redcap(table.sheet) and not is_ours:
        measures = [name for name in measures if name not in bases.values()]
        rows = long_table.without_other_forms(table, rows, measures, remarks)
        rows = long_table.merge_rows(table, long_table.number_events(table, rows), measures)
    if finds_baseline:
        rows, baseline = long_table.with_baseline(table, rows, code, bases, measures, remarks)
    others = {key: name for key, name in table.sheet.columns.items() if name not in bases.values()}
    table = replace(table, sheet=replace(table.sheet, columns=others))
    if found:
        table, rows, declared = long_table.pivot(table, rows, found, declared)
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


def _find_side(table: LabelledTable) -> str:
    """Return a column of left and right, such as `Cheek`, that tells a visit's rows apart."""
    rows, keys = table.sheet.rows, [table.column("subject"), table.column("visit")]
    for name in table.other_columns():
        if all(SIDE.fullmatch(plain(row.get(name))) for row in rows):
            visits = group_by(rows, lambda row: tuple(map(row.get, keys)))
            if any(len({plain(row.get(name)) for row in own} - {""}) > 1 for own in visits):
                return name
    return ""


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
