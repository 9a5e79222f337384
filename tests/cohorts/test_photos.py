import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from acnegrade.cohorts.photos import decode, read_photos
from acnegrade.cohorts.scan import scan
from acnegrade.errors import UserError
from helpers import noise, save_photo


def read(path):
    return decode(path.read_bytes(), path)


def scanned(tmp_path):
    scan(tmp_path / "photos", tmp_path / "cache", tmp_path / "photos.parquet")
    return read_photos(tmp_path / "photos.parquet")


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # turn clockwise to view
    path = save_photo(tmp_path / "a.png", noise(0), exif=exif)
    assert np.array_equal(read(path), np.rot90(noise(0), -1))


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (np.full((4, 4), 100, np.uint8), [100, 100, 100]),
        (np.full((4, 4), 100 * 257, np.uint16), [100, 100, 100]),
        (np.full((4, 4, 4), (10, 20, 30, 255), np.uint8), [10, 20, 30]),
        (np.full((4, 4, 4), (10, 20, 30, 0), np.uint8), [255, 255, 255]),
    ],
)
def test_other_pixel_formats_become_rgb(tmp_path, stored, expected):
    assert read(save_photo(tmp_path / "a.png", stored))[0, 0].tolist() == expected


def test_a_photo_over_the_limit_is_refused_from_its_header(tmp_path):
    path = save_photo(tmp_path / "a.png", noise(0))
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(UserError, match="20000×20000 pixels is over the limit"):
        read(path)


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
    with pytest.raises(UserError, match=r"(?s)cut\.jpg: unreadable.*text\.jpg: .*not an image"):
        scanned(tmp_path)
    assert not (tmp_path / "photos.parquet").exists()


def test_a_photo_that_changed_after_the_scan_is_not_read(tmp_path):
    path = save_photo(tmp_path / "photos/a.png", noise(0))
    [photo] = scanned(tmp_path)
    save_photo(path, noise(1))
    with pytest.raises(UserError, match="changed since the cohort was scanned"):
        photo.pixels()
