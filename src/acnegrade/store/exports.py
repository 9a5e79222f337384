"""CSV files for people to open."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from acnegrade.store.atomic import atomic_write


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_text, [header, *rows]))
    return text.getvalue()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = csv_text(header, rows)
    with atomic_write(path) as draft:
        # Without the mark, Excel reads UTF-8 in its own code page.
        draft.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig", newline="")


def _as_text(row: Sequence[object]) -> list[object]:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return [
        f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
        for cell in row
    ]
