"""Finding the face, and the way from its window back to the photo."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import DecodedPhoto
from acnegrade.features.augmentation import scaled
from acnegrade.features.framing import FACE_SHARE, GREY, Crop, FaceFinder, cut
from acnegrade.features.quality import is_in_colour
from acnegrade.features.window import Window, mean_token
from helpers import a_face


class RedIsFace(FaceFinder):
    """Its tokens are colours. With the weights below, its outline is where a token is half red."""

    def tokens(self, image, window):
        return np.asarray(cut(image, window, 224).resize((16, 16), Image.Resampling.BOX)) / 255


def frame_of(size, *faces, body=(0, 0, 0, 0)):
    image = Image.new("RGB", size)
    ImageDraw.Draw(image).rectangle(body, "red")
    for x, y, side in faces:
        corners = [x - side / 2, y - side / 2, x + side / 2, y + side / 2]
        ImageDraw.Draw(image).rectangle(corners, "red")
    return RedIsFace(None, None, weights=[4, -4, 0, -1]).frame(image)


@pytest.mark.parametrize(
    ("size", "centre"), [((1600, 900), (1100, 400)), ((900, 1600), (300, 500))]
)
def test_a_small_face_gets_a_square_of_its_own_scale(size, centre):
    window, faces, _ = frame_of(size, (*centre, 310))
    assert faces == 1
    assert window.width == window.height == pytest.approx(310 / FACE_SHARE, rel=0.1)
    assert np.add(window[:2], window.width / 2) == pytest.approx(centre, abs=25)


def test_faces_that_the_first_look_misses_are_found_and_counted_once():
    window, faces, _ = frame_of((1600, 900), (830, 420, 140))  # under two tokens wide at first
    assert faces == 1
    assert np.add(window[:2], window.width / 2) == pytest.approx((830, 420), abs=15)
    assert frame_of((1600, 900), (400, 420, 140), (1130, 500, 140)).faces == 2


def test_a_tight_photo_is_kept_whole_and_is_not_squashed():
    assert frame_of((600, 800), (300, 400, 500)).window == Window(-100, 0, 800, 800)


@pytest.mark.parametrize(
    ("size", "centre", "window"),
    [((600, 800), (300, 200), (0, 0, 600, 600)), ((800, 600), (600, 300), (200, 0, 600, 600))],
)
def test_more_room_beside_a_face_does_not_shrink_it(size, centre, window):
    assert frame_of((600, 600), (300, 300, 330)).window == Window(0, 0, 600, 600)
    assert frame_of(size, (*centre, 330)).window == window


def test_a_bare_neck_and_chest_do_not_draw_the_square_off_the_forehead():
    window, faces, _ = frame_of((1600, 1600), (800, 450, 300), body=(650, 600, 950, 1599))
    assert faces == 1
    assert window.top <= 300
    assert window.top + window.height < 1150


def test_the_monitor_sees_the_middle_of_a_face_finders_square():
    grid = np.pad(np.ones((4, 4, 1), np.float16), [(2, 2), (2, 2), (0, 0)], constant_values=5)
    assert mean_token(grid, is_framed=True) == [1]
    assert mean_token(grid, is_framed=False) == [(16 * 1 + 48 * 5) / 64]


def test_faces_are_counted_unless_they_are_far_smaller():
    large = (400, 450, 400)
    assert frame_of((1600, 900)).faces == 0
    assert frame_of((1600, 900), large, (1200, 450, 380)).faces == 2
    assert frame_of((1600, 900), large, (1200, 450, 220)).faces == 1


def test_a_window_shows_grey_beyond_the_photo():
    square = np.asarray(cut(Image.new("RGB", (60, 80), "red"), Window(-10, 0, 80, 80), 8))
    assert square[4].tolist() == [list(GREY), *[[255, 0, 0]] * 6, list(GREY)]


def test_boxes_and_maps_go_back_to_the_photos_pixels():
    window = Window(100, 50, 100, 100)
    shares = window.shares(Boxes.of([[110, 60, 130, 90, 1], [10, 10, 30, 30, 1]]))
    np.testing.assert_allclose(shares.corners, [[0.1, 0.1, 0.3, 0.4]], atol=1e-6)
    np.testing.assert_allclose(window.placed(shares, 400, 200).corners, [[110, 60, 130, 90]])

    placed = window.placed_map(np.arange(16, dtype=np.float32).reshape(4, 4), 400, 200)
    expected = np.zeros((4, 4))
    expected[1:3, 1] = sum(range(8)), sum(range(8, 16))
    np.testing.assert_allclose(placed, expected, atol=1e-5)


def test_only_the_whole_photo_shares_the_photos_key():
    photo = DecodedPhoto.from_image(Image.new("RGB", (90, 90)), "hash")
    whole, part = (Crop.from_window(photo, Window(0, 0, n, n), 32).key for n in (90, 60))
    assert whole == photo.sha256
    assert part.startswith("hash-")  # so that a withdrawal finds it


@pytest.mark.parametrize("tone", [0, 4])
def test_a_blue_cast_is_colour_and_a_tint_is_not(tone):
    face = Image.fromarray(a_face(0, tone, 128))
    grey = face.convert("L")
    assert is_in_colour(np.asarray(scaled(face, 0.7, 1, 1.3)))
    assert not is_in_colour(np.asarray(grey.convert("RGB")))
    assert not is_in_colour(np.asarray(ImageOps.colorize(grey, "black", (190, 210, 255))))
