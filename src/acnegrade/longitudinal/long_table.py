"""Tables with several rows for a visit, as ones with a row for each: ADaM's, which has a row for
each parameter, and REDCap's, which has one for each repeating form."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.labelled_table import (
    Condition,
    LabelledRow,
    LabelledTable,
    meets_conditions,
    skip_rows,
)
from acnegrade.cohorts.visit_names import ARM, Stage, parse_moment, without_arm
from acnegrade.errors import Place, Remarks, UserError, some
from acnegrade.longitudinal.measures import is_measure, measure_kind, usual_measure
from acnegrade.longitudinal.wide_table import VALUE, split_name
from acnegrade.store.sheet import Row, Sheet
from acnegrade.text import decimal_number, identifier, is_given, normalise_name, plain

Declared = Mapping[str, Sequence[str]]  # the user's names for our columns

CDISC_VALUES = ("aval", "avalc", "..stresn", "..orres")
PARAMETER = re.compile(
    r"param(eter)?|measure|variable|endpoint|outcome|test|lesion|(lesion )?type"
    r"|_?name_?|key|(item|field|variable|question) ?(name|oid)?"
)
OF_A_PARAMETER = re.compile(r"param.*|avalc?|basec?|p?chg|(avisit|trt.*)n|..(stres[cn]|orres)")
ANALYSIS_FLAG = re.compile(r"anl\d*fl")
OF_A_ROW = re.compile(r"(?!ablfl).*fl|aphase|epoch")  # what may differ between a subject's rows
WHEN = re.compile("adt|ady|date")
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
    if not (
        value := normalise_name(value or ("" if measures else sheet.find("value|result|col1")))
    ):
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
        lacking = (r for r in kept if (r.get(code), "") in flagged and not _is_flagged(r, flag))
        _note_unflagged({row.where for row in lacking}, flag, remarks)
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


def with_flagged_baselines(
    table: LabelledTable, code: str, conditions: Sequence[Condition], remarks: Remarks
) -> LabelledTable:
    """Let the baselines meet a --where on a flag that only the rows after them have."""
    sheet, visit = table.sheet, table.column("visit")

    def is_baseline(row: Row) -> bool:
        return _is_flagged(row, "ablfl") if "ablfl" in sheet else _is_baseline(row.get(visit))

    for wanted in conditions:
        if not (wanted.wanted and OF_A_ROW.fullmatch(column := normalise_name(wanted.column))):
            continue
        met = {row.where for row in sheet.rows if meets_conditions(row, [wanted])}
        # A flag that some baselines have may stand for a population, and leave a subject out.
        takes_none = met and not any(row.where in met for row in filter(is_baseline, sheet.rows))
        added = set[Place]()
        for own in group_by(
            sheet.rows, lambda r: (r.get(code), _cells(r, table, "subject", "side"))
        ):
            baselines = {row.where for row in filter(is_baseline, own)}
            if met.isdisjoint(baselines) and (takes_none or any(r.where in met for r in own)):
                added |= baselines
        _note_unflagged(added, wanted.column, remarks)
        cells = {column: wanted.value}
        rows = [replace(r, cells=r.cells | cells) if r.where in added else r for r in sheet.rows]
        sheet = replace(sheet, rows=rows)
    return replace(table, sheet=sheet)


def baseline_columns(sheet: Sheet, measures: Collection[str]) -> dict[str, str]:
    """Return the column that holds each measure's baseline, as BASE and `count_baseline` do."""
    parts = {name: split_name(name, []) for name in sheet.columns.values()}
    stems = {name: part[0] for name, part in parts.items() if part and _is_baseline(part[1])}
    own = {normalise_name(name) for name in measures if name not in stems}
    return {
        key: name
        for name, stem in stems.items()
        for key in own
        if normalise_name(usual_measure(stem) or stem) == normalise_name(usual_measure(key) or key)
        or (
            stem == VALUE and len(own) == 1 and any(decimal_number(r.get(name)) for r in sheet.rows)
        )
    }


def with_baseline(
    table: LabelledTable,
    rows: list[LabelledRow],
    code: str,
    bases: Mapping[str, str],
    measures: Collection[str],
    remarks: Remarks,
) -> tuple[list[LabelledRow], str | None]:
    """Make one visit of the baselines that ABLFL flags or `bases` hold, and return its name."""

    def key(entry: LabelledRow) -> tuple[str | None, ...]:
        return entry.subject, entry.row.get(code), *_cells(entry.row, table, "side")

    def is_at_baseline(entry: LabelledRow) -> bool:
        pairs = ((entry.row[name], based[key(entry)].row[base]) for name, base in bases.items())
        return all(_same_value(*pair) for pair in pairs if all(map(is_given, pair)))

    if flagged := [entry for entry in rows if _is_flagged(entry.row, "ablfl")]:
        [(name, _)] = Counter(entry.visit for entry in flagged).most_common(1)
        known, places = set(map(key, flagged)), {entry.row.where for entry in flagged}
        others = (entry for entry in rows if entry.row.where not in places)
        rows = [entry for entry in others if entry.visit != name or key(entry) not in known]
        return [*(entry._replace(visit=name) for entry in flagged), *rows], name
    given = [entry for entry in rows if any(is_given(entry.row[base]) for base in bases.values())]
    given.sort(key=lambda entry: sum(is_given(entry.row[base]) for base in bases.values()))
    based = {key(entry): entry for entry in given}
    if not based or any(_is_baseline(entry.visit or "") for entry in rows):
        return rows, None
    valued = [e for e in rows if key(e) in based and any(is_given(e.row[name]) for name in bases)]
    same = [v for v in group_by(valued, lambda entry: entry.visit) if all(map(is_at_baseline, v))]
    if 2 * len({key(entry) for visit in same for entry in visit}) > len(based):
        shared = [visit[0].visit for visit in same if 2 * len(visit) > len(based)]
        return rows, shared[0] if len(shared) == 1 else None
    for own in group_by(given, key):
        for base in bases.values():
            texts = [entry.row[base] for entry in own if is_given(entry.row[base])]
            if not all(_same_value(text, texts[0]) for text in texts):
                problem = f"{own[0].subject} has several values of `{base}`. Give them one."
                remarks.add("problem", problem, at=[entry.row.where for entry in own])
    used = some([f"`{base}`" for base in bases.values()])
    remarks.add("notice", f"{table.sheet.path}: has no baseline rows, so they come from {used}.")
    emptied, added = {*map(normalise_name, (*measures, table.column("date"))), "avalc"}, []
    for row, subject, _, _ in based.values():
        cells = {k: t for k, t in row.cells.items() if not (k in emptied or WHEN.match(k))}
        cells |= {name: row[base] for name, base in bases.items()}
        origins = {name: row.place(base) for name, base in bases.items()}
        moved = Row(next(iter(origins.values())), cells, False, origins)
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


def with_event_arms(table: LabelledTable, remarks: Remarks) -> LabelledTable:
    """Take the arms from REDCap's events, if there are several and each record is in one."""
    event, arms = table.column("visit"), {}
    for subject, rows in table.rows_by_subject().items():
        found = (re.search(ARM, row.get(event), re.IGNORECASE) for row in rows)
        arms[subject] = {m[0].split(":", 1)[-1].removesuffix(")").strip("_ (") for m in found if m}
    if {len(own) for own in arms.values()} - {0} != {1}:
        return table
    cells = {subject: {"arm": arm} for subject, own in arms.items() for arm in own}
    if len({own["arm"] for own in cells.values()}) < 2:
        return table
    remarks.add("notice", f"{table.sheet.path}: the arms are taken from `{event}`.")
    return table.with_subject_cells({"arm": "arm"}, cells)


def number_events(table: LabelledTable, rows: list[LabelledRow]) -> list[LabelledRow]:
    """Make a visit of each instance of a repeating event whose name tells no time."""
    instance = table.sheet.find("(redcap )?repeat instance")
    events = [(e, without_arm(e.visit or ""), identifier(e.row.get(instance))) for e in rows]
    repeating = {
        event
        for _, event, number in events
        if (decimal_number(number) or 0) > 1 and not (moment := parse_moment(event)).marks
        if moment.stage in (Stage.UNKNOWN, Stage.TREATMENT, Stage.FOLLOW_UP)
    }
    if table.column("visit") != table.sheet.find("(redcap )?event name"):
        return rows
    return [e._replace(visit=f"{v} {n}") if n and v in repeating else e for e, v, n in events]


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


def _note_unflagged(baselines: Collection[Place], flag: str, remarks: Remarks) -> None:
    if baselines:
        notice = f"kept without `{flag}`, as the analysis needs the baselines."
        remarks.add("notice", notice, at=list(baselines))


def _is_baseline(visit: str) -> bool:
    return bool(re.fullmatch(r"base ?line|bl|(week|wk|w|day|d) ?0", normalise_name(visit)))


def _same_value(first: str, second: str) -> bool:
    number = decimal_number(first)
    return plain(first) == plain(second) if number is None else number == decimal_number(second)


def _is_flagged(row: Row, *flags: str) -> bool:
    return any(plain(row.get(flag)) in ("y", "yes", "1", "true") for flag in flags)
