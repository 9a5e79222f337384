"""Metrics with intervals, and paired comparisons, for any graders' answers on the same units."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy.special import bdtr, ndtr

from acnegrade.dtypes import Floats
from acnegrade.evaluation.bootstrap import (
    FEWEST_SUBJECTS,
    Estimate,
    Resampling,
    estimate,
    extremes,
    opposed,
    typical_size,
)
from acnegrade.evaluation.metrics import (
    Answers,
    calibration_gaps,
    confusion_of,
    grade_means,
    grade_shares,
    kappa,
    metrics,
    tallies,
)
from acnegrade.store.records import Record

COMPARED = ("accuracy", "balanced_accuracy", "macro_f1", "kappa", "grade_mae")
# One imagined subject, spread over all grades, does too little for these, and so weighs double.
DOUBLED = ("balanced_accuracy", "macro_f1", "kappa")


@dataclass(frozen=True)
class Scored:
    answers: Answers
    subjects: Sequence[str]
    resampling: Resampling
    sums: Floats  # (1 + 2 * resamples, tallies): the data's own, then each resample's
    values: dict[str, Floats]  # each (1 + 2 * resamples,)

    def estimates(self, names: Iterable[str] | None = None) -> dict[str, Estimate]:
        """Of those metrics that are defined."""
        found = {n: its for n in names or self.values if (its := self._estimate(n, self.values[n]))}
        if "ece" in found and found["ece"]["low"] is not None:
            found["ece"]["low"] = max(0, found["ece"]["value"] - self._ece_by_chance())
        return found

    def minus(self, other: "Scored", name: str) -> Estimate | None:
        differences = self.values[name] - opposed(other.values[name])
        if name in DOUBLED:  # here the two models' imagined subjects are enough at single weight
            differences = (differences + self.values[name] - other.values[name]) / 2
        return self._estimate(name, differences)

    def by_grade(self) -> Record:
        """A grade's figure is None where it is undefined."""
        grades = self.answers.grades
        each = grade_shares(confusion_of(tallies(self.answers), grades))
        parts, wholes = (np.hstack(its) for its in zip(*each.values(), strict=True))
        shares = np.hsplit(self.resampling.shares(parts, wholes, self.subjects), len(each))
        return {
            "confusion": confusion_of(self.sums[0], grades).astype(int).tolist(),
            "per_grade": {n: list(map(estimate, s.T)) for n, s in zip(each, shares, strict=True)},
        }

    def _estimate(self, name: str, values: Floats) -> Estimate | None:
        counted = compress(self.subjects, np.isfinite(self.answers.count_error))
        subjects = len(set(counted if name == "count_mae" else self.subjects))
        return estimate(values, FEWEST_SUBJECTS if name == "accuracy" else subjects)

    def _ece_by_chance(self) -> float:
        """Chance adds to the ECE in every bin, so its resamples lie too high to give a low end.
        It can have added no more than the bins' gaps have moved, all together."""
        gaps = calibration_gaps(self.sums, self.answers.grades)
        return float(np.percentile(np.abs(gaps[1:] - gaps[0]).sum(axis=1), 95))


def score(
    answers: Mapping[str, Answers], subjects: Sequence[str], resampling: Resampling
) -> dict[str, Scored]:
    each = np.hstack([tallies(its) for its in answers.values()])
    size, scores = typical_size(np.ones((len(subjects), 1)), subjects), {}
    by_model = np.hsplit(resampling.sums(each, subjects), len(answers))
    for (name, its), drawn in zip(answers.items(), by_model, strict=True):
        imagined = size * np.stack(_imagined(its))
        sums = resampling.imagine(drawn, *imagined)
        twice = confusion_of(resampling.imagine(drawn, *2 * imagined), its.grades)
        values = metrics(sums, its.grades) | grade_means(twice, twice[0]) | {"kappa": kappa(twice)}
        scores[name] = Scored(its, subjects, resampling, sums, values)
    return scores


def _imagined(answers: Answers) -> tuple[Floats, Floats]:
    """The tallies of a photo that is graded rightly, and of one that is not. Each is spread over
    the grades that occur, and mostly over the rare ones, of which least is known."""
    size = answers.grades
    seen = np.bincount(np.append(answers.truth, answers.predicted), minlength=size)
    true = np.flatnonzero(seen)
    given = true if len(true) > 1 else np.arange(size)
    truth, predicted = (its.ravel() for its in np.meshgrid(true, given))
    sure, off = answers.probabilities.max(axis=1).mean(), truth != predicted
    probabilities = np.where(np.eye(size)[predicted], sure + 1e-6, (1 - sure) / (size - 1))
    errors = answers.count_error[np.isfinite(answers.count_error)]
    least, most = extremes(errors) if len(errors) else (np.nan, np.nan)
    each = tallies(Answers(truth, probabilities, np.where(off, max(most, 1), least)))
    return np.average(each, 0, ~off / seen[truth]), np.average(each, 0, off / seen[truth])


def baseline(scores: Mapping[str, Scored]) -> Record:
    """The accuracy of always giving these units' commonest grade, and each model's gain on it."""
    some = next(iter(scores.values()))
    truth, grade = some.answers.truth, int(np.bincount(some.answers.truth).argmax())
    always = Answers.of_grades(truth, np.full(len(truth), grade), some.answers.grades)
    scored = score({"": always}, some.subjects, some.resampling)[""]
    return {
        "grade": grade,
        "metrics": scored.estimates(["accuracy"]),
        "gains": {name: its.minus(scored, "accuracy") for name, its in scores.items()},
    }


def compare(scores: Mapping[str, Scored], family: Iterable[Sequence[str]]) -> list[Record]:
    """Each pair's first minus its second. Holm's correction runs over the family."""
    pairs = [{"first": a, "second": b, **_difference(scores[a], scores[b])} for a, b in family]
    for name in ("p", "p_bootstrap"):
        for pair, adjusted in zip(pairs, holm([pair[name] for pair in pairs]), strict=True):
            pair[f"{name}_holm"] = adjusted
    return pairs


def _difference(first: Scored, second: Scored) -> Record:
    only_first = int((first.answers.right & ~second.answers.right).sum())
    only_second = int((second.answers.right & ~first.answers.right).sum())
    return {
        "differences": {name: first.minus(second, name) for name in COMPARED},
        "only_first": only_first,
        "only_second": only_second,
        "p": mcnemar(only_first, only_second),
        "p_bootstrap": _bootstrap_p(first, second),
    }


def _bootstrap_p(first: Scored, second: Scored) -> float:
    differences = first.values["accuracy"] - opposed(second.values["accuracy"])
    observed, resampled = differences[0], differences[1:]
    rarer_side = min((resampled <= 0).sum(), (resampled >= 0).sum())
    tail = (rarer_side + 1) / (len(resampled) + 1)
    if not rarer_side:  # beyond the resamples' reach, a normal tail takes over
        tail = min(tail, ndtr(-abs(observed) / (resampled.std() + 1e-12)))
    # No exact test on the subjects who differ could give less than this.
    owners = np.unique(first.subjects, return_inverse=True)[1]
    by_subject = np.bincount(owners, 1.0 * first.answers.right - second.answers.right)
    return float(min(1, 2 * max(tail, 0.5 ** np.count_nonzero(by_subject))))


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p, from the numbers of photos that only one of two models gets right."""
    return min(1.0, 2 * float(bdtr(min(only_first, only_second), only_first + only_second, 0.5)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment over one family, in the order given."""
    adjusted = list(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, highest)
    return adjusted
