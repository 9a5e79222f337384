"""A change computes what it affects, and nothing more."""

import os
import shutil
import zipfile

import numpy as np
from PIL import Image

from helpers import save_photo, save_tiny_encoder
from project import CONTENTS, PHOTOS

PER_PHOTO = ("scan", "masks", "faces", "detections", "lesions", "tokens")


def contents(project):
    return len({photo.read_bytes() for photo in (project.data / "photos").iterdir()})


def a_test_row(project):
    return next(row for row in project.rows() if row["split"] == "test")


def brightened(path, amount):
    with Image.open(path) as image:
        return (np.asarray(image).astype(int) + amount).clip(0, 255).astype(np.uint8)


def test_a_cold_run_computes_each_distinct_photo_once(first):
    expected = {**dict.fromkeys(PER_PHOTO, CONTENTS), "scan": PHOTOS, "detector": 1, "density": 1}
    expected |= {"quality": CONTENTS, "readings": sum(row["split"] == "test" for row in first.rows)}
    expected["thumbnails"] = sum(row["split"] != "test" for row in first.rows) - 1  # less a copy
    assert first.run.computed == expected | {"responsiveness": 6}


def test_a_second_run_has_nothing_to_do_and_snakemake_can_report_on_it(project):
    project.run()
    run = project.run()
    assert "Nothing to be done" in run.output
    assert not run.jobs
    headline = (project.results / "headline.txt").read_text(encoding="utf-8")
    assert run.output.endswith(f"{headline}\nReport: {project.results / 'report.html'}\n")
    assert "Report:" not in project.run("--dry-run").output + project.run("audit").output
    project.run("--report", "snakemake.zip")
    with zipfile.ZipFile(project.folder / "snakemake.zip") as archive:
        assert any(name.endswith("/clinic_results.csv") for name in archive.namelist())
        assert sum(name.endswith("/report.html") for name in archive.namelist()) == 2
        assert not any(b"my data" in archive.read(name) for name in archive.namelist())


def test_a_learning_rate_reruns_only_its_head(project):
    before = project.predictions("lens_grf")
    project.configure(defaults={"model": {"fusion": {"learning_rate": 0.001}}})
    run = project.run("train")
    assert (run.jobs, run.computed) == ({"lens_grf"}, {})
    assert project.predictions("lens_grf") != before


def test_a_confidence_threshold_reruns_no_detector(project):
    before = [row["count"] for row in project.predictions("count_rule")]
    project.configure(models={name: {"confidence": 0.2} for name in ("count_rule", "lens_grf")})
    run = project.run("train")
    assert run.jobs == {"count_rule", "lesions", "lens_grf"}
    assert run.computed.keys() <= {"lesions"}
    assert sum(row["count"] for row in project.predictions("count_rule")) < sum(before)


def test_a_mask_setting_reruns_masks_faces_and_their_heads(project):
    project.configure(masks={"afss": {"dilation": 2}})
    run = project.run("train")
    assert run.jobs == {"masks", "faces", "global_head", "global", "lens_grf", "cg_haf"}
    assert run.computed == dict.fromkeys(["masks", "faces"], contents(project))


def test_three_new_test_photos_are_all_that_is_computed(project):
    row, photos, boxes = a_test_row(project), project.data / "photos", project.data / "boxes"
    added = []
    for number in (1, 2, 3):
        save_photo(photos / f"new{number}.png", brightened(photos / row["image"], number))
        shutil.copy(boxes / row["image"].replace("jpg", "xml"), boxes / f"new{number}.xml")
        added.append({**row, "image": f"new{number}.png"})
    project.write_rows(project.rows() + added)
    run = project.run("train")
    assert run.computed == dict.fromkeys(PER_PHOTO, 3)
    assert "computed 3 of" in (project.results / "logs/faces/clinic/face/afss.log").read_text()
    assert "new3.png" in {row["photo"] for row in project.predictions("lens_grf")}


def test_a_photo_edited_in_place_is_the_one_computed(project):
    path = project.data / "photos" / a_test_row(project)["image"]
    date = path.stat().st_mtime_ns
    save_photo(path, brightened(path, -9))
    os.utime(path, ns=(date, date))
    assert project.run("train").computed == dict.fromkeys(PER_PHOTO, 1)


def test_a_renamed_folder_computes_nothing(project):
    before = project.predictions("lens_grf")
    project.data.rename(project.folder / "Ärzte's {photos} $HOME")
    project.configure(data="Ärzte's {photos} $HOME")
    run = project.run("train")
    assert "scan" in run.jobs
    assert run.computed == {}
    assert project.predictions("lens_grf") == before


def test_shards_and_a_deleted_cache_change_no_prediction(project):
    before = project.predictions("global")
    shutil.rmtree(project.folder / "results/cache/v1/faces")
    target = "results/tiny/runs/global/0/predictions.parquet"
    run = project.run(target, "--config", "shards=2")
    assert run.computed == {"faces": contents(project)}
    assert "computed 0 of" in (project.results / "logs/faces/clinic/face/afss.log").read_text()
    assert len(list(project.folder.glob("results/cache/v1/faces/*/*.zarr"))) == 2
    for ours, theirs in zip(project.predictions("global"), before, strict=True):
        np.testing.assert_allclose(ours["probabilities"], theirs["probabilities"], atol=1e-4)
    project.run("train")


def test_other_weights_under_the_same_name_recompute_their_stage(project):
    path = project.folder / "face.safetensors"
    date = path.stat().st_mtime_ns
    save_tiny_encoder(path, "test_vit", seed=1)
    os.utime(path, ns=(date, date))
    run = project.run("train")
    assert run.computed == {"faces": contents(project), "tokens": contents(project), "density": 1}
    assert "lesions" not in run.jobs
