"""From `acnegrade grade` to the endpoints, with lesions and regions that are laid out by hand."""

import csv
import hashlib
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from acnegrade.boxes import Boxes
from acnegrade.cli.app import app
from acnegrade.errors import UserError
from acnegrade.features.regions import PARTS, RegionMap
from acnegrade.features.window import Window
from acnegrade.inference import grader
from acnegrade.inference.bundle import Bundle, FrozenFinder
from acnegrade.inference.corrections import Action, Corrections, Reader
from acnegrade.inference.frozen_fold import FrozenFold
from acnegrade.inference.graded_folder import GradedFolder
from acnegrade.longitudinal.endpoints import compute_endpoints
from acnegrade.longitudinal.visit_sheet import EndpointRequest
from acnegrade.methods.prediction import Prediction
from acnegrade.report.reviewed_tables import update_tables

RELEASE = Path(__file__).parents[1] / "released/v2"
EXPORT = RELEASE / "exports/ordinal"
# The subject's lesions in the left and the right half of each part: 31 on the face.
LESIONS = {"forehead": (3, 2), "cheek": (12, 7), "nose": (1, 2), "chin": (2, 2), "neck": (9, 0)}
# A view's turn, and how many columns of its map each of those halves takes.
VIEWS = {
    "front": (0, [6, 6, 5, 5, 2, 2, 3, 3, 0, 0]),
    "left": (50, [5, 2, 9, 0, 1, 0, 2, 1, 4, 0]),
    "right": (-50, [2, 5, 0, 9, 0, 1, 1, 2, 0, 4]),
    "close-up": (None, [0, 0, 9, 0, 0, 0, 0, 0, 0, 0]),
}
SIDE = 40


def prediction(view, fold):
    turn, widths = VIEWS[view]
    zones = [2 * PARTS.index(part) + half for part in LESIONS for half in (0, 1)]
    row = np.repeat([*zones, 0], [*widths, SIDE - sum(widths)]).astype(np.uint8)
    places = zip(np.cumsum(widths), widths, np.ravel([*LESIONS.values()]), strict=True)
    boxes = [[x - 1, y, x, y + 1, 0.9] for x, width, n in places if width for y in range(n)]
    regions = RegionMap(Window.whole(SIDE, SIDE), np.tile(row, (SIDE, 1)), turn, 0.15)
    counted = Prediction("", np.ones(4), count=len(boxes), score=len(boxes), boxes=Boxes.of(boxes))
    return replace(fold.model.regrade(counted, 1), regions=None if turn is None else regions)


@pytest.fixture
def grade(tmp_path, monkeypatch):
    """Grades a table whose rows start with the view that the photo really is."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("acnegrade"), "propagate", True)
    monkeypatch.setattr(Bundle, "regions_file", Path("regions"))
    shown = {}

    def run_folds(self, photo, *_):
        return grader.to_record([prediction(shown[photo.sha256], fold) for fold in self.folds])

    monkeypatch.setattr(grader.Grader, "_run_folds", run_folds)

    def run(rows, *options, header="subject,visit,view"):
        for folder in ("photos", "out"):
            shutil.rmtree(folder, ignore_errors=True)
        Path("photos").mkdir()
        lines = [f"image,{header}"]
        for number, row in enumerate(rows.split()):
            view, _, cells = row.partition(",")
            data = (RELEASE / "new/0.jpg").read_bytes() + bytes(number)
            Path(f"photos/{number}_{view}.jpg").write_bytes(data)
            shown[hashlib.sha256(data).hexdigest()] = view
            lines.append(f"{number}_{view}.jpg,{cells}")
        Path("table.csv").write_text("\n".join(lines))
        arguments = ["grade", str(EXPORT), "photos", "--table", "table.csv", "--out", "out"]
        result = CliRunner().invoke(app, [*arguments, *options], catch_exceptions=False)
        assert result.exit_code == 0
        return table("visits")

    return run


def table(name):
    with Path(f"out/{name}.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def counts(row):
    names = ("", "_forehead", "_left_cheek", "_right_cheek", "_nose", "_chin")
    return [int(row[f"count{name}"]) if row.get(f"count{name}") else None for name in names]


def visit(*views, at="a,1"):
    return " ".join(f"{view},{at},{view}" for view in views) + " "


@pytest.mark.parametrize("views", ["left front right", "left right", "front", "front close-up"])
def test_each_lesion_of_the_face_counts_once(grade, views):
    [row] = grade(visit(*views.split()))
    assert (counts(row), row["coverage"]) == ([31, 5, 12, 7, 3, 4], "whole face")


def test_one_side_is_not_called_the_whole_face_and_its_neck_is_listed_but_not_graded(grade):
    [row] = grade(visit("left"))
    assert (counts(row), row["coverage"]) == ([22, 5, 12, None, 1, 4], "part of the face")
    outside = [lesion["counted"] for lesion in table("lesions") if lesion["region"] == "outside"]
    assert outside == ["False"] * 9
    [with_neck] = grade(visit("left"), "--count-outside")
    assert with_neck["count"] == "31"
    assert float(with_neck["p_Mild"]) < float(row["p_Mild"])


def test_a_protocol_leaves_out_a_region_and_says_so(grade):
    [row] = grade(visit("left", "front", "right"), "--leave-out", "nose")
    assert (counts(row), row["coverage"]) == ([28, 5, 12, 7, None, 4], "whole face")
    assert row["bundle"].endswith(" without nose")


def test_a_mirror_image_is_known_by_the_name_of_its_view(grade):
    [row] = grade("right,a,1,left front,a,1,front left,a,1,right")
    assert counts(row) == [31, 5, 7, 12, 3, 4]
    assert all("mirrored" in photo["flags"] for photo in table("grades"))
    assert counts(grade(visit("front"), "--mirrored")[0]) == [31, 5, 7, 12, 3, 4]


@pytest.mark.parametrize(
    ("rows", "options", "notice"),
    [
        ("right,a,1,left", [], "it is a mirror image"),
        (visit("left"), ["--mirrored"], "it is no mirror image"),
        (visit("left", "right") + visit("left", at="a,2"), [], "its visit is deferred"),
        (visit("close-up"), ["--leave-out", "chin"], "0_close-up.jpg: nothing is left out"),
    ],
)
def test_what_is_graded_otherwise_than_asked_is_said(grade, caplog, rows, options, notice):
    grade(visit("left", "front", "close-up"))
    assert notice not in caplog.text
    grade(rows, *options)
    assert notice in caplog.text


def test_a_model_that_counts_nothing_refuses_to_leave_out_a_region(grade, monkeypatch):
    monkeypatch.setattr(FrozenFold, "learnt", "grades")
    with pytest.raises(UserError, match="learnt from grades alone"):
        grader.Grader.load(EXPORT, leave_out="nose")


def test_a_side_of_a_split_face_counts_its_own_half(grade):
    rows = grade(visit("left", "right"), "--split-face")
    assert [row["count"] for row in rows] == ["18", "13"]


def test_a_frontal_photo_has_the_grade_of_its_worse_half(grade, monkeypatch):
    [half] = grade(visit("left"), "--leave-out", "chin")  # 18 lesions, as in the left half
    opened = Bundle.open(EXPORT)
    finder = FrozenFinder(**dict(opened.config.dense[0]), weights=(), by_halves=True)
    opened = replace(opened, config=opened.config.model_copy(update={"finder": finder}))
    monkeypatch.setattr(Bundle, "open", lambda *_: opened)
    [row] = grade(visit("front"))
    assert (row["count"], row["status"], row["p_Mild"]) == ("31", half["status"], half["p_Mild"])
    assert "by_halves" in row["flags"]


def test_a_sum_of_views_keeps_its_lesions_and_is_not_compared_with_a_face(grade):
    rows = [visit("left", "right", at=f"{subject},{n}") for subject in "abc" for n in (1, 2)]
    *_, last = grade("".join(rows[:-1]) + "close-up,c,2,left right,c,2,right")
    assert (counts(last), last["coverage"]) == ([12 + 18, *[None] * 5], "sum of views")
    assert (last["change_count"], "no_regions" in last["flags"]) == ("", True)
    result = compute_endpoints(EndpointRequest(Path("out/visits.csv"), keep_deferred=True))
    assert {row["subject"] for row in result["left_out"] if "count" in row["measures"]} == {"c"}
    assert "count_left_cheek" in {row["measure"] for row in result["change"]}


def test_a_readers_marks_count_once_in_their_regions(grade):
    def act(photo, action, **details):
        action = Action(action=action, bundle="", **details)
        Corrections(Path("out")).record(action, Reader("A", False), photo, "a")

    def reviewed():
        update_tables(Path("out"))
        return counts(
            {
                n.removeprefix("reviewed_"): v
                for n, v in table("visits")[0].items()
                if "reviewed_" in n
            }
        )

    grade(visit("left", "front", "right"), "--leave-out", "nose")
    left, front, right = GradedFolder.read(Path("out")).photos
    assert len(left.lesions) == 3 + 2 + 12 + 2 + 2  # neither the nose nor the neck
    for photo in (left, front, right):
        act(photo, "accept")
    assert reviewed() == [28, 5, 12, 7, None, 4]
    act(front, "add", lesion=(12, 30, 13, 31, None))  # on the left cheek, which another view counts
    act(right, "add", lesion=(9, 30, 10, 31, None))
    act(left, "remove", lesion=(15, 0, 16, 1, None))
    act(front, "add", lesion=(33, 30, 34, 31, None))  # just below the chin
    assert reviewed() == [29, 5, 11, 8, None, 5]
    with pytest.raises(UserError, match="leaves that part of the face out"):
        act(front, "add", lesion=(22, 30, 23, 31, None))
