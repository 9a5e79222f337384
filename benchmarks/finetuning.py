"""Whether fine-tuning on 48 graded photos helps or harms on a site's other photos.

It needs a finished study of `best` on ACNE04. A site is one of the ACNE04 authors' doctors, on one
fold's test photos, or the close-ups of the phone diary, whose raters' mean score is cut at its
quartiles. A draw keeps subjects whole, or the diary's days. Regions play no part.
"""

import argparse
import csv
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.cohorts.scan import scan
from acnegrade.detectors.density.fit import finetune_heads, fit_heads
from acnegrade.detectors.density.grids import TokenGrids
from acnegrade.detectors.density.network import load_density_heads
from acnegrade.detectors.model import Rating, TrainingSet
from acnegrade.features.tokens import store_tokens
from acnegrade.inference.bundle import DETECTOR_FOLDER, Bundle
from acnegrade.inference.calibration import severity
from acnegrade.inference.finetuning import Candidate, Truth, choose
from acnegrade.inference.frozen_fold import FrozenFold
from acnegrade.inference.guards import ANSWER
from acnegrade.inference.recalibration import accuracy_and_kappa, refit_last_step
from acnegrade.odds import fit_ordinal
from acnegrade.runtime import Runtime
from acnegrade.store.tables import read_split_rows

PHOTOS, HARM = 48, -0.05  # a clear harm is this change in kappa
CLOSE_UPS = ("1", "2")  # the diary's people who took them


class Site(NamedTuple):
    fold: FrozenFold
    grids: TokenGrids
    photos: list[Photo]
    grades: np.ndarray
    groups: np.ndarray


def doctors(study: Path, folder: Path, runtime: Runtime) -> Iterator[Site]:
    bundle = Bundle.open(study / "bundles/best")
    grids = TokenGrids({"site": study / "features/acne04/tokens/dense.zarr"}, 0, runtime)
    photos = {Path(p.photo).name: p for p in read_photos(study / "cohorts/acne04/photos.parquet")}
    rows = [
        r for r in read_split_rows(study / "cohorts/acne04/splits.parquet") if r["split"] == "test"
    ]
    for number in bundle.folds():
        groups = {Path(row["photo"]).name: row["group"] for row in rows if row["fold"] == number}
        for file in sorted(folder.glob("*.txt")):
            lines = (line.split() for line in file.read_text(encoding="utf-8").splitlines())
            grades = {w[1]: "ABCD".index(w[2]) for w in lines if len(w) == 3 and w[1] in groups}
            labels = np.array([*grades.values()]), np.array([groups[name] for name in grades])
            yield Site(
                FrozenFold(bundle, number, runtime), grids, [photos[n] for n in grades], *labels
            )


def diary(study: Path, folder: Path, runtime: Runtime) -> Iterator[Site]:
    with (folder / "scores.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.reader(file) if row[1] in CLOSE_UPS]
    found, bundle = (
        scan(folder / "photos", runtime.cache).photos,
        Bundle.open(study / "bundles/best"),
    )
    photos, scores = (
        [found[row[2]] for row in rows],
        np.array([r[-5:] for r in rows], float).mean(1),
    )
    grades = np.digitize(scores, np.quantile(scores, [0.25, 0.5, 0.75]))
    days = np.array([row[2][:6] for row in rows])
    for number in bundle.folds():
        fold, store = FrozenFold(bundle, number, runtime), runtime.cache / f"diary-{number}.zarr"
        [frozen], frames = bundle.config.dense, fold.frames(photos, runtime.cache)
        encoder, views = fold.grid_encoder(frozen), frozen.worsened_views
        store_tokens(store, encoder, photos, frames, {}, views, runtime.cache)
        yield Site(fold, TokenGrids({"site": store}, 0, runtime), photos, grades, days)


class Draw(NamedTuple):
    """The site's photos come first in each array of sums, which is (heads, photos)."""

    grades: np.ndarray
    groups: np.ndarray
    inner_folds: np.ndarray
    sums: dict[str, np.ndarray]


def draw(site: Site, rng: np.random.Generator, afresh: bool) -> Draw:
    names = rng.permutation(np.unique(site.groups)).tolist()
    turns = np.array([names.index(group) for group in site.groups])
    order = np.argsort(turns, kind="stable")
    order = order[(np.arange(len(order)) < PHOTOS) | (turns[order] > turns[order[PHOTOS - 1]])]
    photos, grades, inner = [site.photos[n] for n in order], site.grades[order], turns[order] % 4
    config, grids = site.fold.bundle.config, site.grids
    rated = [Rating("site", (photos[n],), int(grades[n]), None, inner[n]) for n in range(PHOTOS)]
    training = TrainingSet([], [0, 1, 2, 3], {}, {}, None, rated, {"site": config.scale})
    file = site.fold.bundle.fold_files(site.fold.number, DETECTOR_FOLDER)["dense.safetensors"]
    heads = {"old": load_density_heads(file, grids.device)}
    heads["new"] = finetune_heads(heads["old"], training, grids, config.detector.density)
    if afresh:
        heads["afresh"] = fit_heads(training, grids, config.detector.density)
    with torch.no_grad():
        batches = [grids.batch([("site", photo, 0)]) for photo in photos]
        sums = {
            name: np.array(
                [[head(*batch).lesions.sum() for batch in batches] for head in some], float
            )
            for name, some in heads.items()
        }
    return Draw(grades, site.groups[order], inner[:PHOTOS], sums)


def scores(fold: FrozenFold, drawn: Draw) -> dict[str, np.ndarray]:
    """Return each way's accuracy and kappa on the other photos."""
    (grades, tested), subjects = np.split(drawn.grades, [PHOTOS]), list(drawn.groups[:PHOTOS])
    unseen = {
        name: np.append(sums[drawn.inner_folds, np.arange(PHOTOS)], sums.mean(0)[PHOTOS:])
        for name, sums in drawn.sums.items()
    }

    def refitted(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        refit = refit_last_step(severity(own[:PHOTOS]), grades, subjects, own[:PHOTOS])
        new = refit.held_out, refit.step.probabilities(severity(own[PHOTOS:]))
        return new if refit.gains else (own[:PHOTOS], own[PHOTOS:])

    grader = fold.model.grader
    own = fold.guards.calibrations[ANSWER].scaled(grader.grade(drawn.sums["old"].mean(0))[0])
    answers = {
        "unchanged": (own[:PHOTOS], own[PHOTOS:]),
        "thresholds": refitted(own),
        "heads": refitted(grader.smoothed().grade(unseen["new"])[0]),
    }
    candidates = {name: Candidate(held, np.empty(0)) for name, (held, _) in answers.items()}
    kept = choose(candidates, Truth(grades, subjects, np.empty(0), []))
    given = {name: others for name, (_, others) in answers.items()} | {"finetune": answers[kept][1]}
    if "afresh" in unseen:
        features = np.log1p(unseen["afresh"])[:, None]
        given["afresh"] = fit_ordinal(features[:PHOTOS], grades, 4).probabilities(features[PHOTOS:])
    return {name: accuracy_and_kappa(tested, answer) for name, answer in given.items()}


def summarise(found: list[dict[str, np.ndarray]]) -> None:
    for name in found[-1]:
        own, old = (np.array([drawn[key] for drawn in found]) for key in (name, "unchanged"))
        print(
            f"{name}, in {len(own)} draws: accuracy {100 * own[:, 0].mean():.1f}, kappa "
            f"{own[:, 1].mean():.3f} ({(own - old)[:, 1].mean():+.3f}). Clear harm in "
            f"{((own - old)[:, 1] < HARM).sum()}."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path, help="such as results/acne04-best")
    parser.add_argument("site", type=Path, help="the folder of the doctors' files, or the diary's")
    parser.add_argument("--cache", type=Path, default=Path("cache"))
    parser.add_argument("--draws", type=int, default=140)
    parser.add_argument("--afresh", type=int, default=14, help="draws that also train new heads")
    given = parser.parse_args()
    read = diary if (given.site / "scores.csv").exists() else doctors
    sites = cycle(read(given.study, given.site, Runtime(given.cache, "cpu", 1)))
    found = [
        scores(site.fold, draw(site, np.random.default_rng(seed), seed < given.afresh))
        for seed, site in enumerate(islice(sites, given.draws))
    ]
    summarise(found)
    if given.afresh:
        summarise(found[: given.afresh])


if __name__ == "__main__":
    main()
