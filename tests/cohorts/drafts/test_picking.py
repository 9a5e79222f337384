from collections import Counter

import numpy as np

from acnegrade.cohorts.drafting import Candidate, pick, spread


def test_every_subject_gets_a_turn_before_any_gets_two_and_rare_grades_get_their_share():
    grades = [0] * 20 + [1] * 6 + [2] * 4
    photos = [Candidate(f"{n}{view}", str(n), g) for n, g in enumerate(grades) for view in "lr"]
    assert Counter(grades[int(p[:-1])] for p in spread(photos, (), 12, 0)) == {0: 4, 1: 4, 2: 4}
    assert len({photo[:-1] for photo in spread(photos, (), 30, 0)}) == 30
    assert len(set(spread(photos, (), 99, 0))) == 60
    assert spread(photos, (), 9, 0) == spread(photos[::-1], (), 9, 0) != spread(photos, (), 9, 1)


def test_a_second_round_goes_on_where_the_first_stopped():
    photos = [Candidate(str(n), str(n // 2), n % 3) for n in range(40)]
    first = spread(photos, (), 7, 0)
    assert first + spread(photos, first, 8, 0) == spread(photos, (), 15, 0)


def test_no_folds_test_grades_have_a_say_in_the_boxes_that_it_learns_from():
    rng, photos = np.random.default_rng(0), range(90)
    rows = [
        {"photo": str(n), "fold": f, "split": "test" if n % 3 == f else "train", "group": str(n)}
        for f in range(3)
        for n in photos
    ]
    labels = {str(n): {"grade": rng.integers(4)} for n in photos}
    before = pick(rows, labels, (), 21, 0)
    assert Counter(int(photo) % 3 for photo in before) == {0: 7, 1: 7, 2: 7}
    for fold in range(3):
        changed = labels | {str(n): {"grade": rng.integers(4)} for n in photos[fold::3]}
        moved = set(pick(rows, changed, (), 21, 0)) ^ set(before)
        assert {int(photo) % 3 for photo in moved} == {fold}
