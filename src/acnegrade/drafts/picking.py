"""Which photos to box next: by lot, spread over subjects and grades."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from acnegrade.files import seed_from
from acnegrade.store.tables import Label, SplitRow


class Candidate(NamedTuple):
    photo: str
    group: str  # a subject's photos and their duplicates share it
    grade: int | None


def pick(
    rows: Sequence[SplitRow],
    labels: Mapping[str, Label],
    taken: Container[str],
    most: int,
    seed: int,
) -> list[str]:
    """Of the photos that some fold learns from. Each fold's test photos draw their share among
    themselves, so that their grades have no say in which boxes that fold learns from."""
    tested_in: dict[str, list[int]] = {}
    for row in rows:
        if row["split"] == "test":
            tested_in.setdefault(row["photo"], []).append(row["fold"])
    parts: dict[tuple[int, ...], list[Candidate]] = {}
    for photo, group in {r["photo"]: r["group"] for r in rows if r["split"] != "test"}.items():
        candidate = Candidate(photo, group, labels[photo]["grade"])
        parts.setdefault(tuple(tested_in.get(photo, ())), []).append(candidate)
    turns = sorted(
        ((turn + 0.5) / len(part), folds, photo)
        for folds, part in parts.items()
        for turn, photo in enumerate(spread(part, taken, most, seed))
    )
    return [photo for *_, photo in turns[:most]]


def spread(photos: Sequence[Candidate], taken: Container[str], most: int, seed: int) -> list[str]:
    """Each next photo is of a group that has had the fewest turns, and then of such a grade.
    Those that are `taken` have had their turn."""
    photos = sorted(photos, key=lambda candidate: seed_from(seed, candidate.photo))
    groups = np.unique([candidate.group for candidate in photos], return_inverse=True)[1]
    grades = np.unique([str(candidate.grade) for candidate in photos], return_inverse=True)[1]
    free = np.array([candidate.photo not in taken for candidate in photos], bool)
    picked = []
    for _ in range(min(most, free.sum())):
        by_group, by_grade = (np.bincount(kinds, ~free)[kinds] for kinds in (groups, grades))
        turns = np.where(free, by_group * len(photos) + by_grade, np.inf)
        free[index := turns.argmin()] = False
        picked.append(photos[index].photo)
    return picked
