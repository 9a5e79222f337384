"""Who and what is in each split."""

from collections.abc import Iterator, Sequence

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
        yield _table("characteristics" + f"_{fold}" * later, title, columns, folded=later)


def _table(name: str, title: str, parts: Sequence[Record], folded: bool) -> Table:
    rows: list[Row] = [
        [key.title(), "", *(p[key] for p in parts)] for key in ("photos", "subjects")
    ]
    if parts[0]["counted"]:
        rows.append(["Lesions", "photos with a count", *(part["counted"] for part in parts)])
        rows.append(["Lesions", "median (quartiles)", *map(_quartiles, parts)])
    rows += (
        [column, level, *(_share(p["levels"][column][level], p["photos"]) for p in parts)]
        for column, levels in parts[0]["levels"].items()
        for level in levels
    )
    caption = (
        f"{title}, by number and share. Photos of one face with no subject id are one subject."
    )
    header = ["Characteristic", "Level", *(TITLES[part["split"]] for part in parts)]
    return Table(name, caption, header, rows, folded)


def _share(photos: int, of: int) -> Cell:
    return Cell(f"{photos} ({photos / max(of, 1):.0%})", values=(photos,))


def _quartiles(part: Record) -> Cell:
    if not part["counted"]:
        return cell(None)
    low, median, high = part["count_quartiles"]
    text = f"{median:g} ({low:g} to {high:g})"
    return Cell(text, values=(text,))
