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
from acnegrade.audit.confirmation import Landmarks, confirm
from acnegrade.cohorts.photos import Photo
from acnegrade.store.arrays import Arrays
from acnegrade.store.cache import Shelf
from acnegrade.store.records import Record
from acnegrade.store.segments import ArraySegments, RecordSegments
from acnegrade.threads import ahead

ALL_PAIRS_UP_TO = 30  # more copies of one file are each paired with the first alone

Member = tuple[str, Photo]  # with its cohort


def find_duplicates(
    cohorts: Mapping[str, Sequence[Photo]],
    sketches: Mapping[str, Path],
    neighbours: int,
    cache: Path,
    threads: int,
) -> list[Record]:
    """Rows of the duplicates table. With no sketches, only identical files are found."""
    copies: dict[str, list[Member]] = {}
    for cohort, photos in cohorts.items():
        for photo in photos:
            copies.setdefault(photo.sha256, []).append((cohort, photo))
    rows = [
        _row(pair, {"kind": "exact"})
        for members in copies.values()
        for pair in (
            combinations(members, 2)
            if len(members) <= ALL_PAIRS_UP_TO
            else product(members[:1], members[1:])
        )
    ]
    if sketches:
        vectors: dict[str, NDArray[np.float16]] = {}
        for cohort, photos in cohorts.items():
            stored = Arrays(sketches[cohort], "sketches").many(
                "embedding", [p.photo for p in photos]
            )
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
                rows += [_row(pair, verdict) for pair in pairs]
    return sorted(rows, key=lambda row: list(row.values())[:4])


def _confirmed(pairs: Sequence[Sequence[Photo]], cache: Path, threads: int) -> Iterator[Record]:
    def compute(missing: list[Sequence[Photo]]) -> Iterator[Record]:
        photos = {photo.sha256: photo for pair in missing for photo in pair}
        with _landmarks(photos, cache, threads) as landmarks_of:
            yield from ahead(lambda pair: confirm(*map(landmarks_of, pair)), missing, threads)

    keys = [first.sha256 + second.sha256 for first, second in pairs]
    verdicts = Shelf(cache, "duplicates", None, RecordSegments(), unit="pairs")
    verdicts.fill(dict(zip(keys, pairs, strict=True)), compute)
    return verdicts.read(keys)


@contextmanager
def _landmarks(
    photos: Mapping[str, Photo], cache: Path, threads: int
) -> Iterator[Callable[[Photo], Landmarks]]:
    """Pairs ask for photos in any order, and the cache reads whole segments. So the landmarks are
    laid out in a scratch file, which keeps the time linear and the memory flat."""
    shelf = Shelf(cache, "landmarks", None, ArraySegments())
    shelf.fill(photos, lambda new: ahead(lambda p: Landmarks.of(p.pixels()).packed(), new, threads))
    keys, reading = shelf.in_stored_order(photos), Lock()
    with TemporaryFile(dir=cache) as scratch:
        places = {
            key: (scratch.tell(), scratch.write(packed.tobytes()))
            for key, packed in zip(keys, shelf.read(keys), strict=True)
        }

        def landmarks_of(photo: Photo) -> Landmarks:
            start, size = places[photo.sha256]
            with reading:
                scratch.seek(start)
                return Landmarks.unpacked(np.frombuffer(scratch.read(size), np.uint8))

        yield landmarks_of


def _row(pair: Sequence[Member], verdict: Record) -> Record:
    names = sorted((cohort, photo.photo) for cohort, photo in pair)
    columns = "first_cohort", "first", "second_cohort", "second"
    return dict(zip(columns, (*names[0], *names[1]), strict=True)) | verdict
