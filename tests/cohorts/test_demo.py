import csv

from acnegrade.cohorts.annotations.xml_formats import read_xml
from acnegrade.cohorts.demo import draw_cohort
from acnegrade.schema import Drawing
from helpers import HAYASHI


def drawn(folder, subjects, seed):
    draw_cohort(Drawing(subjects=subjects, duplicates=2, size=100, seed=seed), folder)
    return {path.name: path.read_bytes() for path in folder.rglob("*.*")}


def test_the_seed_decides_every_byte(tmp_path):
    assert drawn(tmp_path / "a", 3, seed=0) == drawn(tmp_path / "b", 3, seed=0)
    assert drawn(tmp_path / "a", 3, seed=0) != drawn(tmp_path / "c", 3, seed=1)


def test_it_covers_all_tones_and_types_and_its_grades_follow_its_boxes(tmp_path):
    drawn(tmp_path / "demo", 12, seed=0)
    with (tmp_path / "demo/labels.csv").open() as file:
        rows = list(csv.DictReader(file))[:-2]
    types = set()
    for row in rows:
        [read] = read_xml((tmp_path / "demo/boxes" / row["image"]).with_suffix(".xml"), "")
        boxes = read.marks
        assert HAYASHI.grades[HAYASHI.grade_of(len(boxes))] == row["grade"]
        types |= {box.lesion_type for box in boxes}
    assert types == {"comedone", "papule", "pustule", "nodule"}
    assert {int(row["skin_tone"]) for row in rows} == set(range(1, 11))
