"""Whether recalibrating on 48 photos helps or harms on a doctor's other photos.

It needs a study's predictions on ACNE04, and the doctors' files of the ACNE04 authors, whose lines
read `index name A-D`. In every second draw, 38 of the 48 are photos that the model calls Mild.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import accuracy_score, cohen_kappa_score

from acnegrade.inference.calibration import severity
from acnegrade.inference.recalibration import refit_last_step
from acnegrade.odds import fit_ordinal
from acnegrade.store.tables import read_frame

PHOTOS, ALIKE, DRAWS = 48, 38, 20
RNG = np.random.default_rng(1)


def scores(truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    given = truth, probabilities.argmax(axis=1)
    return np.array([accuracy_score(*given), cohen_kappa_score(*given, weights="quadratic")])


def changes(truth: np.ndarray, own: np.ndarray, mostly_mild: bool) -> list[np.ndarray]:
    """In accuracy and kappa: by a plain refit, and by `acnegrade recalibrate`'s."""
    order, scale = RNG.permutation(len(truth)), severity(own)
    if mostly_mild:
        first = order[own[order].argmax(axis=1) == 0][:ALIKE]
        order = np.append(first, RNG.permutation(np.setdiff1d(order, first)))
    site, others = order[:PHOTOS], order[PHOTOS:]
    plain = fit_ordinal(scale[site], truth[site], 4).probabilities(scale[others])
    refit = refit_last_step(scale[site], truth[site], list(map(str, site)), own[site])
    ours = refit.step.probabilities(scale[others]) if refit.gains else own[others]
    return [
        scores(truth[others], its) - scores(truth[others], own[others]) for its in (plain, ours)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="such as results/acne04-grouped/runs/best")
    parser.add_argument("doctors", type=Path, help="the folder of the doctors' files")
    given = parser.parse_args()
    folds = (read_frame(f, "predictions") for f in sorted(given.runs.glob("*/predictions.parquet")))
    own = dict(pl.concat(folds).filter(split="test")["photo", "probabilities"].iter_rows())
    found = []
    for file in sorted(given.doctors.glob("*.txt")):
        lines = (line.split() for line in file.read_text(encoding="utf-8").splitlines())
        grades = {w[1]: "ABCD".index(w[2]) for w in lines if len(w) == 3 and w[1] in own}
        truth, its = np.array([*grades.values()]), np.array([own[photo] for photo in grades])
        found += [changes(truth, its, mostly_mild=draw % 2 == 1) for draw in range(DRAWS)]
    for name, (accuracy, kappa) in zip(
        ["plain", "ours"], np.transpose(found, (1, 2, 0)), strict=True
    ):
        print(
            f"{name}, in {len(kappa)} draws: accuracy {100 * accuracy.mean():+.1f} points, kappa "
            f"{kappa.mean():+.3f}, at worst {kappa.min():+.3f}. Kappa falls by over 0.05 in "
            f"{(kappa < -0.05).sum()}."
        )


if __name__ == "__main__":
    main()
