"""A model's counts against the annotated ones."""

from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from acnegrade.evaluation.bootstrap import Estimate
from acnegrade.evaluation.diagnostics import plot_points
from acnegrade.evaluation.raters import icc, limits_of_agreement
from acnegrade.evaluation.units import Units, means
from acnegrade.store.records import Record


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
