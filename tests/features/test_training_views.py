"""Grafts, and the views that hold them."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import DecodedPhoto
from acnegrade.features import training_views
from acnegrade.features.framing import Crop
from acnegrade.features.grafts import cut_grafts, paste_grafts, smooth_places, stands_alone
from acnegrade.features.training_views import TrainingView
from acnegrade.features.window import Window, mirrored

LIGHT, DARK = (220, 180, 160), (80, 55, 40)
BOX = Boxes.of([[280, 150, 304, 174, 1]])


def skin(tone, lesion=None):
    image = Image.new("RGB", (500, 400), tone)
    if lesion:
        ImageDraw.Draw(image).ellipse([286, 156, 297, 167], lesion)
    return image


def view(number, lesions=BOX, lesion=(220, 45, 160)):
    photo = DecodedPhoto.from_image(skin(LIGHT, lesion), "hash")
    return TrainingView.from_crop(
        Crop.from_window(photo, Window(100, 40, 320, 320), 300), number, lesions
    )


def test_a_graft_keeps_its_contrast_on_other_skin_and_changes_nothing_around_it():
    grafts = cut_grafts(np.asarray(skin(LIGHT, (220, 90, 120))), BOX)
    pasted = paste_grafts(np.asarray(skin(DARK)), grafts, Boxes.of([[50, 60, 98, 108, 1]]))
    np.testing.assert_allclose(pasted[84, 74], [80, 55 / 2, 40 * 3 / 4], atol=1)
    changed = np.argwhere((pasted != DARK).any(axis=2))
    np.testing.assert_allclose([changed.min(0), changed.max(0)], [[72, 62], [95, 85]], atol=3)


def test_a_lesion_at_an_edge_is_no_source():
    image = skin(LIGHT, (220, 90, 120))
    assert stands_alone(np.asarray(image), BOX).tolist() == [True]
    ImageDraw.Draw(image).rectangle([300, 0, 500, 400], "black")
    assert stands_alone(np.asarray(image), BOX).tolist() == [False]


@pytest.mark.parametrize("tone", [LIGHT, DARK])
def test_places_lie_on_skin_and_apart(tone):
    image = Image.new("RGB", (500, 400), (40, 90, 200))
    ImageDraw.Draw(image).rectangle([150, 100, 350, 300], tone)
    places = smooth_places(np.asarray(image), np.full((99, 2), 24), BOX, np.random.default_rng(0))
    assert 10 < len(places) < 99
    assert (places.corners[:, :2] >= [150, 100]).all()
    assert (places.corners[:, 2:] <= [351, 301]).all()
    assert (places.iou(BOX) < 0.01).all()
    assert (places.iou(places) - np.eye(len(places)) < 0.01).all()


@pytest.mark.parametrize("number", range(1, 7))
def test_the_lesions_of_a_view_are_its_raters_and_its_grafts_and_no_others(number, monkeypatch):
    monkeypatch.setattr(training_views, "draw_lookalikes", lambda pixels, *_: pixels)
    shown = view(number)
    red, green, _ = np.log(np.asarray(shown.image(), float) + 8).transpose(2, 0, 1)
    redness = red - green - np.median(red - green)
    own = shown.window.shares(BOX)
    boxes = Boxes.of([*(mirrored(own) if number % 2 else own).rows, *shown.grafts.rows]).times(
        300, 300
    )
    assert len(shown.grafts) >= 8 if number % 2 else not shown.grafts
    assert all(redness[y, x] > 0.15 for x, y in boxes.centres.astype(int))
    assert boxes.contain(np.argwhere(redness > 0.3)[:, ::-1]).all()
    assert np.array_equal(view(number).grafts.rows, shown.grafts.rows)
    assert view(number).image().tobytes() == shown.image().tobytes()


def test_dark_skin_tells_nothing_of_whether_a_view_has_grafts(monkeypatch):
    seen = []

    def note(pixels, lesions, count, is_dark, rng):
        seen.append((count > 0, is_dark))
        return pixels, Boxes.of()

    monkeypatch.setattr(training_views, "_grafted", note)
    crop = Crop.from_window(DecodedPhoto.from_image(skin(LIGHT), "hash"), Window(0, 0, 40, 40), 16)
    for number in range(1, 601):
        TrainingView.from_crop(crop, number).image()
    grafted, dark = np.array(seen + 300 * [(False, False)]).T  # and the plain photos
    assert grafted[dark].mean() == pytest.approx(grafted[~dark].mean(), abs=0.1)


def test_without_boxes_the_grafts_are_drawn_and_the_key_differs():
    assert len(view(1, None, None).grafts) >= 4
    keys = {view(1).key, view(2).key, view(1, None).key, view(1, BOX.times(1.01, 1)).key}
    assert len(keys) == 4
    assert all(key.startswith("hash-") for key in keys)  # so that a withdrawal finds them
