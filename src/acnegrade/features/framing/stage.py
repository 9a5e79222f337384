"""The frames stage: a face finder learns from a cohort's photos, and then frames them all."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.config.jobs import TokensJob
from acnegrade.errors import UserError
from acnegrade.features.framing.finder import FaceFinder
from acnegrade.features.framing.scenes import are_from_afar, draw_scene, nearer
from acnegrade.features.stored_encoder import StoredEncoder
from acnegrade.files import seed_from
from acnegrade.geometry.window import Window
from acnegrade.runtime import Runtime
from acnegrade.store.cache import cached_model, recipe_folder
from acnegrade.store.tables import write_table

MOST_PHOTOS = 120
SCENES = 240
LOGISTIC_C = 2e-4  # scikit-learn's C: so small that the finder learns faces, and not these drawings


def find_faces(job: TokensJob, runtime: Runtime, photos: Path, weights: Path, out: Path) -> None:
    cohort = read_photos(photos)
    encoder = StoredEncoder.on(runtime, weights, job.size, job.precision)
    finder = FaceFinder(encoder, job.layers, runtime)
    # Chosen by their hashes, so that a few more photos seldom change the finder.
    chosen = sorted({photo.key: photo for photo in cohort}.values(), key=lambda photo: photo.key)
    chosen = chosen[:MOST_PHOTOS]

    def train(path: Path) -> None:
        path.write_text(json.dumps(fit_weights(finder, chosen)))

    shelf = recipe_folder(runtime.cache, "frames", [finder.recipe, [photo.key for photo in chosen]])
    trained = cached_model(shelf, ".weights", [photo.sha256 for photo in chosen], train)
    finder = replace(finder, weights=json.loads(trained.read_text()))
    frames = zip(cohort, finder.frames(cohort, runtime.cache), strict=True)
    rows = [{"photo": photo.photo, **frame.row} for photo, frame in frames]
    if (found := sum(row["faces"] > 0 for row in rows)) < len(rows) / 2:
        raise UserError(
            f"The face finder sees a face in only {found} of the cohort's {len(rows)} photos, so "
            "the model would refuse most photos. Give it the default encoder and photos with the "
            "face in their middle, or set the encoder's `face_finder` to null."
        )
    write_table(out, "frames", rows, recipe=finder.recipe, weights=finder.weights)


def fit_weights(finder: FaceFinder, photos: Sequence[Photo]) -> list[float]:
    """It needs no label, since it is the drawing that knows where the photo lies."""
    from_afar = are_from_afar(finder.runtime.prefetch(lambda photo: photo.image(), photos))

    def drawn(number: int) -> tuple[Image.Image, Image.Image]:
        photo = photos[number % len(photos)]
        image, rng = photo.image(), np.random.default_rng(seed_from(photo.sha256, number))
        return draw_scene(nearer(image, rng) if from_afar else image, rng)

    grids, masks = [], []
    for scene, mask in finder.runtime.prefetch(drawn, range(SCENES)):
        grids.append(grid := finder.tokens(scene, Window.whole(*scene.size)))
        masks.append(np.asarray(mask.resize(grid.shape[:2], Image.Resampling.BOX)) > 127)
    if not np.any(masks):
        raise UserError(
            f"{photos[0].path}: this photo and the others show no skin in their middle, so no "
            "face finder can learn from them. Set the encoder's `face_finder` to null."
        )
    tokens = np.concatenate(grids, dtype=np.float32).reshape(-1, grids[0].shape[-1])
    scaler = StandardScaler(copy=False).fit(tokens)
    model = LogisticRegression(C=LOGISTIC_C).fit(scaler.transform(tokens), np.ravel(masks))
    slopes = model.coef_[0] / scaler.scale_
    return [*slopes.tolist(), float(model.intercept_[0] - slopes @ scaler.mean_)]
