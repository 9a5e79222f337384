"""Choosing a table's rows by their cells, as `--where site=Leeds` does."""

from collections.abc import Sequence
from typing import NamedTuple

from acnegrade.errors import UserError, some
from acnegrade.sheets.sheet import Row, Sheet
from acnegrade.sheets.text import identifier, normalise_name, plain


class Condition(NamedTuple):
    column: str
    value: str
    wanted: bool = True  # false: rows with this value are left out


def chosen_rows(
    sheet: Sheet, rows: Sequence[Row], conditions: Sequence[Condition], notices: list[str]
) -> list[Row]:
    """A row needs one of the wanted values in each column, and none of the unwanted ones."""
    if not conditions:
        return list(rows)
    wanted: dict[str, set[str]] = {}
    kept = list(rows)
    for column, value, is_wanted in conditions:
        sheet.require(column, " --where names it.")
        found = {_even(row[column]): row[column] for row in rows}
        if _even(value) not in found:
            raise UserError(
                f"{sheet.path}: no row has `{value}` under `{column}`, which --where names. "
                f"It holds {some(sorted(filter(None, found.values())), most=12) or 'nothing'}."
            )
        if is_wanted:
            wanted.setdefault(normalise_name(column), set()).add(_even(value))
        else:
            kept = [row for row in kept if _even(row[column]) != _even(value)]
    kept = [
        row for row in kept if all(_even(row[name]) in values for name, values in wanted.items())
    ]
    if not kept:
        raise UserError(f"{sheet.path}: no row meets all the conditions of --where.")
    notices.append(f"{sheet.path}: --where keeps {len(kept)} of its {len(rows)} rows.")
    return kept


def _even(text: str) -> str:
    return plain(identifier(text))
