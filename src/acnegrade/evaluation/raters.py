"""The rater study: raters against each other, the models beside them, and their boxes' worth."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from acnegrade.dtypes import Floats
from acnegrade.evaluation.bootstrap import LOG, Estimate, Jackknife, by_subject, leave_one_out
from acnegrade.evaluation.metrics import Answers, ratio
from acnegrade.evaluation.scoring import COMPARED, compare
from acnegrade.evaluation.units import Predictions, Units, means
from acnegrade.jobs import StatisticsJob
from acnegrade.store.records import Record
from acnegrade.store.tables import BoxesBySource, Label

# MERGED evaluation.diagnostics: What a model's lesion branch saw and did, photo by photo.

MOST_POINTS = 2000


def diagnose(
    job: StatisticsJob, model: str, rows: pl.DataFrame, labels: Mapping[str, Label]
) -> Record | None:
    photos = sorted(set(rows["photo"]))
    count, size, gate, correction, probabilities = (
        means(rows, photos, name)
        for name in ("count", "lesion_size", "gate", "correction", "probabilities")
    )
    if not np.isfinite(count).all():
        return None
    truth, most = np.array([labels[photo]["grade"] for photo in photos]), job.max_lesions.get(model)
    by_rule = job.grades_of_counts(count.round())
    return {
        "lesion_size": float(np.nanmedian(size)) if np.isfinite(size).any() else None,
        "boxes_per_view": _mean(count),
        "over_max_lesions": most and _mean(count > most),
        "agrees_with_count_rule": by_rule and _mean(probabilities.argmax(axis=1) == by_rule),
        "correction": _mean(correction),
        "gate": _mean(gate),
        "gate_by_grade": [_mean(gate[truth == grade]) for grade in range(len(job.scale.grades))],
        "gate_points": plot_points(truth, count, gate) if most else [],
    }


def plot_points(*columns: NDArray[Any]) -> list[list[float]]:
    """The columns as rows, evenly thinned to as many as a plot can show."""
    points = np.column_stack(columns)
    return list(points[:: math.ceil(len(points) / MOST_POINTS)].tolist())


def _mean(values: NDArray[Any]) -> float | None:
    return float(values.mean()) if len(values) and np.isfinite(values).all() else None


# MERGED evaluation.raters: The rater study: raters against each other, the models beside them, and their boxes' worth.

Graded = Mapping[str, Mapping[str, int]]  # by rater, and then by photo


def study_raters(tested: Units, predictions: Predictions, boxes: BoxesBySource) -> Record:
    """Raters are compared on every photo that they share, and with models on the tested ones."""
    job, labels = tested.job, tested.labels
    graded: dict[str, dict[str, int]] = {}
    for photo, row in labels.items():
        for rater, grade in row["rater_grades"] or ():
            graded.setdefault(rater, {})[photo] = grade
    graded, everything = dict(sorted(graded.items())), Units.of(job, labels, labels, tested.persons)
    automatic = {
        n: predictions[n] for n in job.models if n in predictions and n not in job.privileged
    }
    # One rater's boxes have nothing to be compared with, unless they are new to the models.
    comparable = len(boxes) > 1 or (boxes and job.source)
    return {
        "grade_pairs": list(_pairs(everything, graded)),
        "beside": list(_beside(tested, graded, automatic)),
        "counts": _counts(everything, boxes) if len(boxes) > 1 else None,
        "oracles": _oracles(tested, predictions, boxes) if comparable else None,
    }


def _pairs(units: Units, graded: Graded) -> Iterator[Record]:
    """How well each two raters agree, on the units that both graded."""
    for (first, ours), (second, theirs) in combinations(graded.items(), 2):
        if shared := units.among(ours, theirs):
            size = len(units.job.scale.grades)
            answers = Answers.of_grades(shared.highest(ours), shared.highest(theirs), size)
            estimates = shared.score({second: answers})[second].estimates(COMPARED)
            yield {"first": first, "second": second, "units": len(shared), **estimates}


def _beside(tested: Units, graded: Graded, predictions: Predictions) -> Iterator[Record]:
    """Each model and each rater against the reference, on the units that the rater graded."""
    size = len(tested.job.scale.grades)
    for rater, grades in graded.items():
        if not (units := tested.among(grades)):
            continue
        answers = {name: units.answers(rows) for name, rows in predictions.items()}
        answers[""] = Answers.of_grades(units.truth, units.highest(grades), size)
        scores = units.score(answers)
        for pair in compare(scores, [(name, "") for name in predictions]):
            yield {
                "rater": rater,
                "model": pair["first"],
                "units": len(units),
                "of_rater": scores[""].estimates(COMPARED),
                "of_model": scores[pair["first"]].estimates(COMPARED),
                "differences": pair["differences"],
            }


def _counts(everything: Units, boxes: BoxesBySource) -> Record | None:
    """The raters' counts, on the photos that all of them boxed. Visits play no part here."""
    units = replace(everything, members=[[p] for p in everything.photos]).among(*boxes.values())
    if not units:
        return None
    counts, resampling, subjects = _counted(units, boxes), units.resampling, units.subjects
    by_rule = {
        rater: dict(zip(units.photos, grades, strict=True))
        for rater, counted in counts.items()
        if (grades := units.job.grades_of_counts(counted))
    }
    return {
        "photos": len(units),
        "means": {
            rater: resampling.mean(counted, subjects, LOG) for rater, counted in counts.items()
        },
        "medians": {rater: float(np.median(counted)) for rater, counted in counts.items()},
        "icc": icc(np.column_stack(list(counts.values())), subjects),
        "pairs": [
            {
                "first": first,
                "second": second,
                "icc": icc(np.column_stack([ours, theirs]), subjects),
                "bias": resampling.mean(ours - theirs, subjects),
                "limits": limits_of_agreement(ours, theirs),
                "points": plot_points(ours, theirs),
            }
            for (first, ours), (second, theirs) in combinations(counts.items(), 2)
        ],
        "rule_pairs": list(_pairs(units, by_rule)),
    }


def _oracles(tested: Units, predictions: Predictions, boxes: BoxesBySource) -> Record | None:
    """Every model, and the bare count rule on each rater's boxes, on the units that all boxed."""
    if not (units := tested.among(*boxes.values())):
        return None
    answers = {name: units.answers(rows) for name, rows in predictions.items()}
    for rater, counts in _counted(units, boxes).items():
        if by_rule := units.count_rule(counts):
            answers[f"count rule [{rater}]"] = by_rule
    privileged = [n for n in answers if n in units.job.privileged or n not in units.job.models]
    sizes = list(map(len, units.members))
    graded = {
        name: dict(zip(units.photos, answers[name].predicted.repeat(sizes).tolist(), strict=True))
        for name in privileged
        if name in predictions
    }
    return {
        "units": len(units),
        "privileged": privileged,
        "models": {
            name: scored.estimates(COMPARED) for name, scored in units.score(answers).items()
        },
        "pairs": list(_pairs(units, graded)),
    }


def _counted(units: Units, boxes: BoxesBySource) -> dict[str, Floats]:
    return {r: np.array([len(drawn[p]) for p in units.photos], float) for r, drawn in boxes.items()}


def icc(counts: Floats, subjects: Sequence[str]) -> Estimate | None:
    """ICC(2,1): two-way random effects, absolute agreement, one rater. counts (photos, raters)"""
    columns = [np.ones(len(counts)), (counts**2).sum(1), counts.sum(1) ** 2, counts]
    k, tallies = counts.shape[1], by_subject(np.column_stack(columns), subjects)
    sums = leave_one_out(tallies)
    (n, squares, row_squares), totals = sums[:, :3].T, sums[:, 3:]
    grand = totals.sum(1) ** 2 / (n * k)
    of_photos, of_raters = row_squares / k - grand, (totals**2).sum(1) / n - grand
    error = ratio(squares - grand - of_photos - of_raters, (n - 1) * (k - 1))
    photos, raters = ratio(of_photos, n - 1), of_raters / (k - 1)
    whole = photos + (k - 1) * error + k * (raters - error) / n
    values = ratio(photos - error, whole * (n > 1), undefined=np.nan)
    return Jackknife(values, tallies[:, 0]).student(
        bounds=(min(-1, values[0]), 1), heavy_tails=True
    )


def limits_of_agreement(first: Floats, second: Floats) -> tuple[float, float]:
    """Bland and Altman's: the mean difference ± 1.96 SD."""
    differences = first - second
    reach = 1.96 * differences.std(ddof=1) if len(differences) > 1 else 0
    return float(differences.mean() - reach), float(differences.mean() + reach)
