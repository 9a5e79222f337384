"""What the photo reader must know of files: size limits, EXIF, JPEG's end and TIFF's pages.

Cameras and editors mistype EXIF tags, and none may cost us the photo. Pillow's own size limit is
lower than ours and belongs to the program that imports us, so photos are opened and cropped here in
ways that neither consult nor change it.
"""

import io
import re
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence
from PIL.ExifTags import IFD, Base, Interop
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile
from pillow_heif.as_plugin import HeifImageFile

from acnegrade.errors import UserError
from acnegrade.files import read_bytes

# Up to these limits, reading a photo takes less than 3 GB of memory.
MAX_MEGABYTES = 700
DEEP_COLOUR = "16-bit colour that needs all its bits"
MAX_MEGAPIXELS = {"JPEG": 205, "DICOM": 50, DEEP_COLOUR: 65}
OTHER_MEGAPIXELS = 110
JPEG_FORMATS = ("JPEG", "MPO")  # the second is a JPEG with further pictures, such as a preview
PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "BMP")

TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
UNCALIBRATED = 0xFFFF

# A JPEG that was cut short is told from a whole one, with or without an end marker.
SCAN, END = b"\xff\xda", b"\xff\xd9"
MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]|\Z")  # restart markers belong to a scan
# A decoder that has all it needs skips this. Any other makes pixels of it, and where there is
# no filler, of zeros.
FILLER = b"".join(bytes([*range(254, 0, -1), 0xFF, restart]) for restart in range(0xD0, 0xD8))
BLANK = {127, 128}  # the grey that a decoder gives to blocks for which it has no data
ARITHMETIC = re.compile(rb"\xff[\xc9\xca]\x00[\x0b\x11\x14]\x08")  # such data may end early


def read_photo_bytes(path: Path) -> bytes:
    return read_bytes(path, MAX_MEGABYTES)


def check_size(width: int, height: int, kind: str) -> None:
    limit = MAX_MEGAPIXELS.get(kind, OTHER_MEGAPIXELS)
    if width * height > limit * 1e6:
        raise UserError(
            f"{width}×{height} pixels is over the limit of {limit} megapixels for {kind}. "
            "Save a smaller copy."
        )


def open_image(data: bytes) -> Image.Image:
    """Open a file as `Image.open` does, but within our limits."""
    image = _identified(data)
    kind = "JPEG" if image.format in JPEG_FORMATS else str(image.format)
    check_size(*image.size, "CMYK JPEG" if (kind, image.mode) == ("JPEG", "CMYK") else kind)
    if isinstance(image, TiffImageFile):  # it would check again as it makes room for its pixels
        stored = image.tag_v2[Base.ImageWidth], image.tag_v2[Base.ImageLength]
        image.im = Image.new(image.mode, stored, None).im
    return image


def _identified(data: bytes) -> Image.Image:
    Image.init()
    for factory, accepts in (Image.OPEN[name] for name in PILLOW_FORMATS if name in Image.OPEN):
        # These errors are a plugin's way to say that a file is not of its format.
        with suppress(SyntaxError, IndexError, TypeError, struct.error):
            if accepts and accepts(data[:16]):
                return factory(io.BytesIO(data), "")
    with suppress(SyntaxError):  # registering this plugin would make the whole program open HEIF
        if data[4:8] == b"ftyp":
            return HeifImageFile(io.BytesIO(data))  # type: ignore[no-untyped-call]
    return Image.open(io.BytesIO(data))


def cropped(image: Image.Image, corners: tuple[int, int, int, int]) -> Image.Image:
    left, top, right, bottom = corners
    part = Image.new(image.mode, (right - left, bottom - top))
    part.paste(image, (-left, -top))
    return part


def read_exif(image: Image.Image) -> Image.Exif:
    if image.format == "PNG":
        image.load()  # its EXIF may follow the pixels, and a fault in those must be told
    with suppress(Exception):  # damaged EXIF can fail in any way while it is parsed
        return image.getexif()
    return Image.Exif()


def read_orientation(exif: Image.Exif) -> Image.Transpose | None:
    """Return the turn that makes the photo upright. `ImageOps.exif_transpose` would write all tags
    out again, and fail on a mistyped one."""
    orientation = exif.get(Base.Orientation, 1)
    if isinstance(orientation, str | bytes):
        digit = _text(orientation)
        orientation = ord(digit) % ord("0") if len(digit) == 1 else 1  # "6" or the byte 6
    return TURNS.get(orientation)


def declares_adobe_rgb(exif: Image.Exif) -> bool:
    """Cameras embed no profile. Most follow the DCF standard, and a few write the number 2."""
    with suppress(Exception):
        space = exif.get_ifd(IFD.Exif).get(Base.ColorSpace)
        if space == UNCALIBRATED:
            return _text(exif.get_ifd(IFD.Interop)[Interop.InteropIndex]) == "R03"
        return space == 2
    return False


def read_camera(exif: Image.Exif) -> str:
    words = " ".join(_text(exif.get(tag, "")) for tag in (Base.Make, Base.Model))
    return " ".join("".join(filter(str.isprintable, words)).split())


def _text(value: object) -> str:
    return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip("\0 ")


def with_end_marker(data: bytes) -> bytes | None:
    """Return the JPEG with an end marker, or None if any of its pixels are missing."""
    whole = _through_last_scan(data)
    if whole and _histogram(whole + END) == _histogram(whole + FILLER + END):
        return whole + END
    return None


def ends_early(image: Image.Image, data: bytes) -> bool:
    """Tell whether a JPEG ends before its last pixels, which Pillow decodes without a word."""
    if not set(np.ravel(image.getpixel((-1, -1)) or 0)) <= BLANK:
        return False
    data = data.replace(b"Exif\0\0", b"skip\0\0", 1)  # a mistyped tag would keep it from opening
    start = _first_scan(data)
    if ARITHMETIC.search(data, 0, start) or (end := data.find(END, start)) < 0:
        return False
    before = data[:end].rstrip(b"\xff")
    return _histogram(before + END, small=True) != _histogram(before + FILLER + END, small=True)


def _first_scan(data: bytes) -> int:
    JpegImageFile(header := io.BytesIO(data))
    return data.rfind(SCAN, 0, header.tell())  # earlier ones are a thumbnail's


def _through_last_scan(data: bytes) -> bytes | None:
    """Cut off what a phone appends, or give None if a scan is missing, as in half a download."""
    missing = 64 * len(JpegImageFile(io.BytesIO(data)).getbands())  # the coefficients of a block
    place = _first_scan(data)
    # A download that broke off leaves zeros, which would pass for pixels.
    data = data[: len(data.rstrip(b"\0")) + 1]
    while missing > 0:
        end = place + 2 + int.from_bytes(data[place + 2 : place + 4])
        if end >= len(data):
            return None
        first, last, approximation = data[end - 3 : end]
        if data.startswith(SCAN, place) and approximation % 16 == 0:  # down to their last bit
            missing -= data[place + 4] * (last - first + 1)
        place = next(MARKER.finditer(data, end)).start()
    return data[:place].rstrip(b"\xff")  # half a marker would hide the filler


def _histogram(data: bytes, small: bool = False) -> list[int]:
    image = JpegImageFile(io.BytesIO(data))
    if small:
        image.draft(None, (1, 1))  # one pixel for each block
    return image.histogram()


def check_first_page(data: bytes) -> None:
    """Refuse a TIFF whose first page, the only one that is read, is not its largest."""
    areas = []
    with suppress(Exception):  # a later page can fail in any way, and need not be readable
        for page in ImageSequence.Iterator(TiffImageFile(io.BytesIO(data))):
            areas.append(page.width * page.height)
    if areas and areas[0] < max(areas):
        raise UserError(
            "its first page is smaller than a later one, and may be a thumbnail. Save the photo "
            "as a file with one page."
        )
