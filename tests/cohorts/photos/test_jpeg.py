import pytest
from PIL import Image

from acnegrade.cohorts.photo_formats import with_end_marker
from acnegrade.cohorts.photos import read_photo as read
from acnegrade.errors import UserError
from helpers import noise, save_photo

every_kind = pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}, {"optimize": True}]
)


@every_kind
@pytest.mark.parametrize("trailer", [b"", b"\xff", bytes(999), b"\1\xff\x33\xff\xd8 SEFT"])
@pytest.mark.parametrize("flat", [False, True])
def test_a_jpeg_that_lacks_only_its_end_marker_is_read(tmp_path, options, trailer, flat):
    path = save_photo(tmp_path / "a.jpg", noise(0) // 255 if flat else noise(0), **options)
    expected = read(path)
    path.write_bytes(path.read_bytes()[:-2] + trailer)
    assert (read(path) == expected).all()


@every_kind
def test_a_jpeg_that_is_cut_anywhere_is_refused_unless_no_pixel_changes(tmp_path, options):
    path = save_photo(tmp_path / "a.jpg", noise(0, 32, 32), **options)
    whole, expected, accepted = path.read_bytes(), read(path), []
    for length in range(1, len(whole) - 2):
        path.write_bytes(whole[:length])
        try:
            accepted.append((read(path) == expected).all())
        except UserError:
            continue
    assert accepted in ([], [True])


def test_zeros_do_not_stand_in_for_what_was_cut_off(tmp_path):
    whole = save_photo(tmp_path / "a.jpg", noise(0), progressive=True).read_bytes()
    assert with_end_marker(whole[:-200] + bytes(5000)) is None


@every_kind
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_an_end_marker_does_not_hide_a_cut_and_a_grey_corner_is_no_cut(tmp_path, options, mode):
    pixels, path = noise(0, 96, 96), tmp_path / "a.jpg"
    pixels[48:] = 128
    image = Image.fromarray(pixels).convert(mode)
    image.paste((128,) * len(mode), (0, 48, 96, 96))
    image.save(path, **options)
    whole = path.read_bytes()
    assert read(path).shape == pixels.shape
    start = whole.index(b"\xff\xda")
    # A progressive file has all its pixels, though coarse, once its first scan is whole.
    for length in [25] if "progressive" in options else range(25, (len(whole) - start) // 2, 37):
        path.write_bytes(whole[: start + length] + b"\xff\xd9")
        with pytest.raises(UserError, match="cut short"):
            read(path)
