"""What a site's graded photos change in a bundle: its last step, its sets and its limits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acnegrade.dtypes import Floats, Integers
from acnegrade.errors import UserError
from acnegrade.evaluation.criterion import held_out_rows
from acnegrade.evaluation.intervals import Resampling
from acnegrade.evaluation.metrics import Answers, compute_metrics, tally_answers
from acnegrade.evaluation.scoring import compare_pairs, score_answers, score_baseline
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.calibration import SiteCalibration, conformal_threshold, severity
from acnegrade.inference.guards import GuardedPrediction, median_excess
from acnegrade.odds import ProportionalOdds, fit_ordinal
from acnegrade.scale import Scale
from acnegrade.store.records import Record

# MERGED grading.last_step: Refitting the step from a model's severity to a site's grades, without making it worse.
# MERGED
# MERGED A few dozen photos, mostly of one grade, would teach it to give that grade to all. So the fit is
# MERGED drawn towards the bundle's own answers, and is used only if it does better on held-out subjects.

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
        gains = isinstance(own, int) or all(
            _step_scores(truth, held_out) > _step_scores(truth, own)
        )
        return cls(fit(np.arange(len(truth))), held_out, gains)


def _step_scores(truth: Integers, probabilities: Floats) -> Floats:
    answers = Answers.from_grades(truth, probabilities.argmax(axis=1), probabilities.shape[1])
    found = compute_metrics(tally_answers(answers).sum(axis=0), answers.grades)
    return np.array([found["accuracy"], found["kappa"]])


# MERGED grading.site_fit: What a site's graded photos change in a bundle: its last step, its sets and its limits.

RESAMPLING = Resampling(5000, 0)


def fit_site(
    bundle: Bundle,
    verdicts: Sequence[GuardedPrediction],
    truth: Integers,
    subjects: Sequence[str],
    scale: Scale,
    table: Path,
) -> SiteCalibration:
    size, severities = (
        len(scale.grades),
        severity(np.array([verdict.model_probabilities for verdict in verdicts])),
    )
    if scale.grades != bundle.scale.grades and not fit_ordinal(severities, truth, size).weights[0]:
        raise UserError(
            f"{table}: its grades do not rise with the model's. Is the scale in rising order: "
            f"{', '.join(scale.grades)}?"
        )
    answers = {}
    if len(bundle.scale.grades) == size:
        answers["before"] = np.array([verdict.probabilities for verdict in verdicts])
    refit = Refit.of(severities, truth, subjects, answers.get("before", size))
    answers["after"] = refit.held_out if refit.gains else answers["before"]
    step = {}
    if refit.gains:
        step = {
            "weights": refit.step.weights.tolist(),
            "thresholds": refit.step.thresholds.tolist(),
            "ceiling": None if size - 1 in truth else float(severities.max()),
        }
    elif bundle.site:
        step = bundle.site.model_dump(include={"weights", "thresholds", "ceiling"})
    excess = [median_excess(verdict.predictions) for verdict in verdicts]
    # A monitor that closes a gate has a part in the grades that are to be kept.
    limits = {} if bundle.falls_back and not refit.gains else _limits(bundle, excess)
    shifted = sum(any(value > 1 for value in signals.values()) for signals in excess)
    return SiteCalibration(
        scale=scale,
        threshold=conformal_threshold(answers["after"], truth, bundle.manifest["coverage"]),
        limits=limits,
        scores={
            **_scores(answers, truth, subjects),
            "grades": scale.grades,
            "shifted": shifted,
            "refitted": refit.gains,
        },
        **step,
    )


def _limits(bundle: Bundle, excess: Sequence[dict[str, float]]) -> dict[str, float]:
    """The site's photos are its new ordinary, so the monitor's limits widen to take them in."""
    usual = 1 - bundle.manifest["flagged_share"] / max(1, len(excess[0]))
    return {
        name: max(
            1.0, float(np.quantile([signals[name] for signals in excess], usual, method="higher"))
        )
        for name in excess[0]
    }


def _scores(answers: dict[str, Floats], truth: Integers, subjects: Sequence[str]) -> Record:
    unknown = np.full(len(truth), np.nan)
    given = {name: Answers(truth, given, unknown) for name, given in answers.items()}
    scores = score_answers(given, subjects, RESAMPLING)
    return {
        "rows": len(truth),
        "subjects": len(set(subjects)),
        "models": {name: scored.estimates() for name, scored in scores.items()},
        "baseline": score_baseline(scores),
        "comparisons": compare_pairs(scores, [("after", "before")] * ("before" in scores)),
        "confusion": scores["after"].by_grade()["confusion"],
    }
