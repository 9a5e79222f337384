"""The splits stage: each photo's side in each fold, as given or as drawn."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from acnegrade.cohorts.folds import Place, draw_folds
from acnegrade.cohorts.groups import Link, groups_of, links_of
from acnegrade.cohorts.splits_file import add_places, read_places
from acnegrade.config.jobs import SplitsJob
from acnegrade.errors import UserError, raise_all, some
from acnegrade.files import seed_from
from acnegrade.sheets.text import plain
from acnegrade.store.records import Record, read_registration
from acnegrade.store.tables import read_labels, read_table, write_table

SPLITS = ("train", "validation", "test")

Folds = dict[int, dict[str, str]]  # each fold's split of each photo


def make_splits(
    job: SplitsJob,
    photos_table: Path,
    labels_table: Path,
    duplicates: Path,
    registration: Path | None,
    out: Path,
) -> None:
    labels = read_labels(labels_table)
    if registration is not None:
        common = set(read_registration(registration)["common"])
        labels = {photo: row for photo, row in labels.items() if photo in common}
    if not labels:
        raise UserError(
            f"The cohort `{job.cohort}` has no subject whose every crop was registered."
        )
    links = links_of(job.cohort, labels, read_table(duplicates, "duplicates"))
    groups = groups_of(labels, links)
    if job.file is None:
        hashes = {row["photo"]: row["sha256"] for row in read_table(photos_table, "photos")}
        folds = {fold: _given(job, fold, labels, hashes) for fold in job.folds}
    else:
        folds = _drawn(job, job.file, labels, groups, links)
    write_table(out, "splits", _rows(folds, groups))


def _rows(folds: Folds, groups: Sequence[Sequence[str]]) -> Iterator[Record]:
    for fold, splits in folds.items():
        for group in groups:
            sides = {photo: splits[photo] for photo in group if photo in splits}
            seen = any(split != "test" for split in sides.values())
            for photo, split in sides.items():
                place = {"photo": photo, "fold": fold, "split": split, "group": group[0]}
                yield {**place, "leaked": seen and split == "test"}


def _given(
    job: SplitsJob, fold: int, labels: Mapping[str, Record], hashes: Mapping[str, str]
) -> dict[str, str]:
    """Where no validation part is given, each unit draws its own lot for one. So adding photos
    moves none, and no label has a say."""
    splits = {
        photo: given["split"]
        for photo, row in labels.items()
        for given in row["splits"]
        if given["fold"] == fold
    }
    if "validation" not in splits.values():
        first_name: dict[str, str] = {}
        for photo in [photo for photo, split in splits.items() if split == "train"]:
            name = labels[photo]["subject"] or first_name.setdefault(hashes[photo], photo)
            unit = hashes[photo] if job.by_content else plain(name)
            if seed_from(job.seed, "validation", unit) < job.validation_share * 2**64:
                splits[photo] = "validation"
    if empty := _empty(splits):
        remedy = "Name some in the `split` column, or set the cohort's `splits: drawn`"
        if empty == "validation":
            remedy += ", or raise its `validation_share`"
        raise UserError(
            f"The cohort `{job.cohort}` has no {empty} photos in fold {fold}. {remedy}."
        )
    return splits


def _drawn(
    job: SplitsJob,
    file: Path,
    labels: Mapping[str, Record],
    groups: Sequence[Sequence[str]],
    links: Sequence[Link],
) -> Folds:
    if any(row["splits"] for row in labels.values()):
        raise UserError(
            f"The cohort `{job.cohort}` names its own splits. Set its `splits: given` to use them, "
            "or `splits: drawn` for cross-validation."
        )
    placed, strays = read_places(file, list(labels), job.fold_count)
    raise_all([_torn(file, g, placed, links) for g in groups if len(_places(g, placed)) > 1])
    grades = {photo: row["grade"] for photo, row in labels.items()}
    places = draw_folds(groups, grades, placed, job.fold_count, job.validation_share, job.seed)
    folds = {f: {photo: place.split_in(f) for photo, place in places.items()} for f in job.folds}
    for fold, splits in folds.items():
        if empty := _empty(splits):
            raise UserError(
                f"{file}: leaves fold {fold} with no {empty} photos. Edit it, or delete it to draw "
                "again."
                if placed
                else f"The cohort `{job.cohort}` has too few independent subjects, {len(groups)}, "
                f"for {job.fold_count} folds. Lower its `fold_count`, or give a `split` column."
            )
    if new := {photo: place for photo, place in places.items() if photo not in placed}:
        add_places(file, new)
    if placed:
        print(f"{file}: kept the places of {len(placed)} photos, and added {len(new)}.")
    if strays:
        print(f"{file}: lists photos that are not in the cohort: {some(strays)}.")
    return folds


def _empty(splits: Mapping[str, str]) -> str:
    return " and no ".join(split for split in SPLITS if split not in splits.values())


def _places(group: Sequence[str], placed: Mapping[str, Place]) -> dict[Place, str]:
    return {placed[photo]: photo for photo in reversed(group) if photo in placed}


def _torn(
    file: Path, group: Sequence[str], placed: Mapping[str, Place], links: Sequence[Link]
) -> str:
    sides = " and ".join(
        f"{photo} in fold {place.test_fold}{' (validation)' * place.validation}"
        for place, photo in sorted(_places(group, placed).items())
    )
    ties = (
        str(link)
        for link in links
        if link.first in group and placed.get(link.first, 0) != placed.get(link.second, 1)
    )
    new = [photo for photo in group if photo not in placed]
    cause = f"they are linked by {some(new)}, which is new" if new else "they belong together"
    return (
        f"{file}: has {sides}, but {cause}: {some(list(ties), most=6)}. "
        "Give them one place in that file, or leave a linking photo out of the cohort."
    )
