"""What a cache holds, and the plan for pruning it, which is shown before it is carried out."""

import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from acnegrade.cohorts.owners import OWNERS_STAGE, Owner
from acnegrade.errors import UserError
from acnegrade.files import remove
from acnegrade.store.cache import (
    PHOTO_LIST_SUFFIX,
    SEGMENT_BYTES,
    ArraySegments,
    RecordSegments,
    Segments,
    checksummed_files,
    is_intact,
    write_with_checksum,
)
from acnegrade.store.records import Record
from acnegrade.store.tables import read_frame
from acnegrade.text import counted
from acnegrade.versions import BUILT_ON, FORMATS
from acnegrade.workflow.paths import RESULTS, Holds, existing_results

ABANDONED_SECONDS = 24 * 3600  # a draft younger than this may belong to a running job
SMALL_SEGMENT = SEGMENT_BYTES // 8
SHA256 = re.compile("[0-9a-f]{64}")


class Step(NamedTuple):
    """One line of a plan, and the function that carries it out."""

    text: str
    do: Callable[[], object]


class ParquetSegments(RecordSegments):
    """Records as release 0.1.0 kept them. No run reads these, and a rewrite makes them JSON."""

    def keys(self, path: Path) -> list[str]:
        return [row["key"] for row in self._rows(path, ["key"])]

    def read(self, path: Path) -> dict[str, Record]:
        return {row.pop("key"): row for row in self._rows(path)}

    def _rows(self, path: Path, columns: list[str] | None = None) -> list[Record]:
        import pyarrow.parquet as pq  # the grading-only install lacks it

        with pq.ParquetFile(path) as file:
            return list(file.read(columns).to_pylist())


FORMS: dict[str, Segments[Any]] = {
    ".zarr": ArraySegments(),
    ".jsonl": RecordSegments(),
    ".parquet": ParquetSegments(),
}


@dataclass(frozen=True)
class RecipeFolder:
    """One recipe's folder in the cache."""

    folder: Path

    @property
    def stage(self) -> str:
        return self.folder.parent.name

    @property
    def files(self) -> list[Path]:
        return checksummed_files(self.folder)

    @property
    def segments(self) -> list[Path]:
        return [path for path in self.files if path.suffix in FORMS]

    @property
    def idle_days(self) -> float:
        """Return the days since a job last opened the folder, which touches it."""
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
                    self.folder, form.suffix, lambda path: form.write(path, pending)
                )
                pending.clear()

        for segment in filter(is_intact, segments):
            for key, value in FORMS[segment.suffix].read(segment).items():
                if not drop(key, value):
                    pending.setdefault(key, value)
            if sum(map(form.size, pending.values())) >= SEGMENT_BYTES:
                publish()
        publish()
        for segment in segments:
            remove(segment)


def list_recipe_folders(cache: Path) -> list[RecipeFolder]:
    if not (root := cache / f"v{FORMATS['cache']}").is_dir():
        raise UserError(f"{cache}: holds no cache. Name one with --cache or --configfile.")
    return [
        RecipeFolder(folder)
        for stage in sorted(BUILT_ON)
        for folder in sorted(root.glob(f"{stage}/*/"))
    ]


def read_owners(cache: Path) -> list[Owner]:
    """Read whose each photo was, from the segments of every release."""
    records: dict[str, Record] = {}
    for folder in cache.glob(f"v{FORMATS['cache']}/{OWNERS_STAGE}/*/"):
        for segment in filter(is_intact, RecipeFolder(folder).segments):
            records |= FORMS[segment.suffix].read(segment)
    return [Owner(**record) for record in records.values()]


def file_sizes(path: Path) -> list[int]:
    """List the size of a file, or of each file below a folder."""
    return [file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()]


def scanned_cohorts(results: Path) -> dict[Path, dict[str, str]]:
    """Read the hash of each photo, by a cohort's folder in a study."""
    scanned = {}
    for study in sorted(results.glob("*/")):
        kinds = (kind for kind, result in RESULTS.items() if result.holds is Holds.ROWS)
        cohorts = {cohort for kind in kinds for _, cohort in existing_results(study, kind)}
        # A result that names no cohort is about at least one.
        for cohort in sorted(cohort or "COHORT" for cohort in cohorts - {None} or cohorts):
            require_files(folder := study / "cohorts" / cohort, ["photos.parquet"])
            rows = read_frame(folder / "photos.parquet", "photos", ["photo", "sha256"]).rows()
            scanned[folder] = dict(rows)
    return scanned


def require_files(folder: Path, names: Iterable[str]) -> None:
    """Stop if a file is missing that tells whose the photos are. Snakemake deletes a failed job's
    outputs, and keeps what was made from them earlier."""
    for file in (folder / name for name in names):
        if not file.exists():
            raise UserError(
                f"{file}: is missing, as after a run that stopped, and without it nothing tells "
                "whose photos the other results hold. Nothing was changed. Mend what stopped the "
                "run, run that study's target `audit`, and try again. If you no longer need the "
                f"study, delete {folder.parents[1]} instead."
            )


def delete_step(path: Path, why: str) -> Step:
    megabytes = sum(file_sizes(path)) / 1e6
    return Step(f"delete {path} ({why}; {megabytes:.1f} MB)", partial(remove, path))


def plan_pruning(
    cache: Path, unused_days: float | None, stages: Collection[str], kept: set[str] | None
) -> Iterator[Step]:
    """Plan what to delete and join. With `kept`, only the photos with those hashes stay."""
    for recipe in list_recipe_folders(cache):
        if recipe.stage in stages:
            yield delete_step(recipe.folder, "its stage was named")
        elif (
            unused_days is not None
            and recipe.idle_days > unused_days
            and recipe.stage != OWNERS_STAGE
        ):
            yield delete_step(recipe.folder, f"unused for {recipe.idle_days:.0f} days")
        elif kept is not None and (steps := list(plan_removal(recipe, lambda h: h not in kept))):
            yield from steps
        else:
            damaged = recipe.damaged()
            yield from (delete_step(path, "damaged") for path in damaged)
            yield from (delete_step(path, "left by a killed job") for path in recipe.leftovers())
            intact = (path for path in recipe.segments if path not in damaged)
            small = [path for path in intact if sum(file_sizes(path)) < SMALL_SEGMENT]
            if len(small) > 1:
                text = f"join {len(small)} small segments in {recipe.folder}"
                yield Step(text, partial(recipe.rewrite, small))


def drop_step(count: int, unit: str, path: Path, rewrite: Callable[[], object]) -> Step:
    return Step(f"drop {counted(count, unit)} from {path}", rewrite)


def plan_removal(recipe: RecipeFolder, unwanted: Callable[[str], bool]) -> Iterator[Step]:
    """Plan to rid one recipe's folder of all that comes from the photos with some hashes."""

    def is_dropped(key: str, value: Any) -> bool:
        """A key holds its photos' hashes, but for the scan's, whose value does."""
        text = value["sha256"] or "" if recipe.stage == "scan" else key
        return any(map(unwanted, SHA256.findall(text)))

    lists = (
        path.read_text(errors="replace")
        for path in recipe.files
        if path.suffix == PHOTO_LIST_SUFFIX
    )
    if any(unwanted(sha256) for text in lists for sha256 in SHA256.findall(text)):
        yield delete_step(recipe.folder, "trained on those photos")
    for segment in recipe.segments:
        form = FORMS[segment.suffix]
        if not is_intact(segment):
            yield delete_step(segment, "damaged, and may hold those photos")
            continue
        values = form.read(segment) if recipe.stage == "scan" else dict.fromkeys(form.keys(segment))
        if count := sum(is_dropped(key, value) for key, value in values.items()):
            rewrite = partial(recipe.rewrite, [segment], is_dropped)
            yield drop_step(count, "value", segment, rewrite)
