"""The duplicates stage: identical files, altered copies and other shots of one face."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, combinations, product
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from acnegrade.cohorts.groups import Link, connected_groups, pair_ends
from acnegrade.cohorts.homography import (
    GreyImage,
    Keypoints,
    LocalTransform,
    detail_correlation,
    find_keypoints,
    fit_homography,
    folds_over,
    resize_matrix,
    to_grey,
    warp_points,
)
from acnegrade.cohorts.photos import Photo, Pixels, read_photos, resized, shrunk
from acnegrade.runtime import Runtime, prefetch
from acnegrade.store.arrays import Arrays
from acnegrade.store.cache import ArraySegments, CacheBucket, RecordSegments
from acnegrade.store.records import Record
from acnegrade.store.tables import Duplicate, write_table
from acnegrade.text import write_csv

SIMILARITIES_AT_ONCE = 2**24
WHITENED_AXES = 512

MATCH_SIDE = 384
KEYPOINT_SIDE = 192  # SIFT doubles it. Finer keypoints cost more, and are mostly noise.
KEYPOINTS = 400
SKIN_SIDE = 96
SKIN_YCRCB = np.array([0, 137, 77]), np.array([255, 255, 127])
TOLERANCE = 3  # pixels
MIN_INLIERS = 12
SCALES = (0.2, 5)
# A copy agrees just where the homography puts it. Between two shots the head moves.
COPY_SLACK, COPY_AGREEMENT = 1, 0.85
FACE_SLACK, FACE_AGREEMENT = 6, 0.55

DUPLICATES_FILE = "duplicates.csv"
GROUPS_FILE = "groups.csv"

ALL_PAIRS_UP_TO = 30  # more copies of one file are each paired with the first alone

Member = tuple[str, Photo]  # with its cohort


def nearest_pairs(embeddings: NDArray[Any], neighbours: int) -> list[tuple[int, int]]:
    """Each row with its nearest rows, every pair once, the lower index first."""
    count = len(embeddings)
    neighbours = min(neighbours, count - 1)
    if neighbours < 1:
        return []
    vectors = _whiten(embeddings.astype(np.float32))
    pairs: set[tuple[int, int]] = set()
    step = max(1, SIMILARITIES_AT_ONCE // count)
    for start in range(0, count, step):
        similarity = vectors[start : start + step] @ vectors.T
        np.fill_diagonal(similarity[:, start:], -np.inf)
        nearest = np.argpartition(similarity, -neighbours, axis=1)[:, -neighbours:]
        for row, others in enumerate(nearest.tolist(), start):
            pairs.update((min(row, other), max(row, other)) for other in others)
    return sorted(pairs)


def _whiten(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Unit vectors, mostly whitened: the largest differences between faces are light and framing,
    which a copy may change."""
    vectors = np.sign(vectors) * np.sqrt(np.abs(vectors))
    vectors -= vectors.mean(axis=0)
    kept = min(WHITENED_AXES, vectors.shape[1])
    if len(vectors) < 2 * kept:  # so few, whitened, would be equally far apart
        return _normalise(vectors)
    variances, axes = (part[..., -kept:] for part in np.linalg.eigh(vectors.T @ vectors))
    floor = 1e-4 * variances.max() + 1e-12
    return _normalise(vectors @ (axes / (variances.clip(min=0) + floor) ** 0.375))


def _normalise(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(
        vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12), np.float32
    )


@dataclass(frozen=True)
class MatchablePhoto:
    """All that matching needs of a photo."""

    image: GreyImage
    keypoints: Keypoints
    skin: NDArray[np.uint8]  # (SKIN_SIDE, SKIN_SIDE), by colour; it misses very dark skin

    @classmethod
    def from_pixels(cls, pixels: Pixels) -> "MatchablePhoto":
        pixels = shrunk(pixels, MATCH_SIDE)
        colours = cv2.cvtColor(resized(pixels, SKIN_SIDE, SKIN_SIDE), cv2.COLOR_RGB2YCrCb)
        skin = cv2.inRange(cv2.blur(colours, (3, 3)), *SKIN_YCRCB)
        image = to_grey(pixels, MATCH_SIDE)
        return cls(image, _coarse_keypoints(image), np.asarray(skin, np.uint8))

    def on_skin(self, points: NDArray[np.float32]) -> NDArray[np.bool_]:
        cells = (points / self.image.shape[::-1] * SKIN_SIDE).astype(int).clip(0, SKIN_SIDE - 1)
        return np.asarray(self.skin[cells[:, 1], cells[:, 0]] > 0)

    def packed(self) -> NDArray[np.uint8]:
        shape = np.array([*self.image.shape, len(self.keypoints.points)], np.int32)
        parts = shape, self.keypoints.points, self.keypoints.descriptors, self.skin, self.image
        return np.frombuffer(b"".join(part.tobytes() for part in parts), np.uint8)

    @classmethod
    def unpacked(cls, data: NDArray[np.uint8]) -> "MatchablePhoto":
        height, width, count = data[:12].view(np.int32)
        ends = np.cumsum([8 * count, 128 * count, SKIN_SIDE**2])
        points, descriptors, skin, image = np.split(data[12:], ends)
        keypoints = Keypoints(points.view(np.float32).reshape(-1, 2), descriptors.reshape(-1, 128))
        return cls(image.reshape(height, width), keypoints, skin.reshape(SKIN_SIDE, SKIN_SIDE))


def _coarse_keypoints(image: GreyImage) -> Keypoints:
    """Find keypoints on a smaller copy. Their descriptors are RootSIFT, which matches more."""
    small = shrunk(image, KEYPOINT_SIDE)
    found = find_keypoints(small, KEYPOINTS)
    points = warp_points(found.points, resize_matrix(small.shape, image.shape))
    shares = found.descriptors / found.descriptors.sum(axis=1, keepdims=True).clip(min=1)
    return Keypoints(points.astype(np.float32), (255 * np.sqrt(shares)).astype(np.uint8))


def compare_photos(first: MatchablePhoto, second: MatchablePhoto) -> Record:
    """The pair's `kind`, which is empty for unrelated photos, and the evidence.

    Two patients before one backdrop fit well too. So the evidence must come from the skin.
    """
    fit = fit_homography(first.keypoints, second.keypoints, TOLERANCE, MIN_INLIERS)
    verdict = {"kind": "", "inliers": fit.inliers, "agreement": 0.0}
    if fit.matrix is None or fit.inliers < MIN_INLIERS or folds_over(fit.matrix, first.image.shape):
        return verdict
    if not SCALES[0] < LocalTransform.from_matrix(fit.matrix, first.image.shape).scale < SCALES[1]:
        return verdict
    agreement = partial(detail_correlation, first.image, second.image, fit.matrix, focus=first.skin)
    loose = agreement(FACE_SLACK)
    if loose >= COPY_AGREEMENT - 0.1 and (strict := agreement(COPY_SLACK)) >= COPY_AGREEMENT:
        return verdict | {"kind": "near", "agreement": strict}
    on_skin = (first.on_skin(fit.pairs[:, 0]) & second.on_skin(fit.pairs[:, 1])).sum()
    same_face = loose >= FACE_AGREEMENT or on_skin >= max(MIN_INLIERS, fit.inliers / 2)
    return verdict | {"kind": "same_face" if same_face else "", "agreement": loose}


def export_duplicates(pairs: Sequence[Duplicate], folder: Path) -> None:
    """Each photo is named by its cohort, or folder, and its id."""
    named = [["/".join(end) for end in pair_ends(pair)] for pair in pairs]
    rows = (
        [*names, pair["kind"], pair["inliers"], pair["agreement"] and round(pair["agreement"], 3)]
        for names, pair in zip(named, pairs, strict=True)
    )
    write_csv(folder / DUPLICATES_FILE, ["first", "second", "kind", "inliers", "agreement"], rows)
    groups = connected_groups(chain(*named), (Link(first, second, "") for first, second in named))
    members = ([photo, number] for number, group in enumerate(groups, start=1) for photo in group)
    write_csv(folder / GROUPS_FILE, ["image", "group"], members)


def write_duplicates(
    cohorts: Sequence[str],
    neighbours: int,
    runtime: Runtime,
    photos: Sequence[Path],
    out: Path,
    sketches: Sequence[Path] = (),
) -> None:
    """`sketches` are the stores of the thumbnails' embeddings, one for each cohort."""
    by_cohort = dict(zip(cohorts, map(read_photos, photos), strict=True))
    embeddings = dict(zip(cohorts, sketches, strict=False))
    pairs = find_duplicates(by_cohort, embeddings, neighbours, runtime.cache, runtime.threads)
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
        _duplicate_row(pair, "exact")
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
            verdicts = _compare_pairs(candidates, cache, threads)
        for (first, second), verdict in zip(candidates, verdicts, strict=True):
            if verdict["kind"]:
                pairs = product(*(copies[p.sha256][:ALL_PAIRS_UP_TO] for p in (first, second)))
                rows += [_duplicate_row(pair, **verdict) for pair in pairs]
    return sorted(rows, key=pair_ends)


def _compare_pairs(pairs: Sequence[Sequence[Photo]], cache: Path, threads: int) -> Iterator[Record]:
    def compute(missing: list[Sequence[Photo]]) -> Iterator[Record]:
        photos = {photo.sha256: photo for pair in missing for photo in pair}
        with _matchable_photos(photos, cache, threads) as matchable:
            yield from prefetch(
                lambda pair: compare_photos(*map(matchable, pair)), missing, threads
            )

    keys = [first.sha256 + second.sha256 for first, second in pairs]
    verdicts = CacheBucket(cache, "duplicates", None, RecordSegments(), unit="pairs")
    verdicts.fill(dict(zip(keys, pairs, strict=True)), compute)
    return verdicts.read(keys)


@contextmanager
def _matchable_photos(
    photos: Mapping[str, Photo], cache: Path, threads: int
) -> Iterator[Callable[[Photo], MatchablePhoto]]:
    """Pairs ask for photos in any order, and the cache reads whole segments. So all that
    matching needs is laid out in a scratch file, which keeps the time linear and memory flat."""
    bucket = CacheBucket(cache, "landmarks", None, ArraySegments())
    bucket.fill(photos, lambda new: prefetch(_packed_keypoints, new, threads))
    keys, reading = bucket.in_stored_order(photos), Lock()
    with TemporaryFile(dir=cache) as scratch:
        places = {
            key: (scratch.tell(), scratch.write(packed.tobytes()))
            for key, packed in zip(keys, bucket.read(keys), strict=True)
        }

        def matchable(photo: Photo) -> MatchablePhoto:
            start, size = places[photo.sha256]
            with reading:
                scratch.seek(start)
                return MatchablePhoto.unpacked(np.frombuffer(scratch.read(size), np.uint8))

        yield matchable


def _packed_keypoints(photo: Photo) -> NDArray[np.uint8]:
    return MatchablePhoto.from_pixels(photo.pixels(MATCH_SIDE)).packed()


def _duplicate_row(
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
