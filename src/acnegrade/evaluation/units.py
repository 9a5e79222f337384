"""The units of analysis, photos or visits, and the one answer that each gets from a model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from acnegrade.config.jobs import StatisticsJob
from acnegrade.evaluation.metrics import Answers, Floats, Integers
from acnegrade.store.records import Record

SMOOTHING = 0.08  # of a grade that comes from a summed count


@dataclass(frozen=True)
class Units:
    job: StatisticsJob
    labels: Mapping[str, Record]
    members: list[list[str]]  # each unit's photos

    @classmethod
    def of(cls, job: StatisticsJob, labels: Mapping[str, Record], photos: Iterable[str]) -> "Units":
        members: dict[object, list[str]] = {}
        for photo in sorted(set(photos)):
            subject, visit = labels[photo]["subject"], labels[photo].get("visit")
            key = (subject, visit) if subject and job.unit == "visit" else photo
            members.setdefault(key, []).append(photo)
        return cls(job, labels, list(members.values()))

    def __len__(self) -> int:
        return len(self.members)

    def where(self, holds: Callable[[str], object]) -> "Units":
        """Those of which every photo meets a condition."""
        return Units(self.job, self.labels, [m for m in self.members if all(map(holds, m))])

    @cached_property
    def photos(self) -> list[str]:
        return [photo for photos in self.members for photo in photos]

    @cached_property
    def subjects(self) -> list[str]:
        """A photo with no known subject is a subject of its own."""
        return [
            f"subject {name}" if (name := self.labels[first]["subject"]) else f"photo {first}"
            for first, *_ in self.members
        ]

    @cached_property
    def truth(self) -> Integers:
        return self.highest([self.labels[photo]["grade"] for photo in self.photos])

    @cached_property
    def _starts(self) -> Integers:
        return np.cumsum([0, *map(len, self.members[:-1])])

    def highest(self, grades: Sequence[int]) -> Integers:
        return np.asarray(np.maximum.reduceat(np.asarray(grades), self._starts))

    def summed(self, values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, self._starts))

    def answers(self, rows: Sequence[Record]) -> Answers:
        """From one model's rows of the predictions table."""
        probabilities, counts = (means(rows, self.photos, n) for n in ("probabilities", "count"))
        model = rows[0].get("model", "").partition(" ")[0]  # an oracle's name ends in its rater's
        return self.combined(probabilities, counts, model in self.job.counting)

    def combined(self, probabilities: Floats, counts: Floats, counting: bool = True) -> Answers:
        """From each photo's probabilities and count, which is NaN if there is none. Only a model
        that goes by `counting` can be combined by summed count, or it would lose its own answer."""
        job, total = self.job, self.summed(counts)
        annotated = np.array([self.labels[photo]["count"] for photo in self.photos], float)
        combined = self.summed(probabilities) / self.summed(np.ones((len(counts), 1)))
        if job.unit == "visit" and job.combine == "highest":
            views = np.split(probabilities, self._starts[1:])
            combined = np.array([its[its.argmax(axis=1).argmax()] for its in views])
        if job.unit == "visit" and job.combine == "summed_count" and counting:
            combined = np.array([job.scale.prior(round(count), SMOOTHING) for count in total])
        return Answers(self.truth, combined, np.abs(total - self.summed(annotated)))


def means(rows: Iterable[Record], photos: Sequence[str], column: str) -> Floats:
    """Each photo's mean over seeds, and over folds where several hold it out. Where a model has
    its own way to combine its seeds, those rows stand alone."""
    places = {photo: place for place, photo in enumerate(photos)}
    rows = [row for row in rows if row["photo"] in places]
    rows = [row for row in rows if row["seed"] is None] or rows
    values, owners = (
        np.array([row.get(column) for row in rows], float),
        [places[r["photo"]] for r in rows],
    )
    sums = np.zeros((len(photos), *values.shape[1:]))
    np.add.at(sums, owners, values)
    return np.asarray((sums.T / np.bincount(owners, minlength=len(photos))).T)
