"""The steps that remove a subject from the cache, the results and the splits file.

workflow/paths.py declares what each stage's results can hold of a subject.
"""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

from acnegrade.cohorts import owners
from acnegrade.cohorts.annotations.draft_names import photo_part, photos_in
from acnegrade.cohorts.names import PhotoNames
from acnegrade.cohorts.withdrawn import FILE, add_withdrawal
from acnegrade.errors import UserError
from acnegrade.sheets.text import identifier, plain, read_text
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.atomic import atomic_write
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.records import write_record
from acnegrade.upkeep.inventory import list_entries
from acnegrade.upkeep.pruning import Step, deletion, dropping, without_photos
from acnegrade.upkeep.withdrawal import Withdrawal
from acnegrade.workflow.paths import RESULTS, Holds, existing

INDEXES = re.compile(rf"/(photos.parquet|labels.parquet|intake.json)$|/{owners.STAGE}/")
OF_THE_REPORT = ("report", "report_files", "private")


def forgetting(
    withdrawal: Withdrawal, caches: list[Path], results: Path, splits: Path
) -> list[Step]:
    """What tells whose a photo is goes last, so that after a stop the subject is found again."""
    noting = partial(add_withdrawal, splits, withdrawal.marks)
    steps = [Step(f"note the withdrawal in {splits / FILE}, so that no run takes them in", noting)]
    caches = [cache for cache in caches if any(cache.glob("v[0-9]*/"))]
    left = {path for cache in caches for path in cache.glob("v*/*/*/.partial-*")}
    left |= {*results.rglob(".partial-*"), *splits.glob(".partial-*.csv")}
    for folder in [*withdrawal.graded, *results.glob("*/")]:
        left.update(OutputFolder(folder).leftovers())
    steps += (deletion(path, "a leftover, which may hold them") for path in sorted(left))
    for cache in caches:
        steps += _in_cache(cache, withdrawal)
    for folder, has_their_grades in withdrawal.graded.items():
        output = OutputFolder(folder)
        commands = set(output.commands()) - {"bundle", *([] if has_their_grades else ["grade"])}
        steps += _in_output(output, sorted(commands), withdrawal)
        if has_their_grades and folder in results.glob("*/grades/*"):
            logs = folder.parents[1].glob(f"logs/grades/{folder.name}.log")
            steps += (deletion(log, "it may name them") for log in logs)
    studies: dict[Path, dict[str, set[str]]] = {}
    for folder, photos in withdrawal.photos.items():
        studies.setdefault(folder.parents[1], {})[folder.name] = photos
    for study, by_cohort in studies.items():
        steps += _in_study(study, by_cohort, withdrawal)
    for cohort, photos in withdrawal.in_splits.items():
        if (file := splits / f"{cohort}.csv").exists():
            steps += _in_splits_file(file, photos, withdrawal.names[cohort])
    return sorted(steps, key=lambda step: bool(INDEXES.search(step.text)))


def _in_cache(cache: Path, withdrawal: Withdrawal) -> Iterator[Step]:
    for entry in list_entries(cache):
        if entry.stage == "grades":  # a photo that was graded with no table may be anybody's
            yield from without_photos(entry, lambda sha256: sha256 not in withdrawal.others)
        else:
            yield from without_photos(entry, withdrawal.hashes.__contains__)


def _in_output(output: OutputFolder, commands: list[str], withdrawal: Withdrawal) -> Iterator[Step]:
    """The user's own files stay. So do those that they edited, less the subject's rows."""
    photos = withdrawal.listed.union(*withdrawal.photos.values())

    def is_theirs(row: Mapping[str, str]) -> bool:
        named = {row.get("image"), row.get("photo")} & photos
        return bool(named) or plain(row.get("subject", "")) == plain(withdrawal.subject)

    def delete(command: str) -> None:
        with output:
            output.delete(command)

    for command in filter(output.files, commands):
        for file in (output.path / name for name in output.edited(command)):
            if file.suffix == ".csv":
                yield from _in_csv(file, is_theirs)
            text = f"keep {file}, which was edited: search what is left of it for them yourself"
            yield Step(text, lambda: None)
        text = f"delete the files of `{command}` in {output.path} (they may name or show them)"
        yield Step(text, partial(delete, command))


def _in_study(
    study: Path, by_cohort: Mapping[str, set[str]], withdrawal: Withdrawal
) -> Iterator[Step]:
    everyone, parts = set().union(*by_cohort.values()), set(map(photo_part, withdrawal.hashes))
    yield from _in_output(OutputFolder(study), ["report"], withdrawal)
    for kind, result in RESULTS.items():
        for path, cohort in existing(study, kind):
            photos = everyone if cohort is None else by_cohort.get(cohort, set())
            if result.holds is Holds.MENTIONS and kind not in OF_THE_REPORT:
                yield deletion(path, "it may name them, and the next run writes it again")
            elif result.holds is Holds.COPIES and photos_in(path) & parts:
                yield from _in_output(OutputFolder(path.parent), [path.name], withdrawal)
            elif result.holds is Holds.ENTRIES and photos:
                names = withdrawal.names[cohort or ""]
                yield from _in_record(path, photos, names, withdrawal.subject)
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
            (pl.col(f"{side}_cohort") == cohort) & pl.col(side).is_in(photos)
            for side in ("first", "second")
            for cohort, photos in by_cohort.items()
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
        with atomic_write(path) as draft:
            pq.write_table(kept, draft, compression="zstd")

    if len(kept) < len(table):
        yield Step(dropping(len(table) - len(kept), "row", path), rewrite)


def _in_record(path: Path, photos: set[str], known: set[str], subject: str) -> Iterator[Step]:
    record = json.loads(path.read_bytes())
    known = known.union(record.get("absent", ()), record.get("unlisted", ()))
    # Of the names that fit at one place in a message, the longest is meant: b/1.jpg is not 1.jpg.
    alike = sorted((n for n in known | photos if any(p in n for p in photos)), key=len)
    names = re.compile(_as_words(reversed(alike)))
    their_id = _as_words([subject])  # a bare number may as well be a row's
    person = re.compile(f"(?:subject |`){their_id}" if subject.isdigit() else their_id, re.I)

    def is_theirs(item: object) -> bool:
        if not isinstance(item, str) or item in known:
            return isinstance(item, str) and item in photos
        return bool(photos.intersection(names.findall(item)) or person.search(item))

    def without(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without(inner) for key, inner in value.items() if key not in photos}
        if isinstance(value, list):  # of names, or of messages
            return [item for item in value if not is_theirs(item)]
        return value

    if (kept := without(record)) != record:
        yield Step(
            f"drop their entries from {path}", partial(write_record, path, kept["format"], kept)
        )


def _as_words(names: Iterable[str]) -> str:
    """A pattern that finds them in a sentence or at the end of a path, and not in a longer word."""
    return rf"(?<![\w.-])(?:{'|'.join(map(re.escape, names))})(?![\w-]|\.\w)"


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


def _in_splits_file(file: Path, photos: Collection[str], known: set[str]) -> Iterator[Step]:
    names = PhotoNames(known)

    def is_theirs(row: Mapping[str, str]) -> bool:
        with suppress(UserError):  # the name fits several photos
            return names.find(identifier(row.get("image", "")), "") in photos
        return False

    return _in_csv(file, is_theirs)


def _in_csv(file: Path, is_theirs: Callable[[Mapping[str, str]], bool]) -> Iterator[Step]:
    """The user may have edited it, so the other lines stay as they are."""
    lines, dropped, rows = io.StringIO(read_text(file), newline="").readlines(), set[int](), 0
    for delimiter in ",;\t":
        reader, header, start = csv.reader(lines, delimiter=delimiter), None, 0
        for row in reader:
            cells = [cell.strip().removeprefix("'") for cell in row]
            if header and is_theirs(dict(zip(header, cells, strict=False))):
                dropped.update(range(start, reader.line_num))
                rows += 1
            elif not header and {"image", "photo", "subject"}.intersection(map(plain, cells)):
                header = list(map(plain, cells))
            start = reader.line_num
    kept = "".join(line for number, line in enumerate(lines) if number not in dropped)

    def rewrite() -> None:
        with atomic_write(file) as draft:
            draft.write_text(kept, "utf-8" if kept.isascii() else "utf-8-sig", newline="")

    if rows:
        yield Step(dropping(rows, "row", file), rewrite)
