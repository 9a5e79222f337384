"""The photos that a user gives for grading: files, folders and images in memory."""

import hashlib
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acnegrade.cohorts.discovery import (
    PHOTO_SUFFIXES,
    find_files,
    no_photos_error,
    without_our_pictures,
)
from acnegrade.cohorts.owners import note_owners
from acnegrade.cohorts.photo_formats import read_photo_bytes
from acnegrade.cohorts.photo_table import ListedPhoto
from acnegrade.cohorts.photos import DecodedPhoto, decode, upright_srgb
from acnegrade.cohorts.withdrawn import refuse_photo
from acnegrade.errors import UserError
from acnegrade.files import file_sha256
from acnegrade.jobs import Withdrawn
from acnegrade.store.frames import is_frame

CLOSED = "its file was closed before it was read. Grade it inside the `with` block."

Location = str | os.PathLike[str]
ImageData = bytes | bytearray | memoryview | Image.Image | np.ndarray
ImageOrFile = ImageData | io.IOBase
Photos = Location | ImageOrFile | Iterable[Location | ImageOrFile]


@dataclass(frozen=True, eq=False)
class InMemory:
    """A photo that a program holds. It becomes a file's bytes, so the one reader decodes it."""

    name: str
    photo: ImageData

    @classmethod
    def from_photo(cls, name: str, photo: ImageOrFile) -> "InMemory":
        """Hold a photo. An open file is read now, and from its start, as Pillow would."""
        if isinstance(photo, io.TextIOBase):
            raise UserError(f"{name}: the file is open as text. Open it with the mode `rb`.")
        if not isinstance(photo, io.IOBase):
            return cls(name, photo)
        if photo.closed:
            raise UserError(f"{name}: {CLOSED}")
        if photo.seekable():
            photo.seek(0)
        return cls(name, photo.read())

    def __str__(self) -> str:
        return self.name

    def read_bytes(self) -> bytes:
        if isinstance(photo := self.photo, bytes | bytearray | memoryview):
            return bytes(photo)
        file = io.BytesIO()
        try:
            image = self._image(photo) if isinstance(photo, np.ndarray) else photo
            upright_srgb(image).save(file, "TIFF", compression="raw")
        except (AssertionError, AttributeError) as error:  # how Pillow misses its file
            raise UserError(f"{self}: {CLOSED}") from error
        except (OSError, ValueError) as error:
            raise UserError(f"{self}: Pillow cannot read it ({error}).") from error
        return file.getvalue()

    def _image(self, array: NDArray[Any]) -> Image.Image:
        if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] not in (3, 4):
            raise UserError(
                f"{self}: it is an array of {array.dtype} with the shape {array.shape}, and must "
                "be RGB in uint8 with the shape (height, width, 3)."
            )
        return Image.fromarray(array)


Source = Path | InMemory


def iter_sources(photos: Photos) -> Iterator[Source]:
    """Yield each single photo. An array with four axes is a batch of them."""
    if is_frame(photos):
        raise UserError("A frame is a table. Give it to `grade`, or give its column of photos.")
    if isinstance(photos, str | os.PathLike | ImageOrFile) and getattr(photos, "ndim", 0) != 4:
        photos = [photos]
    for number, photo in enumerate(cast("Iterable[Location | ImageOrFile]", photos)):
        if isinstance(photo, ImageOrFile):
            yield InMemory.from_photo(f"photo {number}", photo)
        else:
            yield from photo_files([Path(photo)])


def photo_files(paths: Iterable[Path]) -> list[Path]:
    """Return each file as named, and the photos below each folder."""
    files = []
    for path in paths:
        if path.is_dir():
            if not (below := find_files(path, PHOTO_SUFFIXES)):
                raise no_photos_error(path)
        elif not (below := without_our_pictures([path])):
            raise UserError(
                f"{path}: is a picture that acnegrade made, and not a patient's photo. Leave it "
                "out, or name the folder of your photos, where such pictures are skipped."
            )
        files += below
    return files


def files_behind(sources: Sequence[Source]) -> list[Path]:
    """Return the files among the sources, and those that Pillow opened their images from."""
    opened = (getattr(s.photo, "filename", "") for s in sources if isinstance(s, InMemory))
    files = [source for source in sources if isinstance(source, Path)]
    return files + [Path(os.fsdecode(name)) for name in opened if name]


def read_source(source: Source) -> bytes:
    if isinstance(source, InMemory):
        return source.read_bytes()
    if source.exists() and not source.is_file():
        raise UserError(f"{source}: is not a file.")
    return read_photo_bytes(source)


def decode_photo(data: bytes, source: Source, sha256: str) -> DecodedPhoto:
    return DecodedPhoto.from_image(decode(data, Path(str(source))), sha256)


def refuse_withdrawn(sources: Iterable[Source], withdrawn: Withdrawn | None) -> None:
    """Stop at a photo of a subject who withdrew. Only a file's bytes tell whose a photo is."""
    for source in dict.fromkeys(sources) if withdrawn else ():
        try:
            data = read_source(source)
        except UserError:
            continue  # its grade says why it cannot be read
        refuse_photo(withdrawn, hashlib.sha256(data).hexdigest(), source)


def admit_photos(
    files: list[Path], entries: list[ListedPhoto], withdrawn: Withdrawn | None, cache: Path | None
) -> dict[Path, str]:
    """Stop at a withdrawn subject's photo, and note whose the others are. Return their hashes."""
    subjects, hashes = {entry.path: entry.subject for entry in entries}, {}
    for file in filter(Path.is_file, files):
        with suppress(OSError):  # it gets a row that says why it cannot be read
            refuse_photo(withdrawn, sha256 := file_sha256(file), file)
            hashes[file] = sha256
    note_owners(cache, None, ((h, str(f), subjects.get(f)) for f, h in hashes.items()))
    return hashes
