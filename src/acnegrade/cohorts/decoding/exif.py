"""What a photo's EXIF says. Cameras and editors mistype tags, and none may cost us the photo."""

from contextlib import suppress

from PIL import Image
from PIL.ExifTags import IFD, Base, Interop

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


def read_exif(image: Image.Image) -> Image.Exif:
    if image.format == "PNG":
        image.load()  # its EXIF may follow the pixels, and a fault in those must be told
    with suppress(Exception):  # damaged EXIF can fail in any way while it is parsed
        return image.getexif()
    return Image.Exif()


def read_orientation(exif: Image.Exif) -> Image.Transpose | None:
    """What makes the photo upright. `ImageOps.exif_transpose` would write all tags out again, and
    fail on a mistyped one."""
    orientation = exif.get(Base.Orientation, 1)
    if isinstance(orientation, str | bytes):
        digit = _text(orientation)
        orientation = ord(digit) % ord("0") if len(digit) == 1 else 1  # "6" or the byte 6
    return TURNS.get(orientation)


def has_mistyped_turn(exif: Image.Exif) -> bool:
    return read_orientation(exif) is not None and exif[Base.Orientation] not in TURNS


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
