"""`acnegrade cache` reaches every cache that a release left."""

import json
import os
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from released.pinned import HERE, V0_1_0, V1
from typer.testing import CliRunner

from acnegrade.cli.app import app
from acnegrade.files import file_sha256

CACHE = Path("results/cache")
STUDY_STAGES = {"scan", "owners", "sketches", "duplicates", "tokens", "density"}
SHA256 = re.compile("[0-9a-f]{64}")


def cache_command(*arguments):
    run = CliRunner().invoke(app, ["cache", *map(str, arguments)], catch_exceptions=False)
    assert run.exit_code == 0, run.output
    return run.stdout


def hashes_by_stage():
    """The photos that the cache mentions, as read without acnegrade."""
    found = {}
    for path in CACHE.glob("v1/*/*/*"):
        if path.suffix == ".parquet":
            text = str(pq.read_table(path).to_pylist())
        elif path.suffix == ".zarr":
            text = str(json.loads((path / "zarr.json").read_text())["attributes"])
        else:
            text = path.read_text(errors="replace")
        found.setdefault(path.parts[-3], set()).update(SHA256.findall(text))
    return found


def stages_with(photo):
    return {stage for stage, hashes in hashes_by_stage().items() if file_sha256(photo) in hashes}


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(V0_1_0 / "results", "results/tiny")
    shutil.copytree(V0_1_0 / "cache", CACHE)


@pytest.mark.parametrize(
    "cache", sorted(HERE.glob("v*/*cache")), ids=lambda path: f"{path.parent.name}-{path.name}"
)
def test_a_cache_is_listed_and_found_intact(cache):
    recipes, segments = (len(list(cache.glob(f"v1/{below}"))) for below in ("*/*", "*/*/*"))
    assert re.search(rf"^all +{recipes} ", cache_command("info", "--cache", cache), re.M)
    assert f"{segments} checked, 0 damaged" in cache_command("verify", "--cache", cache)


@pytest.mark.parametrize(
    ("subject", "photo", "stages"),
    [
        ("deep", V0_1_0 / "deep.png", STUDY_STAGES),
        ("P0", V1 / "new/0.jpg", {"owners", "grades"}),
        ("P1", V1 / "new/1.jpg", {"owners", "grades"}),
    ],
)
def test_forget_removes_a_subject_and_nobody_else(study, subject, photo, stages):
    before = hashes_by_stage()
    assert stages_with(photo) == stages
    cache_command("forget", subject, "--yes")
    assert stages_with(photo) == set()
    assert stages_with(V1 / "study/photos/s008_left.jpg") >= stages - {"density", "grades"}
    if "grades" in stages:
        assert hashes_by_stage()["grades"] == before["grades"] - {file_sha256(photo)}
    cache_command("verify")


def test_forget_knows_whose_a_photo_was_after_the_segments_were_joined(study):
    before = hashes_by_stage()
    cache_command("prune", "--yes")
    assert hashes_by_stage() == before
    assert len(list(CACHE.glob("v1/owners/*/*"))) == 1
    for number in range(2):
        assert f"{number}.jpg" in cache_command("forget", f"P{number}", "--yes")


def test_prune_drops_the_photos_of_no_study_and_then_what_is_unused(study):
    cache_command("prune", "--orphans", "--yes")
    assert stages_with(V1 / "new/0.jpg") == stages_with(V1 / "new/1.jpg") == set()
    assert "tokens" in stages_with(V0_1_0 / "deep.png")
    for folder in CACHE.glob("v1/*/*"):
        os.utime(folder, (0, 0))
    cache_command("prune", "--unused-days", "30", "--yes")
    assert hashes_by_stage().keys() == {"owners"}
