"""The head for regions, on drawn heads that it did not learn from."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

from acnegrade.features.drawn_heads import Head, pose
from acnegrade.features.encoder import StoredEncoder
from acnegrade.features.pretrained import fetch_encoder
from acnegrade.features.region_finder import ENCODER_SHA256, SIZE, RegionFinder
from acnegrade.features.regions import PARTS
from acnegrade.features.regions_fit import trained_head
from acnegrade.features.window import Window
from acnegrade.jobs import EncoderWeightsJob
from acnegrade.runtime import Runtime
from helpers import SHIPPED

pytestmark = pytest.mark.slow

SIDE = 300
WHOLE = Window.whole(SIDE, SIDE)


@pytest.fixture(scope="module")
def finder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regions") / "encoder"
    weights = SHIPPED["encoders"]["dense"]["weights"]
    fetch_encoder(EncoderWeightsJob(weights=weights, architecture=None), folder)
    encoder = StoredEncoder(folder, SIZE, "fp32", Runtime(folder, "cpu", 1))
    assert encoder.recipe["sha256"] == ENCODER_SHA256
    return RegionFinder(encoder, trained_head(encoder))


def drawn(seed, turn, tilt=0):
    rng = np.random.default_rng([1, seed])
    wall = np.full((SIDE, SIDE, 3), 150, np.float32)
    picture = Head.random(rng).draw(pose(turn, tilt=tilt), 25, wall, rng)
    return Image.fromarray(picture.pixels.clip(0, 255).astype(np.uint8)), picture


@pytest.mark.parametrize(("turn", "tilt"), [(0, 0), (45, 0), (-45, 20), (-85, 0)])
def test_the_regions_and_the_sides_are_those_that_were_drawn(finder, turn, tilt):
    image, (_, parts, places) = drawn(abs(turn), turn, tilt)
    regions = finder.find(image, WHOLE)
    assert regions.turn == pytest.approx(turn, abs=15)
    names = np.array(PARTS, object)[parts[parts > 0]]
    cheeks = np.where(places[parts > 0][:, 0] > 0, "left_cheek", "right_cheek")
    names = np.where(names == "cheek", cheeks, names)
    names[np.isin(names, ["neck", "ear", "eye", "lips"])] = "outside"
    assert np.mean(regions.at(np.argwhere(parts > 0)[:, ::-1] + 0.5) == names) > 0.88


def test_the_subjects_left_cheek_is_on_the_right_of_a_frontal_photo(finder):
    image, _ = drawn(0, 0)
    for photo in (image, ImageOps.mirror(image)):
        regions = finder.find(photo, WHOLE)
        assert regions.at([(95, 175), (205, 175)]) == ["right_cheek", "left_cheek"]
        assert regions.mirrored().at([(95, 175), (SIDE + 9, 175)]) == ["left_cheek", "outside"]


@pytest.mark.parametrize("seed", range(5))
def test_a_close_up_is_told_from_a_face_that_is_upside_down_or_fills_the_photo(finder, seed):
    face = drawn(seed, 60)[0]
    cheek = face.crop((140, 130, 210, 220)).resize((SIDE * 7 // 9, SIDE))
    assert finder.survey(cheek, Window(-33, 0, SIDE, SIDE)) == (None, True)
    assert finder.survey(face.rotate(180), WHOLE) == (None, False)
    assert not finder.survey(drawn(0, 0)[0], Window(70, 70, 160, 160)).is_close_up


def test_a_face_is_cut_off_without_its_chin_and_not_without_its_forehead(finder):
    face, (_, parts, _) = drawn(0, 30)
    chin, brow = (np.argwhere(parts == PARTS.index(name))[:, 0].min() for name in ("chin", "eye"))
    assert finder.survey(face, WHOLE).flags == []
    assert finder.survey(face.crop((0, 0, SIDE, chin)), WHOLE).flags == ["cut_off"]
    lower = face.crop((0, brow - 15, SIDE, SIDE))
    assert finder.survey(lower, Window(0, 15 - brow, SIDE, SIDE)).flags == []


def test_a_close_up_and_a_building_have_no_regions(finder):
    assert finder.find(drawn(0, 60)[0], Window(140, 140, 70, 70)) is None
    assert finder.find(Image.fromarray(load_sample_image("china.jpg")), WHOLE) is None
