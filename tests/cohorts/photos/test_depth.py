import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

from acnegrade.cohorts.photos import read_photo as read
from acnegrade.cohorts.scan import scan
from acnegrade.errors import UserError
from helpers import noise, tiff_block

DARK = noise(0) // 8 + np.uint8([30, 20, 10])  # under a quarter of white


def deepened(pixels, bits):
    low = np.random.default_rng(0).integers(2 ** (bits - 8), size=pixels.shape)
    return (pixels * np.uint16(2 ** (bits - 8)) + low).astype(np.uint16)


def save_png(path, levels, **chunks):
    order = [2, 1, 0, 3][: levels.shape[2]] if levels.shape[2] > 1 else [0]
    data = cv2.imencode(".png", levels[..., order])[1].tobytes()
    for name, body in chunks.items():
        chunk = name.encode() + body
        added = struct.pack(">I", len(body)) + chunk + struct.pack(">I", zlib.crc32(chunk))
        data = data[:33] + added + data[33:]
    path.write_bytes(data)
    return path


def save_tiff(path, levels, tags):
    height, width, channels = levels.shape
    layout = {256: width, 257: height, 258: 16, 262: 2 if channels > 1 else 1, 273: 200}
    tags = layout | {277: channels, 279: levels.nbytes} | tags
    header = tiff_block([(tag, 3, 1, value) for tag, value in sorted(tags.items())])
    path.write_bytes(header.ljust(200, b"\0") + levels.astype("<u2").tobytes())
    return path


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("dimming", [1, 4, 16])
def test_a_dark_16_bit_photo_stays_dark(tmp_path, suffix, channels, dimming):
    pixels = DARK[..., :channels] // dimming
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), deepened(pixels, 16)[..., ::-1])
    [photo] = scan(tmp_path, tmp_path / ".cache").photos.values()
    assert (photo.pixels() == pixels).all()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_a_tiff_is_scaled_by_its_max_sample_value(tmp_path, channels, bits):
    pixels = DARK[..., :channels]
    path = save_tiff(tmp_path / "a.tif", deepened(pixels, bits), {281: 2**bits - 1})
    assert (read(path) == pixels).all()


def test_a_max_sample_value_that_is_no_white_is_passed_over(tmp_path):
    levels = deepened(DARK, 16)
    for stated in (0, 1, 255, levels.max()):
        assert (read(save_tiff(tmp_path / "a.tif", levels, {281: stated})) == DARK).all()


def test_a_grey_tiff_may_have_white_at_zero(tmp_path):
    levels = 65535 - deepened(DARK[..., :1], 16)
    assert (read(save_tiff(tmp_path / "a.tif", levels, {262: 0})) == DARK[..., :1]).all()


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize("scaling", ["none", "shifted", "stretched"])
def test_significant_bits_are_read_however_they_were_scaled(tmp_path, channels, bits, scaling):
    opaque = np.full((48, 64), 2**bits - 1, np.uint16)
    factor = {"none": 1, "shifted": 2 ** (16 - bits), "stretched": 65535 / (2**bits - 1)}[scaling]
    for pixels in (DARK, DARK // 4):
        levels = np.dstack([deepened(pixels, bits), opaque])[..., :channels].astype(float) * factor
        stored = levels.round().astype(np.uint16)
        found = read(save_png(tmp_path / "a.png", stored, sBIT=bytes([bits] * channels)))
        assert np.abs(found - pixels[..., :channels].astype(int)).max() <= (scaling == "stretched")


def linear_profile():
    """sRGB's own, with each of its curves made the identity."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    start = profile.index(b"para")
    return profile[:start] + b"curv" + bytes(8) + profile[start + 12 :]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "chunks",
    [
        {"gAMA": struct.pack(">I", 100_000)},
        {"cICP": bytes([1, 8, 0, 1])},
        {"iCCP": b"linear\0\0" + zlib.compress(linear_profile())},
    ],
)
def test_a_linear_png_keeps_its_shadows(tmp_path, channels, chunks):
    pixels = DARK[..., :channels]
    light = (((pixels / 255 + 0.055) / 1.055) ** 2.4 * 65535).round().astype(np.uint16)
    assert (read(save_png(tmp_path / "a.png", light, **chunks)) == pixels).all()


def test_floats_run_to_one_however_bright_a_highlight_is(tmp_path):
    levels = (DARK[..., 0] / 255).astype(np.float32)
    levels[0, 0] = 3
    Image.fromarray(levels).save(tmp_path / "a.tif")
    assert (read(tmp_path / "a.tif")[1:] == DARK[1:, :, :1]).all()
    Image.fromarray(levels * 255).save(tmp_path / "a.tif")
    with pytest.raises(UserError, match="floating-point values are above white"):
        read(tmp_path / "a.tif")


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_12_bit_tiff_is_turned_once(tmp_path, orientation, channels):
    pixels = noise(0)[..., :channels]
    deep = save_tiff(tmp_path / "deep.tif", deepened(pixels, 12), {274: orientation, 281: 4095})
    Image.fromarray(pixels.squeeze()).save(tmp_path / "plain.tif", tiffinfo={274: orientation})
    assert np.array_equal(read(deep), read(tmp_path / "plain.tif"))
