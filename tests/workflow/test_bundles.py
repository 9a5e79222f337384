"""The first run's bundles, as a colleague would use them."""

import csv
import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from acnegrade import Grader, UserError
from acnegrade.cli.app import app
from acnegrade.cohorts.photos import read_photos
from acnegrade.inference.bundle import Bundle, write_manifest
from acnegrade.inference.bundle_scores import score_bundles
from acnegrade.jobs import BundleScoresJob, Transfer
from acnegrade.runtime import Runtime
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.tables import write_table
from acnegrade.versions import FORMATS
from helpers import HAYASHI, save_photo
from project import AUTOMATIC


def rows_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def copy_of(first, model, tmp_path):
    return shutil.copytree(first.results / "bundles" / model, tmp_path / "bundle")


@pytest.mark.parametrize("model", AUTOMATIC)
def test_a_bundle_gives_the_pipelines_own_answers_and_unpickles_nothing(
    first, model, tmp_path, monkeypatch
):
    for module, name in [(torch, "load"), (pickle, "load"), (pickle, "loads")]:
        monkeypatch.setattr(module, name, None)
    rows = [row for row in first.predictions[model] if row["split"] == "test"]
    rows = [row for row in rows if row["seed"] is None] or rows
    photos = sorted({row["photo"] for row in rows})
    grader = Grader.load(copy_of(first, model, tmp_path))
    table = read_photos(first.results / "cohorts/clinic/photos.parquet")
    scanned = [photo for photo in table if photo.photo in photos]
    cache = shutil.copytree(first.kept / "results/cache", tmp_path / "cache")
    from_cache = {its.photo: its for its in grader.folds[0].predict(scanned, cache)}
    assert len(photos) == 9
    for photo, each in zip(
        photos, grader.grade_photos([first.photos / p for p in photos]), strict=True
    ):
        own, [afresh] = [row for row in rows if row["photo"] == photo], each.guarded.predictions
        expected = np.mean([row["probabilities"] for row in own], axis=0)
        np.testing.assert_allclose(from_cache[photo].probabilities, expected, rtol=0, atol=1e-6)
        # Encoded alone and not in a batch, one number of an embedding can round to the next fp16.
        np.testing.assert_allclose(afresh.probabilities, expected, rtol=0, atol=1e-4)
        assert afresh.count == from_cache[photo].count == own[0]["count"]
        if each.grade.gate != 0:
            assert each.grade.grade == HAYASHI.grades[expected.argmax()]


def test_a_bundle_holds_only_weights_and_text_and_names_no_photo(first):
    files = [path for path in (first.results / "bundles").rglob("[!.]*") if path.is_file()]
    files = [path for path in files if path.stat().st_size]  # a lock and a marker are empty
    assert {path.suffix for path in files} == {".json", ".safetensors", ".md"}
    content = b"".join(path.read_bytes() for path in files)
    hashes = pq.read_table(first.results / "cohorts/clinic/photos.parquet")["sha256"].to_pylist()
    private = ["_left.jpg", '"s003"', "my data", "Anna's study", *hashes]
    assert [word for word in private if word.encode() in content] == []


def test_a_bundle_knows_the_photos_that_it_learnt_from(first):
    cohort = first.results / "cohorts/clinic"
    hashes = {photo.photo: photo.sha256 for photo in read_photos(cohort / "photos.parquet")}
    splits = pq.read_table(cohort / "splits.parquet").to_pylist()
    learnt = {hashes[row["photo"]] for row in splits if row["split"] != "test"}
    known = Bundle.open(first.results / "bundles/lens_grf").fingerprints
    assert known.learnt_from(hashes.values()) == learnt < set(hashes.values())


def test_rotation_by_exif_and_png_change_nothing(first, tmp_path):
    original, exif = first.photos / "s001_left.jpg", Image.Exif()
    exif[0x0112] = 6
    with Image.open(original) as image:
        save_photo(tmp_path / "same.png", np.asarray(image))
        save_photo(tmp_path / "turned.png", np.rot90(np.asarray(image)), exif=exif)
    grades = Grader.load(first.results / "bundles/lens_grf").grade([original, tmp_path])
    assert grades[0].probabilities == grades[1].probabilities == grades[2].probabilities != {}


def newer(path):
    path.write_text(
        path.read_text().replace(f'"format_version": {FORMATS["bundle"]}', '"format_version": 99')
    )


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("folds/0/global.safetensors", lambda p: p.write_bytes(p.read_bytes()[:-9]), "damaged"),
        ("folds/0/guards.json", lambda path: path.unlink(), "is missing"),
        ("bundle.json", lambda p: p.write_text(p.read_text().replace("Mild", "Calm")), "edited"),
        ("bundle.json", lambda path: path.write_text("[]"), "damaged"),
        ("bundle.json", newer, "newer than this acnegrade"),
    ],
)
def test_a_faulty_bundle_is_refused_with_the_cause(first, tmp_path, file, damage, cause):
    bundle = copy_of(first, "global", tmp_path)
    damage(bundle / file)
    with pytest.raises(UserError, match=f"{file}: .*{cause}"):
        Grader.load(bundle)


def with_limits(first, model, tmp_path, limit, signal="face"):
    """A copy whose monitor flags every photo by one signal, or none."""
    bundle = copy_of(first, model, tmp_path)
    guards = json.loads((bundle / "folds/0/guards.json").read_text())
    flat = {"usual": [0, 99], "scatter": [0, 1], "burdens": [0, 9], "both_sides": True}
    guards["trends"] = {signal: {**flat, "limit": limit}} if limit < 1 else {}
    for conformal in guards["conformal"].values():
        conformal["thresholds"] = [0.99] * len(conformal["thresholds"])
    manifest = Bundle.open(bundle).manifest
    (bundle / "folds/0/guards.json").write_text(json.dumps(guards))
    write_manifest(bundle, manifest)
    return bundle


def test_a_shift_closes_the_gate_and_a_model_without_one_defers(first, tmp_path):
    def graded(model, limit, signal="lesion_scale"):
        bundle = with_limits(first, model, tmp_path / f"{model}{limit}{signal}", limit, signal)
        return Grader.load(bundle).grade(first.photos / "s001_left.jpg")[0]

    closed, usual, alone = graded("lens_grf", 1e-9), graded("lens_grf", 1e9), graded("global", 1e9)
    assert (closed.status, closed.gate, closed.flags) == ("graded", 0, ("shift",))
    assert closed.probabilities == pytest.approx(alone.probabilities, abs=1e-6)
    assert usual.probabilities != pytest.approx(alone.probabilities, abs=1e-6)
    for deferred in (graded("best", 1e-9, "tokens"), graded("lens_grf", 1e-9, "face")):
        assert (deferred.status, deferred.route) == ("deferred", "clinician")


def test_the_command_gives_every_input_a_row_and_computes_a_photo_once(
    first, tmp_path, monkeypatch
):
    new, out = tmp_path / "new", tmp_path / "out"
    save_photo(new / "blank.png", np.full((300, 300, 3), 255, np.uint8))
    (new / "cut.jpg").write_bytes((first.photos / "s001_left.jpg").read_bytes()[:900])
    for name, source in {
        "<i>a.jpg": "s001_left",
        "b.jpg": "s001_right",
        "c.jpg": "s002_left",
    }.items():
        shutil.copy(first.photos / f"{source}.jpg", new / name)
    table = (
        "File,subject,visit\nc,=p,week 10\n<i>a.jpg,=p,week 2\nB.JPG,=P,week "
        "2\ncut.jpg,q,1\nlost.jpg,q,2"
    )
    (tmp_path / "visits.csv").write_text(table)
    arguments = ["grade", with_limits(first, "cg_haf", tmp_path, 1e9), new, "--out", out]

    result = command(
        *arguments, "--table", tmp_path / "visits.csv", "--column", "image=File", "--review"
    )

    a, b, blank, c, cut, lost = grades = rows_of(out / "grades.csv")
    assert result.exit_code == 3
    assert [row["status"] for row in (blank, cut, lost)] == ["retake", "unreadable", "unreadable"]
    assert {(row["grade"], row["route"]) for row in (blank, cut, lost)} == {("", "retake")}
    assert all("Not a diagnosis" in row["notice"] for row in grades)
    early, late, *_ = rows_of(out / "visits.csv")
    assert (early["subject"], early["visit"], late["grade"]) == ("'=p", "week 2", c["grade"])
    assert float(early["p_Mild"]) == pytest.approx(
        (float(a["p_Mild"]) + float(b["p_Mild"])) / 2, abs=1e-5
    )
    assert "missing_view" in late["flags"]  # its one photo cannot be matched to the earlier two
    assert [row["change"] for row in rows_of(out / "course.csv")] == ["", ""]
    page = (out / "review/index.html").read_text(encoding="utf-8")
    assert r"\u003ci\u003ea.jpg" in page
    assert page.count("Class activation") == page.count("summed area") == 3

    (out / "review/notes.txt").write_text("mine")
    examined, examine = [], Grader._open
    monkeypatch.setattr(
        Grader,
        "_open",
        lambda *given: examined.append(given[1].name) or examine(*given),
    )
    for name in ("blank.png", "cut.jpg"):
        (new / name).unlink()
    shutil.copy(first.photos / "s003_left.jpg", new / "d.jpg")
    assert command(*arguments).exit_code == 0
    assert examined == ["d.jpg"]
    assert not (out / "visits.csv").exists()
    assert [path.name for path in out.glob("review/[!.]*")] == ["notes.txt"]
    (out / "grades.csv").write_text("image,grade\na doctor's,Mild")
    with pytest.raises(UserError, match=r"grades\.csv: was edited"):
        command(*arguments)


def test_a_second_command_waits_for_the_folder_and_then_writes_it_whole(first, tmp_path):
    photo, out = first.photos / "s001_left.jpg", tmp_path / "out"
    grade = [sys.executable, "-m", "acnegrade", "grade", first.results / "bundles/global", photo]
    with OutputFolder(out):
        second = subprocess.Popen(
            [*grade, "--out", out, "--review"], stderr=subprocess.PIPE, text=True
        )
        assert second.stderr.readline() == f"Waiting for another command that writes to {out}.\n"
        assert not (out / "grades.csv").exists()
    second.communicate()
    assert (second.returncode, len(rows_of(out / "grades.csv"))) == (0, 1)


def test_recalibration_learns_a_sites_own_scale(first, tmp_path, monkeypatch):
    """This site calls a photo `high` wherever the model counts over five lesions."""
    bundle = with_limits(first, "count_rule", tmp_path, 1e9)
    write_manifest(bundle, Bundle.open(bundle).manifest | {"fingerprints": {}})  # all are new to it
    old = Grader.load(bundle, cache=tmp_path / "cache").grade(first.photos)
    steps = [HAYASHI.grades.index(grade.grade) for grade in old]
    labels = ["high" if step > min(steps) else "low" for step in steps]
    lines = [f"{grade.image},{label}" for grade, label in zip(old, labels, strict=True)]
    (tmp_path / "site.csv").write_text("\n".join(["image,grade", *lines]))
    options = [
        "--photos",
        first.photos,
        "--scale",
        "low,high",
        "--cache",
        tmp_path / "cache",
        "--json",
    ]

    result = command(
        "recalibrate", bundle, tmp_path / "site.csv", "--out", tmp_path / "site", *options
    )

    assert json.loads(result.stdout)["models"]["after"]["accuracy"]["value"] > 0.9
    assert [
        g.grade
        for g in Grader.load(tmp_path / "site", cache=tmp_path / "cache").grade(first.photos)
    ] == labels
    assert Bundle.open(tmp_path / "site").hashes("folds") == Bundle.open(bundle).hashes("folds")

    options[options.index("low,high")] = "high,low"
    with pytest.raises(UserError, match="in rising order"):
        command("recalibrate", bundle, tmp_path / "site.csv", "--out", tmp_path / "no", *options)
    options[options.index("high,low")] = "low,high,worst"
    monkeypatch.setattr("acnegrade.inference.finetuning.FEWEST_SUBJECTS", 5)
    milder = [line for line, step in zip(lines, steps, strict=True) if step < max(steps)]
    (tmp_path / "site.csv").write_text("\n".join(["image,grade", *milder]))
    command("recalibrate", bundle, tmp_path / "site.csv", "--out", tmp_path / "mild", *options)
    grades = Grader.load(tmp_path / "mild", cache=tmp_path / "cache").grade(first.photos)
    assert ["beyond_site" in g.flags for g in grades] == [step == max(steps) for step in steps]


def test_transfer_maps_the_scale_and_leaves_out_copies_of_training_photos(first, tmp_path):
    pairs = [
        {"first_cohort": "clinic", "first": ours, "second_cohort": "other", "second": theirs}
        for ours, theirs in [("s000_left.jpg", "s002_left.jpg"), ("s001_left.jpg", "s004_left.jpg")]
    ]
    write_table(tmp_path / "pairs", "duplicates", pairs)
    photos = pq.read_table(first.results / "cohorts/clinic/photos.parquet").to_pylist()[:10]
    write_table(
        tmp_path / "photos",
        "photos",
        [{**p, "path": str(first.photos / p["photo"])} for p in photos],
    )
    labels, splits = (
        first.results / f"cohorts/clinic/{name}.parquet" for name in ("labels", "splits")
    )
    source = Transfer(cohort="clinic", scale=HAYASHI, mapping=[0, 0, 2, 2])
    job = BundleScoresJob(
        encoders=first.results / "weights/encoders",
        cohort="other",
        source=source,
        grades=4,
        synthetic=False,
        stress=None,
        resamples=10,
        seed=0,
    )
    tables = tmp_path / "photos", labels, None, splits, tmp_path / "pairs"
    bundles, runtime = [first.results / "bundles/global"], Runtime(tmp_path, "cpu", 1)
    score_bundles(job, runtime, bundles, *tables, tmp_path / "out", tmp_path / "scores")
    rows = {row["photo"]: row for row in pq.read_table(tmp_path / "out").to_pylist()}
    assert {photo["photo"] for photo in photos} - rows.keys() == {"s002_left.jpg", "s002_right.jpg"}
    home = np.mean(
        [r["probabilities"] for r in first.predictions["global"] if r["photo"] == "s001_left.jpg"],
        0,
    )
    assert rows["s001_left.jpg"]["probabilities"] == pytest.approx(
        [home[:2].sum(), 0, home[2:].sum(), 0], abs=1e-6
    )
