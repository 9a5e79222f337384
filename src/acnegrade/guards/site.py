"""The last step that a site fitted for itself, on its own scale."""

import numpy as np
from pydantic import BaseModel

from acnegrade.dtypes import Floats
from acnegrade.odds import logit
from acnegrade.proportional_odds import ProportionalOdds
from acnegrade.scale import Scale
from acnegrade.store.records import Record


class Site(BaseModel, frozen=True):
    scale: Scale
    # A proportional-odds model on the severity. Without one, the model's own grades stand.
    weights: list[float] | None = None
    thresholds: list[float] | None = None
    threshold: float  # of its plausible sets
    ceiling: float | None = None  # the highest severity that it saw, if none had its highest grade
    limits: dict[str, float]  # the monitor's, widened to take in the site's photos
    scores: Record

    def regraded(self, probabilities: Floats) -> Floats:
        if not self.weights:
            return probabilities
        last_step = ProportionalOdds(np.array(self.weights), np.array(self.thresholds))
        return np.asarray(last_step.probabilities(severity(probabilities[None]))[0])

    def never_saw(self, probabilities: Floats) -> bool:
        return (
            self.ceiling is not None and severity(probabilities[None]).item() > self.ceiling + 1e-6
        )


def severity(probabilities: Floats) -> Floats:
    """The mean log-odds of lying above each step of the scale: (photos, grades) -> (photos, 1)."""
    at_most = probabilities.cumsum(axis=1)[:, :-1].clip(1e-9, 1 - 1e-9)
    return np.asarray(-logit(at_most).mean(axis=1, keepdims=True))
