"""Each photo's square around the face, and the registrations of pairs, by way of the cache."""

import io
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from acnegrade.cohorts.photo_table import ListedPhoto
from acnegrade.cohorts.photos import Photo
from acnegrade.dtypes import Float32Array
from acnegrade.errors import UserError
from acnegrade.features.alignment import MASK_SIDE, SIDE, Registration, Skin, Warp, register
from acnegrade.features.framing import cut
from acnegrade.features.window import Frame, Window
from acnegrade.files import digest, file_sha256
from acnegrade.inference.grade import GradedPhoto
from acnegrade.inference.sources import decode_photo, read_source
from acnegrade.inference.views import by_visit
from acnegrade.store.cache import CacheBucket, RecordSegments, cached, photo_key
from acnegrade.store.records import Record


@dataclass(frozen=True)
class Square:
    """A small copy of the face, or of the whole photo if the bundle finds no faces."""

    key: str
    jpeg: bytes
    window: Window
    size: tuple[int, int]  # of the photo

    @property
    def skin(self) -> Skin:
        corners = np.subtract(self.window.within(*self.size), 2 * self.window[:2]) / self.pixel
        return _decode(self.jpeg, tuple(corners.round().astype(int).tolist()))

    @property
    def pixel(self) -> float:
        """How many of the photo's pixels one of the square's spans."""
        return self.window.width / SIDE

    def from_photo(self, points: Float32Array) -> Float32Array:
        return np.asarray((points - self.window[:2]) / self.pixel - 0.5, np.float32)

    def to_photo(self, points: Float32Array) -> Float32Array:
        return np.asarray((points + 0.5) * self.pixel + self.window[:2], np.float32)


@lru_cache(maxsize=6)
def _decode(jpeg: bytes, bounds: tuple[int, ...]) -> Skin:
    """A photo's texture is worked out once, for all the pairs that it is in."""
    return Skin(np.asarray(Image.open(io.BytesIO(jpeg))), bounds)


class Squares:
    """Cuts and registers the squares of a table's photos, unless the cache has them."""

    def __init__(
        self, entries: Sequence[ListedPhoto], hashes: Mapping[Path, str], cache: Path | None
    ) -> None:
        self._hashes, self._cache = hashes, cache
        visits = Counter(rows[0].subject for rows in by_visit(entries))
        self._wanted = {hashes.get(entry.path) for entry in entries if visits[entry.subject] > 1}
        self._noted: dict[str, Record] = {}
        self._pairs = cache and CacheBucket(cache, "alignments", None, RecordSegments(), "pairs")
        self._new_pairs: dict[str, Record] = {}

    def note(self, photo: Photo, frame: Frame | None) -> None:
        """Cut a photo while it is decoded for grading, which saves decoding it again."""
        if photo.sha256 in self._wanted:
            self._noted[photo.sha256] = _cut(photo, frame)

    def read(self, photos: Sequence[GradedPhoto]) -> dict[Path, Square]:
        def compute(missing: list[GradedPhoto]) -> Iterator[Record]:
            for path, guarded, _ in missing:
                if not (record := self._noted.pop(sha256 := self._hashes[path], None)):
                    if file_sha256(path) != sha256:
                        raise UserError(f"{path}: changed while it was being graded. Run again.")
                    photo = decode_photo(read_source(path), path, sha256)
                    record = _cut(photo, guarded.predictions[0].frame)
                yield record

        keys = [photo_key(self._hashes[p.path], p.guarded.predictions[0].frame) for p in photos]
        items = list(zip(keys, photos, strict=True))
        rows = cached(self._cache or {}, "squares", None, RecordSegments(), items, compute)
        return {
            photo.path: Square(key, row["jpeg"], Window(*row["window"]), tuple(row["size"]))
            for (key, photo), row in zip(items, rows, strict=True)
        }

    def register(
        self, first: Square, second: Square, guess: Warp | None = None
    ) -> Registration | None:
        """The key holds both photos' hashes, so that the pair is forgotten with either."""
        key = f"{second.key}-{first.key}-{digest(guess and guess.shifts.round().tolist())[:8]}"
        if not (row := self._pairs and self._pairs.get(key)):
            row = self._new_pairs[key] = _to_record(register(first.skin, second.skin, guess))
        return _from_record(row)

    def save(self) -> None:
        """Store the new registrations in one file."""
        if self._pairs and self._new_pairs:
            self._pairs.fill(self._new_pairs, iter)
        self._new_pairs = {}


def _cut(photo: Photo, frame: Frame | None) -> Record:
    size, file = (photo.width, photo.height), io.BytesIO()
    window = frame.window if frame else Window.whole(*size)
    centre = np.add(window[:2], np.divide(window[2:], 2))
    window = Window.square(centre, max(window[2:]), *size)
    cut(photo.image(), window, SIDE, reducing_gap=1.5).save(file, "JPEG", quality=90)
    return {"jpeg": file.getvalue(), "window": window, "size": size}


def _to_record(found: Registration | None) -> Record:
    if found is None:
        return {"shifts": None}
    shifts = found.warp.shifts.astype("<f2").tobytes()
    return {"shifts": shifts, "shared": np.packbits(found.shared).tobytes()}


def _from_record(row: Record) -> Registration | None:
    if row["shifts"] is None:
        return None
    shared = np.unpackbits(np.frombuffer(row["shared"], np.uint8)).reshape(MASK_SIDE, MASK_SIDE)
    return Registration(Warp.from_shifts(np.frombuffer(row["shifts"], "<f2")), shared > 0)
