"""Inner folds for cross-fitting. A group of photos, such as a subject's, always stays whole."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

SEEN_BY_ALL = -1  # the inner fold of a photo that is in none


def assign_folds(
    groups: Mapping[str, str], photos: Iterable[str], count: int, lot: Callable[[list[str]], Any]
) -> dict[str, int]:
    """Each photo's inner fold. Groups are dealt out in turn, in the order of their lots, so those
    whose lots are alike are spread over all folds. A `count` of 1 means no cross-fitting."""
    if count == 1:
        return {}
    members: dict[str, list[str]] = {}
    for photo in photos:
        members.setdefault(groups[photo], []).append(photo)
    dealt = enumerate(sorted(members.values(), key=lot))
    return {photo: turn % count for turn, group in dealt for photo in group}
