"""One fold's photos, and the labels that training may see."""

from dataclasses import dataclass
from pathlib import Path

from acnegrade.store.records import Record
from acnegrade.store.tables import read_labels, read_splits


@dataclass(frozen=True)
class Fold:
    splits: dict[str, str]

    @classmethod
    def read(cls, splits_table: Path, fold: int) -> "Fold":
        return cls(read_splits(splits_table, fold))

    def photos(self, *splits: str) -> list[str]:
        return sorted(photo for photo, split in self.splits.items() if split in splits)

    @property
    def held_out(self) -> list[str]:
        return self.photos("validation", "test")

    def labels(self, labels_table: Path) -> dict[str, Record]:
        """The only way by which labels reach training. Those of test photos are not among them."""
        labels = read_labels(labels_table)
        return {photo: labels[photo] for photo in self.photos("train", "validation")}
