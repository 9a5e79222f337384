"""From the folds' predictions for a photo to one guarded and calibrated answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from acnegrade.dtypes import Floats
from acnegrade.guards.calibration import plausible
from acnegrade.guards.fold_guards import ANSWER, GLOBAL, FoldGuards
from acnegrade.guards.site import Site
from acnegrade.lesion_types import added, split_count
from acnegrade.methods.prediction import Prediction
from acnegrade.store.records import Record


@dataclass(frozen=True)
class Verdict:
    """On a photo or a visit. One that is unreadable or refused has nothing but its cause."""

    problem: str = ""  # why the file could not be read
    flags: list[str] = field(default_factory=list)  # the refusals, or else the doubts
    probabilities: Floats = field(default_factory=lambda: np.empty(0))
    plausible: list[int] = field(default_factory=list)
    count: int | None = None
    score: float | None = None  # from a model that has one and cannot count
    gate: float | None = None
    shifted: list[str] = field(default_factory=list)  # the monitor's signals over their limits
    predictions: Sequence[Prediction] = ()  # each fold's
    # Both are calibrated and on the model's own scale, whatever a gate or a site made of them.
    of_model: Floats | None = None
    of_global_head: Floats | None = None
    typed_counts: dict[str, int] = field(default_factory=dict)  # they add up to the count
    quality: Record | None = None  # the photo's measures, with the estimate of its skin's tone

    @property
    def grade(self) -> int | None:
        return int(self.probabilities.argmax()) if len(self.probabilities) else None


def verdict_of(
    predictions: Sequence[Prediction],
    guards: Sequence[FoldGuards],
    site: Site | None,
    falls_back: bool,
) -> Verdict:
    """There is a prediction, and there are guards, for each fold."""

    def calibrated(branch: str, column: str) -> tuple[Floats, float]:
        """The folds' mean probabilities, and their mean threshold for plausible grades."""
        pairs = [(g.calibrations[branch], p) for g, p in zip(guards, predictions, strict=True)]
        scaled = [calibration.scaled(getattr(its, column)) for calibration, its in pairs]
        return np.mean(scaled, axis=0), float(np.mean([c.threshold for c, _ in pairs]))

    def mean(column: str) -> float | None:
        values = [getattr(its, column) for its in predictions]
        return None if values[0] is None else float(np.mean(values))

    limits = site.limits if site else {}
    shifted = [
        name for name, value in excess_of(predictions).items() if value > limits.get(name, 1)
    ]
    probabilities, threshold = calibrated(ANSWER, "probabilities")
    of_model, of_global_head, count, gate = probabilities, None, mean("count"), mean("gate")
    if predictions[0].global_probabilities is not None:
        of_global_head, its_threshold = calibrated(GLOBAL, "global_probabilities")
        if shifted and falls_back:
            probabilities, threshold, gate = of_global_head, its_threshold, 0.0
    flags = sorted({flag for its in predictions for flag in its.flags})
    if site:
        flags += ["beyond_site"] if site.never_saw(probabilities) else []
        probabilities, threshold = site.regraded(probabilities), site.threshold
    whole = None if count is None else round(count)
    return Verdict(
        flags=[*flags, "shift"] if shifted else flags,
        probabilities=probabilities,
        plausible=plausible(probabilities, threshold),
        count=whole,
        typed_counts=split_count(whole, added(its.typed_counts for its in predictions)),
        score=mean("score") if count is None else None,
        gate=gate,
        shifted=shifted,
        predictions=predictions,
        of_model=of_model,
        of_global_head=of_global_head,
    )


def excess_of(predictions: Sequence[Prediction]) -> dict[str, float]:
    """Each signal's median over the folds that watch it."""
    names = dict.fromkeys(name for its in predictions for name in its.excess)
    return {n: float(np.median([p.excess[n] for p in predictions if n in p.excess])) for n in names}
