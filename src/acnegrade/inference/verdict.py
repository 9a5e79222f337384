"""From the folds' predictions for a photo to one guarded and calibrated answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from acnegrade.boxes import added, split_count
from acnegrade.dtypes import Floats
from acnegrade.inference.calibration import Site, plausible, untied
from acnegrade.inference.guards import ANSWER, GLOBAL, FoldGuards
from acnegrade.methods.prediction import Prediction


@dataclass(frozen=True)
class Verdict:
    """On a photo or a visit. One that is unreadable or refused has nothing but its cause."""

    problem: str = ""  # why the file could not be read
    flags: list[str] = field(default_factory=list)  # the refusals, or else the doubts
    probabilities: Floats = field(default_factory=lambda: np.empty(0))
    plausible: list[int] = field(default_factory=list)
    rank_among_severe: float = 0
    count: int | None = None
    score: float | None = None  # from a model that has one and cannot count
    gate: float | None = None
    shifted: list[str] = field(default_factory=list)  # the monitor's signals over their limits
    predictions: Sequence[Prediction] = ()  # each fold's
    # Both are calibrated and on the model's own scale, whatever a gate or a site made of them.
    of_model: Floats | None = None
    of_global_head: Floats | None = None
    typed_counts: dict[str, int] = field(default_factory=dict)  # they add up to the count

    @property
    def grade(self) -> int | None:
        return int(self.probabilities.argmax()) if len(self.probabilities) else None


class Answer(NamedTuple):
    probabilities: Floats
    plausible: list[int]
    rank_among_severe: float = 0


def _answer(branch: str, by_fold: Sequence[Floats], guards: Sequence[FoldGuards]) -> Answer:
    """The folds' mean, judged by their mean thresholds."""
    pairs = list(zip(guards, by_fold, strict=True))
    scaled = np.mean([guard.calibrations[branch].scaled(raw) for guard, raw in pairs], axis=0)
    if not guards[0].conformal:
        threshold = np.mean([guard.calibrations[branch].threshold or 0 for guard in guards])
        return Answer(scaled, plausible(scaled, float(threshold)))
    thresholds = np.mean([guard.conformal[branch].thresholds for guard in guards], axis=0)
    reached = [*plausible(untied(np.mean(by_fold, axis=0)), thresholds), int(scaled.argmax())]
    rank = np.mean([guard.conformal[branch].rank_among_severe(raw) for guard, raw in pairs])
    return Answer(scaled, list(range(min(reached), max(reached) + 1)), float(rank))


def reach_verdict(
    predictions: Sequence[Prediction],
    guards: Sequence[FoldGuards],
    site: Site | None,
    falls_back: bool,
) -> Verdict:
    """There is a prediction, and there are guards, for each fold."""

    def branch_answer(branch: str, column: str) -> Answer:
        return _answer(branch, [getattr(prediction, column) for prediction in predictions], guards)

    def mean(column: str) -> float | None:
        values = [getattr(prediction, column) for prediction in predictions]
        return None if values[0] is None else float(np.mean(values))

    limits = site.limits if site else {}
    shifted = [
        name for name, value in median_excess(predictions).items() if value > limits.get(name, 1)
    ]
    answer = branch_answer(ANSWER, "probabilities")
    of_model, of_global_head, count, gate = answer.probabilities, None, mean("count"), mean("gate")
    if predictions[0].global_probabilities is not None:
        fallback = branch_answer(GLOBAL, "global_probabilities")
        of_global_head = fallback.probabilities
        # Where the whole face is what is unusual, the global head is no safer than the lesions.
        # Version 1 of the guards turned to it all the same.
        if shifted and falls_back and not ("face" in shifted and guards[0].conformal):
            answer, gate = fallback, 0.0
    flags = sorted({flag for prediction in predictions for flag in prediction.flags})
    if site:
        flags += ["beyond_site"] if site.never_saw(answer.probabilities) else []
        regraded = site.regraded(answer.probabilities)
        # What is severe to the model need not be so on a scale of the site's own.
        rank = answer.rank_among_severe if len(regraded) == len(of_model) else 0
        answer = Answer(regraded, plausible(regraded, site.threshold), rank)
    whole = None if count is None else round(count)
    return Verdict(
        flags=[*flags, "shift"] if shifted else flags,
        **answer._asdict(),
        count=whole,
        typed_counts=split_count(
            whole, added(prediction.typed_counts for prediction in predictions)
        ),
        score=mean("score") if count is None else None,
        gate=gate,
        shifted=shifted,
        predictions=predictions,
        of_model=of_model,
        of_global_head=of_global_head,
    )


def median_excess(predictions: Sequence[Prediction]) -> dict[str, float]:
    """Return each signal's median over the folds that watch it."""
    names = dict.fromkeys(name for prediction in predictions for name in prediction.excess)
    return {n: float(np.median([p.excess[n] for p in predictions if n in p.excess])) for n in names}
