"""Works out a cohort's columns and scale from its files, for the config that `init` writes."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from acnegrade.cohorts.grades import grade_name, grade_names
from acnegrade.cohorts.names import PhotoNames
from acnegrade.errors import UserError, some
from acnegrade.scale import Scale
from acnegrade.schema import COLUMNS, SUBJECT, Column, Columns, OwnNames
from acnegrade.store.sheet import Sheet
from acnegrade.text import is_given, normalise_name

HEADINGS: dict[Column, re.Pattern[str]] = {
    "subject": SUBJECT,
    "visit": re.compile(r"visit ?(id|no\.?|number|name)?|time ?point|redcap event name"),
    "view": re.compile(r"view|side|angle"),
    "split": re.compile(r"split"),
    "count": re.compile(r"(total )?(lesion )?count|(total |number of )?lesions"),
    "grade": re.compile(r".*\b(grade|severity|hayashi|pillsbury|iga)\b.*"),
}


def sniff_columns(
    sheet: Sheet, photos: list[str], given: OwnNames, scales: Mapping[str, Scale]
) -> dict[Column, tuple[str, ...]]:
    """Return the table's name for each of our columns that it has. A doubt is an error."""
    found = dict(Columns.from_names(given).declared)
    grades = grade_names(scales.values())
    cells = {name: _cells(sheet, name) for name in sheet.columns.values()}
    named_grades = [name for name in cells if _most(grade_name(c) in grades for c in cells[name])]
    if "image" not in found:
        found["image"] = _photo_columns(sheet, cells, PhotoNames(photos))
    for key, heading in HEADINGS.items():
        taken = {normalise_name(name) for names in found.values() for name in names}
        free = [name for name in cells if cells[name] and normalise_name(name) not in taken]
        names = [name for name in free if heading.fullmatch(normalise_name(name))]
        if key == "grade":
            names += [name for name in named_grades if name in free and name not in names]
        else:  # `Patient` can hold what the patients thought of their own acne.
            names = [name for name in names if name not in named_grades]
        if key not in found and names:
            found[key] = _one(
                sheet, key, [name for name in names if normalise_name(name) == key] or names
            )
    return {key: found[key] for key in COLUMNS if key in found}


def sniff_scale(grades: Iterable[str], heading: str, scales: Mapping[str, Scale]) -> str | None:
    """Return the scale that the heading names, or else the only one that fits the grades best."""
    words = re.findall("[a-z]+", normalise_name(heading))
    if len(named := [name for name in scales if name in words]) == 1:
        return named[0]
    written = set(map(grade_name, grades))
    fits = {name: len(written & grade_names([scale])) for name, scale in scales.items()}
    best = [name for name in fits if fits[name] == max(fits.values())]
    return best[0] if len(best) == 1 else None


def grades_written(sheet: Sheet | None, column: str, photos: list[str]) -> list[str]:
    """Return the column's cells or, where there is no table, the names of the photos' folders."""
    if sheet:
        return _cells(sheet, column)
    return [folder for photo in photos for folder in Path(photo).parent.parts]


def _photo_columns(
    sheet: Sheet, cells: Mapping[str, list[str]], photos: PhotoNames
) -> tuple[str, ...]:
    """Several columns are the views of a visit, if each names other photos than the rest."""
    if "image" in sheet:
        return (sheet.columns["image"],)
    listed: dict[str, set[str]] = {}
    for name, texts in cells.items():
        found = {text: photo for text in texts if (photo := _photo(text, photos))}
        # Bare numbers, such as grades or ages, can be the names of photos by chance.
        if not all(map(str.isdigit, found)) or 2 * len(found) > len(texts):
            listed[name] = set(found.values())
    # A subject's id may be the name of their photo too.
    others = {
        name for name in listed for h in HEADINGS.values() if h.fullmatch(normalise_name(name))
    }
    listed = {name: listed[name] for name in listed if name not in others} or listed
    if not listed:
        raise UserError(
            f"{sheet.path}: none of its columns names the photos in that folder. It has "
            f"{some(list(cells), most=12)}. If one does, name it: --column image=NAME."
        )
    if sum(map(len, listed.values())) > len(set().union(*listed.values())):
        return _one(sheet, "image", list(listed))
    return tuple(listed)


def _one(sheet: Sheet, key: Column, names: list[str]) -> tuple[str]:
    if len(names) > 1:
        raise UserError(
            f"{sheet.path}: each of the columns {some(names)} could hold the {key}. "
            f"Name the right one: --column {key}=NAME."
        )
    return (names[0],)


def _photo(text: str, photos: PhotoNames) -> str | None:
    with suppress(UserError):  # It fits several, which the check tells with its row.
        return photos.find(text)
    return text


def _cells(sheet: Sheet, column: str) -> list[str]:
    return [text for row in sheet.rows if is_given(text := row.get(column))]


def _most(answers: Iterable[bool]) -> bool:
    votes = list(answers)
    return 2 * sum(votes) > len(votes)
