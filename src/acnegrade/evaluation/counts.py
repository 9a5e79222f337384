"""A model's counts against the annotated ones, in all and by type, and what its lesions were."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from acnegrade.dtypes import Floats
from acnegrade.evaluation.intervals import (
    LOG,
    Estimate,
    Jackknife,
    by_subject,
    estimate_mean,
    leave_one_out,
)
from acnegrade.evaluation.metrics import ratio
from acnegrade.evaluation.units import Units, photo_means
from acnegrade.store.records import Record
from acnegrade.store.tables import Label, read_typed_counts

MOST_POINTS = 2000


def score_counts(units: Units, rows: pl.DataFrame) -> Record | None:
    """Score the units that have both counts, if any. A bias is the model's minus the rater's."""
    true, found = units.counts, units.summed(photo_means(rows, units.photos, "count"))
    errors, subjects = found - true, units.subjects
    if not (known := np.isfinite(errors)).any():
        return None
    both = np.column_stack([true, found])[known]
    by_grade = (known & (units.truth == grade) for grade in range(len(units.job.scale.grades)))

    def bias(among: NDArray[np.bool_]) -> Estimate | None:
        if not among.any():
            return None
        bounds = -float(true[among].mean()), np.inf  # no model can miss more than there are
        return estimate_mean(errors[among], list(compress(subjects, among)), bounds=bounds)

    return {
        "units": len(both),
        "bias": bias(known),
        "limits": limits_of_agreement(found[known], true[known]),
        "icc": icc(both, list(compress(subjects, known))),
        "by_grade": [
            {
                "units": int(rows.sum()),
                "true_mean": float(true[rows].mean()) if rows.any() else None,
                "bias": bias(rows),
            }
            for rows in by_grade
        ],
        "points": plot_points(true[known], found[known]),
    }


def rows_by_type(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Repeat one model's predictions for each of its types, with that type's as the `count`."""
    if "typed_counts" not in rows.columns:
        return {}
    counts = list(map(read_typed_counts, rows.select("typed_counts").iter_rows(named=True)))
    return {
        name: rows.with_columns(
            count=pl.Series([by_type.get(name) for by_type in counts], dtype=pl.Int32)
        )
        for name in dict.fromkeys(name for by_type in counts for name in by_type)
    }


def score_typed_counts(units: Units, rows: pl.DataFrame) -> dict[str, Record]:
    """Score each type, on the units whose every photo has the rater's count of it."""
    errors = {}
    for name, typed in rows_by_type(rows).items():
        labels: dict[str, Label] = {
            photo: {**label, "count": read_typed_counts(label).get(name)}
            for photo, label in units.labels.items()
        }
        of_type = replace(units, labels=labels)
        if agreement := score_counts(of_type, typed):
            off = units.summed(photo_means(typed, units.photos, "count")) - of_type.counts
            errors[name] = {
                **agreement,
                "true_mean": float(of_type.counts[np.isfinite(off)].mean()),
                "mae": estimate_mean(np.abs(off), units.subjects, LOG),
            }
    return errors


def diagnose_lesions(cohort: Units, model: str, rows: pl.DataFrame) -> Record | None:
    """Say what a model's lesion branch saw and did, photo by photo, if it counts."""
    job, labels, photos = cohort.job, cohort.labels, sorted(set(rows["photo"]))
    count, size, gate, correction, probabilities = (
        photo_means(rows, photos, name)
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


def icc(counts: Floats, subjects: Sequence[str]) -> Estimate | None:
    """Return ICC(2,1) of counts (photos, raters): two-way random effects, absolute agreement."""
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
    """Return Bland and Altman's limits: the mean difference ± 1.96 SD."""
    differences = first - second
    reach = 1.96 * differences.std(ddof=1) if len(differences) > 1 else 0
    return float(differences.mean() - reach), float(differences.mean() + reach)


def plot_points(*columns: NDArray[Any]) -> list[list[float]]:
    """Turn columns into rows, evenly thinned to as many as a plot can show."""
    points = np.column_stack(columns)
    return list(points[:: math.ceil(len(points) / MOST_POINTS)].tolist())


def _mean(values: NDArray[Any]) -> float | None:
    return float(values.mean()) if len(values) and np.isfinite(values).all() else None
