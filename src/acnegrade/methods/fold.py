"""One fold's photos, and the labels that training may see."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from acnegrade.cohorts.folds import assign_inner_folds
from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.training_labels import TrainingLabels, grading_units
from acnegrade.dtypes import Floats, Integers
from acnegrade.files import seed_from
from acnegrade.schema import UNGRADED
from acnegrade.store.tables import Label


@dataclass(frozen=True)
class Fold:
    splits: dict[str, str]
    groups: dict[str, str]  # photos of one subject or face share a group
    labels: dict[str, Label]
    together: Mapping[str, object] = field(default_factory=dict)  # a key for each graded visit

    @classmethod
    def read(cls, splits: Path, labels: Path, number: int) -> "Fold":
        """Read the fold's graded photos. The labels of test photos are left behind."""
        allowed = TrainingLabels.read(splits, labels, number)
        rows = {photo: row for photo, row in allowed.rows.items() if row["split"] != UNGRADED}
        return cls(
            {photo: row["split"] for photo, row in rows.items()},
            {photo: row["group"] or photo for photo, row in rows.items()},
            {photo: label for photo, label in allowed.labels.items() if photo in rows},
            grading_units(labels),
        )

    def photos(self, *splits: str) -> list[str]:
        return sorted(photo for photo, split in self.splits.items() if split in splits)

    def grades(self, photos: list[str]) -> Integers:
        return np.array([self.labels[photo]["grade"] for photo in photos])

    def counts(self, photos: list[str]) -> Floats:
        """Return the rater's counts, with NaN where there is none."""
        return np.array([self.labels[photo]["count"] for photo in photos], float)

    def visits(self, photos: list[str]) -> list[list[str]]:
        """Group the photos that share a grade. Each is alone, unless the cohort grades visits."""
        return group_by(photos, lambda photo: (self.together.get(photo, photo), self.splits[photo]))

    def inner(self, photos: list[str], count: int) -> dict[str, int]:
        """Deal whole groups into inner folds, stratified by grade. A single group gets none."""
        inner = assign_inner_folds(
            self.groups, photos, count, lambda g: (self.labels[g[0]]["grade"], seed_from(g[0]))
        )
        return inner if len(set(inner.values())) > 1 else {}
