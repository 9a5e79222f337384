"""A pandas or Polars frame that stands in for a table's file. Neither library is imported."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True, eq=False)
class Frame:
    name: str  # as messages call it
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    numbers: Sequence[int]  # of the rows: pandas' own if it has any, or else from 0

    def __str__(self) -> str:
        return self.name


DataFrame = Any  # of pandas or Polars
TableSource = Path | Frame


def is_frame(value: object) -> bool:
    return any(
        kind.__module__.partition(".")[0] in ("pandas", "polars")
        and kind.__name__ in ("DataFrame", "LazyFrame")
        for kind in type(value).__mro__
    )


def table_source(table: Any, name: str = "table") -> TableSource:
    """Take a path or a frame, which a caller gave as the argument `name`."""
    if not is_frame(table):
        return Path(table)
    name = f"the frame `{name}`"
    if hasattr(type(table), "lazy"):
        table = table.lazy().collect()
        return Frame(name, table.columns, table.rows(), range(table.height))
    is_numbered = table.index.dtype.kind in "iu" and table.index.is_unique
    numbers = table.index.tolist() if is_numbered else range(len(table))
    if levels := [level for level in table.index.names if level and level not in table.columns]:
        table = table.reset_index(levels)
    header = [" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in table.columns]
    cells = table.astype(object).where(table.notna(), None)
    return Frame(name, header, list(cells.itertuples(index=False, name=None)), numbers)
