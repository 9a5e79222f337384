import cv2
import numpy as np
import pytest

from acnegrade.cohorts.duplicates import MatchablePhoto, compare_photos, nearest_pairs
from helpers import a_face, noise


def verdict(first, second):
    return compare_photos(
        *(MatchablePhoto.unpacked(MatchablePhoto.from_pixels(p).packed()) for p in (first, second))
    )


@pytest.mark.parametrize("tone", [0, 5, 9])
def test_on_any_skin_a_copy_is_confirmed_and_another_person_is_not(tone):
    face = a_face(0, tone)
    assert verdict(face, np.ascontiguousarray(face[30:, ::-1]))["kind"] == "near"
    assert verdict(face, a_face(1, tone))["kind"] == ""


def test_a_head_that_moved_between_two_shots_is_the_same_face():
    face = a_face(0)
    rows, columns = np.indices(face.shape[:2], np.float32)
    moved = cv2.remap(face, columns + 4 * np.sin(rows / 40), rows + 4 * np.sin(columns / 40), 1)
    assert verdict(face, moved)["kind"] == "same_face"


def test_two_people_before_one_backdrop_are_not_a_pair():
    shelves = cv2.resize(noise(0, 60, 70)[..., 0], (560, 480)) // 2
    scenes = [np.dstack([shelves] * 3) for _ in range(2)]
    for seed, scene in enumerate(scenes):
        scene[120:400, 180:380] = a_face(seed)[70:350, 80:280]
    result = verdict(*scenes)
    assert result["inliers"] > 100
    assert result["kind"] == ""


def test_blank_photos_match_nothing():
    blank = np.full((50, 50, 3), 128, np.uint8)
    assert verdict(blank, blank + 1)["kind"] == verdict(blank, a_face(0))["kind"] == ""


@pytest.mark.parametrize("rows", [10, 6000])
def test_candidates_grow_with_the_photos_and_hold_the_copies(rows):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(rows // 2, 32)).repeat(2, axis=0) + rng.normal(0, 0.01, (rows, 32))
    assert nearest_pairs(vectors, 1) == [(row, row + 1) for row in range(0, rows, 2)]
    assert nearest_pairs(vectors[:1], 5) == []
