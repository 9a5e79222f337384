"""The content-addressed cache behind the rules.

Snakemake decides which stages run; this decides which photos they compute. A shelf holds the values
of one recipe, in immutable segments that each have one writer and appear by an atomic rename. So a
killed job keeps what it finished, and jobs that share a shelf need no lock.
"""

import json
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import lru_cache
from pathlib import Path
from threading import RLock
from typing import Any, Generic, TypeVar

from acnegrade.errors import UserError
from acnegrade.files import digest, stamp
from acnegrade.progress import Progress
from acnegrade.store.sealed import (
    SEALED,
    checksummed_files,
    discard,
    first_intact,
    is_intact,
    write_with_checksum,
)
from acnegrade.store.segments import Segments
from acnegrade.versions import BUILT_ON, FORMATS, STAGES

SEGMENT_BYTES = 2**26
SEGMENT_SECONDS = 120  # the most work that a killed job loses
READ_BLOCK = 256
TRAINED_ON = ".json"  # the suffix of a trained model's list of photos

Item = TypeVar("Item")
V = TypeVar("V")
Cache = Path | dict[tuple[str, str], Any]  # a folder, or memory for values that are used at once
log = logging.getLogger(__name__)


def recipe_folder(cache: Path, stage: str, recipe: object) -> Path:
    """Where the results of a recipe go. It must hold all that changes them, and nothing else."""
    versions = [STAGES[name] for name in (stage, *BUILT_ON[stage])]
    folder = cache / f"v{FORMATS['cache']}" / stage / digest([versions, recipe])[:24]
    with suppress(OSError):  # it is new, or another user's
        os.utime(folder)  # pruning goes by this
    return folder


def photo_key(sha256: str, *details: object) -> str:
    """The key of a value that depends on a photo and on details of its own, such as a view."""
    return f"{sha256}-{digest(details)[:24]}"


def cached(
    cache: Cache,
    stage: str,
    recipe: object,
    form: Segments[V],
    items: Sequence[tuple[str, Item]],
    compute: Callable[[list[Item]], Iterable[V]],
    at_once: int | None = None,
) -> Iterator[V]:
    """The value of each key and item, in order. Only those that the cache lacks are computed."""
    keys = [key for key, _ in items]
    if isinstance(cache, Path):
        shelf = CacheBucket(cache, stage, recipe, form)
        shelf.fill(dict(items), compute)
        return shelf.read(keys, at_once)
    held = cache.setdefault((stage, digest(recipe)), {})
    if missing := {key: item for key, item in items if key not in held}:
        held.update(zip(missing, compute(list(missing.values())), strict=True))
    return (held[key] for key in keys)


def cached_model(
    folder: Path, suffix: str, photos: Sequence[str], train: Callable[[Path], object]
) -> Path:
    """The file of a model that was trained on the photos with these hashes."""
    found = first_intact(folder, suffix)
    if not first_intact(folder, TRAINED_ON):
        write_with_checksum(folder, TRAINED_ON, lambda path: path.write_text(json.dumps(photos)))
    path = found or write_with_checksum(folder, suffix, train)
    log.info(
        "%s: computed %d of %d photos", folder.parent.name, len(photos) * (not found), len(photos)
    )
    return path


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
                if segment.match(SEALED) and segment.suffix in form.suffixes:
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
            if is_intact(segment):
                raise
            discard(segment)


@lru_cache(maxsize=8)
def _index(folder: Path, suffixes: tuple[str, ...]) -> SegmentIndex:
    return SegmentIndex()


class CacheBucket(Generic[V]):
    def __init__(
        self, cache: Path, stage: str, recipe: object, form: Segments[V], unit: str = "photos"
    ) -> None:
        self._unit = unit
        self._stage = stage
        self._form = form
        self._folder = recipe_folder(cache, stage, recipe)
        self._refill: Callable[[], object] = lambda: None
        self._index = _index(self._folder, form.suffixes)
        self._take_stock()

    def _sealed(self) -> list[Path]:
        return [
            path
            for path in checksummed_files(self._folder, "")
            if path.suffix in self._form.suffixes
        ]

    def _take_stock(self) -> None:
        self._segment_of = self._index.update(self._folder, self._form)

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
        log.info(
            "%s: computed %d of %d %s", self._stage, _photos(missing), _photos(items), self._unit
        )

    @property
    def stored_keys(self) -> list[str]:
        return list(self._segment_of)

    def in_stored_order(self, keys: Iterable[str]) -> list[str]:
        """The order in which these are read fastest."""
        return sorted(keys, key=lambda key: (self._segment_of[key].name, key))

    def read(self, keys: Sequence[str], at_once: int | None = None) -> Iterator[V]:
        """The stored values, in order. New values come this way too, so cold and warm agree."""
        held: Path | None = None
        values: dict[str, V] = {}
        at_once = at_once or READ_BLOCK
        for start in range(0, len(keys), at_once):
            block = keys[start : start + at_once]
            found: dict[str, V] = {}
            for key in sorted(block, key=lambda key: self._segment_of[key].name):
                if self._segment_of[key] != held:
                    held, values = self._read_segment(key)
                found[key] = copy(values[key])  # a view would keep its whole segment in memory
            yield from (found[key] for key in block)

    def _read_segment(self, key: str) -> tuple[Path, dict[str, V]]:
        """The last file of records is kept, as the next call's photo is likely to be in it too."""
        known, values = self._index.last_read
        if (segment := self._segment_of[key]).is_file() and known == (segment, stamp(segment)):
            return segment, values
        values = self._form.read(segment := self._intact_segment(key))
        if segment.is_file():
            self._index.last_read = (segment, stamp(segment)), values
        return segment, values

    def segments(self, keys: Iterable[str]) -> Iterator[Path]:
        """The one that holds each key. Each is checked once."""
        checked = set()
        for key in keys:
            if self._segment_of[key] not in checked:
                checked.add(self._intact_segment(key))
            yield self._segment_of[key]

    def _intact_segment(self, key: str) -> Path:
        if is_intact(segment := self._segment_of[key]):
            return segment
        # Two jobs may have stored one key, and what harmed one segment may have harmed the other.
        for sealed in {segment, *self._sealed()}:
            if not is_intact(sealed):
                discard(sealed)
        self._take_stock()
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
            self._folder, self._form.suffixes[0], lambda p: self._form.write(p, values)
        )
        self._index.add(segment, values)
        self._segment_of.update(dict.fromkeys(values, segment))  # the index may have started anew


def _photos(keys: Iterable[str]) -> int:
    return len({key.partition("-")[0] for key in keys})
