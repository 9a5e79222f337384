"""Who and what is in each split, and which grades training never saw."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from acnegrade.evaluation.subgroups import Column, has_rare_level
from acnegrade.evaluation.units import Units
from acnegrade.store.records import Record
from acnegrade.store.tables import SplitRow

SPLITS = ("train", "validation", "test")
Part = tuple[int | None, str]  # a fold, and one of its splits


def characteristics(
    everyone: Units,
    tested: Collection[str],
    splits: Sequence[SplitRow],
    columns: Mapping[str, Column],
) -> list[Record]:
    """Of everyone, and of each fold's splits. Only the `tested` photos count as a test split."""
    labels, grades = everyone.labels, everyone.job.scale.grades
    persons = {photo: everyone.persons[photo] for photo in everyone.photos}
    parts = _parts(set(persons), set(tested), splits)
    shown = {
        name: set(_safe_parts(column, parts, set(tested), persons))
        for name, column in columns.items()
        if len(column.order) > 1
    }

    def described(part: Part, photos: set[str]) -> Record:
        counts = [count for photo in photos if (count := labels[photo]["count"]) is not None]
        graded = Counter(labels[photo]["grade"] for photo in photos)
        levels = {"Grade": {grade: graded[number] for number, grade in enumerate(grades)}}
        for name in (name for name in shown if part in shown[name]):
            found = Counter(columns[name].levels[photo] for photo in photos)
            levels.setdefault(name, {level: found[level] for level in columns[name].order})
        return {
            "fold": part[0],
            "split": part[1],
            "photos": len(photos),
            "subjects": len({persons[photo] for photo in photos}),
            "counted": len(counts),
            "count_quartiles": np.percentile(counts, [25, 50, 75]).tolist() if counts else [],
            "levels": levels,
        }

    return [described(part, photos) for part, photos in parts.items()]


def _parts(photos: set[str], tested: set[str], splits: Sequence[SplitRow]) -> dict[Part, set[str]]:
    parts: dict[Part, set[str]] = {(None, "all"): photos}
    for fold in sorted({row["fold"] for row in splits}):
        parts |= {(fold, split): set() for split in SPLITS}
    for row in splits:
        if row["split"] in SPLITS and (row["split"] != "test" or row["photo"] in tested):
            parts[row["fold"], row["split"]].add(row["photo"])
    return parts


def _safe_parts(
    column: Column, parts: Mapping[Part, set[str]], tested: set[str], persons: Mapping[str, str]
) -> Iterator[Part]:
    """The parts whose levels can be shown together, beside those of the subgroups.

    The parts that are shown cut each level into pieces, and any sum or difference of their numbers
    is made of whole pieces. So a part is shown only if it leaves no piece rare.
    """
    shown = [tested] if column.is_subgroup else []
    for part, photos in parts.items():
        sets = [*shown, photos]
        covered = {photo: persons[photo] for photo in set().union(*sets)}
        pieces = {p: (column.levels[p], *(p in members for members in sets)) for p in covered}
        if not has_rare_level(pieces, covered):
            shown.append(photos)
            yield part


def untaught(parts: Sequence[Record]) -> dict[str, list[int]]:
    """Each grade that some fold has no training photo of, with those folds."""
    folds: dict[str, list[int]] = {}
    for part in parts:
        for grade, photos in part["levels"]["Grade"].items():
            if part["split"] == "train" and not photos:
                folds.setdefault(grade, []).append(part["fold"])
    return folds
