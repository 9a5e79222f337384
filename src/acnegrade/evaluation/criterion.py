"""Criterion adaptation: how far lesion counts explain a cohort's grades, by three rules.

It uses that cohort's grades, so it is no transfer result. On a rater's boxes it is privileged.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acnegrade.dtypes import Floats, Integers
from acnegrade.evaluation.counts import rows_by_type
from acnegrade.evaluation.scoring import COMPARED
from acnegrade.evaluation.units import Predictions, Units, photo_means
from acnegrade.files import seed_from
from acnegrade.odds import fit_ordinal
from acnegrade.store.records import Record
from acnegrade.store.tables import BoxesBySource

FOLDS = 5


def adapt_to_raters(everything: Units, boxes: BoxesBySource) -> list[Record]:
    """Adapt the criterion with each rater's boxes."""
    results = []
    for rater, by_photo in boxes.items():
        units = everything.among(by_photo)
        if len(set(units.subjects)) < 2:
            continue
        tallied = [Counter(name or "" for name in by_photo[p].lesion_type) for p in units.photos]
        types = sorted({name for counts in tallied for name in counts}) or [""]
        by_view = np.array([[counts[name] for name in types] for counts in tallied], float)
        results.append({"rater": rater, "types": types, **_rules(units, by_view)})
    return results


def adapt_to_models(tested: Units, predictions: Predictions) -> list[Record]:
    """Adapt the criterion with the typed counts of each model that has them."""
    results = []
    for model, rows in predictions.items():
        counts = {
            n: photo_means(typed, tested.photos, "count") for n, typed in rows_by_type(rows).items()
        }
        if counts and np.isfinite(list(counts.values())).all() and len(set(tested.subjects)) > 1:
            by_view = np.column_stack(list(counts.values()))
            results.append({"model": model, "types": list(counts), **_rules(tested, by_view)})
    return results


def _rules(units: Units, by_view: Floats) -> Record:
    """Score each rule, from counts that are (photos, types)."""
    size, by_type, scores = len(units.job.scale.grades), units.summed(by_view), {}
    if locked := units.count_rule(by_view.sum(axis=1)):
        scores["locked"] = units.score(locked)
    for rule, counts in [("burden", by_type.sum(axis=1, keepdims=True)), ("types", by_type)]:
        held_out = cross_val_probabilities(np.log1p(counts), units.truth, units.subjects, size)
        scores[rule] = units.score_grades(units.truth, held_out.argmax(axis=1))
    rules = {name: scored.estimates(COMPARED) for name, scored in scores.items()}
    return {"units": len(units), "rules": rules}


def cross_val_probabilities(
    features: Floats, grades: Integers, subjects: Sequence[str], size: int
) -> Floats:
    """Predict each row by a proportional-odds model that did not see its subject."""
    probabilities = np.empty((len(grades), size))
    for held in held_out_rows(grades, subjects):
        model = fit_ordinal(features[~held], grades[~held], size)
        probabilities[held] = model.probabilities(features[held])
    return probabilities


def held_out_rows(grades: Integers, subjects: Sequence[str]) -> list[NDArray[np.bool_]]:
    """Mark the rows of each fold. Subjects stay whole, and each grade is spread over the folds."""
    highest: dict[str, int] = {}
    for subject, grade in zip(subjects, grades.tolist(), strict=True):
        highest[subject] = max(grade, highest.get(subject, 0))
    dealt = sorted(highest, key=lambda subject: (highest[subject], seed_from(subject)))
    fold_of = {subject: turn % FOLDS for turn, subject in enumerate(dealt)}
    folds = np.array([fold_of[subject] for subject in subjects])
    return [folds == fold for fold in np.unique(folds)]
