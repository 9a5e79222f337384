"""A table with a column for each visit, such as `count_week4`, as one with a row for each."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from acnegrade.cohorts.labelled_table import skip_rows, without_totals
from acnegrade.cohorts.visit_names import FOREIGN
from acnegrade.errors import Remarks, UserError, some
from acnegrade.longitudinal.measures import is_measure
from acnegrade.store.sheet import Row, Sheet
from acnegrade.text import is_given, normalise_name

VALUE = "value"  # the name for columns that are called after their visits alone
OF_A_VISIT = ("date", "arm")
ABROAD = {ours: words.replace(" ", "|") for ours, words in FOREIGN.items()}
UNIT = "(?:weeks?|wks?|w|days?|d|months?|mo|m|years?|{week}|{day}|{month})".format_map(ABROAD)
NUMBER = r"\d+(?:[.,]\d+)?"
MOMENT = (
    r"(?:base ?line|base|bl|screening|pre|post|before|after|final|eot|eos|follow[ -]?up(?: ?\d+)?"
    r"|end of (?:study|treatment)|early termination|unscheduled(?: ?\d+)?|basale?"
    rf"|(?:{UNIT}|visit|v|time|t) ?-?{NUMBER}|{NUMBER} ?{UNIT}(?! ?\d))"
)
VISIT = rf"{MOMENT}(?:[ -]{MOMENT})*(?: treatment| visit| arm \d+)?"
RUN_TOGETHER = rf"(?:baseline|(?:week|wk|day|month|visit)?{NUMBER})$"
DERIVED = re.compile(r"change|\bp?chg|diff|delta|percent|pct|%|reduction|improve")
Parts = dict[str, tuple[str, str]]  # the stem and the visit in each column's name
SEPARATORS = re.compile(r"[_()\[\]:/]+|(?<!\d)[.,]|[.,](?!\d)|(?<=[a-z])(?=[A-Z])")


def melt(sheet: Sheet, subject: str, declared: Collection[str], visits: Sequence[str]) -> Sheet:
    """Give each visit a row, or return the sheet as it is if its columns name no visits.

    The user has `declared` the names of some columns, and may have named the `visits`.
    """
    parts = {key: found for key, n in sheet.columns.items() if (found := split_name(n, visits))}
    parts = {key: part for key, part in parts.items() if key != normalise_name(subject)}
    stated = {normalise_name(parts.get(normalise_name(name), [name])[0]) for name in declared}
    parts = _with_other_visits(sheet, parts, stated)
    times = Counter(normalise_name(stem) for stem, _ in parts.values())
    wanted = {stem for stem in times if is_measure(stem) or stem in stated}
    # With no measure in sight, the visits' columns are moved so that a message can offer them.
    wanted = wanted or {stem for stem in times if times[stem] > 1}
    if all(times[stem] < 2 for stem in wanted):
        return sheet
    by_visit: dict[str, dict[str, str]] = {}  # each stem's column
    names, stems = dict[str, str](), dict[str, str]()
    for key, (stem, visit) in parts.items():
        if (short := normalise_name(stem)) in wanted or (short in OF_A_VISIT and times[short] > 1):
            name = names.setdefault(re.sub(r"\s", "", normalise_name(visit)), visit)
            if (other := by_visit.setdefault(name, {}).setdefault(short, key)) != key:
                both = f"`{sheet.columns[other]}` and `{sheet.columns[key]}`"
                raise UserError(f"{sheet.path}: {both} are of one visit. Rename or take out one.")
            stems.setdefault(short, stem)
    moved = [key for columns in by_visit.values() for key in columns.values()]
    sheet.require_once(moved)
    remarks = Remarks(list(sheet.remarks))
    lacks_start = all(visit.isdecimal() and int(visit) > 1 for visit in by_visit)
    kept = _subject_columns(sheet, moved, stems, lacks_start, remarks)
    remarks.add(
        "notice",
        f"{sheet.path}: has a column for each visit, which gives {some(list(stems.values()))} at "
        f"{some(list(by_visit), most=12)}.",
    )
    data = {row.where for row in without_totals(sheet.rows, subject, lambda _: False)}
    rows = []
    for row in skip_rows(sheet.rows, lambda r: r.where not in data, "as a summary", remarks):
        own = {key: text for key, text in row.cells.items() if key in kept}
        came = [v for v in by_visit if any(is_given(row[key]) for key in by_visit[v].values())]
        is_subject = sum(map(bool, own.values())) > 1  # though they never came
        for visit in came or list(by_visit)[:is_subject]:
            origins = {stem: row.place(sheet.columns[key]) for stem, key in by_visit[visit].items()}
            cells = {**own, "visit": visit, **{s: row[key] for s, key in by_visit[visit].items()}}
            rows.append(Row(next(iter(origins.values())), cells, row.overflows, origins))
    columns = {**kept, "visit": "visit", **stems}
    return replace(sheet, columns=columns, rows=rows, remarks=remarks.found)


def stem_names(sheet: Sheet, names: Sequence[str]) -> list[str]:
    """Replace the names of columns that `melt` has moved with those that they have now."""
    origins = (item for row in sheet.rows for item in (row.origins or {}).items())
    stems = {normalise_name(place.column or ""): stem for stem, place in origins}
    return list(dict.fromkeys(stems.get(normalise_name(name), name) for name in names))


def split_name(column: str, visits: Sequence[str]) -> tuple[str, str] | None:
    """Split a name such as `IGA (Week 4)`, `count3` or `Prewt` into its stem and its visit."""
    text = _spaced(column)
    stated = {_spaced(name).lower(): name for name in sorted(visits, key=len, reverse=True)}
    words = ["|".join(map(re.escape, stated))] if stated else []
    patterns = [rf"\b(?:{word})\b" for word in (*words, VISIT)]
    for pattern in (*patterns, RUN_TOGETHER, r"^(?:pre|post)"):
        if match := re.search(pattern, text, re.IGNORECASE):
            stem = re.sub(r"\bat $", "", text[: match.start()]) + text[match.end() :]
            stem = " ".join(stem.split()).strip(" -–")
            return stem or VALUE, ({"base": "baseline"} | stated).get(match[0].lower(), match[0])
    return None


def _with_other_visits(sheet: Sheet, parts: Parts, stated: Collection[str]) -> Parts:
    """Beside `count_baseline`, take `count_end` and `count_fu1` for visits too, and leave it to
    the schedule to place them. `count_papule_baseline` shares a visit, so it is another measure."""
    visits: dict[str, set[str]] = {}
    for stem, visit in parts.values():
        visits.setdefault(normalise_name(stem), set()).add(normalise_name(visit))
    found = dict(parts)
    for stem in sorted((s for s in visits if is_measure(s) or s in stated), key=len):
        around = re.compile(rf"(?i){re.escape(stem)} (.+)|(.+) {re.escape(stem)}")
        for key, name in sheet.columns.items():
            own = visits[normalise_name(parts[key][0])] if key in parts else set()
            if (match := around.fullmatch(_spaced(name))) and own.isdisjoint(visits[stem]):
                found[key] = stem, match[1] or match[2]
    return {key: part for key, part in found.items() if not DERIVED.search(key)}


def _spaced(name: str) -> str:
    return " ".join(SEPARATORS.sub(" ", name).split())


def _subject_columns(
    sheet: Sheet,
    moved: Collection[str],
    stems: Collection[str],
    lacks_start: bool,
    remarks: Remarks,
) -> dict[str, str]:
    """Return the columns that hold for all visits. A measure never does, unlike a date of entry."""
    kept = {key: name for key, name in sheet.columns.items() if key not in moved}
    unread = [key for key in kept if is_measure(key) or key == "date" or key in stems]
    vague = (key for key in unread if key in stems or (lacks_start and not DERIVED.search(key)))
    if both := [kept[key] for key in vague if is_measure(key)]:
        raise UserError(
            f"{sheet.path}: `{both[0]}` names no visit, as the columns beside it do. Rename it, as "
            f"in `{both[0] if both[0] in stems else next(iter(stems))}_baseline`, or take it out."
        )
    if unread:
        remarks.add(
            "notice",
            f"{sheet.path}: {some([f'`{kept.pop(key)}`' for key in unread])}: not read, as they "
            "are not the values of one visit.",
        )
    return kept
