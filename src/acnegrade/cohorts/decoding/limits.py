"""The largest photos that are read. Up to these, reading one takes less than 3 GB of memory.

Pillow has a lower limit, which belongs to the program that imports us. So photos are opened and
cropped here in ways that neither consult nor change it.
"""

import io
import struct
from contextlib import suppress

from PIL import Image
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import TiffImageFile
from pillow_heif.as_plugin import HeifImageFile

from acnegrade.errors import UserError

MAX_MEGABYTES = 700
DEEP_COLOUR = "16-bit colour that needs all its bits"
MAX_MEGAPIXELS = {"JPEG": 205, "DICOM": 50, DEEP_COLOUR: 65}
OTHER_MEGAPIXELS = 110
JPEG_FORMATS = ("JPEG", "MPO")  # the second is a JPEG with further pictures, such as a preview
PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "BMP")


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
