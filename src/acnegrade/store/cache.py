"""The content-addressed cache behind the rules.

Snakemake decides which stages run; this decides which photos they compute. A shelf holds the values
of one recipe, in immutable segments that each have one writer and appear by an atomic rename. So a
killed job keeps what it finished, and jobs that share a shelf need no lock.
"""

import logging
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Generic, TypeVar

from acnegrade.errors import UserError, first_line
from acnegrade.files import digest
from acnegrade.progress import Progress
from acnegrade.store.atomic import published
from acnegrade.store.segments import Segments
from acnegrade.versions import BUILT_ON, FORMATS, STAGES

SEGMENT_BYTES = 2**26
SEGMENT_SECONDS = 120  # the most work that a killed job loses
READ_BLOCK = 256

Item = TypeVar("Item")
V = TypeVar("V")
log = logging.getLogger(__name__)


def recipe_folder(cache: Path, stage: str, recipe: object) -> Path:
    """Where the results of a recipe go. It must hold all that changes them, and nothing else."""
    versions = [STAGES[name] for name in (stage, *BUILT_ON[stage])]
    return cache / f"v{FORMATS['cache']}" / stage / digest([versions, recipe])[:24]


def photo_key(sha256: str, *details: object) -> str:
    """The key of a value that depends on a photo and on details of its own, such as a view."""
    return f"{sha256}-{digest(details)[:24]}"


class Shelf(Generic[V]):
    def __init__(
        self, cache: Path, stage: str, recipe: object, form: Segments[V], unit: str = "photos"
    ) -> None:
        self._unit = unit
        self._stage = stage
        self._form = form
        self._folder = recipe_folder(cache, stage, recipe)
        self._segment_of: dict[str, Path] = {}
        for segment in sorted(self._folder.glob(f"[!.]*{form.suffix}")):
            with _reading(segment):
                for key in form.keys(segment):
                    self._segment_of.setdefault(key, segment)

    def fill(self, items: Mapping[str, Item], compute: Callable[[list[Item]], Iterable[V]]) -> None:
        """Store a value for each key that has none.

        `compute` gets the missing items and yields their values in order. It is not called when
        nothing is missing, so a warm job need not load a model.
        """
        missing = [key for key in items if key not in self._segment_of]
        if missing:
            values = compute([items[key] for key in missing])
            self._store(zip(missing, values, strict=True), Progress(self._stage, len(missing)))
        log.info(
            "%s: computed %d of %d %s", self._stage, _photos(missing), _photos(items), self._unit
        )

    def in_stored_order(self, keys: Iterable[str]) -> list[str]:
        """The order in which these are read fastest."""
        return sorted(keys, key=lambda key: (self._segment_of[key], key))

    def read(self, keys: Sequence[str], at_once: int = READ_BLOCK) -> Iterator[V]:
        """The stored values, in order. New values come this way too, so cold and warm agree."""
        held: Path | None = None
        values: dict[str, V] = {}
        for start in range(0, len(keys), at_once):
            block = keys[start : start + at_once]
            wanted: dict[Path, list[str]] = {}
            for key in block:
                wanted.setdefault(self._segment_of[key], []).append(key)
            found: dict[str, V] = {}
            for segment, its_keys in wanted.items():
                if segment != held:
                    with _reading(segment):
                        held, values = segment, self._form.read(segment)
                # A copy, since a view would keep its whole segment in memory.
                found.update((key, copy(values[key])) for key in its_keys)
            yield from (found[key] for key in block)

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
        # The time comes first so that, of two values for one key, every reader takes the older.
        segment = self._folder / f"{time.time_ns():x}-{uuid.uuid4().hex[:12]}{self._form.suffix}"
        with published(segment) as draft:
            self._form.write(draft, values)
        self._segment_of.update(dict.fromkeys(values, segment))


def _photos(keys: Iterable[str]) -> int:
    return len({key.partition("-")[0] for key in keys})


@contextmanager
def _reading(segment: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, KeyError) as error:
        raise UserError(
            f"{segment}: this cache segment is damaged ({first_line(error)}). "
            "Delete it, and its photos will be computed again."
        ) from error
