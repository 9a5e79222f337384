"""Telling a whole JPEG from one that was cut short, with or without an end marker."""

import io
import re

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

SCAN, END = b"\xff\xda", b"\xff\xd9"
MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]|\Z")  # restart markers belong to a scan
# A decoder that has all it needs skips this. Any other makes pixels of it, and where there is
# no filler, of zeros.
FILLER = b"".join(bytes([*range(254, 0, -1), 0xFF, restart]) for restart in range(0xD0, 0xD8))
BLANK = {127, 128}  # the grey that a decoder gives to blocks for which it has no data
ARITHMETIC = re.compile(rb"\xff[\xc9\xca]\x00[\x0b\x11\x14]\x08")  # such data may end early


def with_end_marker(data: bytes) -> bytes | None:
    """Return the JPEG with an end marker, or None if any of its pixels are missing."""
    whole = _through_last_scan(data)
    if whole and _histogram(whole + END) == _histogram(whole + FILLER + END):
        return whole + END
    return None


def ends_early(image: Image.Image, data: bytes) -> bool:
    """Whether the end marker came before the last pixels. Pillow decodes that without a word."""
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
    """Without what a phone appends. None if a scan is missing, as in half a progressive file."""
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
