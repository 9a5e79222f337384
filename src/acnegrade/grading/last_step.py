"""Refitting the step from a model's severity to a site's grades, without making it worse.

A few dozen photos, mostly of one grade, would teach it to give that grade to all. So the fit is
drawn towards the bundle's own answers, and is used only if it does better on held-out subjects.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from acnegrade.dtypes import Floats, Integers
from acnegrade.evaluation.criterion import held_out_rows
from acnegrade.evaluation.metrics import Answers, metrics, tallies
from acnegrade.proportional_odds import ProportionalOdds, fit_ordinal

PRIOR_PHOTOS = 20  # the bundle's own answers count as much as this many of the site's grades


@dataclass(frozen=True)
class Refit:
    step: ProportionalOdds
    held_out: Floats  # (photos, grades), each from a fit that did not see the photo's subject
    gains: bool  # over the bundle's own answers, in both accuracy and kappa

    @classmethod
    def of(
        cls, severity: Floats, truth: Integers, subjects: Sequence[str], own: Floats | int
    ) -> "Refit":
        """`own` is the bundle's probabilities for the site's grades or, where its scale has
        another length and so it has none, the number of those grades."""
        size = own if isinstance(own, int) else own.shape[1]

        def fit(rows: Integers) -> ProportionalOdds:
            if isinstance(own, int):
                return fit_ordinal(severity[rows], truth[rows], size)
            # Each photo counts again for every grade, as far as the bundle believes in that grade.
            again, grades = np.repeat(rows, size), np.tile(np.arange(size), len(rows))
            worth = np.append(np.ones(len(rows)), own[again, grades] * PRIOR_PHOTOS / len(rows))
            features = severity[np.append(rows, again)]
            return fit_ordinal(features, np.append(truth[rows], grades), size, worth)

        held_out = np.empty((len(truth), size))
        for held in held_out_rows(truth, subjects):
            held_out[held] = fit(np.flatnonzero(~held)).probabilities(severity[held])
        gains = isinstance(own, int) or all(_scores(truth, held_out) > _scores(truth, own))
        return cls(fit(np.arange(len(truth))), held_out, gains)


def _scores(truth: Integers, probabilities: Floats) -> Floats:
    answers = Answers.of_grades(truth, probabilities.argmax(axis=1), probabilities.shape[1])
    found = metrics(tallies(answers).sum(axis=0), answers.grades)
    return np.array([found["accuracy"], found["kappa"]])
