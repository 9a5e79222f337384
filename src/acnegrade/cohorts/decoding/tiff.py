"""A TIFF may have several pages, and only its first is read."""

import io
from contextlib import suppress

from PIL import ImageSequence
from PIL.TiffImagePlugin import TiffImageFile

from acnegrade.errors import UserError


def check_first_page(data: bytes) -> None:
    areas = []
    with suppress(Exception):  # a later page can fail in any way, and need not be readable
        for page in ImageSequence.Iterator(TiffImageFile(io.BytesIO(data))):
            areas.append(page.width * page.height)
    if areas and areas[0] < max(areas):
        raise UserError(
            "its first page is smaller than a later one, and may be a thumbnail. Save the photo "
            "as a file with one page."
        )
