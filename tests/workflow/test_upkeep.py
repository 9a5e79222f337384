"""`acnegrade cache` and `acnegrade doctor`, on a copy of the first run."""

import hashlib
import os
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from typer.testing import CliRunner

from acnegrade import Grader
from acnegrade.cli.app import app
from acnegrade.errors import UserError
from acnegrade.report.grade_folder import grade_into
from acnegrade.store.arrays import Arrays
from acnegrade.store.cache import CacheBucket, RecordSegments
from acnegrade.workflow.paths import RESULTS, Holds, existing_results
from helpers import a_face, save_photo


@pytest.fixture
def here(first, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(first.kept, tmp_path / "copy"))
    return tmp_path / "copy"


def command(*arguments, answer=None):
    return CliRunner().invoke(app, arguments, input=answer, catch_exceptions=False)


def holding(folder, *words):
    def content(path):
        is_table = path.suffix == ".parquet"
        return str(pq.read_table(path).to_pylist()).encode() if is_table else path.read_bytes()

    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path for path in files if any(word.encode() in content(path) for word in words)]


def test_forget_shows_its_plan_and_then_leaves_no_trace_of_the_subject(first, here):
    photos = ["s002_left.jpg", "s002_right.jpg", "s015_left.jpg"]  # the last is a copy of the first
    traces = [
        *photos,
        *(hashlib.sha256((first.photos / p).read_bytes()).hexdigest() for p in photos),
    ]
    before = holding(here / "results", *traces)

    declined = command("cache", "forget", "S002", answer="n\n")

    assert "results/tiny/runs/lens_grf/0" in declined.stdout.partition("The plan")[0]
    assert "not listed as theirs: s015_left.jpg\n" in declined.stdout
    assert "drop 3 rows from results/tiny/cohorts/clinic/labels.parquet" in declined.stdout
    assert holding(here / "results", *traces) == before != []

    assert command("cache", "forget", "S002", "--yes").exit_code == 0

    assert holding(here / "results", *traces) == []
    assert command("cache", "verify").exit_code == 0
    old, new = (
        Arrays(at / "features/clinic/faces/face/afss.zarr", "faces")
        for at in (first.results, here / "results/tiny")
    )
    others = [photo for photo in old.rows if photo not in photos]
    np.testing.assert_array_equal(new.many("embedding", others), old.many("embedding", others))
    assert holding(
        here / "results/cache/v1/faces",
        hashlib.sha256((first.photos / others[0]).read_bytes()).hexdigest(),
    )
    with pytest.raises(UserError, match="no study here has a subject `s002`"):
        command("cache", "forget", "s002")


def test_every_file_that_names_a_photo_is_declared_to(first):
    declared = [
        path
        for kind, result in RESULTS.items()
        if result.holds is not Holds.NOTHING
        for path, _ in existing_results(first.results, kind)
    ]
    naming = holding(first.results, *(photo.name for photo in first.photos.iterdir()))
    assert len(naming) > 20
    assert [file for file in naming if not any(map(file.is_relative_to, declared))] == []


def test_forget_finds_a_subject_who_was_only_graded(first, here):
    (here / "new").mkdir()
    for name in ("s001_left", "s003_left"):
        Image.open(first.photos / f"{name}.jpg").save(here / f"new/{name}.png")
    (here / "visits.csv").write_text("image,subject\ns001_left.png,-ada\ns003_left.png,bo")
    grader = Grader.load("results/tiny/bundles/global", cache="results/cache")
    out = here / "results/tiny/grades/global"
    grade_into(out, grader, [here / "new"], here / "visits.csv", {}, review=False)
    ada, bo = (hashlib.sha256(p.read_bytes()).hexdigest() for p in sorted(here.glob("new/*")))
    assert holding(here / "results/cache", ada)

    assert "No model learnt" in command("cache", "forget", "--yes", "--", "-ada").stdout

    assert holding(here / "results", ada, "s001_left.png") == []
    assert holding(here / "results/cache", bo)
    assert (here / "results/tiny/report.html").exists()


def test_forget_finds_one_subject_after_another_with_their_left_out_and_graded_photos(
    first, fresh, monkeypatch
):
    ungraded = ("s001_left.jpg", "s003_left.jpg", "s003_right.jpg")
    fresh.write_rows([{**r, "grade": ""} if r["image"] in ungraded else r for r in fresh.rows()])
    fresh.configure(cohorts={"clinic": {"skip_bad_photos": True}})
    fresh.run("results/tiny/cohorts/clinic/labels.parquet")
    monkeypatch.chdir(fresh.folder)
    later = fresh.folder / "later.png"
    Image.open(first.photos / "s001_left.jpg").save(later)
    (table := fresh.folder / "visits.csv").write_text("image,subject\nlater.png,S001")
    grader = Grader.load(first.results / "bundles/global", cache="results/cache")
    grade_into(fresh.results / "grades/global", grader, [later], table, {}, review=False)

    def traces(*photos):
        hashes = (hashlib.sha256(photo.read_bytes()).hexdigest() for photo in photos)
        return [holding(fresh.folder / "results", sha256) != [] for sha256 in hashes]

    one = [*fresh.data.glob("photos/s001_*"), later]
    three = list(fresh.data.glob("photos/s003_*"))
    assert traces(*one, *three) == [True] * 5

    command("cache", "forget", "S001", "--yes")
    assert traces(*one, *three) == [False] * 3 + [True] * 2

    command("cache", "forget", "S003", "--yes")
    assert traces(*three) == [False] * 2
    assert holding(fresh.folder / "results", "s001_", "s003_", "S001", "S003") == []


def sha256_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_withdrawn_subject_stays_withdrawn_with_the_photos_that_were_theirs_before(
    fresh, monkeypatch
):
    photos, rows = fresh.data / "photos", fresh.rows()
    earlier = [sha256_of(photos / f"s003_{side}.jpg") for side in ("left", "right")]
    fresh.configure(run=["global"], cohorts={"clinic": {"boxes": None}})
    fresh.run("masks")
    save_photo(photos / "s003_left.jpg", a_face(1))
    (photos / "s003_right.jpg").unlink()
    fresh.write_rows(rows := [row for row in rows if row["image"] != "s003_right.jpg"])
    fresh.run("masks")
    monkeypatch.chdir(fresh.folder)
    traces = [*earlier, sha256_of(photos / "s003_left.jpg")]
    assert all(holding(fresh.folder / "results/cache/v1/masks", sha256) for sha256 in traces)

    command("cache", "forget", "s003", "--yes")
    assert holding(fresh.folder / "results", *traces, "s003") == []
    assert holding(fresh.folder / "splits", *traces, "s003", "S003") == []
    save_photo(photos / "unrelated.jpg", a_face(2))
    assert "s003_left.jpg: shows a subject who withdrew" in fresh.attempt("masks").output
    assert holding(fresh.folder / "results/cache", *traces) == []

    save_photo(photos / "s003_left.jpg", a_face(3))
    assert "s003 is a subject who withdrew" in fresh.attempt("masks").output
    (photos / "s003_left.jpg").unlink()
    fresh.write_rows([row for row in rows if row["subject"] != "s003"])
    fresh.run("masks")


def test_forget_clears_what_was_graded_with_no_table_but_for_other_subjects_photos(first, here):
    shutil.copy(first.photos / "s001_left.jpg", here / "renamed.jpg")
    unknown, other = save_photo(here / "later.png", a_face(0)), first.photos / "s003_left.jpg"
    grader = Grader.load("results/tiny/bundles/global", cache="results/cache")
    grade_into(here / "results/tiny/grades/global", grader, [unknown, other], None, {}, False)
    command("grade", "results/tiny/bundles/global", "renamed.jpg", "--out", "mine", "--review")
    (here / "mine/notes.txt").write_text("renamed")
    traces = sha256_of(unknown), sha256_of(here / "renamed.jpg"), "later.png", "renamed.jpg"
    assert holding(here / "results", traces[0]) != [] != holding(here / "mine", traces[1])

    command("cache", "forget", "S001", "--graded", "mine", "--yes")
    assert holding(here / "results", *traces) == holding(here / "mine", *traces) == []
    assert list(here.glob("mine/review/*.jpg")) == []
    assert (here / "mine/notes.txt").exists()
    assert holding(here / "results/cache/v1/grades", sha256_of(other))


def test_prune_can_drop_the_values_of_photos_that_no_study_has(first, here):
    stray = save_photo(here / "stray.png", a_face(0))
    Grader.load("results/tiny/bundles/global", cache="results/cache").grade(stray)
    command("cache", "prune", "--yes")  # joining small segments gives them new names
    kept = holding(here / "results/cache", sha256_of(first.photos / "s001_left.jpg"))
    assert holding(here / "results/cache", sha256_of(stray))
    command("cache", "prune", "--orphans", "--yes")
    assert holding(here / "results/cache", sha256_of(stray)) == []
    assert all(path.exists() for path in kept)


def test_verify_finds_damage_and_prune_clears_it_and_joins_segments(here):
    cache = here / "results/cache"
    for number in range(3):
        CacheBucket(cache, "quality", "other", RecordSegments()).fill(
            {str(number): {"n": number}}, iter
        )
    [chunk] = cache.glob("v1/faces/*/*.zarr/c.0")
    chunk.write_bytes(chunk.read_bytes()[:-1])
    [masks] = cache.glob("v1/masks/*")
    os.utime(masks, (0, 0))
    assert f"Damaged: {chunk.parent.relative_to(here)}" in command("cache", "verify").stdout

    command("cache", "prune", "--unused-days", "30", "--yes")

    assert command("cache", "verify").exit_code == 0
    assert not masks.exists()
    assert list(CacheBucket(cache, "quality", "other", RecordSegments()).read("012")) == [
        {"n": n} for n in range(3)
    ]
    assert ["quality", "2", "2"] in [
        line.split()[:3] for line in command("cache", "info").stdout.splitlines()
    ]


def test_the_doctor_says_what_to_do(here):
    assert "ok      weights" in command("doctor").stdout
    shutil.rmtree(here / "results/tiny/weights/detectors")
    (here / "more.yaml").write_text("cache: study.yaml/cache")
    result = command("doctor", "--configfile", "more.yaml")
    assert result.exit_code == 1
    assert "not fetched yet: yolo. With the network on, run the target `weights`" in result.stdout
    assert "cannot be written to. Set `cache`" in result.stdout
