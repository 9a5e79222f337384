import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image, ImageCms

from acnegrade.cohorts.intake import check_cohort
from acnegrade.cohorts.photos import OpenedPhoto
from acnegrade.cohorts.photos import read_photo as read
from acnegrade.cohorts.scan import scan
from acnegrade.errors import UserError
from clinic import Clinic, damaged
from helpers import adobe_exif, noise, save_photo


def scanned(tmp_path):
    return list(scan(tmp_path / "photos", tmp_path / "cache").photos.values())


FORMATS = ["jpg", "png", "tif", "webp", "heic", "hif", "avif"]
RAMP = np.dstack([*np.indices((48, 64)) * 3, np.full((48, 64), 90)]).astype(np.uint8)


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_is_read_upright_with_its_camera(tmp_path, suffix):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "Maker", 0x0110: "One"})  # 6: turn clockwise to view
    save_photo(tmp_path / f"photos/a.{suffix}", RAMP, exif=exif.tobytes())
    [photo] = scanned(tmp_path)
    assert (photo.width, photo.height, photo.camera) == (48, 64, "Maker One")
    assert np.abs(photo.pixels() - np.rot90(RAMP, -1).astype(int)).mean() < 3


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_truncated_or_damaged_photo_gives_our_own_error(tmp_path, suffix):
    path, rng = save_photo(tmp_path / f"a.{suffix}", noise(0)), np.random.default_rng(0)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) * 2 // 3])
    with pytest.raises(UserError, match="unreadable photo"):
        read(path)
    for _ in range(40):
        path.write_bytes(damaged(whole[:400], rng) + whole[400:])
        with suppress(UserError):
            assert read(path).shape[2] == 3


def test_cmyk_and_a_colour_profile_become_srgb(tmp_path):
    Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save(tmp_path / "ink.jpg")
    np.testing.assert_allclose(read(tmp_path / "ink.jpg")[0, 0], [255, 0, 0], atol=2)
    # A profile whose red and blue primaries have changed places.
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"_XYZ").replace(b"bXYZ", b"rXYZ").replace(b"_XYZ", b"bXYZ")
    Image.new("RGB", (8, 8), (200, 90, 10)).save(tmp_path / "a.png", icc_profile=swapped)
    np.testing.assert_allclose(read(tmp_path / "a.png")[0, 0], [10, 90, 200], atol=2)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (np.full((4, 4), 100, np.uint8), [100, 100, 100]),
        (np.full((4, 4), 100 * 257, np.uint16), [100, 100, 100]),
        (np.full((4, 4), 100 * 16, np.uint16), [6, 6, 6]),
        (np.full((4, 4, 4), (10, 20, 30, 255), np.uint8), [10, 20, 30]),
        (np.full((4, 4, 4), (10, 20, 30, 0), np.uint8), [255, 255, 255]),
    ],
)
def test_other_pixel_formats_become_rgb(tmp_path, stored, expected):
    assert read(save_photo(tmp_path / "a.png", stored))[0, 0].tolist() == expected


@pytest.mark.parametrize("side", [15_800, 20_000])
def test_a_photo_over_the_limit_is_refused_from_its_header(tmp_path, side):
    path = save_photo(tmp_path / "a.png", noise(0))
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(UserError, match=f"a.png: {side}×{side} pixels is over the limit"):
        read(path)


@pytest.mark.filterwarnings("error")
def test_the_jpeg_of_a_200_megapixel_phone_is_within_the_limit(tmp_path):
    data = save_photo(tmp_path / "a.jpg", noise(0)).read_bytes()
    large = data.replace(struct.pack(">HH", 48, 64), struct.pack(">HH", 12_240, 16_320), 1)
    assert large != data
    assert OpenedPhoto(large, tmp_path / "a.jpg").turn is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "heic", "avif"])
def test_pillows_own_limit_is_neither_consulted_nor_changed(tmp_path, monkeypatch, suffix):
    path = save_photo(tmp_path / f"a.{suffix}", noise(0), exif=adobe_exif())
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert read(path).shape == noise(0).shape
    with pytest.raises(Image.DecompressionBombError):
        Image.open(path)


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "gif"])
@pytest.mark.parametrize("mode", ["P", "L", "1"])
def test_a_palette_or_grey_gives_the_colours_that_pillow_shows(tmp_path, suffix, mode):
    image = Image.fromarray(RAMP).convert(mode)
    image.save(tmp_path / f"a.{suffix}")
    assert np.array_equal(read(tmp_path / f"a.{suffix}"), image.convert("RGB"))


def test_the_scan_finds_photos_at_any_depth_and_skips_other_files(tmp_path):
    save_photo(tmp_path / "photos/B.JPG", noise(0))
    save_photo(tmp_path / "photos/visit 1/顔.png", noise(1, 10, 20))
    for name in ("._B.JPG", "Thumbs.db"):
        (tmp_path / "photos" / name).write_text("junk")
    (tmp_path / "photos/visit 1/loop").symlink_to(tmp_path / "photos")
    found = [(photo.photo, photo.width, photo.height) for photo in scanned(tmp_path)]
    assert found == [("B.JPG", 64, 48), ("visit 1/顔.png", 20, 10)]


def test_the_scan_names_every_bad_photo(tmp_path):
    whole = save_photo(tmp_path / "photos/good.jpg", noise(0)).read_bytes()
    (tmp_path / "photos/cut.jpg").write_bytes(whole[:-500])
    (tmp_path / "photos/text.jpg").write_text("hello")
    (tmp_path / "photos/link.jpg").symlink_to("nowhere")
    found = scan(tmp_path / "photos", tmp_path / "cache")
    assert list(found.photos) == ["good.jpg"]
    assert "cut.jpg: unreadable photo (image file is truncated" in found.unreadable["cut.jpg"]
    assert "not an image" in found.unreadable["text.jpg"]
    assert "a link to nothing" in found.unreadable["link.jpg"]


def test_a_photo_that_changed_after_the_scan_is_not_read(tmp_path):
    path = save_photo(tmp_path / "photos/a.png", noise(0))
    [photo] = scanned(tmp_path)
    save_photo(path, noise(1))
    with pytest.raises(UserError, match="changed since the cohort was scanned"):
        photo.pixels()


@pytest.mark.parametrize("table", [None, "photos/labels.csv"])
def test_every_file_in_a_photo_folder_is_read_or_named(tmp_path, table):
    photos = ["Mild/a.jpg", "Severe/b.avif", "Severe/c.HIF"]
    clinic = Clinic(tmp_path, photos)
    clinic.write("photos/Mild/d.dcm", bytes(128) + b"DICM")
    for name in ("Mild/a.CR3", "Mild/IM0001", "Severe/e.mov", "Severe/Thumbs.db"):
        clinic.write(f"photos/{name}", "other")
    if table:
        clinic.write(table, "image,grade\na,Mild\nb,Severe\nc.HIF,Severe\nd.dcm,Mild")
    job = clinic.source(table=table).files
    checked = check_cohort(job, scan(job.folder, tmp_path / "cache"), tmp_path / "cache")
    assert list(checked.listings) == photos
    [problem] = checked.remarks.problems
    assert "d.dcm: unreadable photo (a DICOM file that holds no picture)" in problem
    unknown, raw, video = checked.remarks.notices
    assert "IM0001 (not a photo by its name" in unknown
    assert "a.CR3 (a camera raw file" in raw
    assert "e.mov (a video" in video
    assert "labels.csv" not in unknown
    assert "Thumbs.db" not in unknown


def test_boxes_that_lie_among_the_photos_are_not_called_passed_over(tmp_path):
    clinic = Clinic(tmp_path, ["a.png"])
    clinic.write("photos/a.txt", "0 0.5 0.5 0.2 0.2")
    clinic.write("photos/classes.txt", "lesion")
    notices = clinic.read("image,grade\na,Mild", boxes="photos").remarks.notices
    assert [notice for notice in notices if "Passed over" in notice] == []


def test_a_raw_file_is_named_and_its_thumbnail_is_not_read(tmp_path):
    path = save_photo(tmp_path / "photos/a.NEF", noise(0), format="TIFF")
    with pytest.raises(UserError, match=r"holds no photos.*a.NEF \(a camera raw file"):
        scanned(tmp_path)
    with pytest.raises(UserError, match="a camera raw file"):
        read(path)
