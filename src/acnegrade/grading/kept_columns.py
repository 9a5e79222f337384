"""The further columns of a user's table, as they go into the tables of grades."""

from collections.abc import Collection, Mapping, Sequence
from itertools import zip_longest
from statistics import fmean

from acnegrade.grading.photo_sheet import Entry
from acnegrade.sheets.text import decimal_number, is_given, normalise_name, plain
from acnegrade.treatment.measures import typed_count

Cells = Mapping[str, str]


def with_kept(
    rows: Sequence[Mapping[str, object]], kept: Sequence[Cells], reserved: Collection[str]
) -> list[dict[str, object]]:
    """Each row with the user's cells after ours. A name that we use too gets a prefix."""
    ours = {normalise_name(name) for name in (*rows[0], *reserved)}
    theirs = dict.fromkeys(name for cells in kept for name in cells)
    taken, names = ours | set(map(normalise_name, theirs)), {}
    for name in theirs:
        new = name
        if _measure(name) or normalise_name(name) in ours:
            measure = typed_count(name) or plain(name)
            new = f"clinician_{measure}" if _measure(name) else f"table_{name}"
            while normalise_name(new) in taken:
                new = f"table_{new}"
        names[name] = new
    return [
        {**row, **{new: _as_written((cells or {}).get(name, "")) for name, new in names.items()}}
        for row, cells in zip_longest(rows, kept)
    ]


def cells_of_visits(visits: Sequence[Sequence[Entry]]) -> list[dict[str, str]]:
    """One cell for each visit, from those of its rows. Where they differ, counts are added, scores
    are averaged, and anything else is listed."""
    by_row = [
        list({entry.where: entry.columns for entry in entries}.values()) for entries in visits
    ]
    joined: list[dict[str, str]] = [{} for _ in visits]
    for name in by_row[0][0]:
        texts = [[row[name] for row in rows if row[name]] for rows in by_row]
        # A count that never differs within a visit is the visit's own, written on each row.
        by_photo = any(len(set(filter(is_given, cells))) > 1 for cells in texts)
        for cells, written, rows in zip(joined, texts, by_row, strict=True):
            numbers = [n for text in written if (n := decimal_number(text)) is not None]
            if by_photo and _measure(name) == "count":
                cells[name] = f"{sum(numbers):g}" if len(numbers) == len(rows) else ""
            elif by_photo and _measure(name) == "score" and numbers:
                cells[name] = f"{fmean(numbers):g}"
            else:
                distinct = {plain(text): text for text in filter(is_given, written)}
                cells[name] = "; ".join(distinct.values() or written[:1])
    return joined


def _measure(name: str) -> str | None:
    """Which of the model's answers a column of this name would be taken for."""
    key = normalise_name(name)
    if key in ("grade", "score"):
        return key
    first = key.partition(" ")[0]
    return "count" if first == "count" or (typed_count(key) and first != "clinician") else None


def _as_written(text: str) -> object:
    """A negative number is no formula, so it needs no apostrophe before it."""
    number = decimal_number(text) if text.startswith("-") and "," not in text else None
    return text if number is None else int(number) if text[1:].isdecimal() else number
