"""Which photos shaped a bundle, in a form that names nobody.

A fingerprint is a salted hash of a file's hash. A perceptual hash, the signs of 256 salted random
projections of a thumbnail's fine structure (Charikar's SimHash), also survives saving the photo
again. Whoever has a photo can ask whether the bundle saw it, but nobody can list the photos.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, product
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel

from acnegrade.cohorts.photos import Photo
from acnegrade.dtypes import Floats
from acnegrade.files import digest
from acnegrade.runtime import Runtime
from acnegrade.store.cache import Cache, RecordSegments, cached
from acnegrade.store.records import Record

DIGITS = 16
SIDE, BITS = 32, 256
MOST_FLIPPED = 25  # bits in which a copy may differ; see docs/results.md

Use = Literal["finetuned", "recalibrated", "adapted"]
Thumbnails = Mapping[str, Floats]  # (SIDE, SIDE) and grey, by the hash of each photo's file


def compute_thumbnails(photos: Sequence[Photo], runtime: Runtime, cache: Cache) -> Thumbnails:
    def thumbnail(photo: Photo) -> Record:
        grey = photo.image().convert("L").resize((SIDE, SIDE), Image.Resampling.BOX)
        return {"grey": grey.tobytes().hex()}

    def compute(missing: list[Photo]) -> Iterator[Record]:
        return runtime.prefetch(thumbnail, missing)

    items = [(photo.sha256, photo) for photo in photos]
    records = cached(cache, "thumbnails", None, RecordSegments(), items, compute)
    return {
        photo.sha256: np.reshape(list(bytes.fromhex(record["grey"])), (SIDE, SIDE)).astype(float)
        for photo, record in zip(photos, records, strict=True)
    }


class Fingerprints(BaseModel, frozen=True):
    """Each text holds the fingerprints of some photos, sorted, with spaces between."""

    salt: str = ""
    trained: dict[int, str] | None = None  # by fold; None if the bundle is older than this record
    finetuned: str = ""  # the heads went on training on them
    recalibrated: str = ""  # their grades shaped the last step or the plausible sets
    adapted: str = ""  # they shaped only the shift monitor
    perceptual: dict[str, str] = {}  # by fingerprint, of the photos whose labels it has seen

    @classmethod
    def from_training(cls, hashes: Mapping[int, Iterable[str]]) -> "Fingerprints":
        by_fold = {fold: sorted(files) for fold, files in hashes.items()}
        salted = cls(salt=digest(by_fold))  # as good as random, and the same on every run
        return cls(
            salt=salted.salt, trained={n: salted._joined(files) for n, files in by_fold.items()}
        )

    def adding(self, use: Use, hashes: Iterable[str]) -> "Fingerprints":
        new = sorted(hashes)
        salted = self.model_copy(update={"salt": self.salt or digest(new)})
        return salted.model_copy(update={use: salted._joined(new, getattr(self, use))})

    def for_folds(self, folds: Iterable[int]) -> "Fingerprints":
        trained = self.trained and {fold: self.trained[fold] for fold in folds}
        kept = self.model_copy(update={"trained": trained})
        learnt = kept._learnt
        perceptual = {mark: bits for mark, bits in self.perceptual.items() if mark in learnt}
        return kept.model_copy(update={"perceptual": perceptual})

    def with_thumbnails(self, thumbnails: Thumbnails) -> "Fingerprints":
        hashed = zip(thumbnails, self._signs(list(thumbnails.values())), strict=True)
        new = {
            self._fingerprint(sha256): np.packbits(bits).tobytes().hex() for sha256, bits in hashed
        }
        return self.model_copy(update={"perceptual": dict(sorted((self.perceptual | new).items()))})

    def learnt_from(self, hashes: Iterable[str]) -> set[str]:
        """Return the hashes of the files whose labels the bundle has seen."""
        learnt = self._learnt
        return {sha256 for sha256 in hashes if self._fingerprint(sha256) in learnt}

    def copies_among(self, thumbnails: Thumbnails) -> set[str]:
        """Find the copies of photos that it learnt from: saved again, resized, turned, mirrored."""
        stored = np.frombuffer(bytes.fromhex("".join(self.perceptual.values())), np.uint8)
        known = np.unpackbits(stored).reshape(-1, BITS) * np.float32(2) - 1
        upright, found = np.reshape(list(thumbnails.values()), (-1, SIDE, SIDE)), set()
        for turns, step in product(range(4), (1, -1)):
            signs = self._signs(list(np.rot90(upright[..., ::step], turns, axes=(1, 2))))
            agreement = ((signs * np.float32(2) - 1) @ known.T).max(axis=1, initial=0)
            found |= set(compress(thumbnails, agreement >= BITS - 2 * MOST_FLIPPED))
        return found

    def adapted_to(self, hashes: Iterable[str]) -> set[str]:
        adapted = set(self.adapted.split())
        return {sha256 for sha256 in hashes if self._fingerprint(sha256) in adapted}

    @property
    def _learnt(self) -> set[str]:
        texts = self.finetuned, self.recalibrated, *(self.trained or {}).values()
        return set(" ".join(texts).split())

    def _signs(self, thumbnails: Sequence[Floats]) -> NDArray[np.bool_]:
        """Hash to (photos, BITS). Unlike NumPy's generators, SHAKE never changes its axes."""
        stream = hashlib.shake_256(self.salt.encode()).digest(SIDE**2 * BITS // 8)
        axes = np.unpackbits(np.frombuffer(stream, np.uint8)).reshape(-1, BITS) - 0.5
        detail = [grey - cv2.GaussianBlur(grey, (0, 0), 1) for grey in thumbnails]
        return np.asarray(np.reshape(detail, (-1, SIDE**2)) @ axes > 0)

    def _joined(self, hashes: Iterable[str], earlier: str = "") -> str:
        return " ".join(sorted({*map(self._fingerprint, hashes), *earlier.split()}))

    def _fingerprint(self, sha256: str) -> str:
        return digest([self.salt, sha256])[:DIGITS]
