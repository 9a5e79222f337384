"""What a fold shows to training: no test photo, and no label that the config holds back."""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from acnegrade.cohorts.groups import visit_key
from acnegrade.errors import UserError
from acnegrade.files import seed_from
from acnegrade.scale import Scale
from acnegrade.schema import LearnFrom
from acnegrade.store.tables import Label, SplitRow, read_facts, read_labels, read_split_rows

FEWEST_PHOTOS = 8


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


def grading_units(labels: Path) -> dict[str, object]:
    """For each photo, a key that it shares with the photos that its grade is about too."""
    by_visit, known = read_facts(labels, "labels")["by_visit"], read_labels(labels, True)
    return {photo: visit_key(label) if by_visit else photo for photo, label in known.items()}


def hold_back_labels(
    rows: Sequence[SplitRow],
    limits: LearnFrom,
    labels: Mapping[str, Label],
    boxed: Container[str],
    seed: int,
) -> list[SplitRow]:
    """One fold's rows, within the limits. A higher limit keeps all that a lower one does."""
    order = _shuffled_photos([row for row in rows if row["split"] != "test"], seed)[: limits.photos]
    with_boxes = set(islice((photo for photo in order if photo in boxed), limits.boxes))
    counted = (photo for photo in order if labels[photo]["count"] is not None)
    shown = {"count": with_boxes.union(islice(counted, limits.counts)), "boxes": with_boxes}
    kept = set(order)
    return [
        {**row, "hidden": [n for n in shown if row["photo"] not in shown[n] or _hides(row, n)]}
        for row in rows
        if row["photo"] in kept or row["split"] == "test"
    ]


def _shuffled_photos(rows: Sequence[SplitRow], seed: int) -> list[str]:
    """Shuffle whole groups, so that any first part of the order has its share of each split."""
    places: dict[str, tuple[float, str]] = {}
    for split in {row["split"] for row in rows}:
        lots = [(seed_from(seed, r["group"]), r["photo"]) for r in rows if r["split"] == split]
        places |= {photo: (n / len(lots), split) for n, (_, photo) in enumerate(sorted(lots))}
    return sorted(places, key=places.__getitem__)


def _hides(row: SplitRow, label: str) -> bool:
    return label in (row.get("hidden") or ())


def check_learnable(
    cohort: str, scale: Scale, drawn_folds: int | None, labels: Path, out: Path
) -> None:
    """Stop a study before any encoder runs, if its cohort can teach no model. `drawn_folds` is
    None where the splits are given."""
    graded, named = read_labels(labels).values(), f"The cohort `{cohort}`"
    if len(graded) < FEWEST_PHOTOS:
        raise UserError(
            f"{named} is too small to train and test on: it has {len(graded)} graded photos. A "
            f"run needs at least {FEWEST_PHOTOS}, and a useful model needs a hundred or more."
        )
    subjects = len({row["subject"] or row["photo"] for row in graded})
    if drawn_folds and subjects < drawn_folds:
        raise UserError(
            f"{named} has too few independent subjects, {subjects}, for {drawn_folds} folds. "
            "Lower its `fold_count`, or give a `split` column."
        )
    taught = (row for row in graded if {given["split"] for given in row["splits"]} != {"test"})
    if len(grades := {row["grade"] for row in taught}) == 1:
        raise UserError(
            f"{named} has only one grade to learn from, {scale.grades[grades.pop()]}. A "
            "model needs training photos of two grades or more."
        )
    for name in (name for grade, name in enumerate(scale.grades) if grade not in grades):
        print(f"Warning: {cohort} has no {name} photo to train on, so no model can learn it.")
    out.touch()
