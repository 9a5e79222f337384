"""Any of our results as a flat pandas or Polars frame."""

from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from typing import Literal

from acnegrade.errors import UserError, some
from acnegrade.inference.grade import Grade
from acnegrade.report.grade_tables import grade_rows
from acnegrade.store.frames import DataFrame
from acnegrade.store.records import Record

MAIN_PARTS = ("change", "effects", "models")


def to_frame(
    result: Record | Iterable[Grade],
    part: str | None = None,
    *,
    library: Literal["pandas", "polars"] = "pandas",
) -> DataFrame:
    """Return grades, or one `part` of what `endpoints` or `evaluate` gave, as a flat frame.

    Nested keys are joined, as in `difference_low`. The usual part is `change` or `models`.
    """
    if library not in ("pandas", "polars"):
        raise UserError(f"The library is pandas or polars, not `{library}`.")
    records = _part(result, part) if isinstance(result, dict) else grade_rows(list(result))
    rows = [dict(_flat(record)) for record in records]
    names = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
    # An estimate that a row lacks, such as the control's difference, is no column of its own.
    nested = {name for record in records for name in _parents(record)}
    columns = {name: [row.get(name) for row in rows] for name in names if name not in nested}
    options = {"strict": False} if library == "polars" else {}
    return import_module(library).DataFrame(columns, **options)


def _part(result: Record, part: str | None) -> list[Record]:
    tables = {
        name: rows
        for name, rows in result.items()
        if isinstance(rows, list) and all(isinstance(row, Mapping) for row in rows)
    }
    if "models" in result:
        tables["models"] = [{"model": name, **row} for name, row in result["models"].items()]
    part = part or next(filter(tables.__contains__, MAIN_PARTS), "")
    if part not in tables:
        raise UserError(f"The result has no table `{part}`, only {some(list(tables), most=20)}.")
    return tables[part]


def _flat(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        yield name, "; ".join(value)
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flat(item, f"{name}_{key}" if name else str(key))
    else:
        yield name, value


def _parents(record: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield f"{prefix}{key}"
            yield from _parents(value, f"{prefix}{key}_")
