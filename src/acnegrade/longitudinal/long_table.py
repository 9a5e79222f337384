"""Tables with several rows for a visit, as ones with a row for each: ADaM's, which has a row for
each parameter, and REDCap's, which has one for each repeating form."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.labelled_table import LabelledRow, LabelledTable, skip_rows
from acnegrade.errors import Remarks, UserError, some
from acnegrade.longitudinal.measures import is_measure, measure_kind, usual_measure
from acnegrade.store.sheet import Row, Sheet
from acnegrade.text import decimal_number, is_given, normalise_name, plain

Declared = Mapping[str, Sequence[str]]  # the user's names for our columns

CDISC_VALUES = ("aval", "avalc", "..stresn", "..orres")
PARAMETER = re.compile(r"param(eter)?|measure|variable|endpoint|outcome|test|lesion|(lesion )?type")
OF_A_PARAMETER = re.compile(r"param.*|avalc?|basec?|p?chg|(avisit|trt.*)n|..(stres[cn]|orres)")
ANALYSIS_FLAG = re.compile(r"anl\d*fl")
SUMMARIES = ("average", "mean", "median")  # among the kinds of derived row, DTYPE


class Parameters(NamedTuple):
    """The columns that say what a row measured, and what its value was."""

    code: str
    value: str
    stated: str | None  # the measure that the user gave the values for


def find_parameters(table: LabelledTable, declared: Declared) -> Parameters | None:
    """Return the columns of a table that has a row for each parameter."""
    sheet = table.sheet
    stated = {
        normalise_name(n): key for key in declared if measure_kind(key) for n in declared[key]
    }
    measures = [key for key in sheet.columns if key in stated] or [
        key for key in sheet.columns if is_measure(key) and not sheet.find(*CDISC_VALUES)
    ]
    value = measures[0] if len(measures) == 1 else sheet.find(*CDISC_VALUES)
    if not (value := normalise_name(value or ("" if measures else sheet.find("value|result")))):
        return None
    visits = group_by(sheet.rows, lambda row: _cells(row, table, "subject", "visit"))
    varying = (
        name
        for key, name in sheet.columns.items()
        if PARAMETER.fullmatch(key) and key != value
        if any(len({row.get(key) for row in rows} - {""}) > 1 for rows in visits)
    )
    code = sheet.find("paramcd", "..testcd", "param") or next(varying, "")
    own = stated.get(value) or usual_measure(value) or (value if measure_kind(value) else None)
    return Parameters(code, value, own and own.replace(" ", "_")) if code else None


def analysis_rows(
    table: LabelledTable,
    rows: list[LabelledRow],
    code: str,
    chosen_by: Collection[str],
    remarks: Remarks,
) -> list[LabelledRow]:
    """Keep the observed rows that ADaM flags for analysis, unless --where has `chosen_by` flags."""
    sheet, by_user = table.sheet, set(map(normalise_name, chosen_by))

    def key(row: Row) -> tuple[str, ...]:
        return plain(row.get(code)), *_cells(row, table, "subject", "visit", "arm", "side")

    def is_imputed(row: Row) -> bool:
        is_summary = plain(row.get("dtype")) in SUMMARIES and key(row) in observed
        return is_given(row.get("dtype")) and not (is_summary or _is_flagged(row, "ablfl"))

    def is_unflagged(row: Row) -> bool:
        # Without ABLFL, a visit that is never flagged may be the baseline.
        scope = row.get(code), "" if "ablfl" in sheet else row.get(table.column("visit"))
        return scope in flagged and not _is_flagged(row, flag, "ablfl")

    kept, flag = [entry.row for entry in rows], sheet.find("anl01fl", ANALYSIS_FLAG.pattern)
    observed = {key(row) for row in kept if not is_given(row.get("dtype"))}
    if "dtype" not in by_user:
        kept = skip_rows(kept, is_imputed, "which DTYPE marks as derived", remarks)
    if flag and not any(map(ANALYSIS_FLAG.fullmatch, by_user)):
        flagged = {
            (row.get(code), visit)
            for row in kept
            if _is_flagged(row, flag)
            for visit in ("", row.get(table.column("visit")))
        }
        kept = skip_rows(kept, is_unflagged, f"which {flag} does not flag for analysis", remarks)
    summed = {key(row) for row in kept if plain(row.get("dtype")) in SUMMARIES}
    kept = skip_rows(
        kept,
        lambda row: key(row) in summed and not is_given(row.get("dtype")),
        "for which a derived row has the average",
        remarks,
    )
    if normalise_name(table.column("visit")) == "avisit":
        reason = "with no analysis visit"
        kept = skip_rows(kept, lambda row: not is_given(row["avisit"]), reason, remarks)
    places = {row.where for row in kept}
    return [entry for entry in rows if entry.row.where in places]


def with_baseline(
    rows: list[LabelledRow], code: str, remarks: Remarks
) -> tuple[list[LabelledRow], str | None]:
    """Make one visit of the baselines that ABLFL flags or BASE holds, and return its name."""

    def key(entry: LabelledRow) -> tuple[str | None, ...]:
        return entry.subject, entry.row.get(code), entry.row.get("side")

    if flagged := [entry for entry in rows if _is_flagged(entry.row, "ablfl")]:
        [(name, _)] = Counter(entry.visit for entry in flagged).most_common(1)
        known, places = set(map(key, flagged)), {entry.row.where for entry in flagged}
        others = (entry for entry in rows if entry.row.where not in places)
        rows = [entry for entry in others if entry.visit != name or key(entry) not in known]
        return [*(entry._replace(visit=name) for entry in flagged), *rows], name
    based = [entry for entry in rows if is_given(entry.row.get("base")) and entry.row.get("aval")]
    for visit in group_by(based, lambda entry: entry.visit):
        if all(decimal_number(e.row["aval"]) == decimal_number(e.row["base"]) for e in visit):
            return rows, None
    if not based or any(plain(entry.visit or "") == "baseline" for entry in rows):
        return rows, None
    remarks.add("notice", f"{based[0].row.where.source}: has no baseline rows, so BASE is used.")
    added = []
    for row, subject, _, _ in {key(entry): entry for entry in based}.values():
        cells = {key: text for key, text in row.cells.items() if not re.match("adt|ady|date", key)}
        moved = Row(
            row.place("BASE"), {**cells, "aval": row["base"]}, False, {"aval": row.place("BASE")}
        )
        added.append(LabelledRow(moved, subject, "Baseline", True))
    return [*added, *rows], "Baseline"


def pivot(
    table: LabelledTable, rows: list[LabelledRow], found: Parameters, declared: Declared
) -> tuple[LabelledTable, list[LabelledRow], Declared]:
    """Give each parameter a column. Return the table, its rows, and the names of its measures."""
    sheet, label = table.sheet, table.sheet.find("param", "..test") or found.code
    value = sheet.columns[normalise_name(found.value)]
    gone = {normalise_name(found.code), normalise_name(value)}
    kept = {
        k: n for k, n in sheet.columns.items() if not (k in gone or OF_A_PARAMETER.fullmatch(k))
    }
    labels, moved = dict[str, tuple[str, str]](), []
    for entry in rows:
        row, key = entry.row, normalise_name(entry.row[found.code])
        if not is_given(key) and is_given(row[value]):
            raise UserError(f"{row.place(found.code)}: is empty. Say what the row measured.")
        cells = {name: text for name, text in row.cells.items() if name in kept}
        origins = {}
        if is_given(key):
            labels.setdefault(key, (row[found.code], row[label]))
            source = "AVALC" if row.get("avalc") and not is_given(row[value]) else value
            cells[key], origins[key] = row[source], row.place(source)
        moved.append(entry._replace(row=replace(row, cells=cells, origins=origins)))
    columns = {key: code for key, (code, _) in labels.items()}
    table = replace(table, sheet=replace(sheet, columns={**columns, **kept}))
    others = {key: names for key, names in declared.items() if key != found.stated}
    named = {**_name_parameters(dict(labels.values()), found, others, sheet), **others}
    return table, merge_rows(table, moved, columns), named


def without_other_forms(
    table: LabelledTable, rows: list[LabelledRow], measures: Collection[str], remarks: Remarks
) -> list[LabelledRow]:
    """Pass over REDCap's repeating forms that hold no measure, and its events that never do."""
    form = table.sheet.find("(redcap )?repeat instrument")
    filled = {e.row.where for e in rows if any(is_given(e.row[name]) for name in measures)}
    events = {entry.visit for entry in rows if entry.row.where in filled}
    others = {
        row.where
        for row, _, visit, _ in rows
        if row.where not in filled and (is_given(row.get(form)) or visit not in events)
    }
    if not filled:
        return rows
    reason = "of forms and events with no measure"
    skip_rows([entry.row for entry in rows], lambda row: row.where in others, reason, remarks)
    return [entry for entry in rows if entry.row.where not in others]


def merge_rows(
    table: LabelledTable, rows: list[LabelledRow], measures: Collection[str]
) -> list[LabelledRow]:
    """Join the rows of a visit that hold different measures. A repeated one keeps a row."""
    merged = []
    for visit in group_by(rows, lambda e: (e.subject, e.visit, _cells(e.row, table, "side"))):
        taken = [{name for name in measures if is_given(entry.row[name])} for entry in visit]
        is_repeated = sum(map(len, taken)) > len(set().union(*taken))
        apart = ("arm", "date") if is_repeated else ()
        joined: list[LabelledRow] = []
        for entry, names in zip(visit, taken, strict=True):
            for number, first in enumerate(joined):
                own = (_cells(e.row, table, *apart) for e in (first, entry))
                agree = all(a == b or not (a and b) for a, b in zip(*own, strict=True))
                if agree and not any(is_given(first.row[name]) for name in names):
                    joined[number] = first._replace(row=_joined(first.row, entry.row, names))
                    break
            else:
                joined.append(entry)
        merged += joined
    return merged


def _joined(first: Row, second: Row, measures: Collection[str]) -> Row:
    cells = second.cells | {key: text for key, text in first.cells.items() if is_given(text)}
    origins = {normalise_name(name): second.place(name) for name in measures}
    cells |= {normalise_name(name): second[name] for name in measures}
    return replace(first, cells=cells, origins={**(first.origins or {}), **origins})


def _name_parameters(
    labels: Mapping[str, str], found: Parameters, declared: Declared, sheet: Sheet
) -> Declared:
    """Name each parameter's measure after its code or label, or else as the user named all."""
    taken = {normalise_name(name) for names in declared.values() for name in names}
    codes = [code for code in labels if normalise_name(code) not in taken]
    if found.stated and codes and len(labels) == 1:
        return {found.stated: codes}
    ours = {
        c: c if measure_kind(c) else usual_measure(labels[c]) or usual_measure(c) for c in codes
    }
    times = Counter(ours.values())
    named = {key: [code] for code, key in ours.items() if key and times[key] == 1}
    unknown = [code for code in codes if ours[code] not in named]
    if not (found.stated and unknown):
        return named
    if measure_kind(found.stated) == "count":
        return named | {
            f"{found.stated}_{normalise_name(c).replace(' ', '_')}": [c] for c in unknown
        }
    if unknown[1:] or found.stated in named:
        raise UserError(
            f"{sheet.path}: has a row for each of {some(codes)} under `{found.code}`, and only one "
            f"can be the {found.stated}. Choose it, as in --where {found.code}={unknown[0]}."
        )
    return named | {found.stated: unknown}


def _cells(row: Row, table: LabelledTable, *keys: str) -> tuple[str, ...]:
    """Return a row's cells in some of our columns. A view may stand for the side."""
    names = (table.column(key) if key != "side" or table.has(key) else "view" for key in keys)
    return tuple(plain(row.get(name)) for name in names)


def _is_flagged(row: Row, *flags: str) -> bool:
    return any(plain(row.get(flag)) in ("y", "yes", "1", "true") for flag in flags)
