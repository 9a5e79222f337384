import pytest

from acnegrade.cohorts.layouts import read_acne04_listings
from acnegrade.errors import UserError
from helpers import HAYASHI


def test_acne04s_labels_come_from_fold_0(tmp_path):
    files = {
        "trainval_0": "levle0_1.jpg  1  7\r\n",
        "test_0": "levle3_2.jpg  3  60\r\n\r\n",
        "trainval_2": "levle3_2.jpg  3  55\n",
        "test_2": "levle0_1.jpg  1  9\n",
    }
    for name, text in files.items():
        (tmp_path / f"NNEW_{name}.txt").write_text(text)
    listings = read_acne04_listings(tmp_path, [2], HAYASHI)
    assert [(row.grade, row.count, row.splits) for row in listings] == [
        (1, 7, {2: "test"}),
        (3, 60, {2: "train"}),
    ]
    (tmp_path / "NNEW_test_2.txt").write_text("levle0_1.jpg  4  9\n")
    with pytest.raises(UserError, match=r"NNEW_test_2\.txt, line 1: expected a name, a grade"):
        read_acne04_listings(tmp_path, [2], HAYASHI)
    (tmp_path / "NNEW_test_2.txt").write_text("")
    with pytest.raises(UserError, match=r"NNEW_test_2\.txt: is empty"):
        read_acne04_listings(tmp_path, [2], HAYASHI)
