"""The file in which drawn splits are kept. Users may edit it, and new photos are added to it."""

from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath

from acnegrade.cohorts.folds import Place
from acnegrade.cohorts.names import PhotoNames
from acnegrade.errors import raise_all
from acnegrade.sheets.sheet import read_sheet
from acnegrade.sheets.text import (
    identifier,
    is_failure,
    is_given,
    normalise_name,
    plain,
    whole_number,
)
from acnegrade.store.exports import write_csv

HEADER = ("image", "test_fold", "validation")
ANSWERS = {
    **dict.fromkeys(["yes", "y", "true", "1", "x"], True),
    **dict.fromkeys(["no", "n", "false", "0"], False),
}


def read_places(
    path: Path, photos: list[str], fold_count: int
) -> tuple[dict[str, Place], list[str]]:
    """The places of those photos that the file lists, and the names in it that match no photo."""
    if not path.exists():
        return {}, []
    sheet, names = read_sheet(path, HEADER), PhotoNames(photos)
    for column in HEADER:
        sheet.require(column)
    places, strays, problems = {}, {}, []
    for row in sheet.rows:
        photo = names.find(identifier(row["image"]), row.where)
        fold, validation = whole_number(row["test_fold"]), _answer(row["validation"])
        if row.overflows:
            problems.append(f"{row.where}: has more cells than the header. Quote its text.")
        elif fold is None or fold >= fold_count:
            problems.append(f"{row.where}: `test_fold` runs from 0 to {fold_count - 1}.")
        elif validation is None:
            problems.append(f"{row.where}: `validation` is yes or no.")
        elif photo in places:
            problems.append(f"{row.where}: {photo} is listed twice.")
        elif photo is None:
            strays[row["image"]] = Place(fold, validation)
        else:
            places[photo] = Place(fold, validation)
    raise_all(problems)
    # A photo that moved to another grade's folder keeps its place.
    new = _by_file_name(photo for photo in photos if photo not in places)
    for name, old in _by_file_name(strays).items():
        if len(old) == len(new.get(name, [])) == 1:
            places[new[name][0]] = strays.pop(old[0])
    return places, list(strays)


def _answer(text: str) -> bool | None:
    """An empty cell means no, but a formula that failed means nothing."""
    return ANSWERS.get(plain(identifier(text))) if is_given(text) or is_failure(text) else False


def _by_file_name(photos: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for photo in photos:
        found.setdefault(plain(PureWindowsPath(photo).name), []).append(photo)
    return found


def add_places(path: Path, new: Mapping[str, Place]) -> None:
    """Rows and columns that are there stay, also those of photos which have left the cohort."""
    sheet = read_sheet(path, HEADER) if path.exists() else None
    header = list(sheet.columns.values() if sheet else HEADER)
    rows: list[list[object]] = [[row[n] for n in header] for row in (sheet.rows if sheet else ())]
    for photo, place in sorted(new.items()):
        values = photo, place.test_fold, "yes" if place.validation else "no"
        cells = dict(zip(map(normalise_name, HEADER), values, strict=True))
        rows.append([cells.get(normalise_name(name)) for name in header])
    write_csv(path, header, rows)
