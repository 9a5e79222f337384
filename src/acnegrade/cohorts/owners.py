"""Whose each photo was when a table listed it.

The cache keeps this beside the photos' values. So when a subject withdraws, those of their photos
that have since been replaced or removed are found too.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from acnegrade.cohorts.withdrawn import subject_mark
from acnegrade.store.cache import CacheBucket, RecordSegments, photo_key

OWNERS_STAGE = "owners"


class Owner(NamedTuple):
    sha256: str
    photo: str
    cohort: str | None  # None for a photo that was only graded
    subject: str  # its mark


def note_owners(
    cache: Path | None, cohort: str | None, photos: Iterable[tuple[str, str, str | None]]
) -> None:
    """Note whose some photos are. Each is a hash, a name and its subject, if that is known."""
    if cache is None:
        return
    owners = (
        Owner(h, name, cohort, subject_mark(subject)) for h, name, subject in photos if subject
    )
    items = {photo_key(*owner): owner._asdict() for owner in owners}
    CacheBucket(cache, OWNERS_STAGE, None, RecordSegments()).fill(items, iter)
