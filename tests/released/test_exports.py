"""Released bundles can be exported, and released exports grade as their bundles did."""

import pytest
from released.pinned import RELEASES, V1, read_json
from released.test_bundles import assert_same_grades

from acnegrade import Grader
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.exporting import export_bundle
from acnegrade.runtime import Runtime


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda its: its.parents[1].name + its.name)


def assert_gives_the_grades_of(path, export, monkeypatch):
    monkeypatch.chdir(release := path.parents[1])
    pinned = read_json(release / "grades" / path.name / "grades.json")
    assert_same_grades(Grader.load(export).grade("new"), pinned)


@pytest.mark.slow
@each([*sorted(V1.glob("bundles/*")), V1.with_name("v2") / "bundles/two_folds"])
def test_the_export_of_a_bundle_gives_its_grades(path, tmp_path, monkeypatch):
    export_bundle(Bundle.open(path), tmp_path / "export", Runtime(tmp_path, "cpu", 1))
    assert_gives_the_grades_of(path, tmp_path / "export", monkeypatch)


@each([export for release in RELEASES for export in sorted(release.glob("exports/*"))])
def test_a_released_export_passes_its_probe_and_gives_its_grades(path, monkeypatch):
    assert_gives_the_grades_of(path, path, monkeypatch)
