"""A table about photos that are to be graded: who they show, and when."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from acnegrade.cohorts.labelled_table import read_photo_rows, with_subject_column
from acnegrade.cohorts.listing import Remarks
from acnegrade.cohorts.names import PhotoNames
from acnegrade.errors import Place, UserError, raise_all, some
from acnegrade.schema import Column, Columns, OwnNames
from acnegrade.settings import with_shipped
from acnegrade.store.sheet import Condition, Sheet, chosen_rows, read_sheet
from acnegrade.text import counted, normalise_name


@dataclass(frozen=True)
class Entry:
    path: Path  # for a photo that was not found, its name as written
    where: Place
    subject: str
    visit: str
    view: str
    grade: str
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)  # the user's others


def read_photo_sheet(
    table: Path,
    files: Sequence[Path],
    own: OwnNames,
    needed: Column,
    remarks: Remarks,
    conditions: Sequence[Condition] = (),
    date: str | None = None,
) -> list[Entry]:
    """`own` are the user's names for our columns. It must have `image` and the `needed` one.
    The column that `date` names is kept under the name `date`."""
    columns = Columns.from_names(own)
    sheet = read_sheet(table, columns.names)
    grades = (grade for scale in with_shipped()["scales"].values() for grade in scale["grades"])
    columns = with_subject_column(columns, sheet, grades)
    for key, names in {
        "image": columns.images,
        needed: [columns[needed]],
        **columns.declared,
    }.items():
        for name in names:
            sheet.require(name, f" Say which it is: --column {key}=NAME.")
    if date:
        sheet.require(date, " Say which it is: --column date=NAME.")
    by_name = {file.absolute().as_posix().lstrip("/"): file for file in files}
    known = PhotoNames(list(by_name))
    labels = [columns["grade"]] if needed == "grade" else []
    entries: dict[Path, Entry] = {}
    rows = read_photo_rows(sheet, columns, labels, known, remarks)
    others = _others(sheet, columns, date or "date")
    chosen = chosen_rows(sheet, [entry.row for entry in rows], conditions, remarks.notices)
    numbers, unlisted = {row.number for row in chosen}, dict.fromkeys(files)
    for entry in rows:
        is_chosen = entry.row.number in numbers
        problems = remarks.problems if is_chosen else []
        where, grade = entry.row.where, entry.row[labels[0]] if labels else ""
        if not entry.photos:
            problems.append(f"{where}: `{'`, `'.join(columns.images)}` is empty.")
        for name, view in entry.photos:
            try:
                found = known.find(name, where)
            except UserError as error:
                problems.append(str(error))
                continue
            path = by_name[found] if found else Path(name)
            unlisted.pop(path, None)
            if not is_chosen:
                continue
            if path in entries:
                problems.append(f"{where}: {name} is listed twice.")
            cells = {name: str(entry.row.get(theirs)) for name, theirs in others.items()}
            entries[path] = Entry(
                path, where, entry.subject or "", entry.visit or "", view or "", grade, cells
            )
    raise_all(remarks.problems)
    if unlisted:
        named = some(list(map(str, unlisted)), most=20)
        remarks.notices.append(
            f"{table}: does not list {counted(len(unlisted), 'photo')}: {named}."
        )
    return list(entries.values())


def _others(sheet: Sheet, columns: Columns, date: str) -> dict[str, str]:
    """The further columns, from the name that each is kept under to its name in the table."""
    used = {*columns.images, columns["subject"], columns["visit"], columns["view"]}
    ours: dict[str, str] = {normalise_name(columns[key]): key for key in ("grade", "count")} | {
        normalise_name(date): "date"
    }
    others: dict[str, str] = {}
    for key, name in sheet.columns.items():
        if key not in map(normalise_name, used):
            is_displaced = key in ours.values() and key not in ours
            one_line = " ".join(name.split())
            others[f"table_{one_line}" if is_displaced else ours.get(key, one_line)] = name
    return others
