"""REDCap's exports, in which each repeated form and each event of a record has its own row."""

from collections.abc import Collection
from dataclasses import replace

from acnegrade.sheets.sheet import Row, Sheet
from acnegrade.sheets.text import normalise_name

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
