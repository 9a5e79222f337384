"""Who and what is in each split, and which grades training never saw."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from acnegrade.evaluation.subgroups import UNKNOWN, levels_by_column
from acnegrade.evaluation.units import Units
from acnegrade.store.records import Record
from acnegrade.store.tables import SplitRow

SPLITS = ("train", "validation", "test")


def characteristics(
    tested: Units, splits: Sequence[SplitRow], angles: Mapping[str, float | None]
) -> list[Record]:
    """Of all graded photos, and of each fold's splits. Without splits, of the tested ones alone."""
    labels, job = tested.labels, tested.job.model_copy(update={"unit": "photo", "subgroups": None})
    each = replace(tested, job=job, members=[[p] for p in (labels if splits else tested.photos)])
    grades = [job.scale.grades[grade] for grade in each.truth]
    columns = {"Grade": (grades, list(job.scale.grades))}
    columns |= {n: its for n, its in levels_by_column(each, angles).items() if n not in columns}
    counts = np.array([labels[photo]["count"] for photo in each.photos], float)

    def described(photos: set[str]) -> Record:
        inside = np.array([photo in photos for photo in each.photos])
        counted = counts[inside & np.isfinite(counts)]
        quartiles = np.percentile(counted, [25, 50, 75]).tolist() if len(counted) else []
        return {
            "photos": int(inside.sum()),
            "subjects": len(set(compress(each.subjects, inside))),
            "counted": len(counted),
            "count_quartiles": quartiles,
            "levels": {name: _tally(*levels, inside) for name, levels in columns.items()},
        }

    parts: dict[tuple[int | None, str], set[str]] = {(None, "all"): set(each.photos)}
    for fold in sorted({row["fold"] for row in splits}):
        for split in SPLITS:
            rows = (row for row in splits if (row["fold"], row["split"]) == (fold, split))
            parts[fold, split] = {row["photo"] for row in rows}
    return [{"fold": f, "split": split, **described(its)} for (f, split), its in parts.items()]


def _tally(levels: list[str], order: list[str], inside: Iterable[bool]) -> dict[str, int]:
    """Every part gets the same levels."""
    found = Counter(compress(levels, inside))
    return {level: found[level] for level in order + [UNKNOWN] * (UNKNOWN in levels)}


def untaught(parts: Sequence[Record]) -> dict[str, list[int]]:
    """Each grade that some fold has no training photo of, with those folds."""
    folds: dict[str, list[int]] = {}
    for part in parts:
        for grade, photos in part["levels"]["Grade"].items():
            if part["split"] == "train" and not photos:
                folds.setdefault(grade, []).append(part["fold"])
    return folds
