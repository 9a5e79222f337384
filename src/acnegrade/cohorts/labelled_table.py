"""The rows of a table that lists photos or visits, and whose they are."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from acnegrade.cohorts.listing import Remarks
from acnegrade.cohorts.names import PhotoNames
from acnegrade.errors import UserError, some
from acnegrade.schema import SUBJECT, Columns
from acnegrade.store.grids import check_size
from acnegrade.store.sheet import Row, Sheet, passed_over, with_record_values, without_totals
from acnegrade.store.sheet_columns import doubts_about, read_ids
from acnegrade.text import identifier, is_given, normalise_name

# MERGED cohorts.subject_column: Finds the column that says who is shown, in a table whose user has not named it.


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


# MERGED cohorts.photo_rows: The photos that a table lists, and whose they are: for a cohort, for grading, for a site.

DESCRIPTION = re.compile(r"[^\d.]*\b(file(name)?|image|photo(graph)?|picture|name|text)\b[^\d.]*")


@dataclass(frozen=True)
class PhotoRow:
    row: Row
    photos: list[tuple[str, str | None]]  # each name as written, and its view; none is a fault
    subject: str | None
    visit: str | None


def read_photo_rows(
    sheet: Sheet, columns: Columns, labels: Collection[str], names: PhotoNames, remarks: Remarks
) -> list[PhotoRow]:
    """`labels` are the columns of grades and counts: a row that has one needs a photo too."""
    if not sheet.rows:
        raise UserError(f"{sheet.path}: has no rows under its header.")
    remarks.notices += sheet.notices
    rows = _data_rows(sheet, columns.images, labels, names, remarks.notices)
    remarks.problems += [
        f"{row.where}: has more cells than the header. Quote its text."
        for row in rows
        if row.overflows
    ]
    subjects, visits = read_ids(rows, columns["subject"]), read_ids(rows, columns["visit"])
    if columns["subject"] in sheet and not any(subjects):
        remarks.notices.append(f"{sheet.path}: the column `{columns['subject']}` is empty.")
    remarks.notices += [f"{sheet.path}: {doubt}" for doubt in doubts_about(subjects)]
    if len(columns.images) > 1:
        return _by_visit(sheet, columns, rows, subjects, visits, names, remarks)
    [image], views = columns.images, read_ids(rows, columns["view"])
    return [
        PhotoRow(row, [(_name(row, image, names), view)] if row[image] else [], subject, visit)
        for row, subject, visit, view in zip(rows, subjects, visits, views, strict=True)
    ]


def _data_rows(
    sheet: Sheet,
    images: Sequence[str],
    labels: Collection[str],
    names: PhotoNames,
    notices: list[str],
) -> list[Row]:
    def has_photo(row: Row) -> bool:
        return any(row.get(image) and _is_there(row[image], names) for image in images)

    def is_empty(row: Row) -> bool:
        return not (any(is_given(row[name]) for name in (*images, *labels)) or has_photo(row))

    rows = without_totals(sheet.rows, images[0], has_photo, notices)
    if _describes(rows, images[0], labels) and not has_photo(rows[0]):
        notices += passed_over(rows[:1], "which seems to describe the columns")
        rows = rows[1:]
    notices += passed_over(list(filter(is_empty, rows)), "with no photo")
    rows = [row for row in rows if not is_empty(row)]
    if not rows:
        raise UserError(f"{sheet.path}: no row names a photo under {some(images)}.")
    return with_record_values(sheet, rows, but=[*images, *labels])


def _describes(rows: list[Row], image: str, labels: Collection[str]) -> bool:
    """Whether the first row has words such as `File name`, and no grade that other rows have."""
    if not DESCRIPTION.fullmatch(normalise_name(rows[0][image])):
        return False
    return not any(row[name] == rows[0][name] != "" for row in rows[1:] for name in labels)


def _by_visit(
    sheet: Sheet,
    columns: Columns,
    rows: list[Row],
    subjects: list[str | None],
    visits: list[str | None],
    names: PhotoNames,
    remarks: Remarks,
) -> list[PhotoRow]:
    """A row is one visit of one person, even where it does not say which."""
    photos = len(rows) * len(columns.images)
    check_size(sheet.path, photos=photos, cells=photos * len(sheet.columns))
    remarks.notices += [
        f"{sheet.path}: `{name}` is not used, since a row has several photos. To give each "
        "its own, give each a row."
        for name in (columns["count"], columns["view"])
        if name in sheet
    ]
    views, times = (
        [sheet.columns[normalise_name(name)] for name in columns.images],
        Counter(subjects),
    )
    return [
        PhotoRow(
            row,
            [(_name(row, view, names), view) for view in views if is_given(row[view])],
            subject or f"row {row.number}",
            visit or (f"row {row.number}" if subject and times[subject] > 1 else None),
        )
        for row, subject, visit in zip(rows, subjects, visits, strict=True)
    ]


def _name(row: Row, column: str, names: PhotoNames) -> str:
    """As its cell shows it, unless only the value behind a number format names a photo."""
    value, shown = row[column], identifier(row[column])
    is_behind = value != shown and not _is_there(shown, names) and _is_there(value, names)
    return value if is_behind else shown


def _is_there(name: str, names: PhotoNames) -> bool:
    try:
        return names.find(name, "") is not None
    except UserError:  # it fits several, which is told when it is matched
        return True
