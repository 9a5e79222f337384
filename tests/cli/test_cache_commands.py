"""`acnegrade cache` on what a stopped run or an earlier command left. No workflow is run."""

import json
import os
import shutil
from pathlib import Path

import polars as pl
import pytest
from released.pinned import V1
from typer.testing import CliRunner

from acnegrade.cli.app import app
from acnegrade.cli.pruning import read_owners
from acnegrade.cohorts.owners import note_owners
from acnegrade.cohorts.withdrawn import photo_mark, read_withdrawn
from acnegrade.errors import UserError
from acnegrade.files import file_sha256
from acnegrade.store.tables import read_table, write_table

STUDY, CACHE = Path("results/tiny"), Path("results/cache")
COHORT = STUDY / "cohorts/clinic"


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """The first release's study, whose models are newer than its splits."""
    monkeypatch.chdir(shutil.copytree(V1 / "study", tmp_path / "study"))
    shutil.copytree(V1 / "results", STUDY, copy_function=shutil.copyfile)
    shutil.copytree(V1 / "cache", CACHE)
    os.utime(COHORT / "splits.parquet", (0, 0))
    labels = read_table(COHORT / "labels.parquet", "labels")
    owned = [(file_sha256(Path("photos", r["photo"])), r["photo"], r["subject"]) for r in labels]
    note_owners(CACHE, "clinic", owned)


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def subject_in(split):
    rows = read_table(COHORT / "splits.parquet", "splits")
    names = (row["photo"] for row in rows if row["split"] == split and row["photo"] == row["group"])
    return next(name for name in names if name.startswith("s"))[:4]


def grade(*subjects):
    """A new photo of each, into the folder g."""
    Path("in").mkdir(exist_ok=True)
    for number in range(len(subjects)):
        shutil.copy(V1 / f"new/{number}.jpg", "in")
    rows = [f"{number}.jpg,{subject}\n" for number, subject in enumerate(subjects)]
    Path("v.csv").write_text("".join(["image,subject\n", *rows]))
    Path("bundle").exists() or shutil.copytree(V1 / "bundles/global", "bundle")
    return command("grade bundle in --table v.csv --out g --device cpu")


@pytest.mark.parametrize(
    ("lost", "line"),
    [
        ("cohorts/clinic/photos.parquet", "forget s008"),
        ("cohorts/clinic/labels.parquet", "forget s008"),
        ("cohorts/clinic/intake.json", "forget s008"),
        ("cohorts", "forget s008"),
        ("[!r]*", "forget s008"),  # all but the runs
        ("cohorts/clinic/photos.parquet", "prune --orphans"),
    ],
)
def test_nothing_changes_while_a_table_of_whose_the_photos_are_is_missing(lost, line):
    for path in list(STUDY.glob(lost)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    before = contents()
    with pytest.raises(UserError, match=r"^results/tiny/cohorts/.*: is missing.*target `audit`"):
        command(f"cache {line} --yes")
    assert contents() == before


def test_a_subject_leaves_the_splits_of_a_study_that_was_deleted():
    shutil.rmtree(STUDY)
    lines = Path("splits/clinic.csv").read_text().splitlines()
    command("cache forget s008 --yes")
    kept = Path("splits/clinic.csv").read_text().splitlines()
    assert kept == [line for line in lines if "s008" not in line] != lines


def test_forget_says_when_it_cannot_tell_which_models_learnt_from_a_subject():
    trained, tested, splits = subject_in("train"), subject_in("test"), COHORT / "splits.parquet"
    assert "No model learnt from them." in command(f"cache forget {tested}").stdout
    printed = command(f"cache forget {trained}").stdout
    assert "These learnt from them" in printed
    assert "cannot tell" not in printed

    rows = pl.DataFrame(read_table(splits, "splits"))
    write_table(splits, "splits", rows.filter(~pl.col("photo").str.starts_with(trained)))
    after_new_splits = command(f"cache forget {trained}").stdout
    splits.unlink()
    for printed in after_new_splits, command(f"cache forget {trained}").stdout:
        assert "No model learnt" not in printed
        assert f"  {STUDY}/runs/global/0\n" in printed.partition("cannot tell")[2]


def test_a_graded_photo_is_known_by_the_hash_that_it_had_then():
    grade("P1")
    shutil.copy("photos/s022_left.jpg", "in/0.jpg")
    assert "s022" not in command("cache forget P1 --graded g --yes").stdout
    marks = read_withdrawn(Path("splits")).marks
    assert photo_mark(file_sha256(V1 / "new/0.jpg")) in marks
    assert photo_mark(file_sha256(Path("photos/s022_left.jpg"))) not in marks


def test_graded_subjects_are_forgotten_in_turn_and_stay_out_until_their_entry_is_deleted():
    grade("P1", "P2")
    with pytest.raises(UserError, match="in: holds no grades"):
        command("cache forget P1 --graded in --yes")
    command("cache forget P1 --graded g --yes")
    assert [owner.photo for owner in read_owners(Path("g/cache"))] == ["in/1.jpg"]
    command("cache forget P2 --graded g --yes")
    assert read_owners(Path("g/cache")) == list(Path("g/cache").glob("v1/*/*/*")) == []

    with pytest.raises(UserError, match=r"0\.jpg: shows a subject who withdrew"):
        grade("P3")
    Path("in/1.jpg").unlink()
    with pytest.raises(UserError, match="P1 is a subject who withdrew") as stop:
        grade("P1")
    start, file = str(stop.value).split()[-1].removesuffix("."), Path("splits/withdrawn.json")
    record = json.loads(file.read_text())
    [_] = record["withdrawals"] = [e for e in record["withdrawals"] if start not in str(e)]
    file.write_text(json.dumps(record))
    assert grade("P1").exit_code == 0


def test_forget_takes_whole_names_only():
    theirs = "s008_left.jpg"
    alike = [f"1{theirs}", f"b/{theirs}", f"old {theirs}", f"{theirs}.png"]
    others = [*(f"/data/photos/{name}: is cut short." for name in alike), "s0081 has two rows."]
    messages = [f"/data/photos/{theirs}: is cut short.", f"{theirs} has no grade.", "S008 is new."]
    intake = json.loads((file := COHORT / "intake.json").read_text())
    names = {"unlisted": alike, "model_labelled": [theirs, *alike], "left_out": messages + others}
    file.write_text(json.dumps(intake | names))
    splits = Path("splits/clinic.csv")
    splits.write_text(f"note;Image;test_fold\nx;S008_LEFT;0\n{theirs};s022_left.jpg;1\n")
    command("cache forget s008 --yes")
    intake = json.loads(file.read_text())
    assert [intake[key] for key in names] == [alike, alike, others]
    assert splits.read_text() == f"note;Image;test_fold\n{theirs};s022_left.jpg;1\n"


def test_forget_deletes_a_studys_report_and_drafts_but_not_the_users_files_among_them():
    picture = f"draft1-{file_sha256(Path('photos/s008_left.jpg'))[:12]}-01234567.jpg"
    rounds = STUDY / "drafts/clinic"
    ours = [STUDY / "report/clinic_methods.txt", rounds / "round-1/photos" / picture]
    own = [STUDY / "report/my_notes.docx", rounds / "round-1/export.json"]
    for file in ours + own:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    command("cache forget s008 --yes")
    assert list(filter(Path.exists, ours + own)) == own
