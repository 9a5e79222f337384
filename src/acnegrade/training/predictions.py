"""Rows of the predictions table."""

from collections.abc import Iterator, Sequence

import numpy as np

from acnegrade.config.jobs import ModelJob
from acnegrade.store.records import Record
from acnegrade.training.fold import Fold


def prediction_rows(
    job: ModelJob,
    fold: Fold,
    seed: int,
    probabilities: Sequence[Sequence[float]],
    *,
    counts: Sequence[int] | None = None,
    cap: int | None = None,
    gates: Sequence[float] | None = None,
    little_skin: Sequence[bool] | None = None,
) -> Iterator[Record]:
    """A row for each held-out photo. Every sequence is in the order of `fold.held_out`."""
    for row, photo in enumerate(fold.held_out):
        count = counts[row] if counts else None
        flags = {
            "synthetic": job.synthetic,
            "privileged": job.privileged,
            "little_skin": little_skin and little_skin[row],
            "detector_at_cap": cap is not None and count == cap,
        }
        yield {
            "photo": photo,
            "model": job.model,
            "fold": job.fold,
            "seed": seed,
            "split": fold.splits[photo],
            "probabilities": probabilities[row],
            "grade": int(np.argmax(probabilities[row])),
            "count": count,
            "gate": gates[row] if gates else None,
            "flags": [name for name, raised in flags.items() if raised],
        }
