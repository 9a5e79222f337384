"""Where the released files lie, and what the tests on them share."""

import csv
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
V1, V0_1_0 = HERE / "v1", HERE / "v0.1.0"
RELEASES = sorted(HERE.glob("v[0-9]*"))


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def run(module, *arguments, folder, status=0, variables=None):
    """Run `acnegrade` or `snakemake` in a folder, and return what it printed."""
    environment = {name: v for name, v in os.environ.items() if not name.startswith("ACNEGRADE_")}
    process = subprocess.run(
        [sys.executable, "-m", module, *arguments],
        cwd=folder,
        env={**environment, "HF_HUB_OFFLINE": "1", **(variables or {})},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout


def fingerprint(values):
    """The type, shape and hash of an array, or the length and hash of a column."""
    if isinstance(values, np.ndarray):
        form, data = f"{values.dtype}{list(values.shape)}", values.tobytes()
    else:
        form, data = f"{len(values)} rows", json.dumps(values).encode()
    return f"{form} {hashlib.sha256(data).hexdigest()[:16]}"


def cut_to(values, pinned):
    """The values without the keys that later code has added, at any depth."""
    if isinstance(values, dict) and isinstance(pinned, dict):
        return {key: cut_to(values[key], pinned[key]) for key in values if key in pinned}
    return values
