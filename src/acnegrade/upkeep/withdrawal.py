"""A subject who withdrew: their photos in each study and in each folder of grades."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from acnegrade.cohorts.owners import Owner, read_owners
from acnegrade.cohorts.withdrawn import photo_mark, subject_mark
from acnegrade.errors import UserError, some
from acnegrade.grading.outputs import GRADES_FILE
from acnegrade.sheets.sheet import read_sheet
from acnegrade.store.output_folder import HIDDEN, OutputFolder
from acnegrade.store.records import read_record
from acnegrade.store.tables import read_frame
from acnegrade.upkeep.studies import require, scanned_cohorts


@dataclass(frozen=True)
class Withdrawal:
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
        """`graded` are further folders of grades, beside those of the studies."""
        for folder in graded:
            has_work = any((folder / name).exists() for name in (HIDDEN, "cache", ".lock"))
            if not (has_work or OutputFolder(folder).commands()):
                raise UserError(f"{folder}: holds no grades. Name the --out of `acnegrade grade`.")
        scanned = scanned_cohorts(results)
        noted = [owner for cache in caches for owner in read_owners(cache)]
        folders = [*sorted(results.glob("*/grades/[!.]*/")), *graded]
        for folder in [*results.glob("*/"), *results.glob("*/drafts/*/"), *folders]:
            OutputFolder(folder).recover()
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
    """Their photos, and the one cohort that has them."""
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
    """A cohort's photos that have a subject, whether or not they were used."""
    if (folder / "splits.parquet").exists():  # so it had labels
        require(folder, ["labels.parquet", "intake.json"])
    subjects: dict[str, str | None] = {}
    if (intake := folder / "intake.json").exists():
        subjects |= read_record(intake, "intake")["left_out_subjects"]
    if (labels := folder / "labels.parquet").exists():
        subjects |= dict(read_frame(labels, "labels", ["photo", "subject"]).rows())
    for photo, subject in subjects.items():
        if subject:
            yield Owner(hashes.get(photo, ""), photo, folder.name, subject_mark(subject))


def _graded_in(folder: Path, noted: list[Owner]) -> Iterator[Owner]:
    """With the hashes that were noted at grading, for another file may have the name by now.

    The hash is empty if none was noted, and the subject if no table named one.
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


def _crop_hashes(folder: Path, photos: set[str]) -> list[str]:
    if not (intake := folder / "intake.json").exists():
        return []
    by_rater = read_record(intake, "intake")["crops"].values()
    return [crops[photo]["sha256"] for crops in by_rater for photo in photos & crops.keys()]
