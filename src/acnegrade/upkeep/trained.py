"""The models that learnt from some photos."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from acnegrade.store.output_folder import DONE_FILE
from acnegrade.store.tables import read_frame


def trained_on(photos: Mapping[Path, set[str]]) -> tuple[list[Path], list[Path]]:
    """The models that did, and those of which it cannot be told. `photos` are by cohort folder."""
    learnt: set[Path] = set()
    untold: set[Path] = set()
    for folder, theirs in photos.items():
        study, splits = folder.parents[1], folder / "splits.parquet"
        if not splits.exists():  # it was lost, or another cohort's detector may have used the boxes
            untold.update(_models(study, "*", ["*"]))
            continue
        # A photo counts if its fold trained on it, or chose or calibrated something with it.
        seen = pl.col("photo").is_in(theirs) & (pl.col("split") != "test")
        if folds := read_frame(splits, "splits").filter(seen)["fold"].unique().to_list():
            learnt.update(_models(study, folder.name, folds))
        drawn = splits.stat().st_mtime
        untold.update(model for model in _models(study, folder.name, ["*"]) if _made(model) < drawn)
    return sorted(learnt), sorted(untold - learnt)


def _models(study: Path, cohort: str, folds: list[int] | list[str]) -> Iterator[Path]:
    kinds = "runs", f"detectors/{cohort}", "fold_bundles"
    for place in [*(f"{kind}/*/{fold}" for kind in kinds for fold in folds), "bundles/*"]:
        yield from study.glob(f"{place}/")


def _made(model: Path) -> float:
    """By its oldest file, since forgetting a subject rewrites some of them."""
    if (done := model / DONE_FILE).exists():  # a bundle keeps older files that are the user's
        return done.stat().st_mtime
    return min(path.stat().st_mtime for path in [model, *model.rglob("*")])
