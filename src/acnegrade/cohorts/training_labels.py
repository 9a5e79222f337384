"""What a fold shows to training: no test photo, and no label that the config holds back."""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from acnegrade.cohorts.groups import visit_of
from acnegrade.config.schema import LearnFrom
from acnegrade.files import seed_from
from acnegrade.store.tables import Label, SplitRow, read_facts, read_labels, read_split_rows


class TrainingLabels(NamedTuple):
    rows: dict[str, SplitRow]  # of every photo of the fold
    labels: dict[str, Label]  # of those that are not tested

    @classmethod
    def read(cls, splits: Path, labels: Path, fold: int) -> "TrainingLabels":
        """The only way by which a cohort's labels reach the training of its own folds."""
        rows = {row["photo"]: row for row in read_split_rows(splits) if row["fold"] == fold}
        known = read_labels(labels, ungraded=True)
        seen = {photo: known[photo] for photo in sorted(rows) if rows[photo]["split"] != "test"}
        for photo, label in seen.items():
            if _hides(rows[photo], "count"):
                label["count"] = label["typed_counts"] = None
        return cls(rows, seen)

    def boxed(self, annotated: Iterable[str]) -> set[str]:
        """Return the annotated photos whose boxes training may use."""
        return {p for p in annotated if p in self.labels and not _hides(self.rows[p], "boxes")}


def graded_together(labels: Path) -> dict[str, object]:
    """For each photo, a key that it shares with the photos that its grade is about too."""
    by_visit, known = read_facts(labels, "labels").get("by_visit"), read_labels(labels, True)
    return {photo: visit_of(label) if by_visit else photo for photo, label in known.items()}


def held_back(
    rows: Sequence[SplitRow],
    limits: LearnFrom,
    labels: Mapping[str, Label],
    boxed: Container[str],
    seed: int,
) -> list[SplitRow]:
    """One fold's rows, within the limits. A higher limit keeps all that a lower one does."""
    order = _by_lot([row for row in rows if row["split"] != "test"], seed)[: limits.photos]
    with_boxes = set(islice((photo for photo in order if photo in boxed), limits.boxes))
    counted = (photo for photo in order if labels[photo]["count"] is not None)
    shown = {"count": with_boxes.union(islice(counted, limits.counts)), "boxes": with_boxes}
    kept = set(order)
    return [
        {**row, "hidden": [n for n in shown if row["photo"] not in shown[n] or _hides(row, n)]}
        for row in rows
        if row["photo"] in kept or row["split"] == "test"
    ]


def _by_lot(rows: Sequence[SplitRow], seed: int) -> list[str]:
    """Group after group, and so that any first part has its share of each split."""
    places: dict[str, tuple[float, str]] = {}
    for split in {row["split"] for row in rows}:
        lots = [(seed_from(seed, r["group"]), r["photo"]) for r in rows if r["split"] == split]
        places |= {photo: (n / len(lots), split) for n, (_, photo) in enumerate(sorted(lots))}
    return sorted(places, key=places.__getitem__)


def _hides(row: SplitRow, label: str) -> bool:
    return label in (row.get("hidden") or ())
