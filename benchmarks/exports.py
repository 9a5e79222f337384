"""Exports against a bundle in plain torch: the first grade, many photos, and memory at 12 MP.

python benchmarks/exports.py PHOTOS BUNDLE EXPORT [EXPORT ...]
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ratios import draw_photos, show


class Run(NamedTuple):
    seconds: float
    gigabytes: float
    grades: list[str]


def graded(bundle: str, photos: Path) -> Run:
    """From start to end, with an empty cache."""
    with tempfile.TemporaryDirectory() as out:
        command = ["-m", "acnegrade", "grade", bundle, photos, "--out", out, "--device", "cpu"]
        start, quiet = time.perf_counter(), subprocess.DEVNULL
        process = subprocess.Popen([sys.executable, *command], stdout=quiet, stderr=quiet)
        _, status, used = os.wait4(process.pid, 0)
        taken = time.perf_counter() - start
        if os.waitstatus_to_exitcode(status) not in (0, 3):
            sys.exit(f"{bundle} could not grade.")
        with Path(out, "grades.csv").open(encoding="utf-8-sig") as file:
            grades = [row["grade"] for row in csv.DictReader(file)]
    return Run(taken, used.ru_maxrss * 1024 / 1e9, grades)


if __name__ == "__main__":
    _, photos, bundle, *exports = sys.argv
    with tempfile.TemporaryDirectory() as scratch:
        draw_photos(one := Path(scratch, "one"), 1, (640, 640))
        draw_photos(large := Path(scratch, "large"), 3, (3000, 4000))
        first, many = min(graded(bundle, one) for _ in range(2)), graded(bundle, Path(photos))
        print(f"{bundle}: {graded(bundle, large).gigabytes:.2f} GB at 12 MP")
        for export in exports:
            ours = min(graded(export, one) for _ in range(2))
            show(f"{export}, to the first grade", ours.seconds, first.seconds)
            ours = graded(export, Path(photos))
            show(f"{export}, {len(ours.grades)} photos", ours.seconds, many.seconds)
            same = sum(a == b for a, b in zip(ours.grades, many.grades, strict=True))
            gigabytes = graded(export, large).gigabytes
            print(f"{export}: the same grade for {same} photos, and {gigabytes:.2f} GB at 12 MP")
