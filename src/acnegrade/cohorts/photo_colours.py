"""A photo's colours become 8-bit sRGB, from the profile and depth that its file declares.

With more than 8 bits, the level of white is what the file declares too, however dark the photo is.
"""

import io
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms
from PIL.ExifTags import Base

from acnegrade.cohorts.photo_formats import DEEP_COLOUR, check_size, cropped, declares_adobe_rgb
from acnegrade.dtypes import Floats

Curve = Callable[[Floats], Floats]  # from stored levels to light, where white is 1
Primaries = tuple[float, ...]  # x and y of red, green, blue and white

D50, D65, ILLUMINANT_C = (0.3457, 0.3585), (0.3127, 0.3290), (0.310, 0.316)
BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)  # of sRGB's primaries
HLG_GAMMA = 1.2  # on a display of 1,000 cd/m²
NCLX = re.compile(rb"colrnclx(\0.\0.)", re.DOTALL)  # Pillow does not pass on an AVIF's
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
WHITE = 2**16 - 1
SAMPLE_FORMAT, S_MAX_SAMPLE_VALUE = 339, 341  # TIFF's tags
SIGNED, WHITE_IS_ZERO, RAW_PLANES = 2, 0, (2, 1)  # values of TIFF's tags
STRIP_ROWS = 64  # converted at a time, so that a large photo is not held as floats


class ColourSpace(NamedTuple):
    """A colour space that a file names or describes, in place of an ICC profile."""

    primaries: Primaries
    curve: Curve
    system_gamma: float = 1  # the power that luminance is raised to, which keeps the hue


Colours = ColourSpace | bytes  # or an ICC profile


def _srgb(level: Floats) -> Floats:
    return np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)


def _pq(level: Floats) -> Floats:
    """ITU-R BT.2100. White is 203 of its 10,000 cd/m², as in BT.2408."""
    root = level ** (32 / 2523)
    light = ((root - 107 / 128).clip(min=0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    return np.asarray(light * 10_000 / 203)


def _hlg(level: Floats) -> Floats:
    """ITU-R BT.2100's light of the scene, scaled so that white is 1 after the system gamma."""
    bright = (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(level <= 0.5, level**2 / 3, bright)
    return np.asarray(scene * (1000 / 203) ** (1 / HLG_GAMMA))


# By their numbers in ITU-T H.273. Viewers take the curves of ordinary video for sRGB's.
PRIMARIES: dict[int, Primaries] = {
    1: (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, *D65),  # sRGB
    4: (0.67, 0.33, 0.21, 0.71, 0.14, 0.08, *ILLUMINANT_C),
    5: (0.64, 0.33, 0.29, 0.60, 0.15, 0.06, *D65),
    6: (0.63, 0.34, 0.31, 0.595, 0.155, 0.07, *D65),
    7: (0.63, 0.34, 0.31, 0.595, 0.155, 0.07, *D65),
    8: (0.681, 0.319, 0.243, 0.692, 0.145, 0.049, *ILLUMINANT_C),
    9: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, *D65),  # BT.2020
    11: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06, 0.314, 0.351),  # the P3 of cinemas
    12: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06, *D65),  # Display P3
    22: (0.63, 0.34, 0.295, 0.605, 0.155, 0.077, *D65),
}
CURVES: dict[int, Curve] = {
    4: lambda level: level**2.2,
    5: lambda level: level**2.8,
    8: lambda level: level,
    16: _pq,
    17: lambda level: level**2.6 * 52.37 / 48,
    18: _hlg,
}
SRGB = ColourSpace(PRIMARIES[1], _srgb)
ADOBE_RGB = ColourSpace(
    (0.64, 0.33, 0.21, 0.71, 0.15, 0.06, *D65), lambda level: level ** (563 / 256)
)
ROMM_RGB = ColourSpace(
    (0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001, *D50),
    lambda level: np.where(level < 1 / 32, level / 16, level**1.8),
)
DICOM: dict[object, ColourSpace] = {  # by the terms of its attribute Color Space
    "ADOBERGB": ADOBE_RGB,
    "DISPLAYP3": ColourSpace(PRIMARIES[12], _srgb),
    "ROMMRGB": ROMM_RGB,
}
# The nearest sRGB level for each of 2**16 amounts of light.
LEVELS = np.searchsorted(_srgb(np.arange(0.5, 255) / 255) * 65535, range(2**16)).astype(np.uint8)


def declared_colours(image: Image.Image, exif: Image.Exif, data: bytes) -> Colours:
    """Return what the file says of its colours, in the order that PNG's specification ranks it."""
    if image.mode in ("CMYK", "LAB"):
        return image.info.get("icc_profile") or SRGB
    coded = _coded_space(image, data)
    if profile := image.info.get("icc_profile"):
        return coded if coded and image.format == "PNG" else profile
    if coded or "srgb" in image.info:
        return coded or SRGB
    if (measured := _measured_space(image, exif)) != SRGB:
        return measured
    return ADOBE_RGB if declares_adobe_rgb(exif) else DICOM.get(image.info.get("color_space"), SRGB)


def _png_chunk(data: bytes, name: bytes) -> bytes:
    """Return a chunk that Pillow passes over, or nothing if it does not come before the pixels."""
    start = len(PNG_SIGNATURE) if data.startswith(PNG_SIGNATURE) else len(data)
    while (found := data[start + 4 : start + 8]) not in (b"IDAT", b""):
        end = start + 8 + int.from_bytes(data[start : start + 4])
        if found == name:
            return data[start + 8 : end]
        start = end + 4
    return b""


def _coded_space(image: Image.Image, data: bytes) -> ColourSpace | None:
    """Return the space that HEIF's or AVIF's nclx box, or PNG's cICP chunk, names by numbers."""
    primaries, curve, is_full_range = 0, 0, 1  # a decoder of YCbCr sees to the range itself
    if nclx := image.info.get("nclx_profile"):
        primaries, curve = nclx["color_primaries"], nclx["transfer_characteristics"]
    elif image.format == "AVIF" and (box := NCLX.search(data, 0, 2**16)):
        primaries, curve = box[1][1::2]
    elif len(chunk := _png_chunk(data, b"cICP")) == 4:
        primaries, curve, _, is_full_range = chunk
    if primaries not in PRIMARIES and curve not in CURVES:
        return None
    light = CURVES.get(curve, _srgb)
    return ColourSpace(
        PRIMARIES.get(primaries, SRGB.primaries),
        light if is_full_range else lambda level: light(((level * 255 - 16) / 219).clip(0, 1)),
        HLG_GAMMA if light is _hlg else 1,
    )


def _measured_space(image: Image.Image, exif: Image.Exif) -> ColourSpace:
    """Return the space of PNG's gAMA and cHRM chunks, or of a TIFF's chromaticities."""
    primaries, gamma = SRGB.primaries, image.info.get("gamma")
    with suppress(LookupError, TypeError, ValueError):  # they are absent, or make no sense
        if image.format == "TIFF":
            stated = [*exif[Base.PrimaryChromaticities], *exif[Base.WhitePoint]]
        else:
            stated = [*image.info["chromaticity"][2:], *image.info["chromaticity"][:2]]
        with np.errstate(all="ignore"):
            usable = np.isfinite(np.linalg.inv(_to_cones(tuple(map(float, stated))))).all()
        if usable and not np.allclose(np.array(stated, float), primaries, atol=0.002):
            primaries = tuple(map(float, stated))
    # A gamma of 1/2.2 is how programs that know no better say sRGB.
    if not gamma or (primaries == SRGB.primaries and abs(gamma - 1 / 2.2) < 0.01):
        return ColourSpace(primaries, _srgb)
    return ColourSpace(primaries, lambda level: level ** (1 / gamma))


def _linear_space(profile: bytes) -> ColourSpace | None:
    """Return the space of a profile whose levels are amounts of light, as raw converters write."""
    with suppress(OSError, TypeError, ImageCms.PyCMSError):
        greys = Image.frombytes("L", (3, 1), bytes([16, 64, 128]))
        shown = np.asarray(to_srgb(greys, profile))[0, :, 1]
        if np.allclose(_srgb(shown / 255) * 255, [16, 64, 128], rtol=0.03):
            read = ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile
            colorants = read.red_colorant, read.green_colorant, read.blue_colorant
            stated = [value for colorant in colorants if colorant for value in colorant[1][:2]]
            return ColourSpace((*stated, *D50) if stated else SRGB.primaries, CURVES[8])
    return None


def to_srgb(image: Image.Image, colours: Colours) -> Image.Image:
    """Convert an 8-bit image to sRGB. An RGB one is changed in place, which saves a large copy."""
    is_grey = Image.getmodebase(image.mode) == "L"
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    if not isinstance(colours, ColourSpace):
        with suppress(OSError, TypeError, ImageCms.PyCMSError):  # viewers too ignore a broken one
            profiles = ImageCms.ImageCmsProfile(io.BytesIO(colours)), ImageCms.createProfile("sRGB")
            mode = "L" if is_grey and colours[16:20] == b"GRAY" else "RGB"
            image = image if image.mode in (mode, "CMYK") else image.convert(mode)
            converted = ImageCms.profileToProfile(
                image, *profiles, outputMode="RGB", inPlace=image.mode == "RGB"
            )
            image = converted or image
    image = image if image.mode == "RGB" else image.convert("RGB")
    if isinstance(colours, ColourSpace) and colours != SRGB:
        convert = _srgb_converter(colours, 255)
        for top in range(0, image.height, STRIP_ROWS):
            strip = np.asarray(cropped(image, (0, top, image.width, top + STRIP_ROWS)))
            image.paste(Image.fromarray(convert(strip)), (0, top))
    return image


def _srgb_converter(space: ColourSpace, white: int) -> Callable[[NDArray[Any]], NDArray[np.uint8]]:
    """Return a function from (rows, columns, 3) levels, which run up to `white`, to sRGB."""
    light = space.curve(np.arange(white + 1) / white).astype(np.float32)
    mixing = np.linalg.solve(_to_cones(SRGB.primaries), _to_cones(space.primaries))

    def convert(levels: NDArray[Any]) -> NDArray[np.uint8]:
        mixed = cv2.transform(light.take(levels, mode="clip"), mixing)
        if space.system_gamma != 1:
            mixed *= (mixed @ LUMINANCE).clip(min=0)[..., None] ** (space.system_gamma - 1)
        return np.asarray(LEVELS.take((mixed.clip(0, 1) * 65535).astype(np.uint16)))

    return convert


def _to_cones(primaries: Primaries) -> Floats:
    """Return the matrix from light in some primaries to the cones of an eye used to its white."""
    x, y = np.reshape(primaries, (4, 2)).T
    cones = BRADFORD @ np.array([x, y, 1 - x - y])
    relative = cones[:, :3] / cones[:, 3:]
    return np.asarray(relative * np.linalg.solve(relative, np.ones(3)))


def is_deep(image: Image.Image, data: bytes) -> bool:
    """Tell whether a photo has more than 8 bits in a channel."""
    return _is_grey(image) or _stored_bits(image, data) > 8


def deep_to_srgb(image: Image.Image, colours: Colours, data: bytes) -> Image.Image:
    """Convert an image of more than 8 bits to sRGB. Pillow keeps only the high byte of a colour.
    That is enough, unless some of the bits are unused or the curve stretches the
    shadows."""
    tags: dict[int, Any] = dict(image.getexif()) if image.format == "TIFF" else {}
    space = colours if isinstance(colours, ColourSpace) else _linear_space(colours) or SRGB
    stated = _highest(tags.get(Base.MaxSampleValue) or tags.get(S_MAX_SAMPLE_VALUE))
    bits = max(_png_chunk(data, b"sBIT")[: 1 if _is_grey(image) else 3], default=16)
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
        pixels = to_uint8(levels, white)
        return to_srgb(Image.fromarray(pixels[..., 0] if _is_grey(image) else pixels), colours)
    convert, channels = _srgb_converter(space, white), [0, 0, 0] if _is_grey(image) else [0, 1, 2]
    result = Image.fromarray(np.concatenate([convert(row[None, :, channels]) for row in levels]))
    if image.mode == "RGBA":
        result.putalpha(Image.fromarray(to_uint8(levels[..., 3], white)))
    return to_srgb(result, SRGB)


def to_uint8(levels: NDArray[Any], white: int) -> NDArray[np.uint8]:
    step = (white + 1) / 256 if white > 255 else white / 255
    return np.stack([(row / step).clip(0, 255).astype(np.uint8) for row in levels])


def _is_grey(image: Image.Image) -> bool:
    """Whether it is deep grey, which `convert` would clip to white."""
    return image.mode[0] in "IF"


def _stored_bits(image: Image.Image, data: bytes) -> int:
    if image.format == "TIFF":
        return int(_highest(image.getexif().get(Base.BitsPerSample, 1)))
    return _png_chunk(data, b"IHDR")[8] if image.format == "PNG" else 16 if _is_grey(image) else 8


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
    """Read all 16 bits with OpenCV. It misreads some layouts, so Pillow's high bytes check it."""
    check_size(image.width, image.height, DEEP_COLOUR)
    counts, channels = image.histogram()[:256], [2, 1, 0, 3][: len(image.mode)]
    image.close()
    levels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if levels is None or levels.ndim < 3 or counts != _high_bytes(levels[..., 2]):
        raise ValueError("its 16-bit values are laid out in a way that is not read")
    return levels[..., channels]


def _high_bytes(levels: NDArray[Any]) -> list[int]:
    return Image.fromarray(to_uint8(levels, WHITE)).histogram()
