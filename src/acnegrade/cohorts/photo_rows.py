"""The photos that a table lists, and whose they are: for a cohort, for grading, for a site."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from acnegrade.cohorts.listing import Remarks
from acnegrade.cohorts.names import PhotoNames
from acnegrade.config.columns import Columns
from acnegrade.errors import UserError, some
from acnegrade.sheets.ids import doubts_about, read_ids
from acnegrade.sheets.limits import check_size
from acnegrade.sheets.redcap import with_record_values
from acnegrade.sheets.sheet import Row, Sheet
from acnegrade.sheets.skipping import passed_over, without_totals
from acnegrade.sheets.text import identifier, is_given, normalise_name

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
