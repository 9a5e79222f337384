"""Assigning photos to folds. A group of photos, such as a subject's, always stays whole."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from acnegrade.files import seed_from

SEEN_BY_ALL = -1  # the inner fold of a photo that is in none


class FoldAssignment(NamedTuple):
    test_fold: int
    validation: bool  # in the other folds; otherwise it is trained on there

    def split_in(self, fold: int) -> str:
        return "test" if fold == self.test_fold else "validation" if self.validation else "train"


def draw_folds(
    groups: Sequence[Sequence[str]],
    grades: Mapping[str, int],
    placed: Mapping[str, FoldAssignment],
    fold_count: int,
    validation_share: float,
    seed: int,
) -> dict[str, FoldAssignment]:
    """Draw the test folds, stratified by grade. Unlike StratifiedGroupKFold, this moves no photo
    that is `placed` already: its group follows it, and the other groups even out the grades."""
    totals = np.bincount(list(grades.values()))
    tested = np.zeros((fold_count, len(totals)))
    validated = np.zeros_like(tested)
    places: dict[str, FoldAssignment] = {}

    def known(group: Sequence[str]) -> FoldAssignment | None:
        return next((placed[photo] for photo in group if photo in placed), None)

    # Large groups go first, while small ones are left to fill the gaps.
    for group in sorted(groups, key=lambda g: (not known(g), -len(g), seed_from(seed, g[0]))):
        counts = np.bincount([grades[photo] for photo in group], minlength=len(totals))
        if (place := known(group)) is None:
            crowding = (tested / totals.clip(min=1)) @ counts
            fold = int(np.lexsort((tested.sum(axis=1), crowding))[0])
            owed = validation_share * (tested.sum(axis=0) + counts) - validated.sum(axis=0)
            # Each fold validates on the other folds' photos, so these must be spread over folds.
            has_turn = validated[fold].sum() <= validated.sum(axis=1).mean()
            is_due = owed @ counts >= counts @ counts / 2
            needed = tested[fold].any() and np.count_nonzero(validated.any(axis=1)) < 2
            place = FoldAssignment(fold, bool(has_turn and (is_due or needed)))
        tested[place.test_fold] += counts
        validated[place.test_fold] += counts * place.validation
        places |= dict.fromkeys(group, place)
    return places


def assign_inner_folds(
    groups: Mapping[str, str], photos: Iterable[str], count: int, lot: Callable[[list[str]], Any]
) -> dict[str, int]:
    """Give each photo a fold for cross-fitting. Groups go to the folds in turn, in the order of
    `lot`, so those that sort alike are spread over all folds. A `count` of 1 assigns none."""
    if count == 1:
        return {}
    members: dict[str, list[str]] = {}
    for photo in photos:
        members.setdefault(groups[photo], []).append(photo)
    dealt = enumerate(sorted(members.values(), key=lot))
    return {photo: turn % count for turn, group in dealt for photo in group}
