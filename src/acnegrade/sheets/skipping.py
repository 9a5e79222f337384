"""Rows that stand among the data but are none, and how users are told that they were skipped."""

from collections.abc import Callable, Sequence

from acnegrade.errors import some
from acnegrade.sheets.sheet import Row
from acnegrade.sheets.text import plain

TOTALS = ("total", "totals", "grand total", "sum", "mean", "average", "median")


def without_totals(
    rows: list[Row], column: str, is_data: Callable[[Row], bool], notices: list[str]
) -> list[Row]:
    """A spreadsheet often ends in rows that sum it up. `column` may hold their label."""
    end = len(rows)
    for row in reversed(rows[1:]):
        label = row.get(column) or next(filter(None, row.cells.values()), "")
        if plain(label).rstrip(":") not in TOTALS or is_data(row):
            break
        notices.append(f"{row.where}: taken for a summary, and passed over.")
        end -= 1
    return rows[:end]


def passed_over(rows: Sequence[Row], reason: str) -> list[str]:
    """A notice, if there are any such rows."""
    numbers = [str(row.number) for row in rows]
    named = f"row{'s' if len(rows) > 1 else ''} {some(numbers)}"
    return [f"{rows[0].place}: passed over {named}, {reason}."] if rows else []
