"""The one photo reader. Every stage gets its pixels from here."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acnegrade.cohorts.decoding.limits import MAX_MEGABYTES as MAX_MEGABYTES
from acnegrade.cohorts.decoding.reader import OpenedPhoto
from acnegrade.errors import UserError
from acnegrade.files import read_bytes
from acnegrade.store.tables import read_table
from acnegrade.versions import READER

Pixels = NDArray[np.uint8]  # (height, width, 3), sRGB, upright
T = TypeVar("T")


@dataclass(frozen=True)
class Photo:
    photo: str  # its id: the path below the cohort's folder
    path: str
    sha256: str
    width: int
    height: int
    size: int = 0  # of the file, in bytes
    camera: str = ""
    corrected: bool = False  # an earlier release may have given other pixels

    @property
    def key(self) -> str:
        return pixels_key(self.sha256, self.corrected)

    def pixels(self, max_side: int | None = None) -> Pixels:
        """Shrunk, if its long side is over `max_side`."""
        image = self.image()
        return np.asarray(image if max_side is None else _shrunk(image, max_side))

    def image(self) -> Image.Image:
        data = read_bytes(Path(self.path), MAX_MEGABYTES)
        # Otherwise the new pixels' features would be cached under the old photo's hash.
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise UserError(f"{self.path}: changed since the cohort was scanned. Run again.")
        return decode(data, Path(self.path))


@dataclass(frozen=True)
class DecodedPhoto(Photo):
    """One that is held in memory, so that every stage can have it for one decoding."""

    decoded: Image.Image = field(kw_only=True, compare=False)

    @classmethod
    def from_image(cls, image: Image.Image, sha256: str) -> "DecodedPhoto":
        return cls("", "the photo", sha256, image.width, image.height, decoded=image)

    def image(self) -> Image.Image:
        return self.decoded


def pixels_key(sha256: str, corrected: bool) -> str:
    """What the cache knows a photo's pixels by. The mark keeps a photo from the values of its
    wrongly read pixels, while all other photos keep theirs."""
    return f"{sha256}+reader{READER}" if corrected else sha256


def read_photo(path: Path) -> Pixels:
    return np.asarray(decode(read_bytes(path, MAX_MEGABYTES), path))


def read_photos(table: Path) -> list[Photo]:
    return [Photo(**row) for row in read_table(table, "photos")]


def by_photo(items: Iterable[tuple[Photo, T]]) -> Iterator[tuple[Photo, list[T]]]:
    """Gather the details of a photo that comes several times running, so it is decoded once."""
    for photo, run in groupby(items, lambda item: item[0]):
        yield photo, [detail for _, detail in run]


def decode(data: bytes, path: Path) -> Image.Image:
    return OpenedPhoto(data, path).decode()


def _shrunk(image: Image.Image, max_side: int) -> Image.Image:
    scale = max_side / max(image.size)
    if scale >= 1:
        return image
    width, height = (max(1, round(side * scale)) for side in image.size)
    # Averaging whole blocks first takes a third of the time.
    return image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1)


def resized(pixels: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    """Bilinear, and antialiased when it shrinks."""
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR))


def with_long_side(pixels: Pixels, side: int) -> Pixels:
    height, width = pixels.shape[:2]
    scale = side / max(height, width)
    return resized(pixels, max(1, round(width * scale)), max(1, round(height * scale)))


def shrunk(pixels: Pixels, max_side: int) -> Pixels:
    return with_long_side(pixels, max_side) if max(pixels.shape[:2]) > max_side else pixels
