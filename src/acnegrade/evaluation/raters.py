"""The rater study: raters against each other, the models beside them, and their boxes' worth."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from acnegrade.dtypes import Floats
from acnegrade.evaluation.counts import icc, limits_of_agreement, plot_points
from acnegrade.evaluation.intervals import LOG, estimate_mean
from acnegrade.evaluation.scoring import COMPARED, compare_pairs
from acnegrade.evaluation.units import Predictions, Units
from acnegrade.store.records import Record
from acnegrade.store.tables import BoxesBySource

Graded = Mapping[str, Mapping[str, int]]  # by rater, and then by photo


def study_raters(tested: Units, predictions: Predictions, boxes: BoxesBySource) -> Record:
    """Compare raters on every photo that they share, and with models on the tested ones."""
    job, labels = tested.job, tested.labels
    graded: dict[str, dict[str, int]] = {}
    for photo, row in labels.items():
        for rater, grade in row["rater_grades"] or ():
            graded.setdefault(rater, {})[photo] = grade
    graded, everything = dict(sorted(graded.items())), tested.select(labels)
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
    """Yield how well each two raters agree, on the units that both graded."""
    for (first, ours), (second, theirs) in combinations(graded.items(), 2):
        if shared := units.among(ours, theirs):
            scores = shared.score_grades(shared.highest(ours), shared.highest(theirs))
            yield {"first": first, "second": second, "units": len(shared)} | scores.estimates(
                COMPARED
            )


def _beside(tested: Units, graded: Graded, predictions: Predictions) -> Iterator[Record]:
    """Score each model and each rater against the reference, on the units that the rater graded."""
    for rater, grades in graded.items():
        if not (units := tested.among(grades)):
            continue
        scores = units.score_models(predictions)
        scores[""] = units.score_grades(units.truth, units.highest(grades))
        for pair in compare_pairs(scores, [(name, "") for name in predictions]):
            yield {
                "rater": rater,
                "model": pair["first"],
                "units": len(units),
                "of_rater": scores[""].estimates(COMPARED),
                "of_model": scores[pair["first"]].estimates(COMPARED),
                "differences": pair["differences"],
            }


def _counts(everything: Units, boxes: BoxesBySource) -> Record | None:
    """Compare the raters' counts on the photos that all of them boxed, and not by visit."""
    units = replace(everything, members=[[p] for p in everything.photos]).among(*boxes.values())
    if not units:
        return None
    counts, subjects = _counted(units, boxes), units.subjects
    by_rule = {
        rater: dict(zip(units.photos, grades, strict=True))
        for rater, counted in counts.items()
        if (grades := units.job.grades_of_counts(counted))
    }
    return {
        "photos": len(units),
        "means": {
            rater: estimate_mean(counted, subjects, LOG) for rater, counted in counts.items()
        },
        "medians": {rater: float(np.median(counted)) for rater, counted in counts.items()},
        "icc": icc(np.column_stack(list(counts.values())), subjects),
        "pairs": [
            {
                "first": first,
                "second": second,
                "icc": icc(np.column_stack([ours, theirs]), subjects),
                "bias": estimate_mean(ours - theirs, subjects),
                "limits": limits_of_agreement(ours, theirs),
                "points": plot_points(ours, theirs),
            }
            for (first, ours), (second, theirs) in combinations(counts.items(), 2)
        ],
        "rule_pairs": list(_pairs(units, by_rule)),
    }


def _oracles(tested: Units, predictions: Predictions, boxes: BoxesBySource) -> Record | None:
    """Score every model, and the bare count rule on each rater's boxes, where all have boxed."""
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
        "models": {name: units.score(given).estimates(COMPARED) for name, given in answers.items()},
        "pairs": list(_pairs(units, graded)),
    }


def _counted(units: Units, boxes: BoxesBySource) -> dict[str, Floats]:
    return {r: np.array([len(drawn[p]) for p in units.photos], float) for r, drawn in boxes.items()}
