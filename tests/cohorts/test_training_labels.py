from collections import Counter

import pytest

from acnegrade.cohorts.training_labels import TrainingLabels, hold_back_labels
from acnegrade.schema import LearnFrom
from acnegrade.store.tables import write_table

NAMES = [f"p{number:03d}" for number in range(120)]
SPLITS = ["train"] * 90 + ["validation"] * 10 + ["test"] * 20
ROWS = [
    {"photo": name, "fold": 0, "split": split, "group": str(number // 2)}
    for number, (name, split) in enumerate(zip(NAMES, SPLITS, strict=True))
]
LABELS = {name: {"photo": name, "grade": 1, "count": 7} for name in NAMES}
BOXED = set(NAMES[::2])


@pytest.fixture
def shown(tmp_path):
    def read(rows=ROWS, **limits):
        write_table(tmp_path / "l", "labels", LABELS.values())
        write_table(
            tmp_path / "s", "splits", hold_back_labels(rows, LearnFrom(**limits), LABELS, BOXED, 0)
        )
        return TrainingLabels.read(tmp_path / "s", tmp_path / "l", 0)

    return read


def counted(shown):
    return {photo for photo, label in shown.labels.items() if label["count"] is not None}


def test_fewer_photos_keep_each_splits_share_and_all_test_photos(shown):
    few, more = shown(photos=20), shown(photos=40)
    sizes = Counter(row["split"] for row in few.rows.values())
    assert sizes == {"train": 18, "validation": 2, "test": 20}
    assert few.labels.keys() < more.labels.keys() < set(NAMES[:100])


def test_boxes_bring_their_counts_and_no_other_is_shown(shown):
    some = shown(counts=0, boxes=12)
    assert len(some.labels) == 100
    assert len(some.boxed(BOXED)) == 12
    assert counted(some) == some.boxed(BOXED)
    assert (len(counted(shown(boxes=0))), shown(boxes=0).boxed(BOXED)) == (100, set())


def test_what_was_held_back_once_stays_hidden(shown):
    again = shown(list(shown(counts=0, boxes=0).rows.values()))
    assert (counted(again), again.boxed(BOXED)) == (set(), set())
