"""The splits stage: each photo's side in each fold, and the file in which users may edit them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path, PureWindowsPath

from acnegrade.cohorts.folds import FoldAssignment, draw_folds
from acnegrade.cohorts.groups import Link, connected_groups, find_links
from acnegrade.cohorts.names import PhotoNames
from acnegrade.cohorts.splits_edits import note_written
from acnegrade.cohorts.training_labels import hold_back_labels
from acnegrade.errors import UserError, raise_all, some
from acnegrade.files import seed_from
from acnegrade.jobs import SplitsJob
from acnegrade.schema import UNGRADED
from acnegrade.store.records import read_registration
from acnegrade.store.sheet import read_sheet
from acnegrade.store.tables import (
    Label,
    SplitRow,
    read_boxes,
    read_duplicates,
    read_frame,
    read_labels,
    write_table,
)
from acnegrade.text import (
    encoding_hint,
    identifier,
    is_failure,
    is_given,
    normalise_name,
    plain,
    whole_number,
    write_csv,
)

HEADER = ("image", "test_fold", "validation")
ANSWERS = {
    **dict.fromkeys(["yes", "y", "true", "1", "x"], True),
    **dict.fromkeys(["no", "n", "false", "0"], False),
}

SPLITS = ("train", "validation", "test")

Folds = dict[int, dict[str, str]]  # each fold's split of each photo


def read_splits_file(
    path: Path, photos: list[str], fold_count: int
) -> tuple[dict[str, FoldAssignment], list[str]]:
    """The places of those photos that the file lists, and the names in it that match no photo."""
    if not path.exists():
        return {}, []
    sheet, names = read_sheet(path, HEADER), PhotoNames(photos)
    for column in HEADER:
        sheet.require(column)
    places, strays, problems = {}, {}, []
    for row in sheet.rows:
        photo = names.find(identifier(row["image"]), row.where)
        fold, validation = whole_number(row["test_fold"]), _yes_or_no(row["validation"])
        if row.overflows:
            problems.append(f"{row.where}: has more cells than the header. Quote its text.")
        elif fold is None or fold >= fold_count:
            problems.append(f"{row.where}: `test_fold` runs from 0 to {fold_count - 1}.")
        elif validation is None:
            problems.append(f"{row.where}: `validation` is yes or no.")
        elif photo in places:
            problems.append(f"{row.where}: {photo} is listed twice.")
        elif photo is None:
            strays[row["image"]] = FoldAssignment(fold, validation)
        else:
            places[photo] = FoldAssignment(fold, validation)
    raise_all(problems)
    # A photo that moved to another grade's folder keeps its place.
    new = _by_file_name(photo for photo in photos if photo not in places)
    for name, old in _by_file_name(strays).items():
        if len(old) == len(new.get(name, [])) == 1:
            places[new[name][0]] = strays.pop(old[0])
    return places, list(strays)


def _yes_or_no(text: str) -> bool | None:
    """An empty cell means no, but a formula that failed means nothing."""
    return ANSWERS.get(plain(identifier(text))) if is_given(text) or is_failure(text) else False


def _by_file_name(photos: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for photo in photos:
        found.setdefault(plain(PureWindowsPath(photo).name), []).append(photo)
    return found


def extend_splits_file(path: Path, new: Mapping[str, FoldAssignment]) -> None:
    """Rows and columns that are there stay, also those of photos which have left the cohort."""
    sheet = read_sheet(path, HEADER) if path.exists() else None
    header = list(sheet.columns.values() if sheet else HEADER)
    rows: list[list[object]] = [[row[n] for n in header] for row in (sheet.rows if sheet else ())]
    for photo, place in sorted(new.items()):
        values = photo, place.test_fold, "yes" if place.validation else "no"
        cells = dict(zip(map(normalise_name, HEADER), values, strict=True))
        rows.append([cells.get(normalise_name(name)) for name in header])
    write_csv(path, header, rows)


def make_splits(
    job: SplitsJob,
    photos: Path,
    labels: Path,
    duplicates: Path,
    out: Path,
    registration: Path | None = None,
    boxes: Path | None = None,
) -> None:
    """With a `registration`, only the subjects whose every crop was registered are split. The
    `boxes` come where the job holds some labels back."""
    known = read_labels(labels, ungraded=True)
    if registration:
        known = {photo: known[photo] for photo in read_registration(registration)["common"]}
    used = {photo: row for photo, row in known.items() if row["grade"] is not None}
    if not used:
        raise UserError(
            f"The cohort `{job.cohort}` has no subject whose every crop was registered."
        )
    links = find_links(job.cohort, known, read_duplicates(duplicates))
    groups = connected_groups(known, links)
    if job.file:
        graded = [kept for group in groups if (kept := [p for p in group if p in used])]
        folds = _drawn_splits(job, job.file, used, graded, links)
    else:
        hashes = dict(read_frame(photos, "photos", ["photo", "sha256"]).iter_rows())
        folds = {fold: _given_splits(job, fold, used, hashes) for fold in job.folds}
    by_fold = [list(_split_rows(fold, splits, groups, known)) for fold, splits in folds.items()]
    if boxes:
        boxed = read_boxes(boxes)
        by_fold = [
            hold_back_labels(rows, job.learn_from, known, boxed, job.split_seed) for rows in by_fold
        ]
    write_table(out, "splits", chain(*by_fold))
    if job.file:
        note_written(job.file, out, str(job.edit_token))


def _split_rows(
    fold: int,
    splits: Mapping[str, str],
    groups: Sequence[Sequence[str]],
    labels: Mapping[str, Label],
) -> Iterator[SplitRow]:
    for group in groups:
        sides = {photo: splits[photo] for photo in group if photo in splits}
        given = (
            given["split"] for p in group for given in labels[p]["splits"] if given["fold"] == fold
        )
        if {*sides.values(), *given} <= {"train"}:
            sides |= {photo: UNGRADED for photo in group if labels[photo]["grade"] is None}
        seen = any(split != "test" for split in sides.values())
        for photo, split in sides.items():
            leaked = seen and split == "test"
            yield SplitRow(photo=photo, fold=fold, split=split, group=group[0], leaked=leaked)


def _given_splits(
    job: SplitsJob, fold: int, labels: Mapping[str, Label], hashes: Mapping[str, str]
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
            subject = labels[photo]["subject"]
            name = subject or first_name.setdefault(hashes[photo], photo)
            unit = hashes[photo] if job.by_content and not subject else plain(name)
            if seed_from(job.split_seed, "validation", unit) < job.validation_share * 2**64:
                splits[photo] = "validation"
    if empty := _empty_splits(splits):
        remedy = "Name some in the `split` column, or set the cohort's `splits: drawn`"
        if empty == "validation":
            remedy += ", or raise its `validation_share`"
        raise UserError(
            f"The cohort `{job.cohort}` has no {empty} photos in fold {fold}. {remedy}."
        )
    return splits


def _drawn_splits(
    job: SplitsJob,
    file: Path,
    labels: Mapping[str, Label],
    groups: Sequence[Sequence[str]],
    links: Sequence[Link],
) -> Folds:
    if any(row["splits"] for row in labels.values()):
        raise UserError(
            f"The cohort `{job.cohort}` names its own splits. Set its `splits: given` to use them, "
            "or `splits: drawn` for cross-validation."
        )
    placed, strays = read_splits_file(file, list(labels), job.fold_count)
    raise_all(
        [
            _split_group_problem(file, g, placed, links)
            for g in groups
            if len(_distinct_assignments(g, placed)) > 1
        ]
    )
    grades = {photo: row["grade"] for photo, row in labels.items()}
    places = draw_folds(
        groups, grades, placed, job.fold_count, job.validation_share, job.split_seed
    )
    folds = {f: {photo: place.split_in(f) for photo, place in places.items()} for f in job.folds}
    for fold, splits in folds.items():
        if empty := _empty_splits(splits):
            raise UserError(
                f"{file}: leaves fold {fold} with no {empty} photos. Edit it, or delete it to draw "
                "again."
                if placed
                else f"The cohort `{job.cohort}` has too few independent subjects, {len(groups)}, "
                f"for {job.fold_count} folds. Lower its `fold_count`, or give a `split` column."
            )
    if new := {photo: place for photo, place in places.items() if photo not in placed}:
        extend_splits_file(file, new)
    if placed:
        print(f"{file}: kept the places of {len(placed)} photos, and added {len(new)}.")
    if strays:
        hint = encoding_hint(*strays)
        print(f"{file}: lists photos that are not in the cohort: {some(strays)}.{hint}")
    return folds


def _empty_splits(splits: Mapping[str, str]) -> str:
    return " and no ".join(split for split in SPLITS if split not in splits.values())


def _distinct_assignments(
    group: Sequence[str], placed: Mapping[str, FoldAssignment]
) -> dict[FoldAssignment, str]:
    return {placed[photo]: photo for photo in reversed(group) if photo in placed}


def _split_group_problem(
    file: Path, group: Sequence[str], placed: Mapping[str, FoldAssignment], links: Sequence[Link]
) -> str:
    sides = " and ".join(
        f"{photo} in fold {place.test_fold}{' (validation)' if place.validation else ''}"
        for place, photo in sorted(_distinct_assignments(group, placed).items())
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
        "Give them one place in that file, or leave a linking photo out of the cohort. Deleting "
        "the file draws all folds again."
    )
