"""The Python API, on a released bundle."""

import csv
import dataclasses
import io
import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from acnegrade import Grader, UserError
from acnegrade.cli.app import app
from helpers import ROOT

RELEASE = ROOT / "tests/released/v2"
BUNDLE, PHOTO = RELEASE / "bundles/ordinal", RELEASE / "new/2.jpg"


@pytest.fixture(scope="module")
def grader():
    return Grader.load(BUNDLE, device="cpu")


def test_a_photo_in_memory_gets_the_grade_of_its_file(grader, tmp_path):
    [of_file], image = grader.grade(PHOTO), Image.open(PHOTO)
    exif = Image.Exif()
    exif[0x0112] = 6  # stored turned to the left
    image.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    turned, array = Image.open(tmp_path / "turned.png"), np.asarray(image)
    upload = io.BytesIO(PHOTO.read_bytes())
    for held in (PHOTO.read_bytes(), upload, image, turned, array, array[None], [array]):
        assert grader.grade(held) == [dataclasses.replace(of_file, image="photo 0")]


def test_what_is_no_photo_gets_its_cause_and_stops_nothing(grader):
    floats, text, good = grader.grade([np.zeros((300, 300, 3)), b"hello", PHOTO])
    assert (floats.status, text.status, text.image) == ("unreadable", "unreadable", "photo 1")
    assert "array of float64" in floats.reason
    assert good.grade


def test_a_stream_takes_a_photo_only_when_its_grade_is_asked_for(grader):
    photos = iter([PHOTO, "next"])
    assert next(grader.stream(photos)) == grader.grade(PHOTO)[0]
    assert next(photos) == "next"


def test_python_and_the_command_give_the_same_lesions_and_visits(grader, tmp_path):
    table, photos = tmp_path / "table.csv", [PHOTO, PHOTO.with_stem("1")]
    table.write_text("image,Patient,arm\n2.jpg,a,gel\n1.jpg,a,gel\n")
    command = ["grade", BUNDLE, *photos, "--out", tmp_path, "--table", table, "--device", "cpu"]
    CliRunner().invoke(app, [*map(str, command), "--column", "subject=Patient"])
    lesions, [visit] = (
        list(csv.DictReader((tmp_path / f"{name}.csv").read_text("utf-8-sig").splitlines()))
        for name in ("lesions", "visits")
    )
    first, second = grader.grade(photos, table=table, columns={"subject": "Patient"})
    assert first.boxes
    assert [float(row["x1"]) for row in lesions] == [box.x1 for box in first.boxes + second.boxes]
    width, height = Image.open(PHOTO).size
    assert all(0 <= b.x0 < b.x1 <= width and 0 <= b.y0 < b.y1 <= height for b in first.boxes)
    assert np.sum(first.map) == pytest.approx(len(first.boxes), abs=1)
    assert (first.columns["subject"], first.columns["arm"]) == ("a", "gel")
    assert first.visit.count == int(visit["count"]) == first.count + second.count
    assert json.loads(json.dumps(dataclasses.asdict(first)))["map"] == first.map
    with pytest.raises(UserError, match="has the key `patient`"):
        grader.grade(photos, table=table, columns={"patient": "Patient"})


def test_a_users_own_file_of_lesions_is_kept(tmp_path):
    (tmp_path / "lesions.csv").write_text("mine")
    command = ["grade", BUNDLE, PHOTO, "--out", tmp_path, "--device", "cpu"]
    assert CliRunner().invoke(app, list(map(str, command))).exit_code == 0
    assert (tmp_path / "lesions.csv").read_text() == "mine"
