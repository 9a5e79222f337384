"""The stages that fetch, train and run any detector."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from acnegrade.cohorts.inner_folds import SEEN_BY_ALL
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.detectors.gathering import Tables, gather
from acnegrade.detectors.model import Finder, Found, Search, Tokens, TrainingSet, create_finder
from acnegrade.detectors.origin import Origin, read_inner_folds
from acnegrade.detectors.spec import DetectorJob, FetchJob
from acnegrade.dtypes import Float32Array
from acnegrade.geometry.window import Frame
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.atomic import atomic_write
from acnegrade.store.box_table import write_boxes
from acnegrade.store.cache import Cache


def fetch_detector(job: FetchJob, runtime: Runtime, out: Path) -> None:
    with atomic_write(out) as folder:
        folder.mkdir()
        create_finder(job.detector, runtime).fetch(folder).write(folder)


def train_detector(
    job: DetectorJob,
    runtime: Runtime,
    photos: Sequence[Path],
    labels: Sequence[Path],
    boxes: Sequence[Path],
    duplicates: Path,
    out: Path,
    splits: Path | None = None,
    weights: Path | None = None,
    tokens: Sequence[Path] = (),
) -> None:
    """The tables are those of each training cohort. So are the tokens, encoder by encoder."""
    names, stores = job.detector.training_cohorts(job.cohort), iter(tokens)
    cohorts = dict(zip(names, map(Tables, photos, labels, boxes), strict=True))
    examples, rated, inner, typed = gather(job, cohorts, splits, duplicates)
    training = TrainingSet(
        examples,
        sorted(set(inner.values())),
        job.lesion_sizes,
        {encoder: {n: next(stores) for n in names} for encoder in job.detector.token_encoders},
        weights,
        rated,
        job.scales,
        job.types if typed else (),
        typed,
    )
    with atomic_write(out) as folder:
        folder.mkdir()
        origin = create_finder(job.detector, runtime).fit(training, folder)
        origin.write(folder, photos=len(training.photos), inner_folds=inner)


def detect_lesions(
    job: DetectorJob,
    runtime: Runtime,
    photos: Path,
    detector: Path,
    out: Path,
    tokens: Sequence[Path] = (),
    maps: Path | None = None,
) -> None:
    """A photo that a cross-fitted detector could learn from is searched with the weights that did
    not. So what comes downstream trains on boxes that are as poor as those of new photos."""
    chosen, inner = runtime.share_of(read_photos(photos)), read_inner_folds(detector)
    folds = {photo.photo: inner.get(photo.photo, SEEN_BY_ALL) for photo in chosen}
    files = {file.relative_to(detector).as_posix(): file for file in detector.rglob("*")}
    stores = [Arrays(path, "tokens") for path in tokens]
    grids = dict(zip(job.detector.token_encoders, map(_stored, stores), strict=True))
    frames = _frames(stores[0], chosen) if stores else {}
    cache: Cache = {} if tokens else runtime.cache  # with stored tokens, little is left to compute

    finders = {fold: create_finder(job.detector, runtime) for fold in sorted(set(folds.values()))}

    def search(fold: int, finder: Finder[Any]) -> Iterator[Found]:
        members = [photo for photo in chosen if folds[photo.photo] == fold]
        finder.load(files, Origin.read(detector).identity, fold)
        return iter(
            finder.find(Search(members, job.lesion_sizes[job.cohort], grids, cache, frames))
        )

    searches = {fold: search(fold, finder) for fold, finder in finders.items()}
    found = {photo: next(searches[fold]) for photo, fold in folds.items()}
    if maps:
        beside = zip(found, _worsened(stores, list(found)), strict=True)
        rows = (found[photo].density_row(folds[photo]) | columns for photo, columns in beside)
        write_arrays(maps, "density", list(found), rows)
    boxes = {photo: detection.boxes for photo, detection in found.items()}
    any_finder, cap = next(iter(finders.values())), job.detector.max_boxes
    write_boxes(out, {job.name: boxes}, job.name, cap, any_finder.learnt, any_finder.types)


def _frames(store: Arrays, photos: Sequence[Photo]) -> dict[Photo, Frame]:
    if "frame" not in store:
        return {}
    rows = store.many("frame", [photo.photo for photo in photos])
    return dict(zip(photos, map(Frame.of_array, rows), strict=True))


def _worsened(stores: Sequence[Arrays], photos: list[str]) -> list[dict[str, Float32Array]]:
    """What each photo's embedding is in its worsened views, for the shift monitor."""
    if not stores or "worsened_means" not in stores[0]:
        return [{} for _ in photos]
    means = np.concatenate([store.many("worsened_means", photos) for store in stores], axis=-1)
    return [{"worsened_embeddings": embeddings} for embeddings in means]


def _stored(store: Arrays) -> Tokens:
    return Tokens(
        store.facts["recipe"], lambda photos: (store.one("tokens", p.photo) for p in photos)
    )
