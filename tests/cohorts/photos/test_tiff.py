import pytest
from PIL import Image

from acnegrade.cohorts.photos import read_photo as read
from acnegrade.errors import UserError
from helpers import noise, save_photo


def test_a_thumbnail_is_not_taken_for_the_photo(tmp_path):
    def pages(first, second):
        later = [Image.fromarray(second)]
        return save_photo(tmp_path / "a.tif", first, save_all=True, append_images=later)

    photo, thumbnail = noise(0), noise(1, 12, 16)
    assert (read(pages(photo, thumbnail)) == photo).all()
    with pytest.raises(UserError, match=r"a\.tif: its first page is smaller"):
        read(pages(thumbnail, photo))
