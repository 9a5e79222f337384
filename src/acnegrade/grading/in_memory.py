"""Photos that a program holds. Each becomes a file's bytes, so the one reader decodes them all."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acnegrade.cohorts.decoding.reader import upright_srgb
from acnegrade.errors import UserError

Whole = bytes | bytearray | memoryview | Image.Image | np.ndarray
Held = Whole | io.IOBase
CLOSED = "its file was closed before it was read. Grade it inside the `with` block."


@dataclass(frozen=True, eq=False)
class InMemory:
    name: str
    photo: Whole

    @classmethod
    def from_photo(cls, name: str, photo: Held) -> "InMemory":
        """An open file is read now, and from its start, as Pillow would."""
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
