from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageOps

from acnegrade.cohorts.photos import read_photo as read
from acnegrade.cohorts.scan import scan
from helpers import noise, save_photo, tiff_block

BYTE, TEXT, SHORT, LONG = 1, 2, 3, 4


def with_exif(path, tags):
    """Put in afterwards, since Pillow's writers would stumble over these tags too."""
    blank = tiff_block([(tag, SHORT, 1, 6 if tag == 274 else 2) for tag, *_ in tags])
    data = save_photo(path, noise(0), exif=b"Exif\0\0" + blank).read_bytes()
    assert blank in data
    path.write_bytes(data.replace(blank, tiff_block(tags)))
    return path


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_each_orientation_is_applied_as_pillow_applies_it(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    path = save_photo(tmp_path / f"a.{suffix}", noise(0), exif=exif)
    assert np.array_equal(read(path), ImageOps.exif_transpose(Image.open(path)))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["jpg", "webp"])
def test_a_photo_with_a_mistyped_tag_is_read_upright(tmp_path, suffix):
    upright = np.rot90(read(save_photo(tmp_path / f"plain.{suffix}", noise(0))), -1)
    for tag, kind in product([271, 282, 296, 306, 34665, 34853], range(1, 13)):
        tags = {274: (SHORT, 1, 6), 282: (SHORT, 1, 72), 296: (SHORT, 1, 2), tag: (kind, 1, 9)}
        path = with_exif(tmp_path / f"a.{suffix}", [(t, *tags[t]) for t in sorted(tags)])
        assert np.array_equal(read(path), upright), (tag, kind)


@pytest.mark.parametrize(
    ("kind", "count", "value"), [(BYTE, 1, 6), (TEXT, 2, ord("6")), (LONG, 1, 6)]
)
def test_a_mistyped_orientation_is_followed(tmp_path, kind, count, value):
    with_exif(tmp_path / "a.jpg", [(274, kind, count, value)])
    [photo] = scan(tmp_path, tmp_path / ".cache").photos.values()
    assert (photo.width, photo.height) == (48, 64)


@pytest.mark.parametrize("suffix", ["jpg", "webp", "avif", "heic"])
def test_a_photo_whose_exif_is_junk_is_read(tmp_path, suffix):
    block = tiff_block([(296, SHORT, 1, 2)])
    path = save_photo(tmp_path / f"a.{suffix}", noise(0), exif=b"Exif\0\0" + block)
    expected = read(path)
    path.write_bytes(path.read_bytes().replace(block, b"x" * len(block)))
    assert np.array_equal(read(path), expected)
