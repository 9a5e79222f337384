"""How often the 95% intervals hold the true figure, and how wide they are, in simulated studies.

python benchmarks/intervals.py [STUDIES]
"""

import sys
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from acnegrade.dtypes import Floats, Integers
from acnegrade.evaluation.counts import icc
from acnegrade.evaluation.intervals import Estimate, Resampling, estimate_mean
from acnegrade.evaluation.metrics import (
    Answers,
    compute_metrics,
    confusion_from_sums,
    grade_shares,
    ratio,
    tally_answers,
)
from acnegrade.evaluation.referral import score_referral
from acnegrade.evaluation.scoring import COMPARED, Scores

SUBJECTS = (20, 40, 100)  # widths are compared at the last
POPULATION = 200_000
RESAMPLES = 400
LIMITS = np.array([-np.inf, -0.4, 0.8, 1.35, np.inf])  # 34, 44, 12 and 9% of the photos
REFERRAL = ("sensitivity", "specificity", "ppv", "npv", "auc")


class Setting(NamedTuple):
    photos: tuple[int, ...]  # a subject has one of these numbers
    noise: float  # of the model, in SDs of severity
    most_lesions: float = np.inf  # counts are log-normal up to this


SETTINGS = {
    "1 photo, 80% right": Setting((1,), 0.27),
    "1 to 6, 80% right": Setting((1, 2, 3, 6), 0.27),
    "1 to 15, 80% right": Setting((1, 1, 1, 1, 1, 2, 2, 3, 5, 15), 0.27),
    "1 to 6, 55% right": Setting((1, 2, 3, 6), 0.85),
    "1 to 3, 95% right": Setting((1, 2, 3), 0.07),
    "1 to 6, 80% right, up to 65 lesions": Setting((1, 2, 3, 6), 0.27, 65),
}


@dataclass(frozen=True)
class Study:
    owners: Integers
    model: Answers
    rival: Answers
    counts: Floats  # (photos, 2): the true count, and the model's


def simulate(setting: Setting, subjects: int, seed: int) -> Study:
    """A subject's photos share most of their severity, and most of the models' error."""
    rng = np.random.default_rng([seed, subjects])
    owners = np.arange(subjects).repeat(rng.choice(setting.photos, subjects))

    def shared() -> Floats:
        return 0.9 * rng.normal(size=subjects)[owners] + 0.19**0.5 * rng.normal(size=len(owners))

    severity = shared()
    truth, seen = LIMITS.searchsorted(severity) - 1, severity + setting.noise * shared()
    counts = np.exp(2.1 + 0.9 * np.column_stack([severity, seen])).round()
    counts = counts.clip(max=setting.most_lesions)

    def answers(seen: Floats) -> Answers:
        probabilities = np.diff(ndtr((LIMITS - seen[:, None]) / setting.noise))
        return Answers(truth, probabilities, np.abs(counts[:, 0] - counts[:, 1]))

    return Study(owners, answers(seen), answers(seen + setting.noise * shared()), counts)


def estimates(study: Study) -> dict[str, Estimate | None]:
    subjects, resampling = study.owners.astype(str).tolist(), Resampling(RESAMPLES, 0)
    model, rival = (Scores(answers, subjects, resampling) for answers in (study.model, study.rival))
    referral = score_referral(model)
    return {
        **model.estimates(),
        **{name: referral[name] for name in REFERRAL},
        **{f"{name}, top grade": found[3] for name, found in model.by_grade()["per_grade"].items()},
        "count bias": estimate_mean(study.counts[:, 1] - study.counts[:, 0], subjects),
        "icc": icc(study.counts, subjects),
        **{f"difference in {name}": model.minus(rival, name) for name in COMPARED},
    }


def plain_bootstrap(study: Study, seed: int) -> dict[str, Floats]:
    """Return the same figures in resamples of subjects."""
    subjects = study.owners[-1] + 1
    times = np.random.default_rng(seed).multinomial(subjects, [1 / subjects] * subjects, RESAMPLES)
    weights = times[:, study.owners].astype(float)  # (resamples, photos)

    def mean(values: Floats, among: Floats | bool = True) -> Floats:
        return ratio((weights * among) @ values, (weights * among).sum(axis=1), undefined=np.nan)

    sums = weights @ tally_answers(study.model)
    model, rival = (
        compute_metrics(sums, 4),
        compute_metrics(weights @ tally_answers(study.rival), 4),
    )
    severe, referred = study.model.truth >= 2, study.model.predicted >= 2
    risk, (true, found) = study.model.probabilities[:, 2:].sum(axis=1), study.counts.T
    in_order = (1 + np.sign(risk[severe, None] - risk[~severe])) / 2
    cases, others = weights[:, severe], weights[:, ~severe]
    # Lin's concordance, which differs from ICC(2,1) only by terms in 1 / photos.
    by_chance = mean(true**2) + mean(found**2) - 2 * mean(true) * mean(found)
    wholes = zip(REFERRAL, [severe, ~severe, referred, ~referred], strict=False)
    return {
        **model,
        **{name: mean(severe == referred, among) for name, among in wholes},
        "auc": (cases @ in_order * others).sum(axis=1) / cases.sum(axis=1) / others.sum(axis=1),
        **{
            f"{name}, top grade": ratio(*share, undefined=np.nan)[:, 3]
            for name, share in grade_shares(confusion_from_sums(sums, 4)).items()
        },
        "count bias": mean(found - true),
        "icc": 1 - mean((found - true) ** 2) / by_chance,
        **{f"difference in {name}": model[name] - rival[name] for name in COMPARED},
    }


def measure(setting: Setting, studies: int) -> dict[str, str]:
    """Coverage and width are of the studies in which the figure has an interval."""
    true, cells = estimates(simulate(setting, POPULATION, 0)), defaultdict(str)
    for subjects in SUBJECTS:
        ours, plain = defaultdict(list), defaultdict(list)
        for seed in range(studies):
            study = simulate(setting, subjects, seed)
            resampled = plain_bootstrap(study, seed) if subjects == SUBJECTS[-1] else {}
            for name, found in estimates(study).items():
                if found and found["low"] is not None:
                    ours[name].append((found["low"], found["high"]))
                    if resampled:
                        plain[name].append(np.nanpercentile(resampled[name], [2.5, 97.5]))
        for name, estimate in true.items():
            cells[name] += f"{coverage(ours[name], estimate['value']):5.1f} "
            if subjects == SUBJECTS[0]:
                cells[name] += f"({100 - 100 * len(ours[name]) / studies:2.0f}) "
            if plain:
                width = np.diff(ours[name]).mean() / np.diff(plain[name]).mean()
                cells[name] += f"[{coverage(plain[name], estimate['value']):3.0f}] {width:.2f}"
    return cells


def coverage(intervals: list[tuple[float, float]], true: float) -> float:
    return 100 * float(np.mean([low <= true <= high for low, high in intervals]))


if __name__ == "__main__":
    studies = int(sys.argv[1]) if sys.argv[1:] else 2000
    columns = {name: measure(setting, studies) for name, setting in SETTINGS.items()}
    print(
        f"Each cell: coverage in percent at {SUBJECTS[0]} subjects (percent with no interval), at "
        f"{SUBJECTS[1]} and at {SUBJECTS[2]} [the plain bootstrap's], and the mean width at "
        f"{SUBJECTS[2]} over the plain bootstrap's."
    )
    print(f"{'Photos of a subject':32}", *(f"{name:35}" for name in columns))
    for figure in next(iter(columns.values())):
        print(f"{figure:32}", *(f"{cells[figure]:35}" for cells in columns.values()))
