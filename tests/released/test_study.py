"""A study that was begun with the first release keeps its splits and its results."""

import os
import shutil

import pytest
from released.pinned import V1, files_in, read_json, run

import forkserver
from acnegrade.store.arrays import Arrays
from acnegrade.store.records import write_record
from acnegrade.store.tables import read_table
from helpers import ROOT

pytestmark = pytest.mark.slow

# The heads are trained again, from the very same embeddings. Only the order of fp32 sums differs
# between processors, and a few dozen steps do not blow that up to this.
TOLERANCE = 0.001
MODELS = ["global", "count_rule", "count_trees", "lens_grf", "cg_haf", "ordinal"]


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


def snakemake(study, *arguments):
    options = ["--cores", "2", "--snakefile", ROOT / "Snakefile", "--configfile", "study.yaml"]
    forked = forkserver.environment(HF_HUB_OFFLINE="1")
    run("snakemake", *arguments, *options, folder=study, variables=forked)


def test_a_run_keeps_its_splits_and_takes_no_value_from_the_earlier_cache(tmp_path):
    study = shutil.copytree(V1 / "study", tmp_path / "study")
    cache, results = shutil.copytree(V1 / "cache", study / "results/cache"), study / "results/tiny"
    drawn, splits = "splits/clinic.csv", "cohorts/clinic/splits.parquet"
    snakemake(study, f"results/tiny/{splits}")

    earlier = files_in(V1 / "cache")
    added = files_in(cache) - earlier
    assert files_in(cache) > earlier
    assert {path.parts[1] for path in added} >= {"scan", "sketches", "landmarks", "duplicates"}
    assert {path.parts[:3] for path in added}.isdisjoint(path.parts[:3] for path in earlier)
    assert (study / drawn).read_bytes() == (V1 / "study" / drawn).read_bytes()
    assert read_table(results / splits, "splits") == read_table(V1 / "results" / splits, "splits")


def test_models_that_train_on_the_released_features_predict_the_same(tmp_path):
    study = shutil.copytree(V1 / "study", tmp_path / "study")
    results = shutil.copytree(V1 / "results", study / "results/tiny")
    shutil.rmtree(results / "runs")
    # The density detector's folder was not pinned, but its heads and their inner folds were.
    maps = Arrays(results / "features/clinic/density/density/0.zarr", "density")
    inner_folds = {photo: int(maps.one("inner_fold", photo)) for photo in maps.rows}
    detector = results / "detectors/clinic/density/0"
    origin = read_json(results / "detectors/clinic/yolo/0/detector.json")
    write_record(detector / "detector.json", "detector", origin | {"inner_folds": inner_folds})
    shutil.copy(V1 / "bundles/ordinal/folds/0/density/dense.safetensors", detector)
    for path in study.rglob("*"):
        os.utime(path, (1e9, 1e9))  # so that Snakemake takes all that is there for up to date

    names = [f"runs/{model}/0/predictions.parquet" for model in MODELS]
    snakemake(study, *(f"results/tiny/{name}" for name in names), "--rerun-triggers", "mtime")
    for name in names:
        assert_same_predictions(results / name, V1 / "results" / name)
