import pytest

from acnegrade.cohorts.groups import visit_key
from acnegrade.cohorts.intake import check_cohort, label_rows
from acnegrade.cohorts.layouts import read_acne04_listings
from acnegrade.cohorts.scan import scan
from acnegrade.errors import UserError
from acnegrade.workflow.sources import CohortSource
from helpers import HAYASHI, config_with, noise, save_photo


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


@pytest.fixture
def release(tmp_path):
    """Reads four photos in the release's layout, with this text as their subjects.csv."""
    lists = tmp_path / "Classification"
    for number in range(4):
        save_photo(lists / f"JPEGImages/{number}.jpg", noise(number))
    (lists / "NNEW_trainval_0.txt").write_text("0.jpg 0 1\n1.jpg 1 7\n2.jpg 1 8\n")
    (lists / "NNEW_test_0.txt").write_text("3.jpg 0 2\n")
    cohort = {"layout": "acne04", "folds": [0], "learn_from": {"boxes": 0}}
    config = config_with(data=tmp_path, run=["best"], cohorts={"acne04": cohort})

    def read(subjects):
        if subjects:
            (tmp_path / "subjects.csv").write_text(subjects)
        source = CohortSource("acne04", config, tmp_path)
        photos = scan(source.files.folder, tmp_path / "cache")
        return check_cohort(source.files, photos, tmp_path / "cache"), source.labels_fingerprint

    return read


def test_acne04_takes_the_subjects_that_lie_beside_it(release):
    without, before = release(None)
    checked, after = release("image,subject\n0.jpg,ann\n3,Ann\n1.jpg,bo\nelsewhere.jpg,cy\n")
    assert without.subjects == {}
    assert checked.subjects == {"0.jpg": "ann", "1.jpg": "bo", "3.jpg": "ann"}
    assert len({visit_key(label) for label in label_rows(checked)}) == 4
    assert before != after != release("image,subject\n0.jpg,ann\n")[1]


@pytest.mark.parametrize(
    ("subjects", "problem"),
    [
        ("image,subject\n0.jpg,ann\n0.jpg,bo\n", "row 3: 0.jpg already has the subject `ann`"),
        ("image,subject\nother.jpg,ann\n", "gives no subject for any photo"),
        ("image,cluster\n0.jpg,1\n", "has no column `subject`"),
    ],
)
def test_subjects_that_cannot_be_used_stop_the_run(release, subjects, problem):
    [found] = release(subjects)[0].remarks.problems
    assert "subjects.csv" in found
    assert problem in found
