"""What a site's graded photos change in a bundle: its last step, its sets and its limits."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from acnegrade.bundles.bundle import Bundle
from acnegrade.dtypes import Floats, Integers
from acnegrade.errors import UserError
from acnegrade.evaluation.bootstrap import Resampling
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.scoring import baseline, compare, score
from acnegrade.grading.last_step import Refit
from acnegrade.guards.conformal import conformal_threshold
from acnegrade.guards.site import Site, severity
from acnegrade.guards.verdict import Verdict, median_excess
from acnegrade.proportional_odds import fit_ordinal
from acnegrade.scale import Scale
from acnegrade.store.records import Record

RESAMPLING = Resampling(5000, 0)


def fit_site(
    bundle: Bundle,
    verdicts: Sequence[Verdict],
    truth: Integers,
    subjects: Sequence[str],
    scale: Scale,
    table: Path,
) -> Site:
    size, severities = (
        len(scale.grades),
        severity(np.array([verdict.of_model for verdict in verdicts])),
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
    return Site(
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
    scores = score(given, subjects, RESAMPLING)
    return {
        "rows": len(truth),
        "subjects": len(set(subjects)),
        "models": {name: scored.estimates() for name, scored in scores.items()},
        "baseline": baseline(scores),
        "comparisons": compare(scores, [("after", "before")] * ("before" in scores)),
        "confusion": scores["after"].by_grade()["confusion"],
    }
