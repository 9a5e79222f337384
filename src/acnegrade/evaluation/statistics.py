"""The statistics stage: one cohort's models, scored and compared."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acnegrade.config.jobs import StatisticsJob
from acnegrade.evaluation.bootstrap import interval, resampled_sums
from acnegrade.evaluation.metrics import (
    Answers,
    Floats,
    confusion_of,
    mean_and_sd,
    metrics,
    per_grade,
    tallies,
)
from acnegrade.evaluation.significance import holm, mcnemar
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import read_labels, read_leaked, read_table

COMPARED = ("accuracy", "balanced_accuracy", "macro_f1", "kappa", "grade_mae")


@dataclass(frozen=True)
class Scored:
    answers: Answers
    sums: Floats
    values: dict[str, Floats]
    resampled: dict[str, Floats]


def write_statistics(
    job: StatisticsJob,
    labels_table: Path,
    splits_table: Path,
    predictions: Sequence[Path],
    out: Path,
) -> None:
    labels = read_labels(labels_table)
    rows = [row for path in predictions for row in read_table(path, "predictions")]
    splits = {
        split: evaluate(job, [row for row in rows if row["split"] == split], labels)
        for split in ("validation", "test")
    }
    validated, tested = ({r["photo"] for r in rows if r["split"] == split} for split in splits)
    splits["validation"]["tested_in_other_folds"] = len(validated & tested)
    leaked = {photo for _, photo in read_leaked(splits_table)}
    clean = [row for row in rows if row["split"] == "test" and row["photo"] not in leaked]
    unleaked = evaluate(job, clean, labels) if leaked and clean else None
    settings = job.model_dump(exclude={"models", "comparisons"})
    write_record(out, "statistics", {**settings, **splits, "unleaked": unleaked})


def evaluate(job: StatisticsJob, rows: Sequence[Record], labels: Mapping[str, Record]) -> Record:
    photos = sorted({row["photo"] for row in rows})
    # A photo with no known subject is a subject of its own.
    subjects = [
        f"subject {name}" if (name := labels[photo]["subject"]) else f"photo {photo}"
        for photo in photos
    ]
    scores, models = {}, {}
    for model in job.models:
        own = [row for row in rows if row["model"] == model]
        scores[model] = _score(combine(own, photos, labels), subjects, job)
        models[model] = _describe(scores[model], own, photos, labels)
    comparisons = [
        {"first": first, "second": second, **_compare(scores[first], scores[second])}
        for first, second in job.comparisons
    ]
    for comparison, p_holm in zip(comparisons, holm([c["p"] for c in comparisons]), strict=True):
        comparison["p_holm"] = p_holm
    return {
        "photos": len(photos),
        "subjects": len(set(subjects)),
        "models": models,
        "comparisons": comparisons,
    }


def combine(rows: Sequence[Record], photos: Sequence[str], labels: Mapping[str, Record]) -> Answers:
    """One answer a photo: the mean over seeds, and over folds where several hold the photo out."""
    by_photo: dict[str, list[Record]] = {photo: [] for photo in photos}
    for row in rows:
        by_photo[row["photo"]].append(row)

    def mean(column: str) -> Floats:
        own = (np.array([row[column] for row in by_photo[photo]], float) for photo in photos)
        return np.array([values.mean(axis=0) for values in own])

    counts = np.array([labels[photo]["count"] for photo in photos], float)
    truth = np.array([labels[photo]["grade"] for photo in photos])
    return Answers(truth, mean("probabilities"), np.abs(mean("count") - counts))


def _score(answers: Answers, subjects: Sequence[str], job: StatisticsJob) -> Scored:
    each = tallies(answers)
    sums, resampled = each.sum(axis=0), resampled_sums(each, subjects, job.resamples, job.seed)
    return Scored(answers, sums, metrics(sums, answers.grades), metrics(resampled, answers.grades))


def _describe(
    scored: Scored, rows: Sequence[Record], photos: Sequence[str], labels: Mapping[str, Record]
) -> Record:
    grades = scored.answers.grades
    seeds = sorted({row["seed"] for row in rows})
    by_seed = [combine([r for r in rows if r["seed"] == seed], photos, labels) for seed in seeds]
    seed_values = metrics(np.stack([tallies(answers).sum(axis=0) for answers in by_seed]), grades)
    confusion = confusion_of(scored.sums, grades)
    flagged = {(flag, row["photo"]) for row in rows for flag in row["flags"]}
    gates = [row["gate"] for row in rows if row["gate"] is not None]
    return {
        "metrics": {
            name: {
                **_estimate(value, scored.resampled[name]),
                **dict(zip(("seed_mean", "seed_sd"), mean_and_sd(seed_values[name]), strict=True)),
            }
            for name, value in scored.values.items()
            if np.isfinite(value)
        },
        "seeds": seeds,
        "confusion": confusion.astype(int).tolist(),
        "per_grade": {name: values.tolist() for name, values in per_grade(confusion).items()},
        "flags": dict(sorted(Counter(flag for flag, _ in flagged).items())),
        "mean_gate": float(np.mean(gates)) if gates else None,
    }


def _compare(first: Scored, second: Scored) -> Record:
    only_first = int((first.answers.right & ~second.answers.right).sum())
    only_second = int((second.answers.right & ~first.answers.right).sum())
    return {
        "differences": {
            name: _estimate(
                first.values[name] - second.values[name],
                first.resampled[name] - second.resampled[name],
            )
            for name in COMPARED
        },
        "only_first": only_first,
        "only_second": only_second,
        "p": mcnemar(only_first, only_second),
    }


def _estimate(value: Floats, resampled: Floats) -> Record:
    low, high = interval(resampled)
    return {"value": float(value), "low": low, "high": high}
