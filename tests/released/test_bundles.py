"""Every released bundle grades as it did."""

import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
from released.pinned import HERE, RELEASES, V1, files_in, read_csv, read_json, run

from acnegrade import Grader
from acnegrade.inference.grader import open_for_grading
from acnegrade.report.grade_folder import grade_into
from acnegrade.runtime import Runtime
from fake_gpu import fake_gpu

pytestmark = pytest.mark.slow

# Another processor can round an fp16 embedding the other way, by one part in a thousand. The photos
# were chosen so that noise on their pixels, which does far more, changes no discrete answer and
# moves no probability by this much.
TOLERANCE = 0.005
SOME_UNGRADED = 3
BUNDLES = [bundle for release in RELEASES for bundle in sorted(release.glob("bundles/*"))]
EXACT = ("image", "status", "grade", "count", "plausible", "flags", "route")
WORDING = ("reason", "message", "notice", "format_version")
OF_THE_VISIT = {"subject", "visit", "count"}

every_bundle = pytest.mark.parametrize(
    "bundle", BUNDLES, ids=lambda bundle: f"{bundle.parents[1].name}-{bundle.name}"
)


def set_out(bundle, folder):
    """Copy a bundle and its photos, and return the folder of its pinned grades."""
    release = bundle.parents[1]
    shutil.copytree(bundle, folder / "bundle")
    shutil.copytree(release / "new", folder / "new")
    shutil.copy(release / "visits.csv", folder)
    return release / "grades" / bundle.name


def assert_same_grades(grades, pinned):
    assert len(grades) == len(pinned) > 0
    for now, then in zip(map(asdict, grades), pinned, strict=True):
        now |= {name: list(now[name]) for name in ("plausible", "flags")}
        assert {name: now[name] for name in EXACT} == {name: then[name] for name in EXACT}
        assert now["probabilities"] == pytest.approx(then["probabilities"], abs=TOLERANCE)
        assert now["gate"] == pytest.approx(then["gate"], abs=TOLERANCE)


def by_worst_view(pinned):
    """The releases averaged a visit's views, and so called a Mild and a Severe cheek Mild."""
    photos, visits = read_csv(pinned / "grades.csv"), read_csv(pinned / "visits.csv")
    for visit, worst in zip(visits, photos[1:3], strict=True):
        visit |= {name: worst[name] for name in visit.keys() & worst.keys() - OF_THE_VISIT}
    [course] = read_csv(pinned / "course.csv")
    course |= {"course": "1: Severe; 2: Severe", "change": "0", "beyond_doubt": "False"}
    return {"visits.csv": visits, "course.csv": [course]}


def assert_command_gives(pinned, folder, *options):
    table = ["--table", "visits.csv"] * (pinned / "visits.csv").exists()
    arguments = ["grade", "bundle", "new", "--out", "out", "--device", "cpu", *table, *options]
    run("acnegrade", *arguments, folder=folder, status=SOME_UNGRADED)
    tables = {"grades.csv": read_csv(pinned / "grades.csv")}
    for name, rows in (tables | (by_worst_view(pinned) if table else {})).items():
        for now, then in zip(read_csv(folder / "out" / name), rows, strict=True):
            for column in then.keys() - WORDING:
                if then[column] and (column.startswith("p_") or column == "gate"):
                    assert float(now[column]) == pytest.approx(float(then[column]), abs=TOLERANCE)
                else:
                    assert now[column] == then[column], (name, column, then)
            assert now.keys() >= then.keys()


@pytest.mark.parametrize("release", [V1, HERE / "v2"], ids=lambda release: release.name)
def test_a_release_has_a_bundle_of_each_kind(release):
    kinds = {"global", "count_rule", "count_trees", "lens_grf", "cg_haf", "ordinal"}
    bundles = {bundle.name for bundle in BUNDLES if bundle.parents[1] == release}
    assert bundles >= {*kinds, "two_folds", "recalibrated"}
    assert bundles == {path.parent.name for path in release.glob("grades/*/grades.csv")}


@every_bundle
def test_a_bundle_gives_its_grades(bundle, tmp_path, monkeypatch):
    pinned = set_out(bundle, tmp_path)
    monkeypatch.chdir(tmp_path)
    grades = Grader.load("bundle", device="cpu", cache="cache").grade("new")
    assert_same_grades(grades, read_json(pinned / "grades.json"))
    # The command takes what was just computed, which spares it the time to import torch.
    assert_command_gives(pinned, tmp_path, "--cache", "cache")


@pytest.mark.parametrize("bundle", sorted(HERE.glob("v2/bundles/*")), ids=lambda path: path.name)
def test_a_bundle_gives_its_grades_on_a_gpu(bundle, tmp_path, monkeypatch):
    pinned = set_out(bundle, tmp_path)
    monkeypatch.chdir(tmp_path)
    with fake_gpu():
        grader = Grader(open_for_grading(Path("bundle"), {}), Runtime(Path("cache"), "mps", 1))
        grades = grade_into(Path("out"), grader, [Path("new")], None, {}, review=True)
    assert_same_grades(grades, read_json(pinned / "grades.json"))


def test_the_command_gives_grades_and_visits_with_no_cache(tmp_path):
    pinned = set_out(V1 / "bundles/ordinal", tmp_path)
    assert (pinned / "course.csv").exists()
    assert_command_gives(pinned, tmp_path)


@pytest.mark.parametrize("release", [V1, HERE / "v2"], ids=lambda release: release.name)
def test_a_released_cache_of_grades_is_kept_and_gives_no_old_count(release, tmp_path):
    """Its counts came from a staircase, so the photos are graded again."""
    pinned, released = set_out(release / "bundles/ordinal", tmp_path), release / "grade_cache"
    cache = shutil.copytree(released, tmp_path / "out/cache")
    assert_command_gives(pinned, tmp_path)
    assert files_in(cache) > files_in(released)
    assert "grades" in {path.parts[1] for path in files_in(cache) - files_in(released)}


def test_a_bundle_can_be_recalibrated(tmp_path, monkeypatch):
    """The release's own recalibration lowered the cross-validated scores. Today's must not."""
    pinned = set_out(V1 / "bundles/ordinal", tmp_path)
    shutil.copytree(V1 / "study/photos", tmp_path / "photos")
    shutil.copy(V1 / "study/labels.csv", tmp_path)
    options = ["--photos", "photos", "--out", "site", "--device", "cpu"]
    run("acnegrade", "recalibrate", "bundle", "labels.csv", *options, folder=tmp_path)
    now, then = (
        read_json(bundle / "bundle.json")["site"]["scores"]["models"]
        for bundle in (tmp_path / "site", V1 / "bundles/recalibrated")
    )
    for metric in ("accuracy", "kappa"):
        before = then["before"][metric]["value"]
        assert now["before"][metric]["value"] == pytest.approx(before)
        assert then["after"][metric]["value"] < before < now["after"][metric]["value"]
    monkeypatch.chdir(tmp_path)
    grades, own = Grader.load("site", device="cpu").grade("new"), read_json(pinned / "grades.json")
    assert [(g.status, g.count) for g in grades] == [(g["status"], g["count"]) for g in own]
