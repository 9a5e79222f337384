"""The one photo reader. Every stage gets its pixels from here."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from traceback import clear_frames
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from acnegrade.cohorts.discovery import RAW, RAW_SUFFIXES
from acnegrade.cohorts.photo_colours import (
    Colours,
    declared_colours,
    deep_to_srgb,
    is_deep,
    to_srgb,
)
from acnegrade.cohorts.photo_formats import (
    JPEG_FORMATS,
    check_first_page,
    ends_early,
    open_image,
    read_camera,
    read_exif,
    read_orientation,
    read_photo_bytes,
    with_end_marker,
)
from acnegrade.errors import UserError, first_line
from acnegrade.store.tables import read_table

Pixels = NDArray[np.uint8]  # (height, width, 3), sRGB, upright
T = TypeVar("T")


@dataclass(frozen=True)
class Photo:
    """A row of the photos table. Its pixels are read on demand."""

    photo: str  # its id: the path below the cohort's folder
    path: str
    sha256: str
    width: int
    height: int
    size: int = 0  # of the file, in bytes
    camera: str = ""

    def pixels(self, max_side: int | None = None) -> Pixels:
        """Return the photo as an array, shrunk if its long side is over `max_side`."""
        image = self.image()
        return np.asarray(image if max_side is None else _shrunk(image, max_side))

    def image(self) -> Image.Image:
        data = read_photo_bytes(Path(self.path))
        # Otherwise the new pixels' features would be cached under the old photo's hash.
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise UserError(f"{self.path}: changed since the cohort was scanned. Run again.")
        return decode(data, Path(self.path))


@dataclass(frozen=True)
class DecodedPhoto(Photo):
    """A photo that is held in memory, so that every stage can have it for one decoding."""

    decoded: Image.Image = field(kw_only=True, compare=False)

    @classmethod
    def from_image(cls, image: Image.Image, sha256: str) -> "DecodedPhoto":
        return cls("", "the photo", sha256, image.width, image.height, decoded=image)

    def image(self) -> Image.Image:
        return self.decoded


def read_photo(path: Path) -> Pixels:
    return np.asarray(decode(read_photo_bytes(path), path))


def read_photos(table: Path) -> list[Photo]:
    """Read the photos table, which opens no photo."""
    return [Photo(**row) for row in read_table(table, "photos")]


def by_photo(items: Iterable[tuple[Photo, T]]) -> Iterator[tuple[Photo, list[T]]]:
    """Gather the details of a photo that comes several times running, so it is decoded once."""
    for photo, run in groupby(items, lambda item: item[0]):
        yield photo, [detail for _, detail in run]


def decode(data: bytes, path: Path) -> Image.Image:
    """Decode a file's content, upright and in sRGB. `path` names it in errors."""
    return OpenedPhoto(data, path).decode()


class OpenedPhoto:
    """A photo whose pixels are decoded only as far as is needed to know these facts."""

    camera: str
    turn: Image.Transpose | None  # what its EXIF says makes the stored pixels upright

    def __init__(self, data: bytes, path: Path) -> None:
        self._data, self._path = data, path
        refuse_raw(path)
        with self._faults_named():
            self._image = image = _open(data)
            if image.format == "TIFF":
                check_first_page(data)
            self._exif = read_exif(image)
            self.turn = read_orientation(self._exif)
            self._colours = declared_colours(image, self._exif, data)
            self.camera = read_camera(self._exif)

    def decode(self) -> Image.Image:
        """Return the image, upright and in sRGB. This uses the opened photo up."""
        with self._faults_named():
            self._load()
            return _upright_srgb(vars(self).pop("_image"), self._colours, self._exif, self._data)

    def _load(self) -> None:
        try:
            self._image.load()
        except OSError as error:
            self._image.close()
            clear_frames(error.__traceback__)  # they hold the half-decoded pixels
            if self._image.format not in JPEG_FORMATS or not (whole := with_end_marker(self._data)):
                raise
            self._image = _open(whole)
            self._image.load()
        if self._image.format in JPEG_FORMATS and ends_early(self._image, self._data):
            raise ValueError("it was cut short, so copy it again from its source")

    @contextmanager
    def _faults_named(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except UserError as error:
            raise UserError(f"{self._path}: {error}") from error
        except Exception as error:  # a damaged file can fail in any way while it is parsed
            unknown = isinstance(error, UnidentifiedImageError)
            cause = "not an image" if unknown else first_line(error)
            raise UserError(f"{self._path}: unreadable photo ({cause}).") from error


def refuse_raw(path: Path) -> None:
    """Refuse a camera raw file by its name, since Pillow would give its thumbnail."""
    if path.suffix.lower() in RAW_SUFFIXES:
        raise UserError(f"{path}: unreadable photo ({RAW}).")


def upright_srgb(image: Image.Image) -> Image.Image:
    """Return a copy of an image that Pillow holds, as its file would be read."""
    image.load()
    exif, copy = read_exif(image), image.copy()
    copy = _upright_srgb(copy, declared_colours(image, exif, b""), exif, b"")
    copy.info = {}
    return copy


def _upright_srgb(
    image: Image.Image, colours: Colours, exif: Image.Exif, data: bytes
) -> Image.Image:
    image = deep_to_srgb(image, colours, data) if is_deep(image, data) else to_srgb(image, colours)
    turn = read_orientation(exif)  # only now, as Pillow turns a TIFF and drops the tag
    return image if turn is None else image.transpose(turn)


def _open(data: bytes) -> Image.Image:
    if data[128:132] == b"DICM":
        from acnegrade.cohorts.dicom import open_dicom  # pydicom is slow to import

        return open_dicom(data)
    try:
        return open_image(data)
    except Exception:
        # Pillow looks at some tags as it opens a JPEG or an AVIF, and fails if they are mistyped.
        if (start := data.find(b"Exif", 0, 2**17)) < 0:
            raise
    image = open_image(data.replace(b"Exif", b"skip", 1))
    if image.format in JPEG_FORMATS:
        image.info["exif"] = data[start : start + 2**16]
    return image


def _shrunk(image: Image.Image, max_side: int) -> Image.Image:
    scale = max_side / max(image.size)
    if scale >= 1:
        return image
    width, height = (max(1, round(side * scale)) for side in image.size)
    # Averaging whole blocks first takes a third of the time.
    return image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1)


def resized(pixels: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    """Resize bilinearly, with antialiasing where it shrinks."""
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR))


def with_long_side(pixels: Pixels, side: int) -> Pixels:
    height, width = pixels.shape[:2]
    scale = side / max(height, width)
    return resized(pixels, max(1, round(width * scale)), max(1, round(height * scale)))


def shrunk(pixels: Pixels, max_side: int) -> Pixels:
    return with_long_side(pixels, max_side) if max(pixels.shape[:2]) > max_side else pixels
