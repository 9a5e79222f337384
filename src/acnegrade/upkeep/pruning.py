"""Pruning a cache. As with forgetting, the plan is made first, to be shown before it is done."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from acnegrade.cohorts import owners
from acnegrade.sheets.text import counted
from acnegrade.store.atomic import remove
from acnegrade.store.cache import SEGMENT_BYTES, TRAINED_ON
from acnegrade.store.sealed import is_intact
from acnegrade.upkeep.inventory import FORMS, Entry, disk_usage, list_entries

SMALL_SEGMENT = SEGMENT_BYTES // 8
SHA256 = re.compile("[0-9a-f]{64}")


class Step(NamedTuple):
    text: str
    do: Callable[[], object]


def deletion(path: Path, why: str) -> Step:
    return Step(f"delete {path} ({why}; {disk_usage(path) / 1e6:.1f} MB)", partial(remove, path))


def pruning(
    cache: Path, unused_days: float | None, stages: Collection[str], kept: set[str] | None
) -> Iterator[Step]:
    """With `kept`, only the values of the photos with those hashes stay."""
    for entry in list_entries(cache):
        if entry.stage in stages:
            yield deletion(entry.folder, "its stage was named")
        elif (
            unused_days is not None
            and entry.idle_days > unused_days
            and entry.stage != owners.STAGE
        ):
            yield deletion(entry.folder, f"unused for {entry.idle_days:.0f} days")
        elif kept is not None and (steps := list(without_photos(entry, lambda h: h not in kept))):
            yield from steps
        else:
            damaged = entry.damaged()
            yield from (deletion(path, "damaged") for path in damaged)
            yield from (deletion(path, "left by a killed job") for path in entry.leftovers())
            small = [
                p for p in entry.segments if p not in damaged and disk_usage(p) < SMALL_SEGMENT
            ]
            if len(small) > 1:
                text = f"join {len(small)} small segments in {entry.folder}"
                yield Step(text, partial(entry.rewrite, small))


def dropping(count: int, unit: str, path: Path) -> str:
    return f"drop {counted(count, unit)} from {path}"


def without_photos(entry: Entry, unwanted: Callable[[str], bool]) -> Iterator[Step]:
    """Rid one recipe's folder of all that comes from the photos with some hashes."""

    def is_dropped(key: str, value: Any) -> bool:
        """A key holds its photos' hashes, but for the scan's, whose value does."""
        text = value["sha256"] or "" if entry.stage == "scan" else key
        return any(map(unwanted, SHA256.findall(text)))

    lists = (path.read_text(errors="replace") for path in entry.files if path.suffix == TRAINED_ON)
    if any(unwanted(sha256) for text in lists for sha256 in SHA256.findall(text)):
        yield deletion(entry.folder, "trained on those photos")
    for segment in entry.segments:
        form = FORMS[segment.suffix]
        if not is_intact(segment):
            yield deletion(segment, "damaged, and may hold those photos")
            continue
        values = form.read(segment) if entry.stage == "scan" else dict.fromkeys(form.keys(segment))
        if count := sum(is_dropped(key, value) for key, value in values.items()):
            rewrite = partial(entry.rewrite, [segment], is_dropped)
            yield Step(dropping(count, "value", segment), rewrite)
