import numpy as np
import pytest

from acnegrade.features.masks import masked, skin_mask
from helpers import DEFAULTS, changed

AFSS = DEFAULTS.masks["afss"]
SKIN, WALL, INFLAMED, VERY_DARK = (215, 170, 140), (90, 120, 170), (200, 90, 90), (41, 36, 32)


def face(side=512):
    pixels = np.full((side, side, 3), WALL, np.uint8)
    pixels[side // 4 : -side // 4, side // 4 : -side // 4] = SKIN
    return pixels


@pytest.mark.parametrize(
    ("colour", "kept"), [(SKIN, 255), (WALL, 0), (INFLAMED, 0), (VERY_DARK, 0)]
)
def test_the_published_thresholds(colour, kept):
    assert (skin_mask(np.full((40, 30, 3), colour, np.uint8), AFSS) == kept).all()


def test_skin_grows_by_the_radius_and_specks_vanish():
    pixels = face()
    pixels[20:22, 20:22] = SKIN
    mask = skin_mask(pixels, AFSS)
    assert (mask[256] >= 128).sum() == 256 + 2 * 6
    assert not mask[:60, :60].any()
    assert 0 < mask[256, 120] < mask[256, 123] < 255


def test_radii_apply_to_the_shrunk_photo():
    small, large = (skin_mask(face(side), AFSS).astype(int) for side in (1024, 3072))
    assert np.abs(small - large).mean() < 0.5


def test_the_other_modes():
    pixels = face()
    pixels[236:276, 236:276] = INFLAMED
    masks = {name: skin_mask(pixels, settings) for name, settings in DEFAULTS.masks.items()}
    assert {name: (mask[256, 256], mask[0, 0]) for name, mask in masks.items()} == {
        "afss": (0, 0),
        "afss_filled": (255, 0),
        "none": (255, 255),
    }


def test_the_background_turns_grey():
    image = masked(face(), skin_mask(face(), changed(AFSS, feather=0)), 128)
    assert (tuple(image[0, 0]), tuple(image[256, 256])) == ((128, 128, 128), SKIN)
