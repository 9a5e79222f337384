"""Stand-ins that count coloured spots, and whose responsiveness is therefore known."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import DecodedPhoto, Photo
from acnegrade.evaluation.guards import score_responsiveness
from acnegrade.features.window import Frame, Window
from acnegrade.inference.responsiveness import choose_photos, count_changed_photos
from acnegrade.report.findings import responsiveness_findings

SKIN, RED, BLUE = (220, 170, 150), (220, 90, 100), (130, 120, 220)
FACE = Window(400, 0, 400, 400)  # beside an arm, which is skin too
SPOTS = Boxes.of([[x - 8, 92, x + 8, 108, 1] for x in (500, 600, 700)])


def a_photo(number, colour=RED):
    pixels = np.full((400, 800, 3), SKIN, np.uint8)
    for centre in SPOTS.centres.astype(int).tolist():
        cv2.circle(pixels, centre, 6, colour, cv2.FILLED)
    image = Image.fromarray(pixels)
    return DecodedPhoto(f"p{number}", "", f"{number:064x}", *image.size, decoded=image)


def spots(photo, channel=0, least=0.08):
    """Count the face's spots that are redder, or bluer, than its skin, in any light."""
    face = np.asarray(photo.image(), float)[:, FACE.left :] + 1
    hue = np.log(face[..., channel] / face[..., 1])
    return cv2.connectedComponents((hue > np.median(hue) + least).astype(np.uint8))[0] - 1


def a_fold(name, count, learnt="boxes", detector=True):
    config = SimpleNamespace(model=name, detector=detector)
    return SimpleNamespace(
        bundle=SimpleNamespace(config=config, identity=lambda _: name),
        number=0,
        learnt=learnt,
        frames=lambda photos, _: dict.fromkeys(photos, Frame(FACE, 1, 0.6)),
        count=lambda photo, _: count(photo),
    )


PHOTOS = [a_photo(number) for number in range(3)]


def measured(*folds, lesions=None, cache=None):
    rows = count_changed_photos(PHOTOS, lesions or {}, folds, cache or {})
    return score_responsiveness(list(rows), {photo.photo: photo.photo for photo in PHOTOS})


def cautions(scores):
    return " ".join(finding.text for finding in responsiveness_findings(scores, "it"))


def test_a_counter_that_finds_half_is_told_from_one_that_finds_all():
    folds = a_fold("all", spots), a_fold("half", lambda photo: spots(photo) / 2)
    scores = measured(
        *folds, a_fold("none", None, detector=None), lesions=dict.fromkeys(PHOTOS, SPOTS)
    )
    assert list(scores) == ["all", "half"]
    assert scores["all"]["means"] == {"plain": 3, "grafted": 18, "dark": 3, "relit": 3}
    assert (scores["all"]["grafts"], scores["all"]["drawn"], cautions(scores["all"])) == (45, 0, "")
    assert [share["value"] for share in scores["half"]["counted"].values()] == [0.5, 0.5]
    assert "counts 50% of the lesions that are grafted onto darkened" in cautions(scores["half"])
    assert "may understate" in cautions(scores["half"])


def test_a_counter_that_needs_light_skin_in_good_light_is_named():
    def count(photo):
        return spots(photo) * (photo.image().getpixel((790, 390))[1] > 160)

    [scores] = measured(a_fold("m", count), lesions=dict.fromkeys(PHOTOS, SPOTS)).values()
    assert [share["value"] for share in scores["counted"].values()] == [1, 0]
    assert "from 3 to 0 when they are relit" in cautions(scores)
    assert "own skin" not in cautions(scores)


def test_a_photos_grafts_come_from_other_photos_or_are_drawn():
    blue, fold = a_photo(9, BLUE), a_fold("m", lambda photo: spots(photo, channel=2, least=0.4))
    [of_red, of_blue] = count_changed_photos([PHOTOS[0], blue], {blue: SPOTS}, [fold], {})
    assert (of_red["drawn"], of_red["grafted"] - of_red["plain"]) == (False, 15)
    assert (of_blue["drawn"], of_blue["grafted"] - of_blue["plain"]) == (True, 0)


@pytest.mark.parametrize(("slope", "rose"), [(0.1, 3), (0, 0)])
def test_a_score_is_only_asked_to_rise(slope, rose):
    [scores] = measured(a_fold("m", lambda photo: slope * spots(photo), "grades")).values()
    assert (scores["is_score"], scores["rose"]["own"]) == (True, rose)
    assert ("higher score to only 0 of 3" in cautions(scores), "%" in cautions(scores)) == (
        not rose,
        False,
    )


def test_a_second_run_counts_nothing_until_a_box_moves(tmp_path):
    seen, lesions = [], dict.fromkeys(PHOTOS, SPOTS)
    fold = a_fold("m", lambda photo: seen.append(photo) or spots(photo))
    assert measured(fold, lesions=lesions, cache=tmp_path) == measured(
        fold, lesions=lesions, cache=tmp_path
    )
    assert len(seen) == 15
    measured(fold, lesions=lesions | {PHOTOS[0]: SPOTS[1:]}, cache=tmp_path)
    assert len(seen) == 30


@pytest.mark.parametrize(("tested", "chosen"), [(4, 4), (28, 6), (60, 12), (1274, 20)])
def test_the_sample_is_small_whatever_the_cohort(tested, chosen):
    assert len(choose_photos(Photo(str(n), "", str(n), 1, 1) for n in range(tested))) == chosen
