"""An export against its bundle: from the command to the first grade, and memory at 12 MP.

python benchmarks/exports.py BUNDLE EXPORT
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ratios import draw_photos, show


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    gigabytes: float


def graded(bundle: str, photos: Path) -> Cost:
    """With an empty cache."""
    with tempfile.TemporaryDirectory() as out:
        command = ["-m", "acnegrade", "grade", bundle, photos, "--out", out, "--device", "cpu"]
        start, quiet = time.perf_counter(), subprocess.DEVNULL
        process = subprocess.Popen([sys.executable, *command], stdout=quiet, stderr=quiet)
        _, status, used = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{bundle} did not grade every photo.")
    taken = time.perf_counter() - start
    return Cost(taken, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9)


if __name__ == "__main__":
    _, bundle, export = sys.argv
    with tempfile.TemporaryDirectory() as scratch:
        draw_photos(small := Path(scratch, "small"), 1, (640, 640))
        draw_photos(large := Path(scratch, "large"), 3, (3000, 4000))
        ours, theirs = (min(graded(its, small) for _ in range(2)) for its in (export, bundle))
        show("to the first grade", ours.seconds, theirs.seconds)
        show("the same, in processor time", ours.processor_seconds, theirs.processor_seconds)
        ours, theirs = (graded(its, large) for its in (export, bundle))
        print(f"memory at 12 MP: {ours.gigabytes:.2f} GB against {theirs.gigabytes:.2f} GB")
