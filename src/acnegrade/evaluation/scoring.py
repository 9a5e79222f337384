"""Metrics with intervals, and paired comparisons, for any graders' answers on the same units."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import betainc, betaincinv, roots_sh_legendre

from acnegrade.dtypes import Floats
from acnegrade.evaluation.intervals import (
    FISHER_Z,
    LOG,
    LOG_RATE,
    TAIL,
    Estimate,
    Jackknife,
    Resampling,
    balancing_weights,
    by_subject,
    estimate_mean,
    kish_size,
    leave_one_out,
)
from acnegrade.evaluation.metrics import (
    SMALLEST_PROBABILITY,
    Answers,
    calibration_gaps,
    compute_metrics,
    confusion_from_sums,
    grade_shares,
    tally_answers,
)
from acnegrade.store.records import Record

COMPARED = ("accuracy", "balanced_accuracy", "macro_f1", "kappa", "grade_mae")
NODES, NODE_WEIGHTS = roots_sh_legendre(128)  # for integrals from 0 to 1


@dataclass(frozen=True)
class Scores:
    """One grader's answers, from which metrics and their intervals are computed on demand."""

    answers: Answers
    subjects: Sequence[str]
    resampling: Resampling

    def estimates(self, names: Iterable[str] | None = None) -> dict[str, Estimate]:
        """Return those of the metrics that are defined."""
        return {name: found for name in names or self._values if (found := self._estimate(name))}

    def minus(self, other: "Scores", name: str) -> Estimate | None:
        if name == "accuracy":
            return _accuracy_difference(self, other)[0]
        return self._jackknife(name, other).student(heavy_tails=True)

    def subset(self, rows: NDArray[np.bool_]) -> "Scores":
        subjects = list(compress(self.subjects, rows))
        return Scores(self.answers.subset(rows), subjects, self.resampling)

    def by_grade(self) -> Record:
        """Return the confusion matrix, and each grade's figures, or None for an undefined one."""
        confusions = confusion_from_sums(self._tallies, self.answers.grades)
        return {
            "confusion": confusions.sum(axis=0).astype(int).tolist(),
            "per_grade": {
                name: [
                    Jackknife.from_ratio(part, whole).korn_graubard()
                    for part, whole in zip(parts.T, wholes.T, strict=True)
                ]
                for name, (parts, wholes) in grade_shares(confusions).items()
            },
        }

    @cached_property
    def _tallies(self) -> Floats:
        """Sum each subject's tallies: (subjects, tallies)."""
        return by_subject(tally_answers(self.answers), self.subjects)

    @cached_property
    def _values(self) -> dict[str, Floats]:
        """Return each metric on all subjects, and then without each: (1 + subjects,)."""
        return compute_metrics(leave_one_out(self._tallies), self.answers.grades)

    @cached_property
    def _sizes(self) -> Floats:
        return np.asarray(confusion_from_sums(self._tallies, self.answers.grades).sum(axis=(1, 2)))

    def _jackknife(self, name: str, other: "Scores | None" = None) -> Jackknife:
        """Return that of a metric, or of its difference from the `other` model's."""
        return Jackknife(self._values[name] - (other._values[name] if other else 0), self._sizes)

    def _estimate(self, name: str) -> Estimate | None:
        answers, jackknife = self.answers, self._jackknife(name)
        match name:
            case "accuracy":
                return jackknife.korn_graubard()
            case "balanced_accuracy" | "macro_f1":
                weights = balancing_weights(answers.truth)
                balanced = Jackknife(jackknife.values, by_subject(weights, self.subjects))
                return balanced.wilson(most=kish_size(weights))
            case "kappa":
                return jackknife.student(FISHER_Z)
            case "grade_mae":
                return jackknife.student(LOG_RATE, bounds=(0, answers.grades - 1))
            case "nll":
                return jackknife.student(LOG, bounds=(0, -np.log(SMALLEST_PROBABILITY)))
            case "brier":
                return jackknife.student(LOG, bounds=(0, 2))
            case "count_mae":
                return estimate_mean(answers.count_error, self.subjects, LOG)
            case _:
                return self._ece(jackknife)

    def _ece(self, jackknife: Jackknife) -> Estimate | None:
        """Chance adds to the ECE in every bin, so Student's low end would be too high. By the
        triangle inequality, it adds no more than the bins' gaps move, all together."""
        ece, grades = jackknife.student(bounds=(0, 1)), self.answers.grades
        if ece and ece["low"] is not None:
            gaps = calibration_gaps(self._tallies.sum(axis=0), grades)
            moved = calibration_gaps(self.resampling.bootstrap(self._tallies), grades) - gaps
            by_chance = float(np.quantile(np.abs(moved).sum(axis=1), 1 - TAIL))
            ece["low"] = max(0, ece["value"] - by_chance)
        return ece


def score_answers(
    answers: Mapping[str, Answers], subjects: Sequence[str], resampling: Resampling
) -> dict[str, Scores]:
    return {name: Scores(given, subjects, resampling) for name, given in answers.items()}


def score_baseline(scores: Mapping[str, Scores]) -> Record:
    """Score always giving these units' commonest grade, and each model's gain on that."""
    some = next(iter(scores.values()))
    truth, grade = some.answers.truth, int(np.bincount(some.answers.truth).argmax())
    always = Answers.from_grades(truth, np.full(len(truth), grade), some.answers.grades)
    scored = Scores(always, some.subjects, some.resampling)
    return {
        "grade": grade,
        "metrics": scored.estimates(["accuracy"]),
        "gains": {name: other.minus(scored, "accuracy") for name, other in scores.items()},
    }


def compare_pairs(scores: Mapping[str, Scores], family: Iterable[Sequence[str]]) -> list[Record]:
    """Take each pair's second from its first. Holm's correction runs over the family."""
    pairs = [{"first": a, "second": b, **_difference(scores[a], scores[b])} for a, b in family]
    for name in ("p", "p_bootstrap"):
        for pair, adjusted in zip(pairs, holm([pair[name] for pair in pairs]), strict=True):
            pair[f"{name}_holm"] = adjusted
    return pairs


def _difference(first: Scores, second: Scores) -> Record:
    """`p` takes the units to be independent. `p_bootstrap` allows for their subjects."""
    only_first, only_second = _right_alone(first, second)
    accuracy, p_by_subject = _accuracy_difference(first, second)
    others = {name: first.minus(second, name) for name in COMPARED if name != "accuracy"}
    return {
        "differences": {"accuracy": accuracy, **others},
        "only_first": only_first,
        "only_second": only_second,
        "p": mcnemar(only_first, only_second),
        "p_bootstrap": p_by_subject,
    }


def _right_alone(first: Scores, second: Scores) -> tuple[int, int]:
    ours, theirs = first.answers.right, second.answers.right
    return int((ours & ~theirs).sum()), int((theirs & ~ours).sum())


def _accuracy_difference(first: Scores, second: Scores) -> tuple[Estimate, float]:
    """Return the difference with its interval, and McNemar's p. Both come from the same counts,
    scaled to the effective size, so the interval leaves out 0 exactly where p is under 0.05."""
    jackknife, units = first._jackknife("accuracy", second), len(first.subjects)
    only_first, only_second = _right_alone(first, second)
    value = (only_first - only_second) / units
    size = jackknife.effective_size((only_first + only_second) / units - value**2)
    wins, losses = only_first * (size / units), only_second * (size / units)
    low, high = _melded_low(wins, losses, size), -_melded_low(losses, wins, size)
    return {"value": value, "low": low, "high": high}, mcnemar(wins, losses)


def _melded_low(wins: float, losses: float, size: float) -> float:
    """Return the low end of Fay and Lumbard's interval for (wins - losses) / size.

    That is T * (2 B - 1), where T is the share of units on which the models differ, and B the share
    of those that are wins. Each has the beta distribution that gives its exact one-sided bound.
    """
    differing, is_positive = wins + losses, _sign_test(wins, losses) < TAIL
    a, b = differing + (not is_positive), size - differing + is_positive
    if not wins:  # B is 0
        return -float(betaincinv(a, b, 1 - TAIL)) if b > 0 else -1.0
    shares = betaincinv(a, b, NODES).clip(min=1e-300) if b > 0 else np.ones_like(NODES)

    def excess(low: float) -> float:
        below = betainc(wins, losses + 1, ((1 + low / shares) / 2).clip(0, 1))
        return float(NODE_WEIGHTS @ below - TAIL)

    return float(brentq(excess, -1, 1))


def _sign_test(wins: float, losses: float) -> float:
    """Return the chance of at least so many wins with a fair coin."""
    return float(betainc(wins, losses + 1, 0.5)) if wins else 1.0


def mcnemar(only_first: float, only_second: float) -> float:
    """Return the exact two-sided p, from the numbers of photos that only one model gets right."""
    return min(1.0, 2 * _sign_test(max(only_first, only_second), min(only_first, only_second)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust one family's p by Holm's method, keeping their order."""
    adjusted = list(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, highest)
    return adjusted
