"""Opening a photo of any format, and then decoding it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import clear_frames

from PIL import Image, UnidentifiedImageError

from acnegrade.cohorts.decoding.colour import SRGB, Colours, declared_colours, png_chunk, to_srgb
from acnegrade.cohorts.decoding.depth import deep_to_srgb, is_deep
from acnegrade.cohorts.decoding.exif import (
    has_mistyped_turn,
    read_camera,
    read_exif,
    read_orientation,
)
from acnegrade.cohorts.decoding.jpeg import ends_early, with_end_marker
from acnegrade.cohorts.decoding.limits import JPEG_FORMATS, open_image
from acnegrade.cohorts.decoding.tiff import check_first_page
from acnegrade.errors import UserError, first_line
from acnegrade.files import RAW, RAW_SUFFIXES


class OpenedPhoto:
    """A photo whose pixels are decoded only as far as is needed to know these facts."""

    camera: str
    turn: Image.Transpose | None  # what its EXIF says makes the stored pixels upright
    corrected: bool  # an earlier release may have given other pixels, and cached their features

    def __init__(self, data: bytes, path: Path) -> None:
        self._data, self._path = data, path
        with self._faults_named():
            if path.suffix.lower() in RAW_SUFFIXES:  # Pillow would give its thumbnail
                raise ValueError(RAW)
            self._image = image = _open(data)
            if image.format == "TIFF":
                check_first_page(data)
            self._exif = read_exif(image)
            self.turn = read_orientation(self._exif)
            self._colours = declared_colours(image, self._exif, data)
            self.camera = read_camera(self._exif)
            self.corrected = not self._is_plain() or has_mistyped_turn(self._exif)

    def _is_plain(self) -> bool:
        """Whether it has 8 bits, and is in sRGB or has a colour profile and nothing else."""
        image = self._image
        if image.format is None or is_deep(image, self._data) or png_chunk(self._data, b"cICP"):
            return False
        is_profiled = isinstance(self._colours, bytes) and image.mode in ("RGB", "RGBA", "CMYK")
        return self._colours == SRGB or is_profiled

    def decode(self) -> Image.Image:
        """Upright and in sRGB. This uses the opened photo up."""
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
        from acnegrade.cohorts.decoding.dicom import open_dicom  # pydicom is slow to import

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
