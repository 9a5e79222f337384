"""The order in which a density detector's heads meet their photos."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import TypeVar

import torch

from acnegrade.detectors.density.spec import DensitySettings
from acnegrade.detectors.examples import Example, Rated

T = TypeVar("T", Example, Rated)
BOXED_SHARE = 0.5  # few boxed photos are repeated until they have this share of the others' steps
MOST_REPEATS = 10


def all_batches(
    examples: Sequence[Example], rated: Sequence[Rated], settings: DensitySettings
) -> list[list[Example] | list[Rated]]:
    """Those of every epoch. A small cohort needs as many steps as a large one."""
    wanted = BOXED_SHARE * len(rated) / max(len(examples), 1)
    repeats = min(max(1, round(wanted)), MOST_REPEATS)

    def epoch() -> list[list[Example] | list[Rated]]:
        boxed = [batch for _ in range(repeats) for batch in _batches(examples, settings.batch)]
        batches = [*boxed, *_batches(rated, settings.batch)]
        return [batches[index] for index in torch.randperm(len(batches))]

    epochs = max(settings.epochs, math.ceil(settings.min_steps / len(epoch())))
    return [batch for _ in range(epochs) for batch in epoch()]


def _batches(items: Sequence[T], size: int) -> list[list[T]]:
    """Split the items into batches, each of one cohort and one inner fold."""
    cohorts = list(dict.fromkeys(item.cohort for item in items))

    def kind(item: T) -> tuple[int, int]:
        return cohorts.index(item.cohort), item.inner_fold

    shuffled = sorted((items[index] for index in torch.randperm(len(items))), key=kind)
    runs = [list(run) for _, run in groupby(shuffled, kind)]
    return [run[start : start + size] for run in runs for start in range(0, len(run), size)]
