"""What the benchmarks share. Machines differ, so each figure is a ratio to a baseline beside it."""

import csv
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from acnegrade.cohorts.demo_faces import draw_appearance, draw_scene
from acnegrade.settings import shipped_settings
from acnegrade.workflow.load import load_config

CONFIG = load_config(shipped_settings())


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The fastest of some runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def acnegrade(*arguments: object, folder: Path | None = None) -> str:
    """The command's output."""
    command = [sys.executable, "-m", "acnegrade", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout + done.stderr


class Job(NamedTuple):
    seconds: float
    megabytes: float


def job_records(study: Path) -> dict[str, list[Job]]:
    """What Snakemake measured of a study's jobs, by stage."""
    stages, records = defaultdict(list), study / "benchmarks"
    for path in records.rglob("*.tsv"):
        (job,) = csv.DictReader(path.read_text().splitlines(), delimiter="\t")
        stage = path.relative_to(records).parts[0].removesuffix(".tsv")
        stages[stage].append(Job(float(job["s"]), float(job["max_rss"].replace("NA", "0"))))
    return stages


def show(what: str, ours: float, baseline: float) -> None:
    print(f"{what}: {ours:.3g} s against {baseline:.3g} s, {baseline / ours:.3g}×", flush=True)


def draw_photos(folder: Path, count: int, size: tuple[int, int], first: int = 0) -> None:
    """Drawn faces with a camera's noise, which makes a JPEG as slow to decode as a real one."""
    folder.mkdir(parents=True, exist_ok=True)
    drawing = CONFIG.cohorts["demo"].drawing.model_copy(update={"size": min(max(size), 640)})
    noise = np.random.default_rng(0).normal(0, 3, (*size[::-1], 3)).astype(np.int16)
    for number in range(first, first + count):
        rng = np.random.default_rng(number)
        face = draw_scene(draw_appearance(number % 8, rng), 0.7, 12, drawing, rng)[0].resize(size)
        pixels = (np.asarray(face) + noise).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number:06d}.jpg", quality=92)
