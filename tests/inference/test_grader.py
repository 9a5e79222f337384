"""The Python API, on a released bundle."""

import csv
import dataclasses
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from acnegrade import Grader, UserError
from acnegrade.cli.app import app
from acnegrade.cohorts.withdrawn import add_withdrawal, photo_mark, subject_mark
from acnegrade.files import file_sha256
from helpers import ROOT

RELEASE = ROOT / "tests/released/v2"
BUNDLE, PHOTO = RELEASE / "bundles/ordinal", RELEASE / "new/2.jpg"


@pytest.fixture(scope="module")
def grader():
    return Grader.load(BUNDLE, device="cpu")


def test_importing_the_grader_loads_nothing_of_studies_or_pages():
    script = "import sys; from acnegrade import Grader; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    above = {f"acnegrade.{name}" for name in ("evaluation", "longitudinal", "workflow", "report")}
    assert "acnegrade.inference" in loaded
    assert {*above, "torch", "jinja2"}.isdisjoint(loaded)


def test_a_photo_in_memory_gets_the_grade_of_its_file(grader, tmp_path):
    [of_file], image = grader.grade(PHOTO), Image.open(PHOTO)
    exif = Image.Exif()
    exif[0x0112] = 6  # stored turned to the left
    image.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    turned, array = Image.open(tmp_path / "turned.png"), np.asarray(image)
    upload = io.BytesIO(PHOTO.read_bytes())
    for held in (PHOTO.read_bytes(), upload, image, turned, array, array[None], [array]):
        assert grader.grade(held) == [dataclasses.replace(of_file, image="photo 0")]


def test_a_generator_may_reuse_or_close_what_it_yields(grader, tmp_path):
    files = [PHOTO.with_stem(stem) for stem in "012"]

    def one_array():
        frame = np.array(Image.open(PHOTO))
        for file in files:
            frame[:] = Image.open(file)
            yield frame

    def open_images():
        for file in files:
            with Image.open(file) as image:
                yield image

    def one_path():
        for file in files:
            yield shutil.copyfile(file, tmp_path / "upload.jpg")

    def one_buffer():
        buffer = io.BytesIO()
        for file in files:
            buffer.truncate(buffer.seek(0))
            buffer.write(file.read_bytes())
            yield buffer

    counts = [grade.count for grade in grader.grade(files)]
    assert len(set(counts)) == 3
    for photos in (one_array, open_images, one_path, one_buffer):
        assert [grade.count for grade in grader.grade(photos())] == counts
    closed = grader.grade(list(open_images()))
    assert all("closed before it was read" in grade.reason for grade in closed)


@pytest.mark.parametrize("splits", ["splits", "kept/apart"])
def test_a_subject_who_withdrew_is_not_graded_from_any_folder(grader, tmp_path, splits):
    study = tmp_path / "study"
    photos = shutil.copytree(PHOTO.parent, study / "photos")
    (study / "study.yaml").write_text(f"splits: {splits}")
    (study / "table.csv").write_text("image,subject\n0.jpg,b\ngone.jpg,A\n")
    assert grader.grade(photos / "2.jpg")[0].grade
    add_withdrawal(study / splits, [subject_mark("a"), photo_mark(file_sha256(PHOTO))])
    with pytest.raises(UserError, match=r"2\.jpg: shows a subject who withdrew"):
        grader.grade(photos)
    with pytest.raises(UserError, match="row 3: A is a subject who withdrew"):
        grader.grade(photos / "0.jpg", table=study / "table.csv")
    with Image.open(photos / "2.jpg") as opened, pytest.raises(UserError, match="who withdrew"):
        grader.grade(opened)
    (study / "table.csv").write_text("image,Patient ID\n0.jpg,a\n")
    with pytest.raises(UserError, match="row 2: a is a subject who withdrew"):
        grader.grade(photos / "0.jpg", table=study / "table.csv")
    elsewhere = Grader.load(BUNDLE, device="cpu", configfile=study / "study.yaml")
    with pytest.raises(UserError, match="photo 0: shows a subject who withdrew"):
        next(elsewhere.stream(PHOTO.read_bytes()))
    assert elsewhere.grade(photos / "0.jpg")[0].grade


def test_a_visit_has_the_highest_grade_of_its_views(grader, tmp_path):
    (table := tmp_path / "table.csv").write_text("image,subject\n0.jpg,a\n1.jpg,a\n")
    mild, severe = grader.grade([PHOTO.with_stem("0"), PHOTO.with_stem("1")], table=table)
    assert (mild.grade, severe.grade, mild.visit.grade) == ("Mild", "Severe", "Severe")
    assert mild.probabilities["Mild"] > 0.7 > 0.4 > severe.probabilities["Severe"]
    assert mild.visit.plausible == severe.plausible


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
    refusal = CliRunner().invoke(app, list(map(str, command))).exception
    assert "lesions.csv: is not acnegrade's" in str(refusal)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"lesions.csv": "mine"}
