"""The ordinal stage: choose and fit the grader on out-of-fold counts, and predict."""

from pathlib import Path

import numpy as np

from acnegrade.config.jobs import OrdinalJob
from acnegrade.errors import UserError
from acnegrade.store.arrays import Arrays
from acnegrade.store.records import write_record
from acnegrade.store.tables import write_table
from acnegrade.training.fold import Fold
from acnegrade.training.grader import CountGrader, Known, choose, cross_validated
from acnegrade.training.predictions import prediction_rows

INNER_FOLDS = 4  # where the detector has none, because it learnt from other cohorts


def run_ordinal(
    job: OrdinalJob, labels_table: Path, splits: Path, density: Path, grader_out: Path, out: Path
) -> None:
    fold, store = Fold.read(splits, job.fold), Arrays(density, "density")
    labels, tested = fold.labels(labels_table), fold.photos("test")

    photos = list(labels)
    known = Known(
        store.many("count", photos).astype(float),
        np.array([row["grade"] for row in labels.values()]),
        np.array([row["count"] for row in labels.values()], float),
    )
    folds = store.many("inner_fold", photos)
    if len(set(folds)) == 1:
        folds = (
            np.unique([fold.groups[photo] for photo in photos], return_inverse=True)[1]
            % INNER_FOLDS
        )
    if len(set(folds)) == 1:
        raise UserError(f"The model `{job.model}` needs two or more subjects to train on.")

    winner, candidates = choose(job, known, folds)
    grader = CountGrader.fit(job, winner, known)
    # The grader learns from these photos, so their rows are cross-validated ones.
    answers = (
        cross_validated(job, winner, known, folds),
        grader.grade(store.many("count", tested).astype(float)),
    )
    probabilities, counts = map(np.concatenate, zip(*answers, strict=True))
    everyone = photos + tested
    rows = prediction_rows(
        job,
        fold,
        everyone,
        0,
        probabilities,
        count=counts,
        lesion_size=store.many("lesion_size", everyone),
    )
    facts = {"photos": len(photos), "candidates": candidates, "fitted": grader.record()}
    write_record(grader_out, "grader", facts)
    write_table(out, "predictions", rows)
