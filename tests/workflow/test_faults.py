"""Trouble with the cache's disk, in the real workflow. The masks stand for every cached stage."""

import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from acnegrade.cohorts.photos import read_photo
from acnegrade.features.masks import skin_mask
from acnegrade.settings import shipped_settings
from acnegrade.store.arrays import Arrays
from acnegrade.workflow.load import load_config
from project import PHOTOS, Project

MASKS = "results/tiny/features/clinic/masks/afss.zarr"


def assert_masks_are_right(project):
    settings, stored = (
        load_config(shipped_settings()).masks["afss"],
        Arrays(project.folder / MASKS, "masks"),
    )
    assert len(stored.rows) == PHOTOS
    for photo in stored.rows:
        expected = skin_mask(read_photo(project.data / "photos" / photo), settings)
        np.testing.assert_array_equal(stored.one("mask", photo), expected)


@pytest.mark.slow
def test_two_projects_share_a_cache_at_once_and_mend_its_damage(tmp_path):
    projects = [Project(tmp_path / name) for name in ("one", "two")]
    for project in projects:
        project.configure(cache=str(tmp_path / "cache"))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda project: project.run(MASKS), projects))
    assert_masks_are_right(projects[1])

    for chunk in tmp_path.glob("cache/v1/masks/*/*.zarr/c.*"):
        chunk.write_bytes(chunk.read_bytes()[:-9])
    shutil.rmtree(projects[0].folder / MASKS)
    projects[0].run(MASKS)

    assert "damaged" in (projects[0].results / "logs/masks/clinic/afss.log").read_text()
    assert_masks_are_right(projects[0])


def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(fresh):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mkdir -p disk && mount -t tmpfs -o size=32k none disk"
    if not shutil.which("unshare") or subprocess.call([*private, mount], cwd=fresh.folder):
        pytest.skip("this system lets no user mount a small disk")
    fresh.configure(cache="disk/cache")
    run = shlex.join(map(str, fresh.command([MASKS])))
    script = f"{mount} && ! {run} 2> full.log && mount -o remount,size=50m disk && {run}"

    subprocess.run([*private, script], cwd=fresh.folder, check=True)

    said = (fresh.folder / "full.log").read_text()
    assert "acnegrade stopped: disk/cache/v1/masks/" in said
    assert "No space left on device. Free some space" in said
    assert "damaged" not in (fresh.results / "logs/masks/clinic/afss.log").read_text()
    assert_masks_are_right(fresh)
