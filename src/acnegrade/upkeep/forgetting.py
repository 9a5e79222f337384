"""The steps that remove a subject from the cache, the results and the splits file.

workflow/paths.py declares what each stage's results can hold of a subject.
"""

import csv
import json
import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

from acnegrade.cohorts import owners
from acnegrade.cohorts.annotations.draft_names import photo_part, photos_in
from acnegrade.cohorts.withdrawn import FILE, add_withdrawal
from acnegrade.grading.outputs import remove_grades
from acnegrade.sheets.text import plain, read_text
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.atomic import published
from acnegrade.store.records import write_record
from acnegrade.upkeep.inventory import entries_of
from acnegrade.upkeep.pruning import Step, deletion, dropping, without_photos
from acnegrade.upkeep.withdrawal import Withdrawal
from acnegrade.validation.folder import holds_evaluation, remove_evaluation
from acnegrade.workflow.paths import RESULTS, Holds, existing

INDEXES = re.compile(rf"/(photos.parquet|labels.parquet|intake.json)$|/{owners.STAGE}/")


def forgetting(
    withdrawal: Withdrawal, caches: list[Path], results: Path, splits: Path
) -> list[Step]:
    """What tells whose a photo is goes last, so that after a stop the subject is found again."""
    noting = partial(add_withdrawal, splits, withdrawal.marks)
    steps = [Step(f"note the withdrawal in {splits / FILE}, so that no run takes them in", noting)]
    for cache in filter(Path.is_dir, caches):
        steps += _in_cache(cache, withdrawal)
    steps += (_in_grades(folder, results) for folder in withdrawal.graded)
    studies: dict[Path, dict[str, set[str]]] = {}
    for folder, photos in withdrawal.photos.items():
        studies.setdefault(folder.parents[1], {})[folder.name] = photos
    for study, by_cohort in studies.items():
        steps += _in_study(study, by_cohort, withdrawal.hashes)
    for cohort, photos in withdrawal.in_splits.items():
        if (file := splits / f"{cohort}.csv").exists():
            steps += _in_splits_file(file, photos)
    return sorted(steps, key=lambda step: bool(INDEXES.search(step.text)))


def _in_cache(cache: Path, withdrawal: Withdrawal) -> Iterator[Step]:
    for entry in entries_of(cache):
        for draft in entry.folder.glob(".partial-*"):
            yield deletion(draft, "a draft, which may hold them")
        if entry.stage == "grades":  # a photo that was graded with no table may be anybody's
            yield from without_photos(entry, lambda sha256: sha256 not in withdrawal.others)
        else:
            yield from without_photos(entry, withdrawal.hashes.__contains__)


def _in_grades(folder: Path, results: Path) -> Step:
    why = "it has grades that are theirs, or that no table gave to anybody"
    if folder.is_relative_to(results) and folder.parent.name == "grades":
        return deletion(folder, why)
    # A folder that was named with --out may hold the user's own files too.
    return Step(f"delete the tables and page in {folder} ({why})", partial(_remove_ours, folder))


def _remove_ours(folder: Path) -> None:
    remove_grades(folder)
    if holds_evaluation(folder):
        remove_evaluation(folder)


def _in_study(
    study: Path, by_cohort: Mapping[str, set[str]], hashes: Collection[str]
) -> Iterator[Step]:
    everyone = set().union(*by_cohort.values())
    yield from (
        deletion(draft, "a draft, which may hold them") for draft in study.rglob(".partial-*")
    )
    for kind, result in RESULTS.items():
        for path, cohort in existing(study, kind):
            photos = everyone if cohort is None else by_cohort.get(cohort, set())
            if result.holds is Holds.MENTIONS:
                yield deletion(path, "it may name them, and the next run writes it again")
            elif result.holds is Holds.COPIES and photos_in(path) & set(map(photo_part, hashes)):
                yield deletion(path, "it has copies of their photos")
            elif result.holds is Holds.ENTRIES and photos:
                yield from _in_record(path, photos)
            elif result.holds is Holds.ROWS and path.is_dir():
                yield from _in_arrays(path, photos)
            elif result.holds is Holds.ROWS:
                yield from _in_table(path, photos, by_cohort)


def _in_table(path: Path, photos: set[str], by_cohort: Mapping[str, set[str]]) -> Iterator[Step]:
    table = pq.read_table(path)
    if "photo" in table.column_names:
        names, theirs = ["photo"], pl.col("photo").is_in(photos)
    else:  # the pairs of duplicates
        names = ["first", "first_cohort", "second", "second_cohort"]
        theirs = pl.any_horizontal(
            (pl.col(f"{side}_cohort") == cohort) & pl.col(side).is_in(its)
            for side in ("first", "second")
            for cohort, its in by_cohort.items()
        )
    kept = table.filter(pl.DataFrame(table.select(names)).select(~theirs).to_series().to_arrow())
    if "group" in kept.column_names:  # a group is named after its first photo
        group, place = pl.col("group"), kept.column_names.index("group")
        renamed = (
            pl.when(group.is_in(photos)).then(pl.col("photo").first().over(group)).otherwise(group)
        )
        groups = pl.DataFrame(kept).select(renamed).to_series().to_list()
        kept = kept.set_column(place, "group", pa.array(groups, pa.string()))

    def rewrite() -> None:
        with published(path) as draft:
            pq.write_table(kept, draft, compression="zstd")

    if len(kept) < len(table):
        yield Step(dropping(len(table) - len(kept), "row", path), rewrite)


def _in_record(path: Path, photos: set[str]) -> Iterator[Step]:
    def without(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without(inner) for key, inner in value.items() if key not in photos}
        if isinstance(value, list):  # of names, or of messages
            return [item for item in value if not any(photo in str(item) for photo in photos)]
        return value

    record = json.loads(path.read_bytes())
    if (kept := without(record)) != record:
        yield Step(
            f"drop their entries from {path}", partial(write_record, path, kept["format"], kept)
        )


def _in_arrays(path: Path, photos: set[str]) -> Iterator[Step]:
    store = Arrays(path, str(zarr.open_group(path, mode="r").attrs["format"]))
    kept, names = [p for p in store.rows if p not in photos], [a.name for a in path.glob("*/")]
    facts = {name: value for name, value in store.facts.items() if name != "photos"}
    rows = ({name: store.one(name, photo) for name in names} for photo in kept)
    if not kept:
        yield deletion(path, "it holds only them")
    elif len(kept) < len(store.rows):
        rewrite = partial(write_arrays, path, facts["format"], kept, rows, **facts)
        yield Step(dropping(len(store.rows) - len(kept), "row", path), rewrite)


def _in_splits_file(file: Path, photos: Collection[str]) -> Iterator[Step]:
    """The user may have edited it, so the other lines stay as they are."""
    lines = read_text(file).splitlines(keepends=True)
    forms = (form for photo in photos for form in (photo, photo.rpartition(".")[0]))
    names = {plain(form) for form in forms if not form.isdigit()}  # a number may be a fold's

    def is_theirs(line: str) -> bool:
        cells = (cell for d in ",;\t" for row in csv.reader([line], delimiter=d) for cell in row)
        return any(plain(cell).removeprefix("'") in names for cell in cells)

    kept = [line for line in lines if not is_theirs(line)]

    def rewrite() -> None:
        with published(file) as draft:
            draft.write_text("".join(kept), encoding="utf-8", newline="")

    if len(kept) < len(lines):
        yield Step(dropping(len(lines) - len(kept), "row", file), rewrite)
