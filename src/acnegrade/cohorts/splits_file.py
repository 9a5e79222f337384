"""The file in which drawn splits are kept. Users may edit it, and new photos are added to it."""

from collections.abc import Mapping
from pathlib import Path

from acnegrade.cohorts.folds import Place
from acnegrade.cohorts.names import PhotoNames
from acnegrade.errors import raise_all
from acnegrade.sheets.sheet import read_sheet
from acnegrade.sheets.text import plain, spelled, whole_number
from acnegrade.store.exports import write_csv

HEADER = ("image", "test_fold", "validation")
ANSWERS = {
    **dict.fromkeys(["yes", "y", "true", "1", "1.0", "x"], True),
    **dict.fromkeys(["no", "n", "false", "0", "0.0", ""], False),
}


def read_places(path: Path, photos: list[str], fold_count: int) -> dict[str, Place]:
    """The places of those photos that the file lists."""
    if not path.exists():
        return {}
    sheet, names = read_sheet(path, HEADER, expected=photos), PhotoNames(photos)
    for column in HEADER:
        sheet.require(column)
    places, problems = {}, []
    for row in sheet.rows:
        photo = names.find(row["image"], row.where)
        fold, validation = whole_number(row["test_fold"]), ANSWERS.get(plain(row["validation"]))
        if fold is None or fold >= fold_count:
            problems.append(f"{row.where}: `test_fold` runs from 0 to {fold_count - 1}.")
        elif validation is None:
            problems.append(f"{row.where}: `validation` is yes or no.")
        elif photo in places:
            problems.append(f"{row.where}: {photo} is listed twice.")
        elif photo is not None:
            places[photo] = Place(fold, validation)
    raise_all(problems)
    return places


def add_places(path: Path, new: Mapping[str, Place]) -> None:
    """Rows and columns that are there stay, also those of photos which have left the cohort."""
    sheet = read_sheet(path, HEADER, expected=new) if path.exists() else None
    header = list(sheet.columns.values() if sheet else HEADER)
    rows: list[list[object]] = [[row[n] for n in header] for row in (sheet.rows if sheet else ())]
    for photo, place in sorted(new.items()):
        values = photo, place.test_fold, "yes" if place.validation else "no"
        cells = dict(zip(map(spelled, HEADER), values, strict=True))
        rows.append([cells.get(spelled(name)) for name in header])
    write_csv(path, header, rows)
