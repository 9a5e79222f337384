"""A study that was begun with the first release goes on from its cache and its splits."""

import shutil

import pytest
from released.pinned import V1, files_in, run

from acnegrade.store.tables import read_table
from helpers import ROOT

pytestmark = pytest.mark.slow

# The heads are trained again, from the very same embeddings. Only the order of fp32 sums differs
# between processors, and a few dozen steps do not blow that up to this.
TOLERANCE = 0.001
MODELS = ["global", "count_rule", "count_trees", "lens_grf", "cg_haf", "ordinal"]
# Each cached stage, with a result that needs it.
STAGES = {
    "registration": "registration/clinic/fits.json",
    "sketches": "features/clinic/sketches.zarr",
    "landmarks": "audit/duplicates.parquet",
    "duplicates": "audit/duplicates.parquet",
    "masks": "features/clinic/masks/afss.zarr",
    "faces": "features/clinic/faces/face/afss.zarr",
    "tokens": "features/clinic/tokens/dense.zarr",
    "density": "features/clinic/density/density/0.zarr",
    "detector": "detectors/clinic/yolo/0",
    "detections": "boxes/clinic/yolo/0.parquet",
    "lesions": "features/clinic/lesions/lens_grf/0.zarr",
    "quality": "audit/clinic/quality.parquet",
    "readings": "guards/clinic/predictions.parquet",
}


def computed(cache):
    """The scan knows a photo by its inode, and the owners are noted from the table on each run."""
    files = files_in(cache)
    return {
        path for path in files if path.parts[1] not in ("scan", "owners") and path.name != "lock"
    }


def assert_same_predictions(now, then):
    def in_order(path):
        rows = read_table(path, "predictions")
        return sorted(rows, key=lambda row: (row["model"], row["photo"], str(row["seed"])))

    rows, pinned = in_order(now), in_order(then)
    assert len(rows) == len(pinned) > 0
    for row, old in zip(rows, pinned, strict=True):
        for name in ("photo", "model", "fold", "seed", "split", "count", "flags"):
            assert row[name] == old[name], (name, old)
        for name in ("probabilities", "gate", "correction", "lesion_size"):
            assert row[name] == pytest.approx(old[name], abs=TOLERANCE), (name, old)
        second, first = sorted(old["probabilities"])[-2:]
        assert row["grade"] == old["grade"] or first - second < 2 * TOLERANCE


def test_a_run_computes_nothing_again_and_predicts_the_same(tmp_path):
    study = shutil.copytree(V1 / "study", tmp_path / "study")
    cache, results = shutil.copytree(V1 / "cache", study / "results/cache"), study / "results/tiny"
    # One bundle on a density detector is enough to ask for the readings.
    (study / "fewer.yaml").write_text("bundles: {models: [ordinal]}")
    targets = ["train", *(f"results/tiny/{STAGES[name]}" for name in ("quality", "readings"))]
    options = ["--cores", "2", "--snakefile", ROOT / "Snakefile"]
    run("snakemake", *targets, *options, "--configfile", "study.yaml", "fewer.yaml", folder=study)

    assert {path.parts[1] for path in computed(V1 / "cache")} == STAGES.keys()
    assert [name for name in STAGES.values() if not (results / name).exists()] == []
    # The bundle's perceptual hashes need a stage that the first release did not have.
    assert {path.parts[1] for path in computed(cache) ^ computed(V1 / "cache")} == {"thumbnails"}

    drawn, splits = "splits/clinic.csv", "cohorts/clinic/splits.parquet"
    assert (study / drawn).read_bytes() == (V1 / "study" / drawn).read_bytes()
    assert read_table(results / splits, "splits") == read_table(V1 / "results" / splits, "splits")
    for model in MODELS:
        name = f"runs/{model}/0/predictions.parquet"
        assert_same_predictions(results / name, V1 / "results" / name)
