"""The content-addressed cache behind the rules.

Snakemake decides which stages run, and this decides which photos they compute. A bucket holds the
values of one recipe, in immutable segments that each have one writer and appear by an atomic
rename. So a killed job keeps what it finished, and jobs that share a bucket need no lock. Each file
has its checksum in its name, so damage of any kind shows.

Zarr is imported on use, since the grading-only install lacks it.
"""

import base64
import hashlib
import json
import logging
import os
import time
import uuid
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cache, lru_cache
from itertools import filterfalse
from pathlib import Path
from threading import RLock
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from acnegrade.errors import UserError
from acnegrade.files import atomic_write, digest, file_sha256, remove, stat_signature
from acnegrade.progress import Progress
from acnegrade.store.arrays import COMPRESSION, QUICK_COMPRESSION
from acnegrade.store.records import Record, with_format
from acnegrade.versions import BUILT_ON, FORMATS, STAGES

SEGMENT_BYTES = 2**26
SEGMENT_SECONDS = 120  # the most work that a killed job loses
READ_BLOCK = 256
SETTLED_SECONDS = 3
GRID_AXES = 3
CHECKSUMMED = "[0-9a-f]*-*"  # the pattern of the files' names
PHOTO_LIST_SUFFIX = ".json"  # of the list of photos that a cached model was trained on

V = TypeVar("V")
Item = TypeVar("Item")
Cache = Path | dict[tuple[str, str], Any]  # a folder, or memory for values that are used at once

log = logging.getLogger(__name__)


class Segments(Protocol[V]):
    """How one kind of value is kept in a segment's file."""

    suffix: str

    def size(self, value: V) -> int: ...

    def write(self, path: Path, values: Mapping[str, V]) -> None: ...

    def keys(self, path: Path) -> list[str]: ...

    def read(self, path: Path) -> dict[str, V]: ...


def cached(
    cache: Cache,
    stage: str,
    recipe: object,
    form: Segments[V],
    items: Sequence[tuple[str, Item]],
    compute: Callable[[list[Item]], Iterable[V]],
    at_once: int | None = None,
) -> Iterator[V]:
    """Return the value of each key and item, in order. Only the missing ones are computed."""
    keys = [key for key, _ in items]
    if isinstance(cache, Path):
        bucket = CacheBucket(cache, stage, recipe, form)
        bucket.fill(dict(items), compute)
        return bucket.read(keys, at_once)
    held = cache.setdefault((stage, digest(recipe)), {})
    if missing := {key: item for key, item in items if key not in held}:
        held.update(zip(missing, compute(list(missing.values())), strict=True))
    return (held[key] for key in keys)


def cached_model(
    folder: Path, suffix: str, photos: Sequence[str], train: Callable[[Path], object]
) -> Path:
    """Return the file of a model that learns from the photos with these hashes. `train` writes it
    if the folder has none."""
    found = _first_intact(folder, suffix)
    if not _first_intact(folder, PHOTO_LIST_SUFFIX):
        write_with_checksum(
            folder, PHOTO_LIST_SUFFIX, lambda path: path.write_text(json.dumps(photos))
        )
    path = found or write_with_checksum(folder, suffix, train)
    log.info(
        "%s: computed %d of %d photos", folder.parent.name, len(photos) * (not found), len(photos)
    )
    return path


def recipe_folder(cache: Path, stage: str, recipe: object) -> Path:
    """Return the folder for a recipe, which must hold all that changes a value and nothing else."""
    versions = [STAGES[name] for name in (stage, *BUILT_ON[stage])]
    folder = cache / f"v{FORMATS['cache']}" / stage / digest([versions, recipe])[:24]
    with suppress(OSError):  # it is new, or another user's
        os.utime(folder)  # pruning goes by this
    return folder


def photo_key(sha256: str, *details: object) -> str:
    """Return the key of a value that depends on a photo and on details, such as a view."""
    return f"{sha256}-{digest(details)[:24]}"


class CacheBucket(Generic[V]):
    """The values of one recipe, by key. `unit` is what the log counts."""

    def __init__(
        self, cache: Path, stage: str, recipe: object, form: Segments[V], unit: str = "photos"
    ) -> None:
        self._unit = unit
        self._stage = stage
        self._form = form
        self._folder = recipe_folder(cache, stage, recipe)
        self._refill: Callable[[], object] = lambda: None
        self._index = _shared_index(self._folder)
        self._segment_of = self._index.update(self._folder, form)

    def fill(self, items: Mapping[str, Item], compute: Callable[[list[Item]], Iterable[V]]) -> None:
        """Store a value for each key that has none.

        `compute` gets the missing items and yields their values in order. It is not called when
        nothing is missing, so a warm job need not load a model.
        """
        self._refill = lambda: self.fill(items, compute)
        missing = [key for key in items if key not in self._segment_of]
        if missing:
            values = compute([items[key] for key in missing])
            self._store(zip(missing, values, strict=True), Progress(self._stage, len(missing)))
        computed, asked = _count_photos(missing), _count_photos(items)
        log.info("%s: computed %d of %d %s", self._stage, computed, asked, self._unit)

    def get(self, key: str) -> V | None:
        """Return a value if it is stored and intact, for work whose next step depends on it."""
        try:
            return self._read_segment(key)[1][key]
        except KeyError:
            return None

    def in_stored_order(self, keys: Iterable[str]) -> list[str]:
        """Sort keys into the order in which they are read fastest."""
        return sorted(keys, key=lambda key: (self._segment_of[key].name, key))

    def read(self, keys: Sequence[str], at_once: int | None = None) -> Iterator[V]:
        """Yield the values in order. New ones come this way too, so cold and warm runs agree."""
        held: Path | None = None
        values: dict[str, V] = {}
        at_once = at_once or READ_BLOCK
        for start in range(0, len(keys), at_once):
            block = keys[start : start + at_once]
            found: dict[str, V] = {}
            for key in sorted(block, key=lambda key: self._segment_of[key].name):
                if self._segment_of[key] != held or key not in values:
                    held, values = self._read_segment(key, block)
                found[key] = copy(values[key])  # a view would keep its whole segment in memory
            yield from (found[key] for key in block)

    def _read_segment(self, key: str, wanted: Sequence[str] = ()) -> tuple[Path, dict[str, V]]:
        """The last file of records is kept, as the next call's photo is likely to be in it too."""
        if isinstance(self._form, ArraySegments):
            arrays: Record = self._form.read(segment := self._intact_segment(key), {key, *wanted})
            return segment, arrays
        segment, (known, values) = self._segment_of[key], self._index.last_read
        if segment.is_file() and known == (segment, stat_signature(segment)):
            return segment, values
        values = self._form.read(segment := self._intact_segment(key))
        self._index.last_read = (segment, stat_signature(segment)), values
        return segment, values

    def segments(self, keys: Iterable[str]) -> Iterator[Path]:
        """Yield the segment that holds each key. Each is checked once."""
        checked = set()
        for key in keys:
            if self._segment_of[key] not in checked:
                checked.add(self._intact_segment(key))
            yield self._segment_of[key]

    def _intact_segment(self, key: str) -> Path:
        if is_intact(segment := self._segment_of[key]):
            return segment
        # Two jobs may have stored one key, and what harmed one segment may have harmed the other.
        for path in {segment, *checksummed_files(self._folder, self._form.suffix)}:
            _discard_if_damaged(path)
        self._segment_of = self._index.update(self._folder, self._form)
        self._refill()
        if not is_intact(segment := self._segment_of[key]):
            raise UserError(f"{segment}: changed as soon as it was written. Check the disk.")
        return segment

    def _store(self, results: Iterable[tuple[str, V]], progress: Progress) -> None:
        pending: dict[str, V] = {}
        size, since = 0, time.monotonic()
        try:
            for key, value in results:
                pending[key] = value
                size += self._form.size(value)
                progress.advance()
                if size >= SEGMENT_BYTES or time.monotonic() - since >= SEGMENT_SECONDS:
                    full, pending = pending, {}
                    self._publish(full)
                    size, since = 0, time.monotonic()
        finally:
            if pending:
                self._publish(pending)

    def _publish(self, values: Mapping[str, V]) -> None:
        segment = write_with_checksum(
            self._folder, self._form.suffix, lambda p: self._form.write(p, values)
        )
        self._index.add(segment, values)
        self._segment_of.update(dict.fromkeys(values, segment))  # the index may have started anew


class SegmentIndex:
    """Which of a folder's segments holds each key. Segments never change, so a program that asks
    for one photo after another opens each of them once."""

    def __init__(self) -> None:
        self._segment_of: dict[str, Path] = {}
        self.last_read: tuple[object, dict[str, Any]] = None, {}
        self._seen: set[str] = set()
        self._lock = RLock()

    def update(self, folder: Path, form: Segments[Any]) -> dict[str, Path]:
        with self._lock:
            names = set(os.listdir(folder) if folder.is_dir() else ())  # noqa: PTH208
            if not self._seen <= names:
                self._segment_of, self._seen = {}, set()
            for segment in sorted(folder / name for name in names - self._seen):
                if segment.match(CHECKSUMMED) and segment.suffix == form.suffix:
                    self._open(segment, form)
            return self._segment_of

    def add(self, segment: Path, keys: Iterable[str]) -> None:
        """Of two values for one key, every reader takes the older."""
        with self._lock:
            self._seen.add(segment.name)
            for key in keys:
                self._segment_of[key] = min(segment, self._segment_of.get(key, segment))

    def _open(self, segment: Path, form: Segments[Any]) -> None:
        try:
            self.add(segment, form.keys(segment))
        except Exception:  # a damaged file can fail in any way while it is parsed
            if not _discard_if_damaged(segment):
                raise


@lru_cache(maxsize=8)
def _shared_index(folder: Path) -> SegmentIndex:
    return SegmentIndex()


def _count_photos(keys: Iterable[str]) -> int:
    return len({key.partition("-")[0] for key in keys})


class ArraySegments:
    """Arrays that may differ in their first axis, joined along it. They make one chunk, but for
    grids of tokens, which get a chunk each so that a study's store can share their files."""

    suffix = ".zarr"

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
            compressors=QUICK_COMPRESSION,
            chunk_key_encoding={"name": "default", "separator": "."},
            attributes={"keys": list(values), "lengths": [len(v) for v in values.values()]},
            config={"write_empty_chunks": True},
        )
        array[:] = joined

    def keys(self, path: Path) -> list[str]:
        return list(self._open(path).attrs["keys"])

    def read(self, path: Path, wanted: Container[str] = ()) -> dict[str, NDArray[Any]]:
        """Return all values, but of grids only those that are `wanted`, if any are."""
        array = self._open(path)
        keys, edges = array.attrs["keys"], np.cumsum([0, *array.attrs["lengths"]])
        if wanted and array.ndim == GRID_AXES:
            return {k: array[edges[n] : edges[n + 1]] for n, k in enumerate(keys) if k in wanted}
        return dict(zip(keys, np.split(array[:], edges[1:-1]), strict=True))

    def _open(self, path: Path) -> Any:
        import zarr

        return zarr.open_array(path, mode="r")


class RecordSegments:
    """Records as lines of JSON, which the grading-only install can read too. A field may also be
    bytes."""

    suffix = ".jsonl"

    def size(self, value: Record) -> int:
        return len(repr(value))

    def write(self, path: Path, values: Mapping[str, Record]) -> None:
        with path.open("w", encoding="ascii") as file:
            for key, value in values.items():
                print(json.dumps({"key": key, **value}, default=_to_json), file=file)

    def keys(self, path: Path) -> list[str]:
        """Parse only the start of each line, which is far faster."""
        decode, start = json.JSONDecoder().raw_decode, len('{"key": ')
        with path.open(encoding="ascii") as lines:
            return [decode(line, start)[0] for line in lines]

    def read(self, path: Path) -> dict[str, Record]:
        with path.open(encoding="ascii") as lines:
            rows = map(json.JSONDecoder(object_hook=_from_json).decode, lines)
            return {row.pop("key"): row for row in rows}


def _to_json(value: bytes | np.generic) -> object:
    return (
        {"base64": base64.b64encode(value).decode()} if isinstance(value, bytes) else value.item()
    )


def _from_json(value: Record) -> object:
    return base64.b64decode(value["base64"]) if "base64" in value else value


def write_with_checksum(folder: Path, suffix: str, write: Callable[[Path], object]) -> Path:
    """Add what `write` makes to a folder, whole or not at all."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".partial-{uuid.uuid4().hex}{suffix}"
    try:
        write(draft)
        # The time comes first so that, of two values for one key, every reader takes the older.
        return draft.rename(folder / f"{time.time_ns():x}-{_checksum(draft)}{suffix}")
    except OSError as error:
        error.filename = str(folder)  # a failed write does not say where
        raise
    finally:
        remove(draft)


def checksummed_files(folder: Path, suffix: str = "") -> list[Path]:
    """List a folder's finished files, the oldest first."""
    return sorted(folder.glob(CHECKSUMMED + suffix))


def is_intact(path: Path) -> bool:
    try:
        return path.stem.endswith(f"-{_checksum(path)}")
    except FileNotFoundError:
        return False


def _discard_if_damaged(path: Path) -> bool:
    if is_damaged := not is_intact(path):
        log.warning("%s: damaged or gone. What it held is computed again.", path)
        remove(path)
    return is_damaged


def _first_intact(folder: Path, suffix: str) -> Path | None:
    return next(filterfalse(_discard_if_damaged, checksummed_files(folder, suffix)), None)


def _checksum(path: Path) -> str:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    hashes = (_hash(file, file.stat()) for file in files if path == file or file.name[0] != ".")
    return hashlib.sha256("".join(hashes).encode()).hexdigest()[:16]


def _hash(file: Path, status: os.stat_result) -> str:
    """A job that reads some grids of each segment in turn hashes each file once. One that has just
    changed could change again within the clock's step."""
    if time.time() - status.st_ctime < SETTLED_SECONDS:
        return file_sha256(file)
    return _settled_hash(file, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=2**16)
def _settled_hash(file: Path, *_signature: int) -> str:
    return file_sha256(file)


def write_tokens(
    path: Path,
    bucket: CacheBucket[NDArray[Any]],
    photos: Sequence[str],
    views: Sequence[Sequence[str]],
    facts: Record,
    beside: Mapping[str, NDArray[Any]],
) -> None:
    """Write a study's store of token grids, whose chunks are hard links to the cache's files.

    The grids then take their space once, and either place can be deleted without harm to the other.
    Each of `views` has each photo's key in the bucket. `beside` are small arrays, by photo.
    """
    import zarr

    [first] = bucket.read(views[0][:1])
    form = ArraySegments()
    keys_in, values_in = cache(form.keys), lru_cache(1)(form.read)
    with atomic_write(path) as draft:
        attributes = with_format("tokens", {"photos": list(photos), **facts})
        group = zarr.create_group(draft, attributes=attributes)
        for name, values in beside.items():
            group.create_array(name, data=values, compressors=COMPRESSION)
        for view, keys in enumerate(views):
            array = group.create_array(
                name := view_array(view),
                shape=(len(keys), *first.shape),
                chunks=(1, *first.shape),
                dtype=first.dtype,
                compressors=QUICK_COMPRESSION,
                chunk_key_encoding={"name": "default", "separator": "."},
            )
            for row, (key, segment) in enumerate(zip(keys, bucket.segments(keys), strict=True)):
                chunk = segment / f"c.{keys_in(segment).index(key)}.0.0"
                try:
                    (draft / f"{name}/c.{row}.0.0.0").hardlink_to(chunk)
                except OSError:  # another file system, or another user's file
                    array[row] = values_in(segment)[key]


def view_array(view: int) -> str:
    """Return the name of a view's array in a store of tokens."""
    return f"worsened_{view}" if view else "tokens"
