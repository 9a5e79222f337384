"""A cohort described by one CSV table."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from acnegrade.cohorts.listing import Listing
from acnegrade.cohorts.names import plain
from acnegrade.cohorts.text import read_text, whole_number
from acnegrade.errors import UserError, raise_all
from acnegrade.scale import Scale

COLUMNS = ("image", "grade", "count", "subject", "visit", "view", "split")
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
NOT_GIVEN = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")


def read_csv_listings(path: Path, scale: Scale, first_grade: int | None) -> list[Listing]:
    listings, problems = [], []
    spellings: dict[str, str] = {}
    for where, cells in _rows(path):
        if subject := cells.get("subject"):  # P01 and p01 are one person
            cells["subject"] = spellings.setdefault(plain(subject), subject)
        try:
            listings.append(_listing(cells, where, scale, first_grade))
        except ValueError as error:
            problems.append(f"{where}: {error}")
    raise_all(problems)
    if not listings:
        raise UserError(f"{path}: has no rows under its header.")
    return listings


def ignored_columns(path: Path) -> list[str]:
    _, cells = next(_rows(path))
    return [name for name in cells if name and name not in COLUMNS]


def _rows(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """The rows under the header, which is the first line to name `image` and `grade`."""
    text = read_text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        try:
            names = ([plain(cell) for cell in row] for row in reader)
            header = next((row for row in names if {"image", "grade"} <= set(row)), None)
            if header is None:
                continue
            if twice := [name for name in COLUMNS if header.count(name) > 1]:
                raise UserError(f"{path}: has two columns named `{twice[0]}`.")
            for row in reader:
                where = f"{path}, line {reader.line_num}"
                cells = [cell.strip() for cell in row]
                if any(cells[len(header) :]):
                    raise UserError(f"{where}: has more cells than the header. Quote its text.")
                if any(cells):
                    padded = cells + [""] * len(header)
                    yield where, dict(zip(header, padded, strict=False))
            return
        except csv.Error as error:
            raise UserError(f"{path}, line {reader.line_num}: not CSV ({error}).") from error
    raise UserError(f"{path}: found no header with the columns `image` and `grade`.")


def _listing(cells: dict[str, str], where: str, scale: Scale, first_grade: int | None) -> Listing:
    if not cells["image"]:
        raise ValueError("`image` is empty.")
    count = cells.get("count", "")
    if plain(count) not in NOT_GIVEN and whole_number(count) is None:
        raise ValueError(f"the count `{count}` is not a whole number.")
    split = cells.get("split")
    if split is not None and plain(split) not in SPLIT_NAMES:
        raise ValueError(f"the split `{split}` is not train, validation or test.")
    return Listing(
        name=cells["image"],
        where=where,
        grade=_grade(cells["grade"], where, scale, first_grade),
        count=whole_number(count),
        subject=_identifier(cells.get("subject", "")),
        visit=_identifier(cells.get("visit", "")),
        view=_identifier(cells.get("view", "")),
        splits={} if split is None else {0: SPLIT_NAMES[plain(split)]},
    )


def _identifier(text: str) -> str | None:
    return None if plain(text) in NOT_GIVEN else text


def _grade(text: str, where: str, scale: Scale, first_grade: int | None) -> int:
    def spelled(name: str) -> str:
        return plain(name.replace("_", " ").replace("-", " "))

    names = [spelled(name) for name in scale.grades]
    number = whole_number(text)
    name = spelled(text) if number is None else str(number)
    if name in names and not text.startswith("-"):
        return names.index(name)
    if number is None:
        raise ValueError(f"the grade `{text}` is not one of {', '.join(scale.grades)}.")
    if first_grade is None:
        raise UserError(
            f"{where}: the grade {text} is a number. Set the cohort's `first_grade` "
            f"to the number that means {scale.grades[0]}: 0 or 1."
        )
    if not 0 <= number - first_grade < len(names):
        raise ValueError(
            f"the grade {text} is outside {first_grade} to {first_grade + len(names) - 1}."
        )
    return number - first_grade
