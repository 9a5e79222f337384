import numpy as np
import pytest

from acnegrade.boxes import Boxes
from acnegrade.features.augmentation import View, draw_views
from helpers import DEFAULTS, changed, noise

BOX = Boxes.of([40, 10, 48, 18, 0.9])


def test_the_plain_view_changes_nothing():
    pixels = noise(0)
    assert np.array_equal(View().moved(View().relit(pixels), 128), pixels)
    assert np.array_equal(View().patch(pixels, BOX.corners[0], 8), pixels[10:18, 40:48])
    assert View().geometry(BOX, 64, 48)[0] == pytest.approx([44 / 64, 14 / 48, 1 / 8, 1 / 6, 0.9])


def test_a_flip_mirrors_the_photo_and_its_patches():
    pixels, flip = noise(0), View(flip=True)
    assert np.array_equal(flip.moved(pixels, 128), pixels[:, ::-1])
    assert np.array_equal(flip.patch(pixels, BOX.corners[0], 8), pixels[10:18, 47:39:-1])


@pytest.mark.parametrize("view", [View(degrees=10), View(flip=True, degrees=-25)])
def test_a_box_follows_its_lesion_and_keeps_its_size(view):
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[10:18, 40:48] = 255
    moved = view.moved(pixels, 0)[..., 0]
    rows, columns = np.indices(moved.shape) + 0.5
    centre = [np.average(columns, weights=moved), np.average(rows, weights=moved)]
    assert view.geometry(BOX, 64, 48)[0, :4] * (64, 48, 64, 48) == pytest.approx(
        [*centre, 8, 8], abs=0.1
    )


def test_brightness_scales_and_contrast_spreads():
    pixels = np.full((1, 1, 3), (50, 100, 250), np.uint8)
    assert View(brightness=1.1).relit(pixels).ravel().tolist() == [55, 110, 255]
    assert View(contrast=0.5).relit(pixels).ravel().tolist() == [89, 114, 189]


def test_views_depend_on_the_photo_and_the_seed_only():
    many = changed(DEFAULTS.augmentation, views=200)
    views = draw_views("a", many)
    assert views[0] == View()
    assert views[:3] == draw_views("a", changed(many, views=2))
    assert views[1] not in (draw_views("b", many)[1], draw_views("a", changed(many, seed=1))[1])
    assert 80 < sum(view.flip for view in views) < 120
    assert 9 < max(abs(view.degrees) for view in views) <= 10
