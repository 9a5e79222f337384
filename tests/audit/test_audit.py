import numpy as np

from acnegrade.audit.leaks import find_leaks
from acnegrade.audit.masks import lesions_kept
from acnegrade.boxes import as_boxes
from acnegrade.cohorts.photos import Photo
from acnegrade.store.tables import write_table


def test_copies_conflicts_and_split_subjects_are_found(tmp_path):
    columns = ("photo", "sha256", "subject", "grade", "count", "split")
    table = [
        ("a", "x", "1", 0, 3, "train"),
        ("b", "x", "2", 0, None, "test"),
        ("c", "y", "2", 1, 8, "train"),
        ("d", "y", None, 1, 9, "train"),
        ("e", "z", None, 2, 30, "test"),
    ]
    rows = [{"fold": 0, **dict(zip(columns, row, strict=True))} for row in table]
    for kind in ("photos", "labels", "splits"):
        write_table(tmp_path / kind, kind, rows)
    audit = find_leaks(*(tmp_path / name for name in ("photos", "labels", "splits")))
    leak = [{"fold": 0, "splits": ["test", "train"]}]
    assert [(g["photos"], g["conflict"], g["crossings"]) for g in audit["duplicates"]] == [
        (["a", "b"], False, leak),
        (["c", "d"], True, []),
    ]
    assert audit["subjects"] == [{"subject": "2", "crossings": leak}]
    assert audit["without_subject"] == 2


def test_lesions_are_looked_up_on_the_masks_own_grid():
    mask = np.zeros((8, 8), np.uint8)
    mask[:4, 4:] = 255
    boxes = as_boxes([[150, 0, 200, 20, 1], [110, 30, 130, 50, 1], [0, 60, 20, 100, 1]])
    assert lesions_kept(mask, boxes, Photo("", "", "", width=200, height=100)) == 2
