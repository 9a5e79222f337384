"""A new last step from a site's own grades, on its own scale, with the sets that go with it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from acnegrade.cohorts.groups import group_by
from acnegrade.dtypes import Floats, Integers
from acnegrade.errors import UserError
from acnegrade.evaluation.criterion import held_out_rows
from acnegrade.evaluation.intervals import Resampling
from acnegrade.evaluation.metrics import Answers, compute_metrics, tally_answers
from acnegrade.evaluation.scoring import compare_pairs, score_answers, score_baseline
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.calibration import SiteCalibration, conformal_threshold, severity
from acnegrade.inference.grader import Grader
from acnegrade.inference.guards import GuardedPrediction, median_excess
from acnegrade.inference.site_labels import SiteLabels, SitePhoto
from acnegrade.odds import ProportionalOdds, fit_ordinal
from acnegrade.scale import Scale
from acnegrade.store.records import Record

PRIOR_PHOTOS = 20  # the bundle's own answers count as much as this many of the site's grades
RESAMPLING = Resampling(5000, 0)


class Refit(NamedTuple):
    step: ProportionalOdds
    held_out: Floats  # (photos, grades), each from a fit that did not see the photo's subject
    gains: bool  # over the bundle's own answers, in both accuracy and kappa


class Cases(NamedTuple):
    """A bundle's answers for the photos or visits that a site has graded."""

    guarded: list[GuardedPrediction]
    truth: Integers
    subjects: list[str]
    severities: Floats
    own: Floats | None  # its probabilities, if the two scales are equally long
    refit: Refit

    @classmethod
    def from_photos(
        cls,
        grader: Grader,
        site: SiteLabels,
        answers: Mapping[SitePhoto, GuardedPrediction],
        groups: Mapping[SitePhoto, str],
    ) -> "Cases":
        units = list(group_by([photo for photo in answers if photo.grade is not None], site.unit))
        views = ([answers[photo] for photo in unit] for unit in units)
        guarded = [(grader.join_views(some) if site.by_visit else some)[0] for some in views]
        truth, subjects = np.array([u[0].grade for u in units]), [groups[u[0]] for u in units]
        severities = severity(np.array([case.model_probabilities for case in guarded]))
        size, own = len(site.scale.grades), np.array([case.probabilities for case in guarded])
        is_alike = own.shape[1] == size
        refit = refit_last_step(severities, truth, subjects, own if is_alike else size)
        return cls(guarded, truth, subjects, severities, own if is_alike else None, refit)

    @property
    def best(self) -> Floats:
        """The refitted probabilities if they gain, and otherwise the bundle's own."""
        return self.refit.held_out if self.refit.gains or self.own is None else self.own


def require_rising(bundle: Bundle, site: SiteLabels, cases: Cases) -> None:
    """Stop at a new scale that runs backwards. A score tells more than a rule's four steps."""
    scores = np.array([[case.predictions[0].score] for case in cases.guarded], float)
    features = np.column_stack([cases.severities, np.log1p(np.nan_to_num(scores).clip(min=0))])
    grades = site.scale.grades
    if (
        grades != bundle.scale.grades
        and not fit_ordinal(features, cases.truth, len(grades)).weights.any()
    ):
        raise UserError(
            f"{site.source}: its grades do not rise with the model's. Is the scale in rising "
            f"order: {', '.join(grades)}?"
        )


def calibrate_site(
    bundle: Bundle, scale: Scale, cases: Cases, before: Floats | None, facts: Record
) -> SiteCalibration:
    """Fit a bundle's last step, its plausible sets and its monitor's limits to a site's grades."""
    guarded, truth, subjects, severities, _, refit = cases
    step = (
        bundle.site.model_dump(include={"weights", "thresholds", "ceiling"}) if bundle.site else {}
    )
    if refit.gains:
        step |= {name: values.tolist() for name, values in vars(refit.step).items()}
    if facts["kept"] != "unchanged":
        step["ceiling"] = None if len(scale.grades) - 1 in truth else float(severities.max())
    excess = [median_excess(case.predictions) for case in guarded]
    # A monitor that closes a gate has a part in the grades that are to be kept.
    limits = {} if bundle.falls_back and not refit.gains else _widened_limits(bundle, excess)
    answers = ({} if before is None else {"before": before}) | {"after": cases.best}
    return SiteCalibration(
        scale=scale,
        threshold=conformal_threshold(cases.best, truth, bundle.manifest["coverage"]),
        limits=limits,
        scores={
            **_score_site(answers, truth, subjects),
            "grades": scale.grades,
            "shifted": sum(any(value > 1 for value in signals.values()) for signals in excess),
            "refitted": refit.gains,
            **facts,
        },
        **step,
    )


def refit_last_step(
    severity: Floats, truth: Integers, subjects: Sequence[str], own: Floats | int
) -> Refit:
    """Refit the step from a model's severity to a site's grades, without making it worse.

    A few dozen photos, mostly of one grade, would teach it to give that grade to all. So the fit is
    drawn towards `own`, the bundle's probabilities, and must beat them on held-out subjects. Where
    the site's scale has another length there are none, and `own` is its number of grades.
    """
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
        accuracy_and_kappa(truth, held_out) > accuracy_and_kappa(truth, own)
    )
    return Refit(fit(np.arange(len(truth))), held_out, gains)


def accuracy_and_kappa(truth: Integers, probabilities: Floats) -> Floats:
    answers = Answers.from_grades(truth, probabilities.argmax(axis=1), probabilities.shape[1])
    found = compute_metrics(tally_answers(answers).sum(axis=0), answers.grades)
    return np.array([found["accuracy"], found["kappa"]])


def _widened_limits(bundle: Bundle, excess: Sequence[dict[str, float]]) -> dict[str, float]:
    """Widen the monitor's limits to take in the site's photos, which are its new ordinary."""
    usual = 1 - bundle.manifest["flagged_share"] / max(1, len(excess[0]))
    by_signal = {name: [signals[name] for signals in excess] for name in excess[0]}
    return {
        name: max(1.0, float(np.quantile(values, usual, method="higher")))
        for name, values in by_signal.items()
    }


def _score_site(answers: dict[str, Floats], truth: Integers, subjects: Sequence[str]) -> Record:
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


def site_notices(old: Scale, site: SiteCalibration, truth: Integers) -> Iterator[str]:
    names = site.scale.grades
    if len(old.grades) != len(names):
        yield "The scales differ in length, so there is no `before`."
        absent = (name for grade, name in enumerate(names) if grade not in truth)
        yield from (f"No photo is {n}, so the new bundle will hardly give it." for n in absent)
    elif old.grades != names:
        yield "`before` takes the two scales' grades to match in order."
    if site.scores["kept"] == "unchanged":
        yield (
            "Refitted thresholds did not raise both accuracy and kappa in cross-validation, so "
            "the new bundle keeps the old ones, and gives the same grades."
        )
    elif site.ceiling is not None:
        yield f"With no photo that is {names[-1]}, it defers what looks worse than these photos."
    if site.scores["kept"] == "heads" and not truth.any():
        yield (
            f"Every photo is {names[0]}, so the heads have learnt to mark less, and will miss true "
            "lesions too. To count acne, add photos that show it, and fine-tune the original again."
        )
    if site.scores["held_out_by"] == "visit":
        yield (
            "There are too few people to hold any out, so visits were held out. The scores hold "
            "for these people alone, and the new bundle may do worse on others."
        )
