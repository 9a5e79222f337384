"""The record, in a detector's folder, of where its weights came from."""

from pathlib import Path
from typing import NamedTuple

from acnegrade.store.records import read_record, write_record

ORIGIN_FILE = "detector.json"


class Origin(NamedTuple):
    source: str  # in words, for the report
    identity: str  # a hash that changes with the weights; it stands for them in cache recipes

    def write(self, folder: Path, **facts: object) -> None:
        write_record(folder / ORIGIN_FILE, "detector", {**self._asdict(), **facts})

    @classmethod
    def read(cls, folder: Path) -> "Origin":
        record = read_record(folder / ORIGIN_FILE, "detector")
        return cls(record["source"], record["identity"])


def read_inner_folds(folder: Path) -> dict[str, int]:
    """Read the inner fold of each photo that a cross-fitted detector could learn from."""
    return dict(read_record(folder / ORIGIN_FILE, "detector").get("inner_folds", {}))
