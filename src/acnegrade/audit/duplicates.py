"""The duplicates stage: identical files, altered copies and other shots of one face."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations, product
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from acnegrade.audit.candidates import nearest_pairs
from acnegrade.audit.confirmation import MatchablePhoto, confirm
from acnegrade.audit.export import export_duplicates
from acnegrade.cohorts.groups import pair_ends
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.config.jobs import DuplicatesJob
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays
from acnegrade.store.cache import CacheBucket
from acnegrade.store.records import Record
from acnegrade.store.segments import ArraySegments, RecordSegments
from acnegrade.store.tables import Duplicate, write_table
from acnegrade.threads import prefetch

ALL_PAIRS_UP_TO = 30  # more copies of one file are each paired with the first alone

Member = tuple[str, Photo]  # with its cohort


def search_cohorts(
    job: DuplicatesJob,
    runtime: Runtime,
    photos: Sequence[Path],
    out: Path,
    sketches: Sequence[Path] = (),
) -> None:
    """`sketches` are the stores of the thumbnails' embeddings, one for each cohort."""
    cohorts = dict(zip(job.cohorts, map(read_photos, photos), strict=True))
    embeddings = dict(zip(job.cohorts, sketches, strict=False))
    pairs = find_duplicates(cohorts, embeddings, job.neighbours, runtime.cache, runtime.threads)
    export_duplicates(pairs, out.parent)
    write_table(out, "duplicates", pairs)


def find_duplicates(
    cohorts: Mapping[str, Sequence[Photo]],
    embeddings: Mapping[str, Path],
    neighbours: int,
    cache: Path,
    threads: int,
) -> list[Duplicate]:
    """Without the stores of the thumbnails' `embeddings`, only identical files are found."""
    copies: dict[str, list[Member]] = {}
    for cohort, photos in cohorts.items():
        for photo in photos:
            copies.setdefault(photo.sha256, []).append((cohort, photo))
    rows = [
        _duplicate(pair, "exact")
        for members in copies.values()
        for pair in (
            combinations(members, 2)
            if len(members) <= ALL_PAIRS_UP_TO
            else product(members[:1], members[1:])
        )
    ]
    if embeddings:
        vectors: dict[str, NDArray[np.float16]] = {}
        for cohort, photos in cohorts.items():
            store = Arrays(embeddings[cohort], "sketches")
            stored = store.many("embedding", [photo.photo for photo in photos])
            vectors.update(zip((photo.sha256 for photo in photos), stored, strict=True))
        distinct = [members[0][1] for members in copies.values()]
        with threadpool_limits(1):  # threads take whole pairs, and must not change any result
            nearest = nearest_pairs(np.stack([vectors[p.sha256] for p in distinct]), neighbours)
            candidates = [
                sorted((distinct[a], distinct[b]), key=lambda p: p.sha256) for a, b in nearest
            ]
            verdicts = _confirmed(candidates, cache, threads)
        for (first, second), verdict in zip(candidates, verdicts, strict=True):
            if verdict["kind"]:
                pairs = product(*(copies[p.sha256][:ALL_PAIRS_UP_TO] for p in (first, second)))
                rows += [_duplicate(pair, **verdict) for pair in pairs]
    return sorted(rows, key=pair_ends)


def _confirmed(pairs: Sequence[Sequence[Photo]], cache: Path, threads: int) -> Iterator[Record]:
    def compute(missing: list[Sequence[Photo]]) -> Iterator[Record]:
        photos = {photo.key: photo for pair in missing for photo in pair}
        with _matchable_photos(photos, cache, threads) as matchable:
            yield from prefetch(lambda pair: confirm(*map(matchable, pair)), missing, threads)

    keys = [first.key + second.key for first, second in pairs]
    verdicts = CacheBucket(cache, "duplicates", None, RecordSegments(), unit="pairs")
    verdicts.fill(dict(zip(keys, pairs, strict=True)), compute)
    return verdicts.read(keys)


@contextmanager
def _matchable_photos(
    photos: Mapping[str, Photo], cache: Path, threads: int
) -> Iterator[Callable[[Photo], MatchablePhoto]]:
    """Pairs ask for photos in any order, and the cache reads whole segments. So all that
    matching needs is laid out in a scratch file, which keeps the time linear and memory flat."""
    shelf = CacheBucket(cache, "landmarks", None, ArraySegments())
    shelf.fill(photos, lambda new: prefetch(_packed, new, threads))
    keys, reading = shelf.in_stored_order(photos), Lock()
    with TemporaryFile(dir=cache) as scratch:
        places = {
            key: (scratch.tell(), scratch.write(packed.tobytes()))
            for key, packed in zip(keys, shelf.read(keys), strict=True)
        }

        def matchable(photo: Photo) -> MatchablePhoto:
            start, size = places[photo.key]
            with reading:
                scratch.seek(start)
                return MatchablePhoto.unpacked(np.frombuffer(scratch.read(size), np.uint8))

        yield matchable


def _packed(photo: Photo) -> NDArray[np.uint8]:
    return MatchablePhoto.from_pixels(photo.pixels()).packed()


def _duplicate(
    pair: Sequence[Member], kind: str, inliers: int | None = None, agreement: float | None = None
) -> Duplicate:
    (first_cohort, first), (second_cohort, second) = sorted((c, p.photo) for c, p in pair)
    return Duplicate(
        first_cohort=first_cohort,
        first=first,
        second_cohort=second_cohort,
        second=second,
        kind=kind,
        inliers=inliers,
        agreement=agreement,
    )
