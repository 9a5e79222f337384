"""Zarr stores with a row for each photo: masks, face embeddings and lesion sets.

Zarr is imported on use, since grading keeps its rows in memory.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from acnegrade.files import atomic_write
from acnegrade.store.records import check_format, with_format

COMPRESSION: dict[str, Any] = {"name": "zstd", "configuration": {"level": 3, "checksum": True}}
# Tokens hardly shrink, and training reads them many times. This level reads 3× as fast.
QUICK_COMPRESSION = COMPRESSION | {"configuration": {"level": -1, "checksum": True}}
CHUNK_BYTES = 2**18
SHARD_BYTES = 2**26


def write_arrays(
    path: Path,
    kind: str,
    photos: Sequence[str],
    rows: Iterable[Mapping[str, NDArray[Any]]],
    **facts: Any,
) -> None:
    """Write one mapping of arrays for each photo. Memory holds about one shard at a time."""
    import zarr

    remaining = iter(rows)
    block = [next(remaining)]
    row_bytes = sum(value.nbytes for value in block[0].values())
    chunk = min(max(1, CHUNK_BYTES // row_bytes), len(photos))
    shard = chunk * math.ceil(min(max(1, SHARD_BYTES // row_bytes), len(photos)) / chunk)
    with atomic_write(path) as draft:
        attributes = with_format(kind, {"photos": list(photos), **facts})
        group = zarr.create_group(draft, attributes=attributes)

        def create(name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
            return group.create_array(
                name,
                shape=(len(photos), *shape),
                chunks=(chunk, *shape),
                shards=(shard, *shape),
                dtype=np.dtype(dtype),
                compressors=COMPRESSION,
            )

        arrays = {name: create(name, value.shape, value.dtype) for name, value in block[0].items()}
        for start in range(0, len(photos), shard):
            block += islice(remaining, shard - len(block))
            assert len(block) == min(shard, len(photos) - start)
            for name, array in arrays.items():
                array[start : start + len(block)] = np.stack([row[name] for row in block])
            block = []


class InMemoryArrays:
    """Rows that stay in memory, and are asked for as those of a store are."""

    def __init__(
        self, photos: Sequence[str], rows: Iterable[Mapping[str, NDArray[Any]]], **facts: Any
    ) -> None:
        self._rows, self.facts = dict(zip(photos, rows, strict=True)), facts

    def __contains__(self, name: str) -> bool:
        return any(name in row for row in self._rows.values())

    def many(self, name: str, photos: Sequence[str]) -> NDArray[Any]:
        return np.stack([self._rows[photo][name] for photo in photos])


class Arrays:
    """An open store. Rows are asked for by photo."""

    def __init__(self, path: Path, kind: str) -> None:
        import zarr

        self._group = group = zarr.open_group(path, mode="r")
        self.facts = check_format(path, kind, group.attrs.asdict())
        self.rows: dict[str, int] = {photo: row for row, photo in enumerate(self.facts["photos"])}
        self._array: Callable[[str], Any] = cache(group.__getitem__)

    def __contains__(self, name: str) -> bool:
        return name in self._group

    def one(self, name: str, photo: str) -> NDArray[Any]:
        return np.asarray(self._array(name)[self.rows[photo]])

    def many(self, name: str, photos: Sequence[str]) -> NDArray[Any]:
        """Read several photos' rows in one bulk read, which is far faster than one for each."""
        return np.asarray(self._array(name)[:])[[self.rows[photo] for photo in photos]]
