"""Photos of more than 8 bits. The level of white is what the file declares, however dark it is."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base

from acnegrade.cohorts.decoding.colour import (
    SRGB,
    Colours,
    Space,
    converter,
    linear_space,
    png_chunk,
    to_srgb,
)
from acnegrade.cohorts.decoding.limits import DEEP_COLOUR, check_size

WHITE = 2**16 - 1
SAMPLE_FORMAT, S_MAX_SAMPLE_VALUE = 339, 341  # TIFF's tags
SIGNED, WHITE_IS_ZERO, RAW_PLANES = 2, 0, (2, 1)  # values of TIFF's tags


def is_deep(image: Image.Image, data: bytes) -> bool:
    return _is_grey(image) or _stored_bits(image, data) > 8


def deep_to_srgb(image: Image.Image, colours: Colours, data: bytes) -> Image.Image:
    """Pillow keeps only the high byte of a colour. That is enough, unless some of the bits are
    unused or the curve stretches the shadows."""
    tags: dict[int, Any] = dict(image.getexif()) if image.format == "TIFF" else {}
    space = colours if isinstance(colours, Space) else linear_space(colours) or SRGB
    stated = _highest(tags.get(Base.MaxSampleValue) or tags.get(S_MAX_SAMPLE_VALUE))
    bits = max(png_chunk(data, b"sBIT")[: 1 if _is_grey(image) else 3], default=16)
    is_whole = not 0 < stated < WHITE and bits == 16 and space == SRGB
    # Pillow makes noise of such planes, which `_both_bytes` notices.
    in_planes = (tags.get(Base.PlanarConfiguration), tags.get(Base.Compression)) == RAW_PLANES
    if _is_grey(image):
        levels = np.asarray(image)[..., None]
    elif image.mode == "CMYK" or (is_whole and not in_planes):
        return to_srgb(image, colours)
    else:
        levels = _both_bytes(image, data)
    if image.mode == "F":
        levels, white = _from_floats(levels, stated or 1), WHITE
    else:
        full = 2 ** (_stored_bits(image, data) - (_highest(tags.get(SAMPLE_FORMAT)) == SIGNED)) - 1
        white = _png_white(levels[..., :3], bits) or _tiff_white(levels[..., :3], stated) or full
    if tags.get(Base.PhotometricInterpretation) == WHITE_IS_ZERO:
        levels = white - levels.clip(0, white)
    if space == SRGB or white > WHITE:
        pixels = narrowed(levels, white)
        return to_srgb(Image.fromarray(pixels[..., 0] if _is_grey(image) else pixels), colours)
    convert, channels = converter(space, white), [0, 0, 0] if _is_grey(image) else [0, 1, 2]
    result = Image.fromarray(np.concatenate([convert(row[None, :, channels]) for row in levels]))
    if image.mode == "RGBA":
        result.putalpha(Image.fromarray(narrowed(levels[..., 3], white)))
    return to_srgb(result, SRGB)


def narrowed(levels: NDArray[Any], white: int) -> NDArray[np.uint8]:
    step = (white + 1) / 256 if white > 255 else white / 255
    return np.stack([(row / step).clip(0, 255).astype(np.uint8) for row in levels])


def _is_grey(image: Image.Image) -> bool:
    """Whether it is deep grey, which `convert` would clip to white."""
    return image.mode[0] in "IF"


def _stored_bits(image: Image.Image, data: bytes) -> int:
    if image.format == "TIFF":
        return int(_highest(image.getexif().get(Base.BitsPerSample, 1)))
    return png_chunk(data, b"IHDR")[8] if image.format == "PNG" else 16 if _is_grey(image) else 8


def _highest(tag: Any) -> float:
    """Return the highest of a tag's values, one for each channel, or 0 if it has no numbers."""
    return float(np.max(tag)) if isinstance(tag, tuple | int | float) else 0


def _png_white(levels: NDArray[Any], bits: int) -> int | None:
    """PNG has the significant bits scaled up to fill all 16, so that they need no heed. Some
    cameras leave them unscaled, which shows in low bits that no scaling gives."""
    if not 0 < bits < 16 or levels.max() >= 2**bits:
        return None
    for row in levels:
        low = (row % 2 ** (16 - bits)).astype(int)
        if ((low > 0) & (abs(low - (row >> bits)) > 1)).any():
            return (1 << bits) - 1
    return None


def _tiff_white(levels: NDArray[Any], stated: float) -> int | None:
    """Some programs note the brightest value in that tag, and some leave it at 255."""
    white, brightest = int(stated), int(levels.max())
    is_depth = white >= 255 and (white + 1).bit_count() == 1
    return white if brightest < white or (brightest == white and is_depth) else None


def _from_floats(levels: NDArray[Any], white: float) -> NDArray[np.uint16]:
    if (levels > white).mean() > 0.5:
        raise ValueError(
            f"most of its floating-point values are above white, which is {white:g}; save it with "
            "8 or 16 bits"
        )
    rows = (np.nan_to_num(row / white).clip(0, 1) * WHITE for row in levels)
    return np.stack([row.round().astype(np.uint16) for row in rows])


def _both_bytes(image: Image.Image, data: bytes) -> NDArray[Any]:
    """OpenCV gives them. It misreads some layouts, so its high bytes must be Pillow's."""
    check_size(image.width, image.height, DEEP_COLOUR)
    counts, channels = image.histogram()[:256], [2, 1, 0, 3][: len(image.mode)]
    image.close()
    levels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if levels is None or levels.ndim < 3 or counts != _high_bytes(levels[..., 2]):
        raise ValueError("its 16-bit values are laid out in a way that is not read")
    return levels[..., channels]


def _high_bytes(levels: NDArray[Any]) -> list[int]:
    return Image.fromarray(narrowed(levels, WHITE)).histogram()
