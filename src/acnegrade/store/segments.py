"""The two forms of a cache segment: arrays in Zarr, records in Parquet.

The grading-only install has neither library, and keeps its records as lines of JSON.
"""

import json
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from acnegrade.store.arrays import COMPRESSION
from acnegrade.store.records import Record

V = TypeVar("V")
GRID_AXES = 3
PARQUET, JSON_LINES = ".parquet", ".jsonl"


class Segments(Protocol[V]):
    suffixes: tuple[str, ...]  # of the files that it reads; it writes the first

    def size(self, value: V) -> int: ...

    def write(self, path: Path, values: Mapping[str, V]) -> None: ...

    def keys(self, path: Path) -> list[str]: ...

    def read(self, path: Path) -> dict[str, V]: ...


class ArraySegments:
    """Arrays that may differ in their first axis, joined along it. They make one chunk, but for
    grids of tokens, which get a chunk each so that a study's store can share their files."""

    suffixes: tuple[str, ...] = (".zarr",)

    def size(self, value: NDArray[Any]) -> int:
        return value.nbytes

    def write(self, path: Path, values: Mapping[str, NDArray[Any]]) -> None:
        import zarr

        joined = np.concatenate(list(values.values()))
        rows = len(joined) // len(values) if joined.ndim == GRID_AXES else len(joined)
        array = zarr.create_array(
            path,
            shape=joined.shape,
            chunks=(max(1, rows), *joined.shape[1:]),
            dtype=joined.dtype,
            compressors=COMPRESSION,
            chunk_key_encoding={"name": "default", "separator": "."},
            attributes={"keys": list(values), "lengths": [len(v) for v in values.values()]},
            config={"write_empty_chunks": True},
        )
        array[:] = joined

    def keys(self, path: Path) -> list[str]:
        return list(self._opened(path).attrs["keys"])

    def read(self, path: Path) -> dict[str, NDArray[Any]]:
        array = self._opened(path)
        parts = np.split(array[:], np.cumsum(array.attrs["lengths"])[:-1])
        return dict(zip(array.attrs["keys"], parts, strict=True))

    def _opened(self, path: Path) -> Any:
        import zarr

        return zarr.open_array(path, mode="r")


class RecordSegments:
    """JSON-like records, one row each."""

    suffixes: tuple[str, ...] = (PARQUET, JSON_LINES) if find_spec("pyarrow") else (JSON_LINES,)

    def size(self, value: Record) -> int:
        return len(repr(value))

    def write(self, path: Path, values: Mapping[str, Record]) -> None:
        rows = [{"key": key, **value} for key, value in values.items()]
        if path.suffix == JSON_LINES:
            path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="ascii")
            return
        import pyarrow as pa
        import pyarrow.parquet as pq

        pq.write_table(pa.Table.from_pylist(rows), path, compression="zstd")

    def keys(self, path: Path) -> list[str]:
        return [row["key"] for row in self._rows(path, ["key"])]

    def read(self, path: Path) -> dict[str, Record]:
        return {row.pop("key"): row for row in self._rows(path)}

    def _rows(self, path: Path, columns: list[str] | None = None) -> list[Record]:
        if path.suffix == JSON_LINES:
            return list(map(json.loads, path.read_bytes().splitlines()))
        import pyarrow.parquet as pq

        with pq.ParquetFile(path) as file:
            return list(file.read(columns).to_pylist())
