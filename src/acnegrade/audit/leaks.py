"""Identical photos, and subjects on more than one side of a split."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from acnegrade.store.records import Record
from acnegrade.store.tables import read_labels, read_table


def find_leaks(photos_table: Path, labels_table: Path, splits_table: Path) -> Record:
    labels = read_labels(labels_table)
    hashes = {row["photo"]: row["sha256"] for row in read_table(photos_table, "photos")}
    folds: dict[int, dict[str, str]] = {}
    for row in read_table(splits_table, "splits"):
        folds.setdefault(row["fold"], {})[row["photo"]] = row["split"]

    identical = _groups((hashes[photo], photo) for photo in labels)
    subjects = _groups((row["subject"], photo) for photo, row in labels.items() if row["subject"])
    duplicates = [
        {
            "sha256": sha256,
            "photos": photos,
            "grades": [labels[photo]["grade"] for photo in photos],
            "counts": [labels[photo]["count"] for photo in photos],
            "conflict": _conflict([labels[photo] for photo in photos]),
            "crossings": _crossings(photos, folds),
        }
        for sha256, photos in identical.items()
    ]
    split_subjects = [
        {"subject": subject, "crossings": crossings}
        for subject, photos in subjects.items()
        if (crossings := _crossings(photos, folds))
    ]
    without_subject = sum(row["subject"] is None for row in labels.values())
    return {
        "duplicates": duplicates,
        "subjects": split_subjects,
        "without_subject": without_subject,
    }


def _groups(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """The photos of each key that has more than one."""
    groups: dict[str, list[str]] = {}
    for key, photo in pairs:
        groups.setdefault(key, []).append(photo)
    return {key: photos for key, photos in groups.items() if len(photos) > 1}


def _conflict(labels: Sequence[Record]) -> bool:
    return any(len({row[name] for row in labels} - {None}) > 1 for name in ("grade", "count"))


def _crossings(photos: Sequence[str], folds: Mapping[int, Mapping[str, str]]) -> list[Record]:
    """The folds that put these photos in different splits."""
    crossings = []
    for fold, splits in folds.items():
        sides = sorted({splits[photo] for photo in photos if photo in splits})
        if len(sides) > 1:
            crossings.append({"fold": fold, "splits": sides})
    return crossings
