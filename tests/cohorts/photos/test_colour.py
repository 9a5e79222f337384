import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from acnegrade.cohorts.photos import read_photo as read
from acnegrade.cohorts.photos import upright_srgb
from helpers import adobe_exif, save_photo, tiff_block

SKIN = np.array([190, 110, 90])
FLAT = np.full((80, 64, 3), SKIN, np.uint8)
# Into linear sRGB, as published in CSS Color 4 and ITU-R BT.2407.
FROM_ADOBE = [[1.39836, -0.39836, 0], [0, 1, 0], [0, -0.04293, 1.04293]]
FROM_P3 = [[1.22494, -0.22494, 0], [-0.04206, 1.04206, 0], [-0.01964, -0.07864, 1.09827]]
FROM_2020 = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]


def in_srgb(light, matrix):
    return 255 * (1.055 * (matrix @ light) ** (1 / 2.4) - 0.055)


def with_nclx(path, pixels, primaries, curve):
    nclx = {"color_primaries": 12, "matrix_coefficients": 6, "full_range_flag": 1}
    data = save_photo(path, pixels, quality=100, save_nclx_profile=True, **nclx).read_bytes()
    start = data.index(b"colrnclx") + 8
    path.write_bytes(data[:start] + bytes([0, primaries, 0, curve]) + data[start + 4 :])
    return path


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_adobe_rgb_that_only_exif_declares_is_converted(tmp_path, suffix):
    plain = read(save_photo(tmp_path / f"plain.{suffix}", FLAT))[-1, -1]
    found = read(save_photo(tmp_path / f"a.{suffix}", FLAT, exif=adobe_exif()))[-1, -1]
    np.testing.assert_allclose(found, in_srgb((plain / 255) ** 2.2, FROM_ADOBE), atol=0.6)


def test_adobe_rgb_in_a_cameras_tiff_is_converted(tmp_path):
    tags = {256: 1, 257: 1, 258: 8, 262: 2, 273: 600, 277: 3, 279: 3, 0x8769: 208}
    blocks = [
        [(tag, 4, 1, value) for tag, value in tags.items()],
        [(0xA001, 3, 1, 0xFFFF), (0xA005, 4, 1, 408)],
        [(1, 2, 4, int.from_bytes(b"R03", "little"))],
    ]
    header = b"".join(tiff_block(block).ljust(200, b"\0") for block in blocks)
    (tmp_path / "a.tif").write_bytes(header + bytes(SKIN.tolist()))
    expected = in_srgb((SKIN / 255) ** 2.2, FROM_ADOBE)
    np.testing.assert_allclose(read(tmp_path / "a.tif")[0, 0], expected, atol=0.6)


def test_uncalibrated_alone_is_not_adobe_rgb_and_a_profile_overrules_exif(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for options in [{"exif": adobe_exif("R98")}, {"exif": adobe_exif(), "icc_profile": srgb}]:
        assert np.array_equal(read(save_photo(tmp_path / "a.png", FLAT, **options)), FLAT)


@pytest.mark.parametrize("suffix", ["heic", "avif"])
@pytest.mark.parametrize(("primaries", "matrix"), [(12, FROM_P3), (9, FROM_2020), (2, np.eye(3))])
def test_the_primaries_of_an_nclx_box_are_converted(tmp_path, suffix, primaries, matrix):
    path = with_nclx(tmp_path / f"a.{suffix}", FLAT, primaries, 13)
    stored = np.asarray(Image.open(io.BytesIO(path.read_bytes())))[0, 0]
    expected = in_srgb(((stored / 255 + 0.055) / 1.055) ** 2.4, matrix)
    np.testing.assert_allclose(read(path)[0, 0], expected, atol=0.6)


def test_the_primaries_of_a_png_are_converted(tmp_path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([12, 13, 0, 1]))
    found = read(save_photo(tmp_path / "a.png", FLAT, pnginfo=chunks))[0, 0]
    expected = in_srgb(((SKIN / 255 + 0.055) / 1.055) ** 2.4, FROM_P3)
    np.testing.assert_allclose(found, expected, atol=0.6)


@pytest.mark.parametrize(("curve", "white"), [(16, 0.58), (18, 0.75)])
def test_hdr_greys_lie_where_the_standard_puts_them(tmp_path, curve, white):
    """BT.2408 has a grey card at 38% of either signal, and at 26 of white's 203 cd/m²."""
    for signal, light in [(0.38, 26 / 203), (white, 1)]:
        grey = np.full((64, 64, 3), round(255 * signal), np.uint8)
        found = read(with_nclx(tmp_path / "a.heic", grey, 9, curve))[0, 0]
        np.testing.assert_allclose(found, in_srgb(np.full(3, light), np.eye(3)), atol=2)


def test_hlg_raises_luminance_to_its_gamma_and_keeps_the_hue(tmp_path):
    signal = np.array([120, 100, 85])
    scene = (signal / 255) ** 2 / 3
    shown = scene * (scene @ [0.2627, 0.6780, 0.0593]) ** 0.2 * 1000 / 203
    path = with_chunks(tmp_path, np.full_like(FLAT, signal), cICP=bytes([9, 18, 0, 1]))
    np.testing.assert_allclose(read(path)[0, 0], in_srgb(shown, FROM_2020), atol=0.6)


def with_chunks(folder, pixels=FLAT, icc_profile=None, **bodies):
    chunks = PngImagePlugin.PngInfo()
    for name, body in bodies.items():
        chunks.add(name.encode(), body)
    return save_photo(folder / "a.png", pixels, pnginfo=chunks, icc_profile=icc_profile)


def png_numbers(*values):
    return struct.pack(f">{len(values)}I", *(round(100_000 * value) for value in values))


PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
LINEAR, USUAL = png_numbers(1), png_numbers(1 / 2.2)
ADOBE = png_numbers(0.3127, 0.329, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
REC_709 = png_numbers(0.3127, 0.329, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ({"gAMA": LINEAR}, in_srgb(SKIN / 255, np.eye(3))),
        ({"gAMA": png_numbers(1 / 1.8)}, in_srgb((SKIN / 255) ** 1.8, np.eye(3))),
        ({"gAMA": USUAL, "cHRM": ADOBE}, in_srgb((SKIN / 255) ** 2.2, FROM_ADOBE)),
        ({"cICP": bytes([1, 8, 0, 1]), "icc_profile": PROFILE}, in_srgb(SKIN / 255, np.eye(3))),
        ({"cICP": bytes([1, 13, 0, 0])}, (SKIN - 16) * 255 / 219),
        ({"cICP": bytes([1, 13, 0, 1]), "gAMA": LINEAR}, SKIN),
    ],
)
def test_a_png_is_converted_as_its_highest_ranking_chunk_says(tmp_path, chunks, expected):
    path = with_chunks(tmp_path, **chunks)
    np.testing.assert_allclose(read(path)[0, 0], expected, atol=0.6)


@pytest.mark.parametrize(
    "chunks",
    [
        {"gAMA": USUAL, "cHRM": REC_709},
        {"gAMA": LINEAR, "cHRM": ADOBE, "sRGB": bytes(1)},
        {"gAMA": LINEAR, "icc_profile": PROFILE},
        {"gAMA": bytes(4), "cHRM": bytes(32)},
    ],
)
def test_a_png_that_is_in_srgb_keeps_its_pixels(tmp_path, chunks):
    path = with_chunks(tmp_path, **chunks)
    assert np.array_equal(read(path), FLAT)


@pytest.mark.parametrize("mode", ["L", "P", "LA"])
def test_grey_and_a_palette_are_converted_too(tmp_path, mode):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", LINEAR)
    Image.new("L", (4, 4), 55).convert(mode).save(tmp_path / "a.png", pnginfo=chunks)
    assert read(tmp_path / "a.png")[0, 0].tolist() == [128] * 3


def test_a_grey_profile_is_applied(tmp_path):
    start = PROFILE.index(b"para")
    linear = PROFILE[:start] + b"curv" + bytes(8) + PROFILE[start + 12 :]
    grey = linear.replace(b"RGB ", b"GRAY", 1).replace(b"rTRC", b"kTRC")
    Image.new("L", (4, 4), 55).save(tmp_path / "a.png", icc_profile=grey)
    assert read(tmp_path / "a.png")[0, 0].tolist() == [128] * 3


def test_the_chromaticities_of_a_tiff_are_converted(tmp_path):
    tags = {318: (0.3127, 0.329), 319: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)}
    found = read(save_photo(tmp_path / "a.tif", FLAT, tiffinfo=tags))[0, 0]
    expected = in_srgb(((SKIN / 255 + 0.055) / 1.055) ** 2.4, FROM_P3)
    np.testing.assert_allclose(found, expected, atol=0.6)


def test_an_image_in_memory_is_converted_like_its_file_and_left_as_it_was(tmp_path):
    path = with_chunks(tmp_path, gAMA=LINEAR)
    with Image.open(path) as image:
        assert np.array_equal(upright_srgb(image), read(path))
        assert np.array_equal(image, FLAT)
