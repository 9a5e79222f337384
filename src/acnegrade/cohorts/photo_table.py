"""A table that lists photos: for a cohort, for grading, and for testing or refitting a bundle."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from acnegrade.cohorts.ids import read_ids
from acnegrade.cohorts.labelled_table import (
    LabelledRow,
    LabelledTable,
    RowFilter,
    RowRules,
    open_table,
)
from acnegrade.cohorts.names import PhotoNames
from acnegrade.errors import Place, Remarks, UserError, raise_all, some
from acnegrade.scale import Scale
from acnegrade.schema import COLUMNS, Column, Columns, OwnNames
from acnegrade.store.frames import TableSource
from acnegrade.store.grids import check_table_size
from acnegrade.store.sheet import Row
from acnegrade.text import counted, identifier, is_given, normalise_name

OPTION = "`columns: {{{key}: NAME}}` (--column {key}=NAME)"
DESCRIPTION = re.compile(r"[^\d.]*\b(file(name)?|image|photo(graph)?|picture|name|text)\b[^\d.]*")


class PhotoRow(NamedTuple):
    row: Row
    subject: str | None
    visit: str | None
    is_chosen: bool
    photos: list[tuple[str, str | None]]  # each name as written, and its view; none is a fault


@dataclass(frozen=True)
class ListedPhoto:
    """A photo to be graded, with what its table says of it, as text."""

    path: Path  # for a photo that was not found, its name as written
    where: Place
    subject: str
    visit: str
    view: str
    grade: str
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)  # the user's others


def open_photo_table(
    path: TableSource,
    own: OwnNames,
    further: Mapping[str, Sequence[str]] = {},
    scales: Iterable[Scale] | None = None,
    worksheet: str | None = None,
) -> LabelledTable:
    """Open a table of photos, with the user's `own` names for our columns and `further` ones."""
    declared = dict([*Columns.from_names(own).declared.items(), *further.items()])
    table = open_table(path, COLUMNS, declared, OPTION, scales, worksheet)
    table.require("image")
    return table


def read_photo_rows(
    table: LabelledTable,
    labels: Collection[str],
    names: PhotoNames,
    wanted: RowFilter,
    remarks: Remarks,
) -> list[PhotoRow]:
    """Return the rows, chosen or not. One with a grade or count in `labels` needs a photo too."""
    images = table.columns["image"]

    def has_photo(row: Row) -> bool:
        return any(row.get(image) and names.has(row[image]) for image in images)

    def is_blank(row: Row) -> bool:
        return not (any(is_given(row[name]) for name in (*images, *labels)) or has_photo(row))

    def has_description(rows: list[Row]) -> bool:
        """Tell whether row one has words such as `File name`, and no grade that others have."""
        first, *others = rows
        if not DESCRIPTION.fullmatch(normalise_name(first[images[0]])) or has_photo(first):
            return False
        return not any(row[name] == first[name] != "" for row in others for name in labels)

    rules = RowRules(
        values=[*images, *labels],
        is_data=has_photo,
        is_blank=is_blank,
        blank_reason="with no photo",
        no_data=f"no row names a photo under {some(images)}",
        total_column=images[0],
        has_description=has_description,
    )
    rows = table.read_rows(rules, wanted, remarks, keep_unchosen=True)
    if len(images) > 1:
        return _visit_rows(table, rows, names, remarks)
    [image], views = images, read_ids([entry.row for entry in rows], table.column("view"))
    return [
        PhotoRow(*entry, [(_photo_name(entry.row, image, names), view)] if entry.row[image] else [])
        for entry, view in zip(rows, views, strict=True)
    ]


def read_listed_photos(
    path: TableSource,
    files: Sequence[Path],
    own: OwnNames,
    needed: Column,
    wanted: RowFilter,
    remarks: Remarks,
    date: str | None = None,
) -> list[ListedPhoto]:
    """Match a table to the `files` that a command was given. It must have the `needed` column.

    The column that `date` names is kept under the name `date`.
    """
    table = open_photo_table(path, own, {"date": [date]} if date else {})
    table.require(needed)
    by_name = {file.absolute().as_posix().lstrip("/"): file for file in files}
    names, kept = PhotoNames(by_name), _kept_columns(table, date or "date")
    labels = [table.column("grade")] if needed == "grade" else []
    listed: dict[Path, ListedPhoto] = {}
    unlisted = dict.fromkeys(files)
    rows = read_photo_rows(table, labels, names, wanted, remarks)
    for row, subject, visit, is_chosen, photos in rows:
        problems = [] if photos else [empty_image_cells(table)]
        for name, view in photos:
            try:
                found = names.find(name)
            except UserError as error:
                problems.append(str(error))
                continue
            file = by_name[found] if found else Path(name)
            unlisted.pop(file, None)
            if not is_chosen:
                continue
            if file in listed:
                problems.append(f"{name} is listed twice.")
            grade = row[labels[0]] if labels else ""
            cells = {ours: str(row.get(theirs)) for ours, theirs in kept.items()}
            listed[file] = ListedPhoto(
                file, row.where, subject or "", visit or "", view or "", grade, cells
            )
        if is_chosen:
            remarks.add("problem", *problems, at=row.where)
    raise_all(remarks.problems)
    if unlisted:
        named = some(list(map(str, unlisted)), most=20)
        remarks.add("notice", f"{path}: does not list {counted(len(unlisted), 'photo')}: {named}.")
    return list(listed.values())


def listed_names(source: TableSource, own: OwnNames) -> list[str]:
    """Return the photos that a table names, in its order."""
    table = open_photo_table(source, own)
    names = (row[column] for row in table.sheet.rows for column in table.columns["image"])
    return list(filter(is_given, names))


def empty_image_cells(table: LabelledTable) -> str:
    """Word the problem of a row that names no photo."""
    return f"`{'`, `'.join(table.columns['image'])}` is empty."


def _visit_rows(
    table: LabelledTable, rows: list[LabelledRow], names: PhotoNames, remarks: Remarks
) -> list[PhotoRow]:
    """A row with several photos is one visit of one person, even where it does not say which."""
    sheet = table.sheet
    views = [sheet.columns[normalise_name(name)] for name in table.columns["image"]]
    photos = len(rows) * len(views)
    check_table_size(sheet.path, photos=photos, cells=photos * len(sheet.columns))
    for key in filter(table.has, ("count", "view")):
        remarks.add(
            "notice",
            f"{sheet.path}: `{table.column(key)}` is not used, since a row has several photos. To "
            "give each its own, give each a row.",
        )
    times = Counter(entry.subject for entry in rows)
    return [
        PhotoRow(
            row,
            subject or f"row {row.where.row}",
            visit or (f"row {row.where.row}" if subject and times[subject] > 1 else None),
            is_chosen,
            [(_photo_name(row, view, names), view) for view in views if is_given(row[view])],
        )
        for row, subject, visit, is_chosen in rows
    ]


def _photo_name(row: Row, column: str, names: PhotoNames) -> str:
    """Return what the cell shows, unless only the value behind its number format names a photo."""
    value, shown = row[column], identifier(row[column])
    return value if value != shown and not names.has(shown) and names.has(value) else shown


def _kept_columns(table: LabelledTable, date: str) -> dict[str, str]:
    """Map the name that each further column is kept under to its name in the table."""
    keys = ("image", "subject", "visit", "view")
    used = {normalise_name(name) for key in keys for name in table.columns[key]}
    ours = {normalise_name(table.column(key)): key for key in ("grade", "count")}
    ours[normalise_name(date)] = "date"
    kept = {}
    for key, name in table.sheet.columns.items():
        if key not in used:
            is_displaced = key in ours.values() and key not in ours
            one_line = " ".join(name.split())
            kept[f"table_{one_line}" if is_displaced else ours.get(key, one_line)] = name
    return kept
