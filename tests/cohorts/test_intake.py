import json

import pytest

from acnegrade.cohorts.acne04_layout import read_acne04_listings
from acnegrade.cohorts.intake import read_cohort
from acnegrade.cohorts.scan import scan
from acnegrade.cohorts.splits import complete_splits
from acnegrade.config.jobs import LabelsJob
from acnegrade.errors import UserError
from acnegrade.store.box_table import read_boxes
from acnegrade.store.tables import read_labels, read_splits
from helpers import HAYASHI, noise, save_photo, voc

TABLE = "image,grade,split\na.png,Mild,train\nb.png,Mild,val\nc.png,Severe,test\n"


@pytest.fixture
def take_in(tmp_path):
    for seed, name in enumerate("abcd"):
        save_photo(tmp_path / f"photos/{name}.png", noise(seed))
    (tmp_path / "photos/a.xml").write_text(voc([("papule", 1, 1, 9, 9), ("Mole", 11, 1, 19, 9)]))
    (tmp_path / "photos/b.xml").write_text(voc([]))
    scan(tmp_path / "photos", tmp_path / "cache", tmp_path / "scan")

    def run(table=TABLE, lesion_types=None, allow_missing_photos=False):
        (tmp_path / "table.csv").write_text(table)
        job = LabelsJob(
            layout="csv",
            table=tmp_path / "table.csv",
            boxes=tmp_path / "photos",
            scale=HAYASHI,
            first_grade=None,
            lesion_types=lesion_types,
            folds=[0],
            validation_share=0.1,
            test_share=0.2,
            split_seed=0,
            allow_missing_photos=allow_missing_photos,
        )
        read_cohort(job, *(tmp_path / n for n in ("scan", "labels", "splits", "boxes", "intake")))
        return {photo: row["count"] for photo, row in read_labels(tmp_path / "labels").items()}

    return run


def test_no_lesions_and_not_annotated_are_different_facts(take_in, tmp_path):
    assert take_in() == {"a.png": 2, "b.png": 0, "c.png": None}
    boxes = read_boxes(tmp_path / "boxes").by_photo
    assert {photo: len(found) for photo, found in boxes.items()} == {"a.png": 2, "b.png": 0}


def test_only_the_declared_types_count(take_in):
    assert take_in(lesion_types=["Papule"])["a.png"] == 1
    with pytest.raises(UserError, match="no box has the type papul,"):
        take_in(lesion_types=["papul"])


def test_absent_photos_are_an_error_unless_allowed(take_in, tmp_path):
    table = TABLE + "gone.png,Mild,test\n"
    with pytest.raises(UserError, match=r"absent: gone\.png.*allow_missing_photos"):
        take_in(table)
    assert not (tmp_path / "labels").exists()
    take_in(table, allow_missing_photos=True)
    intake = json.loads((tmp_path / "intake").read_text())
    assert (intake["listed"], intake["absent"], intake["unlisted"]) == (4, ["gone.png"], ["d.png"])


def test_a_photo_listed_twice_is_refused(take_in):
    with pytest.raises(UserError, match=r"line 5: a\.png is already listed at .*line 2"):
        take_in(TABLE + "A.PNG,Severe,test\n")


def test_an_empty_split_is_refused(take_in):
    with pytest.raises(UserError, match="fold 0 has no test photos"):
        take_in(TABLE.replace("test", "train"))


def test_edited_photos_keep_their_drawn_splits_and_copies_stay_together(take_in, tmp_path):
    names = [f"p{number:03d}.png" for number in range(200)]
    drawn = []
    for edit in (0, 100):
        for number, name in enumerate(names):
            save_photo(tmp_path / "photos" / name, noise(edit + number // 2))
        scan(tmp_path / "photos", tmp_path / "cache", tmp_path / "scan")
        take_in("image,grade\na.png,Mild\n" + "".join(f"{name},Mild\n" for name in names))
        drawn.append([read_splits(tmp_path / "splits", 0)[name] for name in names])
    assert drawn[0] == drawn[1]
    assert drawn[0][::2] == drawn[0][1::2]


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


def drawn_splits(photos, seed=0):
    units = {str(photo): f"subject {photo // 2}" for photo in range(photos)}
    return complete_splits(dict.fromkeys(units), units, 0.1, 0.2, seed)


def test_drawn_splits_keep_subjects_together_in_about_the_asked_shares():
    splits = list(drawn_splits(8000).values())
    assert splits[::2] == splits[1::2]
    assert splits.count("test") / 8000 == pytest.approx(0.2, abs=0.02)
    assert splits.count("validation") / 8000 == pytest.approx(0.08, abs=0.015)


def test_more_photos_move_none_but_another_seed_does():
    assert drawn_splits(100).items() <= drawn_splits(300).items()
    assert drawn_splits(100) != drawn_splits(100, seed=1)
