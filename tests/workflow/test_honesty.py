import os
import subprocess
import sys
from pathlib import Path

from helpers import voc
from project import AUTOMATIC


def test_scrambled_test_labels_and_boxes_and_three_kills_change_no_prediction(first, fresh):
    """One cold run serves both checks, as such a run is slow. Its cache is its own. Its jobs are
    not forked, so it also shows that forking them changes no prediction."""
    rows = fresh.rows()
    for row in rows:
        if row["split"] == "test":
            row.update(grade="Severe" if row["grade"] == "Mild" else "Mild", count=103)
            boxes = voc(
                [("papule", 2 * n, 5, 2 * n + 10, 15) for n in range(1, 104)], size=(288, 320)
            )
            (fresh.data / "boxes" / row["image"]).with_suffix(".xml").write_text(boxes)
    fresh.write_rows(rows)
    cache, heads = (
        fresh.folder / "results/cache/v1",
        fresh.results / "logs/global_head/global/0.log",
    )
    fresh.kill_when(
        lambda: any(cache.glob("faces/*/[!.]*.zarr")), "results/tiny/runs/global/0/anchors.zarr"
    )
    fresh.kill_when(
        lambda: heads.exists() and "kept" in heads.read_text(),
        "results/tiny/runs/global/0/anchors.zarr",
        "--resume",
    )
    fresh.kill_when(lambda: any(cache.glob("detector/*/*/run/resume.pt")), "detections", "--resume")
    run = fresh.run("bundles", "train", "--resume", fork=False)
    assert "faces" not in run.computed
    assert "resuming after epoch" in (fresh.results / "logs/detector/clinic/yolo/0.log").read_text()
    for model in AUTOMATIC:
        guards = f"bundles/{model}/folds/0/guards.json"
        assert (fresh.results / guards).read_text() == (first.results / guards).read_text()
        assert fresh.predictions(model) == first.predictions[model]
    assert fresh.predictions("lens_grf_oracle") != first.predictions["lens_grf_oracle"]
    assert any(row["count"] for row in first.predictions["lens_grf"])


def test_other_seeds_give_other_predictions(first):
    for model in ("global", "lens_grf"):
        zero, one = (
            [row["probabilities"] for row in first.predictions[model] if row["seed"] == seed]
            for seed in (0, 1)
        )
        assert len(zero) == len(one) > 0
        assert zero != one


def test_a_pasted_training_command_needs_no_photo_encoder_or_cache(project):
    before = project.predictions("lens_grf")
    printed = project.run("train", "--dry-run", "-p", "--forcerun", "run_lens_grf").output
    [command] = (
        line[line.index("acnegrade stage") :]
        for line in printed.splitlines()
        if "acnegrade stage" in line and "runs/lens_grf/" in line and "run_model" in line
    )
    (project.results / "runs/lens_grf/0/predictions.parquet").unlink()
    hidden = [project.data, project.results / "weights", project.folder / "results/cache"]
    for path in hidden:
        path.rename(f"{path}.away")
    try:
        search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = {**os.environ, "PATH": search_path, "ACNEGRADE_DEVICE": "cpu"}
        subprocess.run(["bash", "-c", command], cwd=project.folder, env=environment, check=True)
    finally:
        for path in hidden:
            Path(f"{path}.away").rename(path)
    assert project.predictions("lens_grf") == before
