"""A model's counts of each lesion type against the annotated ones."""

from dataclasses import replace

import numpy as np
import polars as pl

from acnegrade.evaluation.bootstrap import LOG
from acnegrade.evaluation.count_errors import count_errors
from acnegrade.evaluation.units import Units, means
from acnegrade.store.records import Record
from acnegrade.store.tables import Label, read_typed_counts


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
