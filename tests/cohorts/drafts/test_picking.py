from collections import Counter

import numpy as np

from acnegrade.cohorts.annotations.drafting import DraftCandidate, pick_photos, spread_over_groups


def test_every_subject_gets_a_turn_before_any_gets_two_and_rare_grades_get_their_share():
    grades = [0] * 20 + [1] * 6 + [2] * 4
    photos = [
        DraftCandidate(f"{n}{view}", str(n), g) for n, g in enumerate(grades) for view in "lr"
    ]
    assert Counter(grades[int(p[:-1])] for p in spread_over_groups(photos, (), 12, 0)) == {
        0: 4,
        1: 4,
        2: 4,
    }
    assert len({photo[:-1] for photo in spread_over_groups(photos, (), 30, 0)}) == 30
    assert len(set(spread_over_groups(photos, (), 99, 0))) == 60
    assert (
        spread_over_groups(photos, (), 9, 0)
        == spread_over_groups(photos[::-1], (), 9, 0)
        != spread_over_groups(photos, (), 9, 1)
    )


def test_a_second_round_goes_on_where_the_first_stopped():
    photos = [DraftCandidate(str(n), str(n // 2), n % 3) for n in range(40)]
    first = spread_over_groups(photos, (), 7, 0)
    assert first + spread_over_groups(photos, first, 8, 0) == spread_over_groups(photos, (), 15, 0)


def test_no_folds_test_grades_have_a_say_in_the_boxes_that_it_learns_from():
    rng, photos = np.random.default_rng(0), range(90)
    rows = [
        {"photo": str(n), "fold": f, "split": "test" if n % 3 == f else "train", "group": str(n)}
        for f in range(3)
        for n in photos
    ]
    labels = {str(n): {"grade": rng.integers(4)} for n in photos}
    before = pick_photos(rows, labels, (), 21, 0)
    assert Counter(int(photo) % 3 for photo in before) == {0: 7, 1: 7, 2: 7}
    for fold in range(3):
        changed = labels | {str(n): {"grade": rng.integers(4)} for n in photos[fold::3]}
        moved = set(pick_photos(rows, changed, (), 21, 0)) ^ set(before)
        assert {int(photo) % 3 for photo in moved} == {fold}
