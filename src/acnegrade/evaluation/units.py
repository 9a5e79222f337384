"""The units of analysis, photos or visits, and the one answer that each gets from a model."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from acnegrade.cohorts.groups import group_by, person_by_photo, visit_key
from acnegrade.dtypes import Floats, Integers
from acnegrade.evaluation.intervals import Resampling
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.scoring import Scores
from acnegrade.jobs import StatisticsJob
from acnegrade.scale import worst_view
from acnegrade.store.tables import Duplicate, Label, read_duplicates, read_facts, read_labels

SMOOTHING = 0.08  # of a grade that comes from a summed count

Predictions = Mapping[str, pl.DataFrame]  # each model's rows of the predictions table


@dataclass(frozen=True)
class Units:
    """Photos, or visits, each with its true grade and its subject."""

    job: StatisticsJob
    labels: Mapping[str, Label]
    members: list[list[str]]  # each unit's photos
    persons: Mapping[str, str]  # who each photo shows; a person's units are resampled together

    @classmethod
    def from_labels(
        cls, job: StatisticsJob, labels: Mapping[str, Label], duplicates: Iterable[Duplicate] = ()
    ) -> "Units":
        """Make the units of all photos. `duplicates` tell which with no subject show one face."""
        return cls(job, labels, [], person_by_photo(job.cohort, labels, duplicates)).select(labels)

    @classmethod
    def read(cls, job: StatisticsJob, labels: Path, duplicates: Path) -> "Units":
        """Read a cohort's units. With `unit: auto`, they are visits if the grades are of visits."""
        if job.unit == "auto":
            by_visit = read_facts(labels, "labels")["by_visit"]
            job = job.model_copy(update={"unit": "visit" if by_visit else "photo"})
        return cls.from_labels(job, read_labels(labels), read_duplicates(duplicates))

    def __len__(self) -> int:
        return len(self.members)

    def select(self, photos: Iterable[str]) -> "Units":
        """Make units of these photos, so that a visit may have fewer views than before."""
        by_visit = self.job.unit == "visit"
        members = group_by(
            sorted(set(photos)), lambda p: visit_key(self.labels[p]) if by_visit else p
        )
        return replace(self, members=members)

    def among(self, *collections: Container[str]) -> "Units":
        """Keep the units whose every photo is in all of these collections."""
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

    @cached_property
    def _starts(self) -> Integers:
        return np.cumsum([0, *map(len, self.members[:-1])])

    def highest(self, grades: Mapping[str, int]) -> Integers:
        return np.array([max(grades[photo] for photo in photos) for photos in self.members])

    def summed(self, values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, self._starts))

    def score(self, answers: Answers) -> Scores:
        return Scores(answers, self.subjects, Resampling(self.job.resamples, self.job.seed))

    def score_models(self, predictions: Predictions) -> dict[str, Scores]:
        return {name: self.score(self.answers(rows)) for name, rows in predictions.items()}

    def score_grades(self, truth: Integers, given: Integers) -> Scores:
        return self.score(Answers.from_grades(truth, given, len(self.job.scale.grades)))

    def answers(self, rows: pl.DataFrame) -> Answers:
        """Gather one model's answers from its rows of the predictions table."""
        probabilities, counts = (
            photo_means(rows, self.photos, n) for n in ("probabilities", "count")
        )
        model = rows["model"][0].partition(" ")[0]  # an oracle's name ends in its rater's
        counting = model in self.job.counting and bool(np.isfinite(counts).all())
        return self._combined(probabilities, counts, counting)

    def count_rule(self, counts: Floats) -> Answers | None:
        """Grade by each photo's count, or return None if no scale has count limits."""
        grades, one_hot = self.job.grades_of_counts(counts), np.eye(len(self.job.scale.grades))
        return self._combined(one_hot[grades], counts, counting=True) if grades else None

    def _combined(self, probabilities: Floats, counts: Floats, counting: bool) -> Answers:
        """Join the probabilities and counts of each unit's photos. Only a model that goes by
        `counting` can be combined by summed count, or it would lose its own answer."""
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


def by_model(rows: pl.DataFrame) -> Predictions:
    return {model: part for (model,), part in rows.group_by("model", maintain_order=True)}


def photo_means(predictions: pl.DataFrame, photos: Sequence[str], column: str) -> Floats:
    """Average a column over seeds, and over folds where several hold a photo out. Where a model
    has its own way to combine its seeds, those rows stand alone."""
    places = {photo: place for place, photo in enumerate(photos)}
    rows = predictions.filter(pl.col("photo").is_in(list(photos)))
    if rows["seed"].has_nulls():
        rows = rows.filter(pl.col("seed").is_null())
    values, owners = np.array(rows[column].to_list(), float), [places[p] for p in rows["photo"]]
    # NumPy adds in the rows' order. Polars does not promise to, and the last digit would vary.
    sums = np.zeros((len(photos), *values.shape[1:]))
    np.add.at(sums, owners, values)
    return np.asarray((sums.T / np.bincount(owners, minlength=len(photos))).T)
