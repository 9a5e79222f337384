"""Who and what is in each split."""

from collections.abc import Iterator, Sequence

from acnegrade.evaluation.subgroups import FEWEST_IN_LEVEL
from acnegrade.pages.blocks import Block, Cell, Row, Table, cell
from acnegrade.store.records import Record

TITLES = {"all": "All", "train": "Training", "validation": "Validation", "test": "Test"}


def characteristics(statistics: Record) -> Iterator[Block]:
    """The folds after the first start folded."""
    everything, *parts = statistics["characteristics"]
    folds = list(dict.fromkeys(part["fold"] for part in parts))
    if not folds:
        yield _table("characteristics", "The tested photos", [everything], folded=False)
    for fold in folds:
        columns, later = [everything, *(p for p in parts if p["fold"] == fold)], fold != folds[0]
        title = "The photos of each split" + f" in fold {fold}" * (len(folds) > 1)
        title += ", with no leaked photo in the test" * bool(statistics["with_leaked"])
        yield _table("characteristics" + f"_{fold}" * later, title, columns, folded=later)


def _table(name: str, title: str, parts: Sequence[Record], folded: bool) -> Table:
    rows: list[Row] = [
        [key.title(), "", *(p[key] for p in parts)] for key in ("photos", "subjects")
    ]
    if parts[0]["counted"]:
        rows.append(["Lesions", "photos with a count", *(part["counted"] for part in parts)])
        rows.append(["Lesions", "median (quartiles)", *map(_quartiles, parts)])
    columns = {name: levels for part in parts for name, levels in part["levels"].items()}
    rows += (
        [column, level, *(_share(part, column, level) for part in parts)]
        for column, levels in columns.items()
        for level in levels
    )
    caption = (
        f"{title}, by number and share. Photos of one face with no subject id are one subject."
    )
    if any(part["levels"].keys() != columns.keys() for part in parts):
        caption += f" A dash hides numbers that would single out under {FEWEST_IN_LEVEL} subjects."
    header = ["Characteristic", "Level", *(TITLES[part["split"]] for part in parts)]
    return Table(name, caption, header, rows, folded)


def _share(part: Record, column: str, level: str) -> Cell:
    if column not in part["levels"]:
        return cell(None)
    photos = part["levels"][column][level]
    return Cell(f"{photos} ({photos / max(part['photos'], 1):.0%})", values=(photos,))


def _quartiles(part: Record) -> Cell:
    if not part["counted"]:
        return cell(None)
    low, median, high = part["count_quartiles"]
    text = f"{median:g} ({low:g} to {high:g})"
    return Cell(text, values=(text,))
