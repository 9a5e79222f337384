"""A user's folder with a tiny cohort, on which the real workflow runs."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

import pyarrow.parquet as pq
import yaml

import forkserver
from acnegrade.cohorts.demo import draw_cohort
from acnegrade.schema import Drawing
from acnegrade.settings import merge
from helpers import ROOT, save_tiny_encoder

PHOTOS = 30  # 14 subjects in two views, and two copies
CONTENTS = 28
NOTE = "Shrunk to <1 MP."
HEAD = {"epochs": 2, "warmup_epochs": 1, "width": 16, "learning_rate": 0.003}
TINY = {
    "study": "tiny",
    "device": "cpu",
    "data": "my data",
    "run": ["global", "count_rule", "lens_grf", "lens_grf_oracle", "best", "cg_haf"],
    "cohorts": {
        "clinic": {"folder": "photos", "table": "labels.csv", "boxes": "boxes", "note": NOTE}
    },
    "encoders": {
        "face": {"weights": "face.safetensors", "architecture": "test_vit", "size": 64},
        "patch": {"weights": "patch.safetensors", "architecture": "test_resnet", "size": 32},
        "dense": {
            "weights": "face.safetensors",
            "architecture": "test_vit",
            "size": 128,
            "tile": 64,
            "layers": [2],
            "lesion_pixels": None,
            "precision": "fp32",
            "face_finder": None,
            "worsened_views": 0,
        },
        "sketch": {"weights": "patch.safetensors", "architecture": "test_resnet", "size": 32},
    },
    "detectors": {
        "density": {
            "density": {"encoders": ["dense"], "inner_folds": 2, "width": 4, "min_steps": 30}
        },
        "yolo": {
            "image_size": 320,
            "confidence_floor": 0.001,
            "max_boxes": 40,
            "training": {"tile": 64, "epochs": 3, "batch": 8},
        },
    },
    "audit": {"near_duplicates": False},
    "statistics": {"resamples": 200},
    "defaults": {
        "model": {
            "cohort": "clinic",
            "confidence": 0.01,
            "max_lesions": 4,
            "seeds": [0, 1],
            "global_head": HEAD,
            "fusion": HEAD,
        }
    },
}
AUTOMATIC = [model for model in TINY["run"] if not model.endswith("_oracle")]


@dataclass
class Run:
    status: int
    output: str
    jobs: set  # the kinds of job that ran
    computed: dict  # by stage: photos that it added to the cache; for detectors, trainings


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.results = folder / "results/tiny"
        self.config, self.checkout = TINY, ROOT
        draw_cohort(Drawing(subjects=14, duplicates=2, size=320, seed=1), self.data)
        save_tiny_encoder(folder / "face.safetensors", "test_vit", seed=0)
        save_tiny_encoder(folder / "patch.safetensors", "test_resnet", seed=0)

    @property
    def data(self):
        return self.folder / self.config["data"]

    def configure(self, **changes):
        self.config = merge(self.config, changes)

    def bring_detector(self, weights):
        detectors = self.config["detectors"]
        yolo = {key: value for key, value in detectors["yolo"].items() if key != "training"}
        yolo |= {"weights": str(weights), "train": False}
        self.config = self.config | {"detectors": detectors | {"yolo": yolo}}

    def rows(self):
        with (self.data / "labels.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    def write_rows(self, rows):
        with (self.data / "labels.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    def predictions(self, model, fold=0):
        return pq.read_table(self.results / f"runs/{model}/{fold}/predictions.parquet").to_pylist()

    def run(self, *arguments, **options):
        run = self.attempt(*arguments, **options)
        assert run.status == 0, run.output
        return run

    def attempt(self, *arguments, environment=None, fork=True):
        """Run the workflow. Without `fork`, each job starts a new interpreter, as for a user."""
        environment = environment or {}
        if fork:
            environment = forkserver.environment(**environment)
        logs, segments = self._logs(), self._segments()
        process = subprocess.run(
            self.command(arguments),
            cwd=self.folder,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        jobs = {path.parts[0].removesuffix(".log") for path, _ in self._logs() - logs}
        return Run(process.returncode, process.stdout, jobs, _photos(self._segments() - segments))

    def kill_when(self, is_time, *arguments):
        """Start a run, and SIGKILL it with all its jobs."""
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            self.command(arguments), cwd=self.folder, start_new_session=True, **quiet
        ) as process:
            while not is_time():
                assert process.poll() is None, "the run ended first"
                time.sleep(0.02)
            os.killpg(process.pid, signal.SIGKILL)

    def command(self, arguments):
        (self.folder / "study.yaml").write_text(yaml.safe_dump(self.config))
        if "--resume" in arguments:
            return [sys.executable, "-m", "acnegrade", "run", *arguments]
        command = [sys.executable, "-m", "snakemake", *arguments, "--cores", "8"]
        return [*command, "--snakefile", self.checkout / "Snakefile", "--configfile", "study.yaml"]

    def _logs(self):
        folder = self.results / "logs"
        return {(log.relative_to(folder), log.stat().st_mtime_ns) for log in folder.rglob("*.log")}

    def _segments(self):
        cache = self.folder / "results/cache"
        return {
            (path, path.stat().st_mtime_ns)
            for suffix in ("zarr", "jsonl", "pt", "safetensors")
            for path in cache.glob(f"*/*/*/[!.]*.{suffix}")
            if path.parts[-3] != "owners"  # a note of whose the photos are, which computes nothing
        }


def _photos(segments):
    """Counted from the cache's files, not from what the jobs say of themselves."""
    stages = {}
    for path, _ in segments:
        if path.suffix == ".zarr":
            keys = json.loads((path / "zarr.json").read_text())["attributes"]["keys"]
        elif path.suffix == ".jsonl":
            keys = [json.loads(line)["key"] for line in path.read_text().splitlines()]
        else:
            keys = [path.parent.name]
        stages.setdefault(path.parts[-3], set()).update(key[:64] for key in keys)
    return {stage: len(photos) for stage, photos in stages.items()}
