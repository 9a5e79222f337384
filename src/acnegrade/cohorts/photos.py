"""The one photo reader. Every stage gets its pixels from here."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from acnegrade.errors import UserError, first_line
from acnegrade.store.tables import read_table

Pixels = NDArray[np.uint8]  # (height, width, 3), sRGB, upright
T = TypeVar("T")

MAX_MEGAPIXELS = 250
Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit refuses the largest phone cameras


@dataclass(frozen=True)
class Photo:
    photo: str  # its id: the path below the cohort's folder
    path: str
    sha256: str
    width: int
    height: int

    def pixels(self) -> Pixels:
        data = read_bytes(Path(self.path))
        # Otherwise the new pixels' features would be cached under the old photo's hash.
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise UserError(f"{self.path}: changed since the cohort was scanned. Run again.")
        return decode(data, Path(self.path))


def read_photos(table: Path) -> list[Photo]:
    return [Photo(**row) for row in read_table(table, "photos")]


def with_pixels(items: Iterable[tuple[Photo, T]]) -> Iterator[tuple[Photo, Pixels, T]]:
    """Add each photo's pixels. A photo that comes several times running is decoded once."""
    previous = None
    for photo, detail in items:
        if photo != previous:
            previous, pixels = photo, photo.pixels()
        yield photo, pixels, detail


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}).") from error


def decode(data: bytes, path: Path) -> Pixels:
    try:
        with Image.open(io.BytesIO(data)) as image:
            if image.width * image.height > MAX_MEGAPIXELS * 1e6:
                raise UserError(
                    f"{path}: {image.width}×{image.height} pixels is over the limit of "
                    f"{MAX_MEGAPIXELS} megapixels."
                )
            return np.asarray(_to_srgb(ImageOps.exif_transpose(image)))
    except (OSError, ValueError, SyntaxError) as error:
        unknown = isinstance(error, UnidentifiedImageError)
        cause = "not an image" if unknown else first_line(error)
        raise UserError(f"{path}: unreadable photo ({cause}). Replace or remove it.") from error


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    if profile and image.mode in ("RGB", "CMYK"):
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, source, srgb, outputMode="RGB") or image
        except (OSError, ImageCms.PyCMSError):
            pass  # viewers show a photo with a broken profile as sRGB too
    return image.convert("RGB")


def resized(pixels: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    """Bilinear, and antialiased when it shrinks."""
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR))


def with_long_side(pixels: Pixels, side: int) -> Pixels:
    height, width = pixels.shape[:2]
    scale = side / max(height, width)
    return resized(pixels, max(1, round(width * scale)), max(1, round(height * scale)))


def shrunk(pixels: Pixels, max_side: int) -> Pixels:
    return with_long_side(pixels, max_side) if max(pixels.shape[:2]) > max_side else pixels
