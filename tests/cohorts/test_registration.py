import cv2
import numpy as np
import pytest

from acnegrade.boxes import Boxes
from acnegrade.cohorts.registration import common_cohort, judge_fit, measure_fit, warp_boxes
from helpers import DEFAULTS, a_face

PHOTO = a_face(0, size=640)
SIDE = 300
CORNERS = np.float32([[(0, 0), (SIDE, 0), (SIDE, SIDE), (0, SIDE)]])


def register(crop, photo=PHOTO, max_side=1600):
    return judge_fit(
        measure_fit(np.ascontiguousarray(crop), photo, max_side), DEFAULTS.registration
    )


def cropped(scale=1.0, degrees=0.0, tilt=0.0):
    """A crop, and the homography that takes it back to the photo."""
    matrix = np.vstack(
        [cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), degrees, scale), [tilt, 0, 1]]
    )
    matrix = np.array([[1, 0, 140.3], [0, 1, 170.6], [0, 0, 1]]) @ matrix
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(PHOTO, matrix, (SIDE, SIDE), flags=flags), matrix


@pytest.mark.parametrize("seed", range(6))
def test_on_known_warps_corners_land_within_a_pixel(seed):
    rng = np.random.default_rng(seed)
    crop, matrix = cropped(rng.uniform(0.7, 1.6), rng.uniform(-12, 12), rng.uniform(-2e-4, 2e-4))
    fit = register(crop, max_side=[1600, 400][seed % 2])  # the second shrinks the photo alone
    assert fit["accepted"], fit["reason"]
    found, true = (
        cv2.perspectiveTransform(CORNERS, np.array(m)) for m in (fit["homography"], matrix)
    )
    assert np.linalg.norm(found - true, axis=-1).max() < 1


@pytest.mark.parametrize(
    ("crop", "reason"),
    [
        (np.full((200, 200, 3), 128, np.uint8), "the crop is blank"),
        (np.zeros((1, 1, 3), np.uint8), "the crop is blank"),
        (cropped()[0][:, ::-1], "the crop is mirrored"),
        (cropped(degrees=30)[0], "the rotation is -30 degrees"),
        (cropped(scale=0.45)[0], "the scale is 0.45"),
        (a_face(1, size=640)[150:450, 140:440], ""),
    ],
)
def test_a_bad_crop_is_refused_with_the_reason(crop, reason):
    fit = register(crop)
    assert not fit["accepted"]
    assert fit["reason"].startswith(reason)


def test_a_crop_that_shares_only_a_corner_of_backdrop_is_refused():
    crop = a_face(1, size=640)[150:450, 140:440].copy()
    crop[:130, :130] = PHOTO[150:280, 140:270]
    assert "from another shot" in register(crop)["reason"]


def test_boxes_are_warped_enclosed_and_clipped():
    def moved(matrix, *corners):
        return warp_boxes(Boxes.of([*corners, 1]), np.array(matrix), 100, 50).corners.tolist()

    doubled = [[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]  # as resizing moves pixels' middles
    assert moved(doubled, 1, 2, 3, 40) == [[2, 4, 6, 50]]
    assert moved(doubled, 60, 2, 70, 4) == []
    assert moved([[0, -1, 19], [1, 0, 0], [0, 0, 1]], 1, 2, 3, 8) == [[12, 1, 18, 3]]


def test_the_common_cohort_has_the_subjects_whose_every_crop_registered():
    labels = {
        photo: {"subject": subject}
        for photo, subject in zip("abcdef", [1, 1, 2, 2, None, None], strict=True)
    }
    fits = [{"photo": photo, "accepted": True} for photo in "aabbccdeef"]
    fits.append({"photo": "d", "accepted": False})
    assert common_cohort(labels, ["x", "y"], fits) == ["a", "b", "e"]
