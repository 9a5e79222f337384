import numpy as np

from acnegrade.boxes import Boxes
from acnegrade.cohorts.audit import (
    find_grade_mismatches,
    find_leaks,
    metadata_shortcut,
    shared_with_others,
)
from acnegrade.cohorts.photos import Photo
from acnegrade.features.masks import lesions_kept
from helpers import DEFAULTS, HAYASHI

COLUMNS = ("photo", "subject", "grade", "count", "split")
ROWS = [
    {"fold": 0, "leaked": False, **dict(zip(COLUMNS, row, strict=True))}
    for row in [
        ("a", "1", 0, 3, "train"),
        ("b", "2", 0, None, "test"),
        ("c", "2", 1, 8, "train"),
        ("d", None, 1, 9, "train"),
        ("e", None, 1, 21, "test"),
    ]
]
LABELS = {row["photo"]: row for row in ROWS}


def pair(first, second, kind, other="x"):
    return {
        "first_cohort": "x",
        "first": first,
        "second_cohort": other,
        "second": second,
        "kind": kind,
    }


def test_copies_conflicts_and_split_subjects_are_found():
    pairs = [pair("a", "b", "exact"), pair("c", "d", "near"), pair("d", "e", "same_face")]
    audit = find_leaks("x", LABELS, ROWS, [*pairs, pair("a", "e", "exact", other="y")])
    leak = [{"fold": 0, "splits": ["test", "train"]}]
    assert [
        (g["kind"], g["photos"], g["conflict"], g["crossings"]) for g in audit["duplicates"]
    ] == [
        ("exact", ["a", "b"], False, leak),
        ("near", ["c", "d"], True, []),
        ("same_face", ["d", "e"], False, leak),
    ]
    assert audit["subjects"] == [{"subject": "2", "crossings": leak}]
    assert audit["without_subject"] == 2


def test_grades_in_two_cohorts_conflict_only_on_one_scale():
    pairs, labels = [pair("b", "c", "exact", other="y")], {"x": LABELS, "y": LABELS}
    for scale, conflict in [(HAYASHI, True), (DEFAULTS.scales["iga"], False)]:
        [shared] = shared_with_others("y", labels, {"x": HAYASHI, "y": scale}, pairs)
        assert shared["conflict"] is conflict


def test_a_grade_that_its_count_contradicts_is_found():
    assert find_grade_mismatches(LABELS, HAYASHI) == [
        {"photo": "e", "grade": 1, "count": 21, "implied": 2}
    ]


def test_a_camera_that_gives_the_grade_away_is_found_and_noise_is_not():
    rng = np.random.default_rng(0)
    grades = rng.integers(2, size=200).tolist()

    def shortcut(cameras):
        photos = [Photo("", "", "", 40, 30, rng.integers(999), str(camera)) for camera in cameras]
        return metadata_shortcut(photos, grades, list(range(200)))

    assert shortcut(grades)["accuracy"] == 1
    assert shortcut(grades)["p"] < 1e-9
    assert shortcut(rng.integers(2, size=200))["p"] > 0.01


def test_lesions_are_looked_up_on_the_masks_own_grid():
    mask = np.zeros((8, 8), np.uint8)
    mask[:4, 4:] = 255
    boxes = Boxes.of([[150, 0, 200, 20, 1], [110, 30, 130, 50, 1], [0, 60, 20, 100, 1]])
    assert lesions_kept(mask, boxes, Photo("", "", "", width=200, height=100)) == 2
