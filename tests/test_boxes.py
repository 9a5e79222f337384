from dataclasses import asdict

from acnegrade.boxes import Boxes
from acnegrade.cohorts.registration import register_cohort
from acnegrade.cohorts.scan import scan
from acnegrade.runtime import Runtime
from acnegrade.store.records import write_record
from acnegrade.store.tables import read_all_boxes, read_boxes, write_boxes, write_table
from helpers import DEFAULTS, a_face, save_photo

DRAWN = Boxes.of(
    [(900, 900, 910, 910, 0.5), (10, 20, 30, 40, 0.25), (50, 60, 80, 90, 1)],
    ["comedone", None, "nodule"],
)


def test_the_lesion_type_survives_writing_reading_and_ranking(tmp_path):
    write_boxes(tmp_path / "boxes", {"x": {"a": DRAWN, "clear": Boxes.of()}}, "x")
    read = read_boxes(tmp_path / "boxes")
    assert read["a"].rows.tolist() == DRAWN.rows.tolist()
    assert read["a"].lesion_type.tolist() == ["comedone", None, "nodule"]
    assert read["a"].ranked(0.5).lesion_type.tolist() == ["nodule", "comedone"]
    assert len(read["clear"]) == 0


def test_a_table_with_no_boxes_has_no_sources(tmp_path):
    write_boxes(tmp_path / "boxes", {}, None)
    assert read_all_boxes(tmp_path / "boxes") == read_boxes(tmp_path / "boxes") == {}


def test_each_box_keeps_its_type_when_registration_loses_another(tmp_path):
    face, cache = a_face(0, size=640), tmp_path / "cache"
    save_photo(tmp_path / "whole/a.png", face)
    save_photo(tmp_path / "crops/a.png", face[150:450, 140:440])
    tables = {name: tmp_path / name for name in ("photos", "labels", "drawn", "intake", "boxes")}
    scan(tmp_path / "whole", cache).write(tables["photos"])
    write_table(tables["labels"], "labels", [{"photo": "a.png"}])
    write_boxes(tables["drawn"], {"x": {"a.png": DRAWN}}, "x")
    crop = asdict(scan(tmp_path / "crops", cache).photos["a.png"])
    write_record(tables["intake"], "intake", {"crops": {"x": {"a.png": crop}}})

    register_cohort(DEFAULTS.registration, Runtime(cache, "cpu", 1), **tables, out=tmp_path / "out")

    moved = read_boxes(tables["boxes"])["a.png"]
    assert moved.lesion_type.tolist() == [None, "nodule"]
    assert moved.corners.round().tolist() == [[150, 170, 170, 190], [190, 210, 220, 240]]
