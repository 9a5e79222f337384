"""Rows of the predictions table."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from acnegrade.config.jobs import ModelJob
from acnegrade.store.records import Record
from acnegrade.training.fold import Fold


def prediction_rows(
    job: ModelJob,
    fold: Fold,
    photos: Sequence[str],
    seed: int | None,
    probabilities: ArrayLike,
    cap: int | None = None,
    **columns: ArrayLike,
) -> Iterator[Record]:
    """A row for each photo. `seed` is None for a model's own combination of its seeds."""
    lists = {
        name: np.asarray(v).tolist()
        for name, v in {"probabilities": probabilities, **columns}.items()
    }
    for number, photo in enumerate(photos):
        row = {name: values[number] for name, values in lists.items()}
        flags = {
            "synthetic": job.synthetic,
            "privileged": job.privileged,
            "little_skin": row.pop("little_skin", False),
            "detector_at_cap": cap is not None and row["count"] == cap,
        }
        yield {
            **{name: None if value != value else value for name, value in row.items()},
            "photo": photo,
            "model": job.model,
            "fold": job.fold,
            "seed": seed,
            "split": fold.splits[photo],
            "grade": int(np.argmax(row["probabilities"])),
            "flags": [name for name, raised in flags.items() if raised],
        }
