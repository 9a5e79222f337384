"""How often the 95% intervals hold the true figure, in small simulated studies.

python benchmarks/intervals.py [STUDIES]
"""

import sys
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from acnegrade.dtypes import Floats
from acnegrade.evaluation.bootstrap import Estimate, Resampling
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.raters import icc
from acnegrade.evaluation.referral import score_referral
from acnegrade.evaluation.scoring import score

SUBJECTS = (10, 20, 40)
POPULATION = 60_000
LIMITS = np.array([-np.inf, -0.4, 0.8, 1.35, np.inf])  # 34, 44, 12 and 9% of the photos


class Setting(NamedTuple):
    photos: tuple[int, ...]  # a subject has one of these numbers
    noise: float  # of the model, in SDs of severity


SETTINGS = {
    "1 photo, 80% right": Setting((1,), 0.27),
    "3 photos, 80% right": Setting((3,), 0.27),
    "1 to 6 photos, 55% right": Setting((1, 2, 3, 6), 0.85),
    "3 photos, 95% right": Setting((3,), 0.07),
}


def study(setting: Setting, subjects: int, resampling: Resampling) -> dict[str, Estimate | None]:
    """A subject's photos share most of their severity, and most of the models' error."""
    rng = np.random.default_rng([resampling.seed, subjects])
    owners = np.arange(subjects).repeat(rng.choice(setting.photos, subjects))

    def shared() -> Floats:
        return 0.9 * rng.normal(size=subjects)[owners] + 0.19**0.5 * rng.normal(size=len(owners))

    severity, names = shared(), owners.astype(str).tolist()
    truth, seen = LIMITS.searchsorted(severity) - 1, severity + setting.noise * shared()
    counts = np.exp(2.1 + 0.9 * np.column_stack([severity, seen])).round()

    def answers(seen: Floats) -> Answers:
        probabilities = np.diff(ndtr((LIMITS - seen[:, None]) / setting.noise))
        return Answers(truth, probabilities, np.abs(counts[:, 0] - counts[:, 1]))

    rival = seen + setting.noise * shared()
    ours, theirs = score({"a": answers(seen), "b": answers(rival)}, names, resampling).values()
    referral = score_referral(ours)
    return {
        **ours.estimates(),
        **{f"difference in {name}": ours.minus(theirs, name) for name in ("accuracy", "kappa")},
        **{name: referral[name] for name in ("sensitivity", "specificity", "ppv", "npv", "auc")},
        "count bias": resampling.mean(counts[:, 1] - counts[:, 0], names),
        "icc": icc(counts, names, resampling),
    }


def coverage(setting: Setting, subjects: int, studies: int) -> dict[str, float]:
    """Of the studies in which the figure has an interval."""
    true, held = study(setting, POPULATION, Resampling(1, 0)), defaultdict(list)
    for seed in range(studies):
        for name, found in study(setting, subjects, Resampling(500, seed)).items():
            if found and found["low"] is not None:
                held[name].append(found["low"] <= true[name]["value"] <= found["high"])
    return {name: float(np.mean(held[name])) for name in true}


if __name__ == "__main__":
    studies = int(sys.argv[1]) if sys.argv[1:] else 1000
    found = [[coverage(its, n, studies) for n in SUBJECTS] for its in SETTINGS.values()]
    print(f"{f'Covered, %, at {SUBJECTS}':28}", *(f"{name:26}" for name in SETTINGS))
    for name in found[0][0]:
        cells = (" ".join(f"{100 * its[name]:5.1f}" for its in sizes) for sizes in found)
        print(f"{name:28}", *(f"{text:26}" for text in cells))
