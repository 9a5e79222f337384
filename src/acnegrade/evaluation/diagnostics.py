"""What a model's lesion branch saw and did, photo by photo."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.config.jobs import StatisticsJob
from acnegrade.evaluation.units import means
from acnegrade.store.records import Record

MOST_POINTS = 2000  # that a plot is given


def diagnose(
    job: StatisticsJob, model: str, rows: Sequence[Record], labels: Mapping[str, Record]
) -> Record | None:
    photos = sorted({row["photo"] for row in rows})
    count, size, gate, correction, probabilities = (
        means(rows, photos, name)
        for name in ("count", "lesion_size", "gate", "correction", "probabilities")
    )
    if not np.isfinite(count).all():
        return None
    truth, most = np.array([labels[photo]["grade"] for photo in photos]), job.max_lesions.get(model)
    by_rule = job.grades_of_counts(count.round())
    shown = slice(None, None, -(-len(photos) // MOST_POINTS))
    return {
        "lesion_size": float(np.nanmedian(size)) if np.isfinite(size).any() else None,
        "boxes_per_view": _mean(count),
        "over_max_lesions": most and _mean(count > most),
        "agrees_with_count_rule": by_rule and _mean(probabilities.argmax(axis=1) == by_rule),
        "correction": _mean(correction),
        "gate": _mean(gate),
        "gate_by_grade": [_mean(gate[truth == grade]) for grade in range(len(job.scale.grades))],
        "gate_points": np.column_stack([truth, count, gate])[shown].tolist() if most else [],
    }


def _mean(values: NDArray[Any]) -> float | None:
    return float(values.mean()) if len(values) and np.isfinite(values).all() else None
