"""How often the intervals of `acnegrade endpoints` cover the truth, in simulated trials:
python trials.py [TRIALS]"""

import sys

import numpy as np

from acnegrade.longitudinal.estimates import Design, compare_shares
from acnegrade.longitudinal.parallel import Outcome, impute_measures
from acnegrade.settings import parse_scale

IGA = parse_scale("iga")
KEPT = np.array([[1, 0.9, 0.85, 0.8], [1, 0.7, 0.5, 0.35]])  # of the lesions, by arm and visit
# Subjects on the vehicle and on the gel, and whether the severe drop out.
SETTINGS = [(60, 60, False), (30, 90, False), (60, 60, True), (30, 90, True), (15, 15, True)]


def draw(rng, arm_of):
    """Skewed counts, which spread more where they are higher, and grades that follow them."""
    shape = len(arm_of), KEPT.shape[1]
    course = rng.normal(0, 0.2, shape).cumsum(axis=1)
    counts = rng.poisson(rng.lognormal(3.6, 0.35, (shape[0], 1)) * KEPT[arm_of] * np.exp(course))
    seen = np.sqrt(counts) + rng.normal(0, 0.5, shape)
    return 1.0 * counts, 1.0 * np.digitize(seen, [2.5, 4, 5.5, 7.5])


def dropped(rng, counts):
    """After each visit, the worse the skin, the likelier it is that the subject leaves."""
    leaves = rng.random(counts.shape) < 1 / (1 + np.exp(-(counts - 60) / 12)) * 0.7
    return np.pad(leaves[:, :-1], [(0, 0), (1, 0)]).cumsum(axis=1) > 0


def outcome(grids, observed, design):
    return Outcome(design, grids[..., 0], grids[..., -1], observed[:, [0, -1]])


def differences(count, grade):
    shares = compare_shares(grade.successes(IGA), grade.design)
    return count.change()[1]["difference"], shares[1]["difference"]


def main(trials):
    rng, everyone = np.random.default_rng(0), np.arange(1_000_000) % 2
    counts, grades = draw(rng, everyone)
    cured = (grades[:, -1] < 2) & (grades[:, 0] - grades[:, -1] >= 2)
    truth = [values[1::2].mean() - values[::2].mean() for values in (counts[:, -1], cured)]
    print(f"True differences: {truth[0]:.2f} lesions, {truth[1]:.3f} in success")
    for vehicle, gel, has_dropout in SETTINGS:
        design, found, lost = Design(np.repeat([0, 1], [vehicle, gel])), [], []
        for _ in range(trials):
            counts, grades = draw(rng, design.arm_of)
            gone = dropped(rng, counts) & has_dropout
            grids = {
                "count": np.where(gone, np.nan, counts),
                "grade": np.where(gone, np.nan, grades),
            }
            both = [
                outcome(grid, ~gone, design) for grid in impute_measures(grids, design).values()
            ]
            if any(np.isnan(one.after).any() for one in both):
                both = [one.completers() for one in both]
            four = [*differences(*both), *differences(*(one.completers() for one in both))]
            found.append([[e["value"], e["low"], e["high"]] for e in four])
            lost.append(gone[:, -1].mean())
        value, low, high = np.array(found, float).transpose(2, 0, 1)
        covered = 100 * ((low <= truth * 2) & (truth * 2 <= high)).mean(axis=0)
        bias = value.mean(axis=0) - truth * 2
        print(
            f"{gel}:{vehicle}, {np.mean(lost):.0%} lost: count {covered[0]:.1f}% (bias "
            f"{bias[0]:.2f}), success {covered[1]:.1f}% ({bias[1]:.3f}); completers "
            f"{covered[2]:.1f}% ({bias[2]:.2f}) and {covered[3]:.1f}% ({bias[3]:.3f})"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
