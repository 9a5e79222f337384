"""The steps that remove a subject from the cache, the results and the exports.

Tables and arrays lose the subject's rows. Other files that name them are deleted, and the next run
writes them again.
"""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import zarr

from acnegrade.sheets.text import plain, read_text
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.atomic import published
from acnegrade.store.cache import TRAINED_ON
from acnegrade.store.records import read_record, write_record
from acnegrade.store.sealed import is_intact
from acnegrade.upkeep.inventory import FORMS, entries_of
from acnegrade.upkeep.pruning import Step, deletion
from acnegrade.upkeep.withdrawal import Withdrawal

TEXTS = (".csv", ".html", ".json", ".log", ".tex", ".txt")
SUMMARIES = ("report", "report.html", "statistics")  # they plot or show single photos
UNTOUCHED = ("weights", "bundles", "fold_bundles", "benchmarks", "drawn")
INDEXES = ("photos.parquet", "labels.parquet", "intake.json")  # they say whose a photo is
GRADED_AGAIN = "the target `grade` writes it again"


def forgetting(withdrawal: Withdrawal, cache: Path, splits: Path) -> list[Step]:
    """The indexes go last, so that after a stop the subject is found again."""
    steps = list(_in_cache(cache, withdrawal.hashes)) if cache.is_dir() else []
    steps += (deletion(folder, GRADED_AGAIN) for folder in withdrawal.graded)
    for study in dict.fromkeys(folder.parents[1] for folder in withdrawal.photos):
        by_cohort = {
            f.name: photos for f, photos in withdrawal.photos.items() if f.parents[1] == study
        }
        steps += _in_study(study, by_cohort, withdrawal)
    for cohort in {folder.name for folder in withdrawal.photos}:
        photos = {
            p for folder, its in withdrawal.photos.items() if folder.name == cohort for p in its
        }
        if (file := splits / f"{cohort}.csv").exists():
            steps += _in_kept_file(file, photos)
    return sorted(steps, key=lambda step: step.text.endswith(INDEXES))


def _in_cache(cache: Path, hashes: set[str]) -> Iterator[Step]:
    def is_theirs(key: str, value: Any) -> bool:
        """A key holds its photos' hashes, but for the scan's, whose value does."""
        scanned = isinstance(value, dict) and value.get("sha256") in hashes
        return scanned or any(sha256 in key for sha256 in hashes)

    for entry in entries_of(cache):
        yield from (
            deletion(draft, "a draft, which may hold them")
            for draft in entry.folder.glob(".partial-*")
        )
        lists = (
            path.read_text(errors="replace") for path in entry.files if path.suffix == TRAINED_ON
        )
        if any(sha256 in text for text in lists for sha256 in hashes):
            yield deletion(entry.folder, "trained on them")
        for segment in entry.segments:
            form = FORMS[segment.suffix]
            if not is_intact(segment):
                yield deletion(segment, "damaged, and may hold them")
                continue
            values = (
                form.read(segment) if entry.stage == "scan" else dict.fromkeys(form.keys(segment))
            )
            if count := sum(is_theirs(key, value) for key, value in values.items()):
                yield Step(
                    _dropping(count, "value", segment),
                    partial(entry.rewrite, [segment], is_theirs),
                )


def _in_study(
    study: Path, by_cohort: dict[str, set[str]], withdrawal: Withdrawal
) -> Iterator[Step]:
    subject = withdrawal.subject
    cohorts, everyone = (
        {path.name for path in study.glob("cohorts/*")},
        set().union(*by_cohort.values()),
    )
    spellings = {
        form
        for p in everyone
        for form in (p, json.dumps(p, ensure_ascii=False)[1:-1], p.replace('"', '""'))
    }
    mention = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, spellings))})(?![\w-])")
    spelt = re.escape(json.dumps(subject, ensure_ascii=False))
    by_id = re.compile(rf'"subject": {spelt}|^{re.escape(subject)},', re.IGNORECASE | re.MULTILINE)
    others_runs = {
        study / "runs" / model
        for scores in study.glob("statistics/*/models.json")
        if scores.parent.name not in by_cohort
        for model in read_record(scores, "statistics")["models"]
    }

    def names_them(path: Path) -> bool:
        text = path.read_text("utf-8", "replace") if path.suffix in TEXTS else ""
        return bool(mention.search(f"{path.as_posix()} {text}") or by_id.search(text))

    def walk(path: Path, photos: Collection[str]) -> Iterator[Step]:
        """`photos` are theirs in the cohort that the path is about, as far as its folders tell."""
        if path.suffix == ".zarr":
            yield from _in_arrays(path, photos)
        elif path.is_dir():
            photos = (
                by_cohort.get(path.name, ())
                if path.name in cohorts and path.parent != study
                else photos
            )
            for below in sorted(path.iterdir()):
                if below.name.startswith(".partial-") or (
                    path == study and below.name in SUMMARIES
                ):
                    yield deletion(below, "the next run writes it again")
                elif path == study / "grades":
                    if below not in withdrawal.graded and any(map(names_them, below.glob("*.csv"))):
                        yield deletion(below, GRADED_AGAIN)
                elif below not in others_runs and (
                    below.name not in UNTOUCHED or path.parent == study
                ):
                    yield from walk(below, photos)
        elif path.suffix == ".parquet":
            yield from _in_table(path, photos, by_cohort)
        elif path.name == "intake.json":
            yield from _in_intake(path, mention)
        elif names_them(path):
            yield deletion(path, "it names or shows them")

    return walk(study, everyone)


def _in_table(
    path: Path, photos: Collection[str], by_cohort: dict[str, set[str]]
) -> Iterator[Step]:
    table = pq.read_table(path)
    rows = [
        row
        for row in table.to_pylist()
        if row.get("photo") not in photos
        and not any(
            row.get(side) in by_cohort.get(row.get(f"{side}_cohort"), ())
            for side in ("first", "second")
        )
    ]

    def rewrite() -> None:
        renamed: dict[str, str] = {}  # a group is named after its first photo
        kept = [
            {**r, "group": renamed.setdefault(r["group"], r["photo"])}
            if r.get("group") in photos
            else r
            for r in rows
        ]
        with published(path) as draft:
            pq.write_table(pa.Table.from_pylist(kept, table.schema), draft, compression="zstd")

    if len(rows) < len(table):
        yield Step(_dropping(len(table) - len(rows), "row", path), rewrite)


def _in_intake(path: Path, mention: re.Pattern[str]) -> Iterator[Step]:
    """It is kept, since the next subject to withdraw is looked up in it."""

    def without(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without(inner) for key, inner in value.items() if not mention.search(key)}
        if isinstance(value, list):
            return [item for item in value if not mention.search(str(item))]
        return value

    intake = read_record(path, "intake")
    if (kept := without(intake)) != intake:
        yield Step(f"drop their entries from {path}", partial(write_record, path, "intake", kept))


def _in_arrays(path: Path, photos: Collection[str]) -> Iterator[Step]:
    store = Arrays(path, str(zarr.open_group(path, mode="r").attrs["format"]))
    kept, names = (
        [photo for photo in store.rows if photo not in photos],
        [a.name for a in path.glob("*/")],
    )
    facts = {
        k: v for k, v in store.facts.items() if k not in ("format", "format_version", "photos")
    }
    rows = ({name: store.one(name, photo) for name in names} for photo in kept)
    if not kept:
        yield deletion(path, "it holds only them")
    elif len(kept) < len(store.rows):
        rewrite = partial(write_arrays, path, store.facts["format"], kept, rows, **facts)
        yield Step(_dropping(len(store.rows) - len(kept), "row", path), rewrite)


def _in_kept_file(file: Path, photos: Collection[str]) -> Iterator[Step]:
    """The user may have edited it, so the other lines stay as they are."""
    lines = read_text(file, photos).splitlines(keepends=True)

    forms = (form for photo in photos for form in (photo, photo.rpartition(".")[0]))
    names = {plain(form) for form in forms if not form.isdigit()}  # a number may be a fold's

    def cells(line: str) -> Sequence[str]:
        return [
            cell.strip().removeprefix("'")
            for d in ",;\t"
            for row in csv.reader(io.StringIO(line), delimiter=d)
            for cell in row
        ]

    kept = [line for line in lines if not any(plain(cell) in names for cell in cells(line))]

    def rewrite() -> None:
        with published(file) as draft:
            draft.write_text("".join(kept), encoding="utf-8", newline="")

    if len(kept) < len(lines):
        yield Step(_dropping(len(lines) - len(kept), "row", file), rewrite)


def _dropping(count: int, unit: str, path: Path) -> str:
    return f"drop {count} {unit}{'s' * (count > 1)} from {path}"
