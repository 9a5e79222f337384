import numpy as np
import pytest

from acnegrade.boxes import Boxes
from acnegrade.detectors.density.maps import target_map
from acnegrade.evaluation.detection import boxes_to_check
from acnegrade.store.arrays import write_arrays
from acnegrade.store.tables import write_table


def test_spoilt_boxes_come_first_and_not_the_faces_that_are_merely_crowded(tmp_path):
    rng, boxes, maps = np.random.default_rng(0), {}, []
    for number in range(20):
        centres = rng.uniform([0.1, 0.1], [0.4, 0.9], (8 + 3 * number, 2))
        seen = centres + rng.normal(0, 0.01, centres.shape)
        drawn, found = (np.c_[c - 0.02, c + 0.02, np.ones(len(c))] for c in (centres, seen))
        boxes[str(number)] = Boxes.of(drawn).times(200, 100)
        maps.append({"density": target_map(Boxes.of(found), 32)[0]})
    write_arrays(tmp_path / "maps", "density", list(boxes), maps)
    sizes = ({"photo": photo, "width": 200, "height": 100} for photo in boxes)
    write_table(tmp_path / "photos", "photos", sizes)
    boxes["0"], boxes["1"] = (
        boxes["0"].with_corners(boxes["0"].corners + np.tile([110, 0], 2)),
        Boxes.of(),
    )
    moved, emptied, *_ = boxes_to_check(boxes, tmp_path / "photos", [tmp_path / "maps"] * 2)
    assert (moved["photo"], emptied["photo"]) == ("0", "1")
    assert [moved["unboxed"], moved["unmapped"]] == pytest.approx([8, 8], abs=0.01)
    assert [emptied["unboxed"], emptied["unmapped"]] == pytest.approx([11, 0], abs=0.01)
