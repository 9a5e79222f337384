"""What a cache holds, and the plan for pruning it, which is shown before it is carried out."""

import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from acnegrade.cohorts import owners
from acnegrade.errors import UserError
from acnegrade.files import remove
from acnegrade.store.cache import (
    SEGMENT_BYTES,
    TRAINED_ON,
    ArraySegments,
    RecordSegments,
    Segments,
    checksummed_files,
    is_intact,
    write_with_checksum,
)
from acnegrade.store.tables import read_frame
from acnegrade.text import counted
from acnegrade.versions import BUILT_ON, FORMATS
from acnegrade.workflow.paths import RESULTS, Holds, existing

# MERGED upkeep.inventory: What a cache holds, and the one way to rewrite a shelf of it.

FORMS: dict[str, Segments[Any]] = {
    suffix: form for form in (ArraySegments(), RecordSegments()) for suffix in form.suffixes
}
ABANDONED_SECONDS = 24 * 3600  # a draft younger than this may belong to a running job


@dataclass(frozen=True)
class Entry:
    """One recipe's folder."""

    folder: Path

    @property
    def stage(self) -> str:
        return self.folder.parent.name

    @property
    def files(self) -> list[Path]:
        return checksummed_files(self.folder, "")

    @property
    def segments(self) -> list[Path]:
        return [path for path in self.files if path.suffix in FORMS]

    @property
    def idle_days(self) -> float:
        """A job touches the folder when it opens it."""
        return (time.time() - self.folder.stat().st_mtime) / 86400

    def damaged(self) -> list[Path]:
        return [path for path in self.files if not is_intact(path)]

    def leftovers(self) -> list[Path]:
        drafts = self.folder.glob(".partial-*")
        return [path for path in drafts if time.time() - path.stat().st_mtime > ABANDONED_SECONDS]

    def rewrite(
        self, segments: list[Path], drop: Callable[[str, Any], bool] = lambda *_: False
    ) -> None:
        """Replace segments by fuller ones. The old go last, so a kill loses nothing."""
        form = FORMS[segments[0].suffix]
        pending: dict[str, Any] = {}

        def publish() -> None:
            if pending:
                write_with_checksum(
                    self.folder, form.suffixes[0], lambda path: form.write(path, pending)
                )
                pending.clear()

        for segment in filter(is_intact, segments):
            for key, value in form.read(segment).items():
                if not drop(key, value):
                    pending.setdefault(key, value)
            if sum(map(form.size, pending.values())) >= SEGMENT_BYTES:
                publish()
        publish()
        for segment in segments:
            remove(segment)


def list_entries(cache: Path) -> list[Entry]:
    if not (root := cache / f"v{FORMATS['cache']}").is_dir():
        raise UserError(f"{cache}: holds no cache. Name one with --cache or --configfile.")
    return [
        Entry(folder) for stage in sorted(BUILT_ON) for folder in sorted(root.glob(f"{stage}/*/"))
    ]


def disk_usage(path: Path) -> int:
    return sum(file.stat().st_size for file in _files(path))


def usage(cache: Path) -> dict[str, list[int]]:
    """Count each stage's recipes, files and bytes."""
    totals: dict[str, list[int]] = {}
    for entry in list_entries(cache):
        more = 1, len(list(_files(entry.folder))), disk_usage(entry.folder)
        totals[entry.stage] = [
            a + b for a, b in zip(totals.get(entry.stage, [0] * 3), more, strict=True)
        ]
    return totals


def _files(path: Path) -> Iterator[Path]:
    return (file for file in [path, *path.rglob("*")] if file.is_file())


# MERGED upkeep.studies: Which photos the studies' results are about. Where that cannot be told, upkeep stops.


def scanned_cohorts(results: Path) -> dict[Path, dict[str, str]]:
    """The hash of each photo, by a cohort's folder in a study."""
    scanned = {}
    for study in sorted(results.glob("*/")):
        kinds = (kind for kind, result in RESULTS.items() if result.holds is Holds.ROWS)
        cohorts = {cohort for kind in kinds for _, cohort in existing(study, kind)}
        # A result that names no cohort is about at least one.
        for cohort in sorted(cohort or "COHORT" for cohort in cohorts - {None} or cohorts):
            require(folder := study / "cohorts" / cohort, ["photos.parquet"])
            rows = read_frame(folder / "photos.parquet", "photos", ["photo", "sha256"]).rows()
            scanned[folder] = dict(rows)
    return scanned


def require(folder: Path, names: Iterable[str]) -> None:
    """Snakemake deletes a failed job's outputs, and keeps what was made from them earlier."""
    for file in (folder / name for name in names):
        if not file.exists():
            raise UserError(
                f"{file}: is missing, as after a run that stopped, and without it nothing tells "
                "whose photos the other results hold. Nothing was changed. Mend what stopped the "
                "run, run that study's target `audit`, and try again. If you no longer need the "
                f"study, delete {folder.parents[1]} instead."
            )


# MERGED upkeep.pruning: Pruning a cache. As with forgetting, the plan is made first, to be shown before it is done.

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
