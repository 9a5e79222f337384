"""A detector on disk: a folder with its Ultralytics checkpoint and a record of its origin."""

import shutil
from pathlib import Path
from typing import Any

from acnegrade.store.atomic import published
from acnegrade.store.records import Record, read_record, write_record

CHECKPOINT_FILE = "model.pt"
PLAIN_FILE = "model.safetensors"  # the same, without a pickle
ORIGIN_FILE = "detector.json"


def store_detector(out: Path, checkpoint: Path, source: str, identity: str, **facts: Any) -> None:
    """`identity` is a hash that changes with the weights. It stands for them in cache recipes."""
    with published(out) as folder:
        origin = {"source": source, "identity": identity, **facts}
        write_record(folder / ORIGIN_FILE, "detector", origin)
        shutil.copyfile(checkpoint, folder / CHECKPOINT_FILE)


def inner_detector(folder: Path, inner_fold: int) -> Path:
    """The folder of the detector that did not see one inner fold."""
    return folder / f"without_{inner_fold}"


def origin_of(folder: Path) -> Record:
    return read_record(folder / ORIGIN_FILE, "detector")
