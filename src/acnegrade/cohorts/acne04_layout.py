"""The ACNE04 release's split files, whose lines are `name grade count`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from acnegrade.cohorts.listing import Listing
from acnegrade.errors import UserError
from acnegrade.scale import Scale
from acnegrade.sheets.text import read_text, whole_number

PARTS = {"trainval": "train", "test": "test"}


def read_acne04_listings(folder: Path, folds: Sequence[int], scale: Scale) -> list[Listing]:
    """Labels come from fold 0's files whichever folds are used, if any.

    The folds disagree on some counts, and only fold 0's match the boxes. A photo's name does not
    tell its grade.
    """
    listings: dict[str, Listing] = {}
    for fold in sorted({0, *folds}):
        for part, split in PARTS.items():
            for line in _read_split_file(folder / f"NNEW_{part}_{fold}.txt", scale):
                listing = listings.setdefault(line.name, line)
                if fold in listing.splits:
                    raise UserError(f"{line.where}: {line.name} is listed twice in fold {fold}.")
                if fold in folds:
                    listing.splits[fold] = split
    return [listing for listing in listings.values() if listing.splits or not folds]


def _read_split_file(path: Path, scale: Scale) -> Iterator[Listing]:
    text = read_text(path)
    if not text.strip():
        raise UserError(f"{path}: is empty.")
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        name, *cells = line.strip().rsplit(maxsplit=2)
        numbers = [value for cell in cells if (value := whole_number(cell)) is not None]
        if len(numbers) != 2 or numbers[0] >= len(scale.grades):
            raise UserError(
                f"{where}: expected a name, a grade from 0 to {len(scale.grades) - 1} and a count."
            )
        yield Listing(name, where, grade=numbers[0], count=numbers[1])
