"""One fold's photos, and the labels that training may see."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from acnegrade.cohorts.inner_folds import deal
from acnegrade.files import seed_from
from acnegrade.store.records import Record
from acnegrade.store.tables import read_labels, read_table


@dataclass(frozen=True)
class Fold:
    splits: dict[str, str]
    groups: dict[str, str]

    @classmethod
    def read(cls, splits_table: Path, fold: int) -> "Fold":
        rows = [row for row in read_table(splits_table, "splits") if row["fold"] == fold]
        splits = {row["photo"]: row["split"] for row in rows}
        return cls(splits, {row["photo"]: row["group"] or row["photo"] for row in rows})

    def photos(self, *splits: str) -> list[str]:
        return sorted(photo for photo, split in self.splits.items() if split in splits)

    @property
    def held_out(self) -> list[str]:
        return self.photos("validation", "test")

    def labels(self, labels_table: Path) -> dict[str, Record]:
        """The only way by which labels reach training. Those of test photos are not among them."""
        labels = read_labels(labels_table)
        return {photo: labels[photo] for photo in self.photos("train", "validation")}

    def inner(self, photos: list[str], labels: Mapping[str, Record], count: int) -> dict[str, int]:
        """Inner folds of whole groups, with each grade spread over them. One group gets none."""
        inner = deal(self.groups, photos, count, lambda g: (labels[g[0]]["grade"], seed_from(g[0])))
        return inner if len(set(inner.values())) > 1 else {}
