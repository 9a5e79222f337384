import pytest

from acnegrade.boxes import Boxes
from acnegrade.detectors.spec import DetectorJob
from acnegrade.detectors.stages import Tables, gather_training_set
from acnegrade.errors import UserError
from acnegrade.store.tables import write_boxes, write_table
from helpers import DEFAULTS, changed

BOX = Boxes.of([0, 0, 1, 1, 1])
SPLITS = {"boxed": "train", "bare": "train", "tested": "test"}


@pytest.mark.parametrize(
    ("cohorts", "fold", "expected"),
    [(["own"], 0, ["boxed"]), (["other"], None, ["far"]), (["own", "other"], 0, ["boxed", "far"])],
)
def test_a_detector_learns_from_no_test_photo_nor_its_copy_elsewhere(
    tmp_path, cohorts, fold, expected
):
    for cohort, names in {"own": SPLITS, "other": ["far", "copy", "copy's other side"]}.items():
        write_table(
            tmp_path / f"{cohort}.labels", "labels", ({"photo": n, "subject": n[:4]} for n in names)
        )
        write_table(tmp_path / cohort, "photos", ({"photo": n, "sha256": n} for n in names))
        write_boxes(
            tmp_path / f"{cohort}.boxes", {"r": {n: BOX for n in names if n != "bare"}}, "r"
        )
    rows = ({"photo": photo, "fold": 0, "split": split} for photo, split in SPLITS.items())
    write_table(tmp_path / "splits", "splits", rows)
    pair = {"first_cohort": "other", "first": "copy", "second_cohort": "own", "second": "tested"}
    write_table(tmp_path / "pairs", "duplicates", [pair])
    tables = {
        name: Tables(*(tmp_path / f"{name}{end}" for end in ("", ".labels", ".boxes")))
        for name in cohorts
    }
    spec = changed(DEFAULTS.detectors["yolo"], cohorts=cohorts)
    job = DetectorJob(detector=spec, name="d", cohort="own", fold=fold, lesion_sizes={})
    examples = gather_training_set(job, tables, tmp_path / "splits", tmp_path / "pairs")[0].examples
    assert [example.photo.photo for example in examples] == expected
    if cohorts == ["own"]:
        write_boxes(tmp_path / "own.boxes", {"r": {"tested": BOX}}, "r")
        with pytest.raises(UserError, match="No training photo of own in fold 0 has a box"):
            gather_training_set(job, tables, tmp_path / "splits", tmp_path / "pairs")
