"""The units of analysis, photos or visits, and the one answer that each gets from a model."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from acnegrade.cohorts.groups import group_by, identify_persons, visit_key
from acnegrade.dtypes import Floats, Integers
from acnegrade.evaluation.bootstrap import Resampling
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.scoring import Scored, score
from acnegrade.jobs import StatisticsJob
from acnegrade.scale import worst_view
from acnegrade.store.tables import Label

SMOOTHING = 0.08  # of a grade that comes from a summed count

Predictions = Mapping[str, pl.DataFrame]  # each model's rows of the predictions table


@dataclass(frozen=True)
class Units:
    job: StatisticsJob
    labels: Mapping[str, Label]
    members: list[list[str]]  # each unit's photos
    persons: Mapping[str, str]  # who each photo shows; a person's units are resampled together

    @classmethod
    def of(
        cls,
        job: StatisticsJob,
        labels: Mapping[str, Label],
        photos: Iterable[str],
        persons: Mapping[str, str] | None = None,
    ) -> "Units":
        """Without `persons`, a photo with no known subject is a subject of its own."""
        by_visit = job.unit == "visit"
        members = group_by(sorted(set(photos)), lambda p: visit_key(labels[p]) if by_visit else p)
        return cls(job, labels, members, persons or identify_persons("", labels, []))

    def __len__(self) -> int:
        return len(self.members)

    def among(self, *collections: Container[str]) -> "Units":
        """Those whose every photo is in all of these collections."""
        kept = [unit for unit in self.members if all(p in c for p in unit for c in collections)]
        return replace(self, members=kept)

    @cached_property
    def photos(self) -> list[str]:
        return [photo for photos in self.members for photo in photos]

    @cached_property
    def subjects(self) -> list[str]:
        return [self.persons[first] for first, *_ in self.members]

    @cached_property
    def truth(self) -> Integers:
        return self.highest({photo: self.labels[photo]["grade"] for photo in self.photos})

    @cached_property
    def counts(self) -> Floats:
        """Return the annotated counts, with NaN where there is none."""
        return self.summed(np.array([self.labels[photo]["count"] for photo in self.photos], float))

    @property
    def resampling(self) -> Resampling:
        return Resampling(self.job.resamples, self.job.seed)

    @cached_property
    def _starts(self) -> Integers:
        return np.cumsum([0, *map(len, self.members[:-1])])

    def highest(self, grades: Mapping[str, int]) -> Integers:
        return np.array([max(grades[photo] for photo in photos) for photos in self.members])

    def summed(self, values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, self._starts))

    def score(self, answers: Mapping[str, Answers]) -> dict[str, Scored]:
        return score(answers, self.subjects, self.resampling)

    def answers(self, rows: pl.DataFrame) -> Answers:
        """Gather one model's answers from its rows of the predictions table."""
        probabilities, counts = (means(rows, self.photos, n) for n in ("probabilities", "count"))
        model = rows["model"][0].partition(" ")[0]  # an oracle's name ends in its rater's
        counting = model in self.job.counting and bool(np.isfinite(counts).all())
        return self._combined(probabilities, counts, counting)

    def count_rule(self, counts: Floats) -> Answers | None:
        """The answers that each photo's count implies, or None if no scale has count limits."""
        grades, one_hot = self.job.grades_of_counts(counts), np.eye(len(self.job.scale.grades))
        return self._combined(one_hot[grades], counts, counting=True) if grades else None

    def _combined(self, probabilities: Floats, counts: Floats, counting: bool) -> Answers:
        """From each photo's probabilities and count, which is NaN if there is none. Only a model
        that goes by `counting` can be combined by summed count, or it would lose its own answer."""
        job, total = self.job, self.summed(counts)
        if job.unit != "visit":
            return Answers(self.truth, probabilities, np.abs(total - self.counts))
        visits = np.split(probabilities, self._starts[1:])
        if job.combine == "mean":
            combined = np.array([views.mean(axis=0) for views in visits])
        elif job.combine == "summed_count" and counting:
            combined = np.array([job.scale.prior(round(count), SMOOTHING) for count in total])
        else:
            combined = np.array([views[worst_view(views)] for views in visits])
        return Answers(self.truth, combined, np.abs(total - self.counts))


def with_unit(job: StatisticsJob, by_visit: bool | None) -> StatisticsJob:
    """Settle `unit: auto`: visits are scored where the grades are those of visits."""
    if job.unit != "auto":
        return job
    return job.model_copy(update={"unit": "visit" if by_visit else "photo"})


def means(predictions: pl.DataFrame, photos: Sequence[str], column: str) -> Floats:
    """Each photo's mean over seeds, and over folds where several hold it out. Where a model has
    its own way to combine its seeds, those rows stand alone."""
    places = {photo: place for place, photo in enumerate(photos)}
    rows = predictions.filter(pl.col("photo").is_in(list(photos)))
    if rows["seed"].has_nulls():
        rows = rows.filter(pl.col("seed").is_null())
    values, owners = np.array(rows[column].to_list(), float), [places[p] for p in rows["photo"]]
    # NumPy adds in the rows' order. Polars does not promise to, and the last digit would vary.
    sums = np.zeros((len(photos), *values.shape[1:]))
    np.add.at(sums, owners, values)
    return np.asarray((sums.T / np.bincount(owners, minlength=len(photos))).T)
