"""A model's counts against the annotated ones, in all and by lesion type."""

from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from acnegrade.evaluation.bootstrap import LOG, Estimate
from acnegrade.evaluation.raters import icc, limits_of_agreement, plot_points
from acnegrade.evaluation.units import Units, means
from acnegrade.store.records import Record
from acnegrade.store.tables import Label, read_typed_counts

# MERGED evaluation.count_errors: A model's counts against the annotated ones.


def count_errors(units: Units, rows: pl.DataFrame) -> Record | None:
    """A bias is the model's count minus the annotated one. None if no unit has both."""
    true, found = units.counts, units.summed(means(rows, units.photos, "count"))
    errors, subjects, resampling = found - true, units.subjects, units.resampling
    if not (known := np.isfinite(errors)).any():
        return None
    both = np.column_stack([true, found])[known]
    by_grade = (known & (units.truth == grade) for grade in range(len(units.job.scale.grades)))

    def bias(among: NDArray[np.bool_]) -> Estimate | None:
        """No model can miss more lesions than there are."""
        if not among.any():
            return None
        bounds = -float(true[among].mean()), np.inf
        return resampling.mean(errors[among], list(compress(subjects, among)), bounds=bounds)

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


# MERGED evaluation.typed_errors: A model's counts of each lesion type against the annotated ones.


def rows_by_type(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """One model's predictions for each of its types, with that type's count as the `count`."""
    if "typed_counts" not in rows.columns:
        return {}
    counts = list(map(read_typed_counts, rows.select("typed_counts").iter_rows(named=True)))
    return {
        name: rows.with_columns(
            count=pl.Series([by_type.get(name) for by_type in counts], dtype=pl.Int32)
        )
        for name in dict.fromkeys(name for by_type in counts for name in by_type)
    }


def typed_errors(units: Units, rows: pl.DataFrame) -> dict[str, Record]:
    """By type, on the units whose every photo has the rater's count of it."""
    errors = {}
    for name, typed in rows_by_type(rows).items():
        labels = {photo: _counting(name, units.labels[photo]) for photo in units.photos}
        of_type = replace(units, labels=labels)
        if agreement := count_errors(of_type, typed):
            off = units.summed(means(typed, units.photos, "count")) - of_type.counts
            errors[name] = {
                **agreement,
                "true_mean": float(of_type.counts[np.isfinite(off)].mean()),
                "mae": units.resampling.mean(np.abs(off), units.subjects, LOG),
            }
    return errors


def _counting(lesion_type: str, label: Label) -> Label:
    return {**label, "count": read_typed_counts(label).get(lesion_type)}
