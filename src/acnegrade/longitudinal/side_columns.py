"""A split-face trial's table with a column for each side, as one with a row for each."""

import re
from collections.abc import Collection
from dataclasses import replace

from acnegrade.cohorts.arms import ARM
from acnegrade.cohorts.labelled_table import LabelledTable
from acnegrade.errors import Remarks, some
from acnegrade.longitudinal.arms_table import CONTROLS
from acnegrade.longitudinal.measures import is_measure
from acnegrade.longitudinal.wide_table import SEPARATORS, stem_names
from acnegrade.store.sheet import Row, Sheet
from acnegrade.text import is_given, normalise_name, plain

SIDES = dict.fromkeys(["left", "l", "lt"], "left") | dict.fromkeys(["right", "r", "rt"], "right")
TREATED = re.compile(r"treat|active|interven|random|alloc| side$")


def melt_sides(
    table: LabelledTable, declared: Collection[str], remarks: Remarks, is_split_face: bool = False
) -> LabelledTable:
    """Give each side a row and an arm, or return the table as it is if nothing tells their arms.

    Beside `count_left`, that is `arm_left` or `treated_side`. `count_vehicle` tells its own.
    """
    sheet, stated = table.sheet, normalise_name(table.column("arm"))
    keys = [stated] if stated in sheet else filter(TREATED.search, sheet.columns)
    treated = next(
        (key for key in keys if _cells(sheet, key) and all(map(_side, _cells(sheet, key)))), ""
    )
    has_arms = stated in sheet and ("arm" in sheet or "arm" in declared) and not treated
    if has_arms or table.has("side") or "format_version" in sheet:
        return table
    stems = _stems(sheet)
    by_arm = (own for stem, own in stems.items() if is_measure(stem) and own.keys() & CONTROLS)
    sides = list(named := next((own for own in by_arm if len(own) == 2), {})) or ["left", "right"]
    stems = {s: own for s, own in stems.items() if own.keys() >= {*sides} and s not in sheet}
    arms = [s for s in stems if s == stated or ARM.fullmatch(s)]
    arms += [s for s, own in stems.items() for k in own.values() if _cells(sheet, k) & {*CONTROLS}]
    if not (stems.keys() - arms and (arms or named or treated or is_split_face)):
        return table
    moved = [own[side] for own in stems.values() for side in sides]
    sheet.require_once(moved)
    is_control = any(word in CONTROLS for word in treated.split())
    rows = []
    for row in sheet.rows:
        filled = [side for side in sides if any(is_given(row[own[side]]) for own in stems.values())]
        for side in filled if named else sides:
            origins = {stem: row.place(sheet.columns[own[side]]) for stem, own in stems.items()}
            cells = {key: text for key, text in row.cells.items() if key not in moved}
            cells |= {stem: row[own[side]] for stem, own in stems.items()}
            arm = cells[arms[0]] if arms else side if named else ""
            if not (arms or named) and (chosen := _side(row.get(treated))):
                arm = "control" if (chosen == side) == is_control else "treated"
            cells |= {"side": side, "arm": arm}
            rows.append(Row(next(iter(origins.values())), cells, row.overflows, origins))
    used = some([f"`{sheet.columns[key]}`" for key in (*moved, treated) if key], most=12)
    remarks.add("notice", f"{sheet.path}: {used} are read as a face's sides.")
    columns = {key: name for key, name in sheet.columns.items() if key not in moved}
    sheet = replace(sheet, columns=columns | {k: k for k in (*stems, "side", "arm")}, rows=rows)
    names = {key: stem_names(sheet, table.columns[key]) for key in declared}
    return replace(
        table, sheet=sheet, columns={**table.columns, **names, "arm": ["arm"], "side": ["side"]}
    )


def _stems(sheet: Sheet) -> dict[str, dict[str, str]]:
    """Return the columns whose names are one word more than each stem, by that word."""
    stems: dict[str, dict[str, str]] = {}
    for key, name in sheet.columns.items():
        words = re.findall(r"(?!side|cheek)\b\w+", plain(SEPARATORS.sub(" ", name)))
        for place, word in enumerate(words):
            stem = " ".join(words[:place] + words[place + 1 :]) or "arm"
            stems.setdefault(stem, {})[SIDES.get(word, word)] = key
    return stems


def _cells(sheet: Sheet, key: str) -> set[str]:
    return {plain(row.get(key)) for row in sheet.rows if is_given(row.get(key))}


def _side(text: str) -> str:
    return SIDES.get(re.sub(" (side|cheek)$", "", plain(text)), "")
