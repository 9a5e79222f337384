"""A subject who withdrew: where their photos are, and the steps that remove them.

workflow/paths.py declares what each stage's results can hold of a subject.
"""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

from acnegrade.cli.pruning import (
    Step,
    delete_step,
    drop_step,
    list_recipe_folders,
    plan_removal,
    read_owners,
    require_files,
    scanned_cohorts,
)
from acnegrade.cohorts.annotations.drafts import drafted_hashes, short_hash
from acnegrade.cohorts.names import PhotoNames
from acnegrade.cohorts.owners import OWNERS_STAGE, Owner
from acnegrade.cohorts.withdrawn import FILE, add_withdrawal, photo_mark, subject_mark
from acnegrade.errors import UserError, some
from acnegrade.files import atomic_write
from acnegrade.inference.corrections import Corrections
from acnegrade.inference.graded_folder import GRADED_FILE, GradedFolder
from acnegrade.report.grade_folder import GRADES_FILE
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.migrations import UNLISTED_LOCK
from acnegrade.store.output_folder import DONE_FILE, HIDDEN, OutputFolder
from acnegrade.store.records import read_record, write_record
from acnegrade.store.sheet import read_sheet
from acnegrade.store.tables import read_frame
from acnegrade.text import identifier, plain, read_text
from acnegrade.workflow.paths import RESULTS, Holds, existing_results

# The files that tell whose a photo is.
INDEXES = re.compile(rf"/(photos.parquet|labels.parquet|intake.json)$|/{OWNERS_STAGE}/")
REPORT_RESULTS = ("report", "report_files", "private")


@dataclass(frozen=True)
class Withdrawal:
    """A subject's photos, in each study and in each folder of grades."""

    subject: str
    cohort: str | None  # None if they were only graded
    hashes: set[str]  # of all photos that were ever theirs, and of raters' crops of them
    others: set[str]  # the hashes of photos that are known to be somebody else's
    photos: dict[Path, set[str]]  # by a cohort's folder in a study; identical copies are among them
    listed: set[str]  # the names that a table gave to them
    in_splits: dict[str, set[str]]  # their photos by cohort, even if its study has been deleted
    names: dict[str, set[str]]  # all photos by cohort, to tell theirs from others of a like name
    graded: dict[Path, bool]  # whether a folder's grades hold a photo of theirs, or one of nobody's

    @classmethod
    def find(
        cls,
        results: Path,
        caches: list[Path],
        subject: str,
        cohort: str | None,
        graded: Sequence[Path],
    ) -> "Withdrawal":
        """Search for a subject. `graded` are folders of grades, beside those of the studies."""
        for folder in graded:
            has_work = any((folder / name).exists() for name in (HIDDEN, "cache", UNLISTED_LOCK))
            if not (has_work or OutputFolder(folder).commands()):
                raise UserError(f"{folder}: holds no grades. Name the --out of `acnegrade grade`.")
        scanned = scanned_cohorts(results)
        noted = [owner for cache in caches for owner in read_owners(cache)]
        folders = [*sorted(results.glob("*/grades/[!.]*/")), *graded]
        for folder in [*results.glob("*/"), *results.glob("*/drafts/*/"), *folders]:
            OutputFolder(folder).recover()
        noted += [owner for folder in folders for owner in _reviewed_in(folder)]
        grades = {folder: list(_graded_in(folder, noted)) for folder in folders}
        owners = [
            owner for folder, hashes in scanned.items() for owner in _listed_in(folder, hashes)
        ]
        owners += [owner for rows in grades.values() for owner in rows if owner.subject]
        # A photo that was once listed under the wrong subject belongs to whoever has it now.
        listed = {owner.sha256 for owner in owners}
        owners += [owner for owner in noted if owner.sha256 not in listed]
        own, cohort = _owned_by(subject, cohort, owners, results)

        hashes, photos = {owner.sha256 for owner in own} - {""}, {}
        in_splits = {}
        if cohort and all(folder.name != cohort for folder in scanned):
            in_splits[cohort] = {owner.photo for owner in own if owner.cohort}
        for folder, by_photo in scanned.items():
            # A name that has since been given to another photo is no longer theirs.
            gone = {o.photo for o in own if o.cohort == folder.name and o.photo not in by_photo}
            if theirs := gone | {photo for photo, sha256 in by_photo.items() if sha256 in hashes}:
                photos[folder] = theirs
                in_splits.setdefault(folder.name, set()).update(theirs)
                hashes.update(_crop_hashes(folder, theirs))
        others = {owner.sha256 for owner in owners} - hashes - {""}

        def may_be_theirs(row: Owner) -> bool:
            return row in own or row.sha256 in hashes or not row.subject

        doubtful = {folder: any(map(may_be_theirs, rows)) for folder, rows in grades.items()}
        names = {name: set(theirs) for name, theirs in in_splits.items()}
        for owner in owners:
            names.get(owner.cohort or "", set()).add(owner.photo)
        for folder, by_photo in scanned.items():
            names.get(folder.name, set()).update(by_photo)
        listed = {owner.photo for owner in own}
        return cls(subject, cohort, hashes, others, photos, listed, in_splits, names, doubtful)

    @property
    def marks(self) -> list[str]:
        ids = {subject_mark(self.subject), subject_mark(self.subject, self.cohort)}
        return [*ids, *map(photo_mark, self.hashes)]


def _owned_by(
    subject: str, cohort: str | None, owners: list[Owner], results: Path
) -> tuple[set[Owner], str | None]:
    """Return a subject's photos, and the one cohort that has them."""
    mark = subject_mark(subject)
    own = {o for o in owners if o.subject == mark and (not cohort or o.cohort in (None, cohort))}
    cohorts = sorted({owner.cohort for owner in own if owner.cohort})
    if not own or (cohort and not cohorts):
        place = f" in the cohort `{cohort}`" if cohort else ""
        raise UserError(f"{results}: no study here has a subject `{subject}`{place}.")
    if len(cohorts) > 1:
        raise UserError(
            f"The cohorts {some(cohorts)} each have a subject `{subject}`. Pick one with --cohort."
        )
    return own, next(iter(cohorts), None)


def _listed_in(folder: Path, hashes: dict[str, str]) -> Iterator[Owner]:
    """Yield a cohort's photos that have a subject, whether or not they were used."""
    if (folder / "splits.parquet").exists():  # so it had labels
        require_files(folder, ["labels.parquet", "intake.json"])
    subjects: dict[str, str | None] = {}
    if (intake := folder / "intake.json").exists():
        subjects |= read_record(intake, "intake")["left_out_subjects"]
    if (labels := folder / "labels.parquet").exists():
        subjects |= dict(read_frame(labels, "labels", ["photo", "subject"]).rows())
    for photo, subject in subjects.items():
        if subject:
            yield Owner(hashes.get(photo, ""), photo, folder.name, subject_mark(subject))


def _graded_in(folder: Path, noted: list[Owner]) -> Iterator[Owner]:
    """Yield a folder's graded photos, with the hashes that were noted at grading, for another file
    may have the name by now. The hash is empty if none was noted, and the subject if no table named
    one.
    """
    output = OutputFolder(folder)
    has_table = GRADES_FILE in output.files("grade") and (folder / GRADES_FILE).exists()
    if not has_table or GRADES_FILE in output.edited("grade"):
        yield Owner("", "", None, "")  # whatever else the folder holds could be anybody's
    if not has_table:
        return
    hashes: dict[Owner, list[str]] = {}
    for owner in noted:
        hashes.setdefault(owner._replace(sha256=""), []).append(owner.sha256)
    for row in read_sheet(folder / GRADES_FILE, ["image", "subject"]).rows:
        owner = Owner("", row["image"], None, row["subject"] and subject_mark(row["subject"]))
        yield from (owner._replace(sha256=sha256) for sha256 in hashes.get(owner, [""]))


def _reviewed_in(folder: Path) -> Iterator[Owner]:
    """Yield whose the reviewed photos are, which must be known even if the cache was deleted."""
    lines = Corrections(folder).lines
    owners = {(line.sha256, line.image, line.subject) for line in lines}
    if lines and (folder / GRADED_FILE).exists():  # they may have been read before a table came
        graded = GradedFolder.read(folder)
        photos = ((graded.photos[row.photo], row.subject) for row in graded.rows)
        owners |= {(photo.sha256, photo.grade.image, subject) for photo, subject in photos}
    return (Owner(h, image, None, subject_mark(subject)) for h, image, subject in owners if subject)


def _crop_hashes(folder: Path, photos: set[str]) -> list[str]:
    if not (intake := folder / "intake.json").exists():
        return []
    by_rater = read_record(intake, "intake")["crops"].values()
    return [crops[photo]["sha256"] for crops in by_rater for photo in photos & crops.keys()]


def models_trained_on(photos: Mapping[Path, set[str]]) -> tuple[list[Path], list[Path]]:
    """Find the models that learnt from some photos, and those of which it cannot be told. `photos`
    are by cohort folder."""
    learnt: set[Path] = set()
    untold: set[Path] = set()
    for folder, theirs in photos.items():
        study, splits = folder.parents[1], folder / "splits.parquet"
        if not splits.exists():  # it was lost, or another cohort's detector may have used the boxes
            untold.update(_models(study, "*", ["*"]))
            continue
        # A photo counts if its fold trained on it, or chose or calibrated something with it.
        seen = pl.col("photo").is_in(theirs) & (pl.col("split") != "test")
        if folds := read_frame(splits, "splits").filter(seen)["fold"].unique().to_list():
            learnt.update(_models(study, folder.name, folds))
        drawn = splits.stat().st_mtime
        untold.update(
            model for model in _models(study, folder.name, ["*"]) if _training_time(model) < drawn
        )
    return sorted(learnt), sorted(untold - learnt)


def _models(study: Path, cohort: str, folds: list[int] | list[str]) -> Iterator[Path]:
    kinds = "runs", f"detectors/{cohort}", "fold_bundles"
    for place in [*(f"{kind}/*/{fold}" for kind in kinds for fold in folds), "bundles/*"]:
        yield from study.glob(f"{place}/")


def _training_time(model: Path) -> float:
    """Date a model by its oldest file, since forgetting a subject rewrites some of them."""
    if (done := model / DONE_FILE).exists():  # a bundle keeps older files that are the user's
        return done.stat().st_mtime
    return min(path.stat().st_mtime for path in [model, *model.rglob("*")])


def plan_forgetting(
    withdrawal: Withdrawal, caches: list[Path], results: Path, splits: Path
) -> list[Step]:
    """Plan to remove a subject from the cache, the results and the splits. What tells whose a photo
    is goes last, so that after a stop the subject is found again."""
    noting = partial(add_withdrawal, splits, withdrawal.marks)
    steps = [Step(f"note the withdrawal in {splits / FILE}, so that no run takes them in", noting)]
    caches = [cache for cache in caches if any(cache.glob("v[0-9]*/"))]
    left = {path for cache in caches for path in cache.glob("v*/*/*/.partial-*")}
    left |= {*results.rglob(".partial-*"), *splits.glob(".partial-*.csv")}
    for folder in [*withdrawal.graded, *results.glob("*/")]:
        left.update(OutputFolder(folder).leftovers())
    steps += (delete_step(path, "a leftover, which may hold them") for path in sorted(left))
    for cache in caches:
        steps += _in_cache(cache, withdrawal)
    for folder, has_their_grades in withdrawal.graded.items():
        output = OutputFolder(folder)
        commands = set(output.commands()) - {"bundle", *([] if has_their_grades else ["grade"])}
        steps += _in_output(output, sorted(commands), withdrawal)
        steps += _in_corrections(folder, withdrawal)
        if has_their_grades and folder in results.glob("*/grades/*"):
            logs = folder.parents[1].glob(f"logs/grades/{folder.name}.log")
            steps += (delete_step(log, "it may name them") for log in logs)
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
    for recipe in list_recipe_folders(cache):
        if recipe.stage == "grades":  # a photo that was graded with no table may be anybody's
            yield from plan_removal(recipe, lambda sha256: sha256 not in withdrawal.others)
        else:
            yield from plan_removal(recipe, withdrawal.hashes.__contains__)


def _in_corrections(folder: Path, withdrawal: Withdrawal) -> Iterator[Step]:
    """Other subjects' corrections cannot be computed again, so they stay."""
    corrections = Corrections(folder)
    if rows := sum(line.sha256 in withdrawal.hashes for line in corrections.lines):
        yield drop_step(
            rows, "line", corrections.path, partial(corrections.drop, withdrawal.hashes)
        )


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
    everyone, parts = set().union(*by_cohort.values()), set(map(short_hash, withdrawal.hashes))
    yield from _in_output(OutputFolder(study), ["report"], withdrawal)
    for kind, result in RESULTS.items():
        for path, cohort in existing_results(study, kind):
            photos = everyone if cohort is None else by_cohort.get(cohort, set())
            if result.holds is Holds.MENTIONS and kind not in REPORT_RESULTS:
                yield delete_step(path, "it may name them, and the next run writes it again")
            elif result.holds is Holds.COPIES and drafted_hashes(path) & parts:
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
        yield drop_step(len(table) - len(kept), "row", path, rewrite)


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
    """Return a pattern that finds names in a sentence or a path, and not in a longer word."""
    return rf"(?<![\w.-])(?:{'|'.join(map(re.escape, names))})(?![\w-]|\.\w)"


def _in_arrays(path: Path, photos: set[str]) -> Iterator[Step]:
    store = Arrays(path, str(zarr.open_group(path, mode="r").attrs["format"]))
    kept, names = [p for p in store.rows if p not in photos], [a.name for a in path.glob("*/")]
    facts = {name: value for name, value in store.facts.items() if name != "photos"}
    rows = ({name: store.one(name, photo) for name in names} for photo in kept)
    if not kept:
        yield delete_step(path, "it holds only them")
    elif len(kept) < len(store.rows):
        rewrite = partial(write_arrays, path, facts["format"], kept, rows, **facts)
        yield drop_step(len(store.rows) - len(kept), "row", path, rewrite)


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
        yield drop_step(rows, "row", file, rewrite)
