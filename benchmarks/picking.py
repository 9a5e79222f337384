"""Which photos are most worth boxing? Three ways to pick them, in paired runs.

    python benchmarks/picking.py results/acne04-grades-only

It needs a finished run of `best` from grades alone, on a cohort whose photos all have boxes. Each
run draws a small clinic from three of fold 0's inner folds, shows one density head all its grades
and the boxes of the picked photos, and scores it on the fourth. No test photo is used.
"""

import argparse
import json
from itertools import product
from pathlib import Path

import numpy as np
import torch
from scipy.stats import t

from acnegrade.cohorts.annotations.drafting import DraftCandidate, spread_over_groups
from acnegrade.cohorts.folds import SEEN_BY_ALL
from acnegrade.cohorts.photos import read_photos
from acnegrade.cohorts.training_labels import TrainingLabels
from acnegrade.detectors.density.fit import fit_heads
from acnegrade.detectors.density.grids import TokenGrids
from acnegrade.detectors.density.spec import DensitySettings
from acnegrade.detectors.model import Example, Rating, TrainingSet
from acnegrade.detectors.origin import read_inner_folds
from acnegrade.odds import fit_ordinal
from acnegrade.runtime import Runtime, keep_freed_memory
from acnegrade.settings import parse_scale
from acnegrade.store.tables import read_boxes, read_table

COHORT, SCALE = "acne04", parse_scale("hayashi")
WAYS = ("random", "spread", "doubt")
FIGURES = ("count error", "log-loss", "accuracy, %", "boxes to draw")


class Trial:
    def __init__(self, study: Path) -> None:
        tables = study / "cohorts" / COHORT
        self.shown = TrainingLabels.read(tables / "splits.parquet", tables / "labels.parquet", 0)
        self.photos = {its.photo: its for its in read_photos(tables / "photos.parquet")}
        self.boxes = read_boxes(study / f"boxes/{COHORT}/raters.parquet")
        self.inner = read_inner_folds(study / f"detectors/{COHORT}/density/0")
        tokens = {COHORT: study / f"features/{COHORT}/tokens/dense.zarr"}
        self.grids = TokenGrids(tokens, 0, Runtime(study, "cpu", 1))
        self.grades = {photo: label["grade"] for photo, label in self.shown.labels.items()}
        self.belief = {
            row["photo"]: row["probabilities"][self.grades[row["photo"]]]
            for row in read_table(study / "runs/best/0/predictions.parquet", "predictions")
            if row["split"] != "test"
        }

    def pick(self, way: str, clinic: list[str], most: int, seed: int) -> list[str]:
        if way == "random":
            return clinic[:most]
        if way == "doubt":  # the lowest out-of-fold probability of the true grade
            return sorted(clinic, key=self.belief.__getitem__)[:most]
        photos = [DraftCandidate(p, self.shown.rows[p]["group"], self.grades[p]) for p in clinic]
        return spread_over_groups(photos, (), most, seed)

    def score(self, clinic: list[str], boxed: list[str], held: list[str], seed: int) -> list[float]:
        examples = [Example(COHORT, self.photos[p], self.boxes[p], SEEN_BY_ALL) for p in boxed]
        rated = [
            Rating(COHORT, (self.photos[p],), self.grades[p], None, SEEN_BY_ALL)
            for p in clinic
            if p not in boxed
        ]
        training = TrainingSet(examples, [], {}, {}, None, rated, {COHORT: SCALE})
        [head] = fit_heads(training, self.grids, DensitySettings(inner_folds=1, seed=seed))
        grids = (self.grids.grid(COHORT, self.photos[p])[None].float() for p in held)
        with torch.no_grad():
            sums = np.array([float(head(grid, grid.mean((1, 2))).lesions.sum()) for grid in grids])
        grades = np.array([self.grades[p] for p in held])
        chances = cross_fitted(np.log1p(sums)[:, None], grades)
        return [
            np.abs(sums - [len(self.boxes[p]) for p in held]).mean(),
            -np.log(chances[np.arange(len(held)), grades]).mean(),
            100 * (chances.argmax(axis=1) == grades).mean(),
            sum(len(its.boxes) for its in examples),
        ]


def cross_fitted(scores: np.ndarray, grades: np.ndarray) -> np.ndarray:
    """Each photo's probabilities, by thresholds that were fitted on the other four fifths."""
    chances, parts = np.zeros((len(grades), len(SCALE.grades))), np.arange(len(grades)) % 5
    for part in range(5):
        fitted = fit_ordinal(scores[parts != part], grades[parts != part], len(SCALE.grades))
        chances[parts == part] = fitted.probabilities(scores[parts == part])
    return chances


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("study", type=Path)
    for name, default in [("photos", 400), ("boxed", 40), ("repeats", 2)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    trial, runs = Trial(given.study), []
    for seed, (_, fold) in enumerate(product(range(given.repeats), range(4))):
        held = sorted(photo for photo, its in trial.inner.items() if its == fold)
        others = np.random.default_rng(seed).permutation(sorted(trial.inner.keys() - set(held)))
        clinic = others[: given.photos].tolist()
        picks = (trial.pick(way, clinic, given.boxed, seed) for way in WAYS)
        runs.append([trial.score(clinic, boxed, held, seed) for boxed in picks])
        print(json.dumps(runs[-1]), flush=True)
    figures = np.array(runs)  # (runs, ways, figures)
    gains = figures - figures[:, :1]
    margins = t.ppf(0.975, len(runs) - 1) * gains.std(axis=0, ddof=1) / len(runs) ** 0.5
    for (way, name), (index, figure) in product(enumerate(WAYS), enumerate(FIGURES)):
        gain = f"{gains[:, way, index].mean():+.3f} ± {margins[way, index]:.3f} against random"
        print(f"{name:<8}{figure:<15}{figures[:, way, index].mean():>9.3f}  {gain * bool(way)}")


if __name__ == "__main__":
    main()
