"""Finds the column that says who is shown, in a table whose user has not named it."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from acnegrade.config.columns import SUBJECT, Columns
from acnegrade.errors import UserError, some
from acnegrade.sheets.sheet import Sheet
from acnegrade.sheets.text import is_given, normalise_name


def find_subject_column(
    sheet: Sheet, taken: Iterable[str], grades: Iterable[str], remedy: str
) -> str | None:
    """Return `subject`, or else a column such as `Patient ID`, from those that are not `taken`."""
    taken, grades = set(map(normalise_name, taken)), set(map(normalise_name, grades))
    cells = {
        name: [normalise_name(row.get(name)) for row in sheet.rows]
        for key, name in sheet.columns.items()
        if SUBJECT.fullmatch(key) and key not in taken
    }
    # A `patient` column of named grades is what the patients thought of their own acne.
    found = [name for name in cells if any(map(is_given, set(cells[name]) - grades))]
    found = [name for name in found if normalise_name(name) == "subject"] or found
    groupings = {len(set(cells[name])) for name in found}
    groupings.add(len(set(zip(*(cells[name] for name in found), strict=True))))
    if len(groupings) > 1:
        raise UserError(
            f"{sheet.path}: the columns {some(found)} disagree about which photos show one person. "
            f"Name the right one with {remedy}."
        )
    if repeated := [
        name for name in sheet.repeated if normalise_name(name) in map(normalise_name, found)
    ]:
        raise UserError(f"{sheet.path}: has two columns named `{repeated[0]}`. Rename one.")
    return found[0] if found else None


def with_subject_column(
    columns: Columns, sheet: Sheet, grades: Iterable[str], raters: Collection[str] = ()
) -> Columns:
    """Return the columns, with the subject's added if the table has it under another name."""
    if "subject" in columns.declared or "subject" in sheet:
        return columns
    remedy = "`columns: {subject: NAME}` (--column subject=NAME)"
    found = find_subject_column(sheet, [*columns.names, *raters], grades, remedy)
    return (
        replace(columns, declared={**columns.declared, "subject": (found,)}) if found else columns
    )
