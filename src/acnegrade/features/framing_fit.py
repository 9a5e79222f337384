"""The frames stage: a face finder learns from a cohort's photos on drawn backgrounds."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from acnegrade.cohorts.photo_formats import cropped
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.features.augmentation import relit
from acnegrade.features.encoder import StoredEncoder
from acnegrade.features.framing import FaceFinder
from acnegrade.features.quality import find_middle_skin
from acnegrade.features.window import Window
from acnegrade.files import seed_from
from acnegrade.jobs import TokensJob
from acnegrade.progress import warn
from acnegrade.runtime import Runtime
from acnegrade.store.cache import cached_model, recipe_folder
from acnegrade.store.tables import write_table

MOST_PHOTOS = 120
SCENES = 240
LOGISTIC_C = 2e-4  # scikit-learn's C: so small that the finder learns faces, and not these drawings
SIDE = 448
SMALLEST = 0.3  # of the scene's side, that the photo takes
DARKENED, GAMMAS = 0.35, (1.5, 3)  # the share of scenes that get darker skin, and how much darker
LIGHTER, OTHER_HUE = 0.7, 0.25  # how far skin strays from the middle's, as logs of ratios
FAR, NEAR = 0.35, 0.5  # the share of a photo that a face fills from afar at most, and close up


def find_faces(job: TokensJob, runtime: Runtime, photos: Path, weights: Path, out: Path) -> None:
    cohort = read_photos(photos)
    encoder = StoredEncoder(weights, job.size, job.precision, runtime)
    finder = FaceFinder(encoder, job.layers)
    # Chosen by their hashes, so that a few more photos seldom change the finder.
    by_hash = {photo.sha256: photo for photo in cohort}
    hashes = sorted(by_hash)[:MOST_PHOTOS]

    def train(path: Path) -> None:
        path.write_text(json.dumps(fit_weights(finder, [by_hash[sha256] for sha256 in hashes])))

    folder = recipe_folder(runtime.cache, "frames", [finder.recipe, hashes])
    trained = cached_model(folder, ".weights", hashes, train)
    finder = replace(finder, weights=json.loads(trained.read_text()))
    frames = finder.frames(cohort, runtime.cache) if finder.weights else ()
    rows = [{"photo": p.photo, **frame.row} for p, frame in zip(cohort, frames, strict=False)]
    if (found := sum(row["faces"] > 0 for row in rows)) < len(cohort) / 2:
        rows, finder = [], replace(finder, weights=())
        warn(
            f"The face finder sees a face in only {found} of the cohort's {len(cohort)} photos, so "
            "they are encoded whole. New photos must then be framed as these are."
        )
    write_table(out, "frames", rows, recipe=finder.recipe, weights=finder.weights)


def fit_weights(finder: FaceFinder, photos: Sequence[Photo]) -> list[float]:
    """Train on photos that are shrunk onto drawn backgrounds, which needs no label. There are
    no weights if the photos show no skin in their middle."""
    prefetch = finder.encoder.runtime.prefetch
    # This is judged for the whole cohort, since in one photo the colours can hide much of a face.
    shares = prefetch(lambda photo: _face_by_colour(photo.image()).mean(), photos)
    from_afar = np.median(list(shares)) < FAR

    def drawn(number: int) -> tuple[Image.Image, Image.Image]:
        photo = photos[number % len(photos)]
        image, rng = photo.image(), np.random.default_rng(seed_from(photo.sha256, number))
        return _draw_scene(_crop_to_face(image, rng) if from_afar else image, rng)

    grids, masks = [], []
    for scene, mask in prefetch(drawn, range(SCENES)):
        grids.append(grid := finder.tokens(scene, Window.whole(*scene.size)))
        masks.append(np.asarray(mask.resize(grid.shape[:2], Image.Resampling.BOX)) > 127)
    if not np.any(masks):
        return []
    tokens = np.concatenate(grids, dtype=np.float32).reshape(-1, grids[0].shape[-1])
    scaler = StandardScaler(copy=False).fit(tokens)
    model = LogisticRegression(C=LOGISTIC_C).fit(scaler.transform(tokens), np.ravel(masks))
    slopes = model.coef_[0] / scaler.scale_
    return [*slopes.tolist(), float(model.intercept_[0] - slopes @ scaler.mean_)]


def _crop_to_face(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Cut around the face, since a finder that meets only small faces sees just parts of a large
    one. Some keep most of the room, so that it learns to pass over that too."""
    if not (face := _face_by_colour(photo)).any():
        return photo
    pixel = photo.width / face.shape[1]
    tight, centre = pixel * (face.sum() / NEAR) ** 0.5, pixel * np.median(np.argwhere(face), axis=0)
    side = tight * (max(photo.size) / tight) ** (rng.random() ** 2)
    return cropped(photo, Window.square(centre[::-1], side, *photo.size).within(*photo.size))


def _draw_scene(photo: Image.Image, rng: np.random.Generator) -> tuple[Image.Image, Image.Image]:
    """Paste the photo onto clutter, and return that with a mask of the face in it."""
    photo = ImageOps.contain(photo, (SIDE, SIDE))
    face = Image.fromarray(255 * _face_by_colour(photo))
    share = min(1, rng.uniform(SMALLEST, 1.2))
    photo, face = ImageOps.scale(photo, share), ImageOps.scale(face, share)
    corner = int(rng.integers(SIDE - photo.width + 1)), int(rng.integers(SIDE - photo.height + 1))
    scene, mask = clutter(rng), Image.new("L", (SIDE, SIDE))
    photo = _darkened(photo, rng) if rng.random() < DARKENED else photo
    scene.paste(relit(photo, rng) if rng.random() < 0.5 else photo, corner)
    mask.paste(face, corner)
    return scene, mask


def _face_by_colour(photo: Image.Image) -> NDArray[np.uint8]:
    """Mark the skin of the colour that the photo's middle has, with the eyes and the mouth. A wall
    of that colour can spoil this in one photo, but the finder learns from many."""
    pixels = np.asarray(ImageOps.contain(photo, (SIDE, SIDE)))
    skin = find_middle_skin(np.asarray(cv2.medianBlur(pixels, 5), np.uint8), LIGHTER, OTHER_HUE)
    opened = cv2.morphologyEx(skin.astype(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    return np.asarray(cv2.morphologyEx(opened, cv2.MORPH_CLOSE, np.ones((31, 31), np.uint8)))


def _darkened(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Light skin turns brown and its shadows deepen, as few cohorts have enough dark faces."""
    curve = 255 * np.linspace(0, 1, 256) ** rng.uniform(*GAMMAS)
    return photo.point(3 * curve.round().astype(int).tolist())


def clutter(rng: np.random.Generator) -> Image.Image:
    """Draw shapes of all sizes that hide one another, which is much like a room to an encoder."""
    grey = rng.uniform(0, 255, (6, 1))
    palette = (grey + rng.normal(0, rng.uniform(0, 70), (6, 3))).clip(0, 255).astype(int).tolist()
    scene = Image.new("RGB", (SIDE, SIDE), tuple(palette[0]))
    draw = ImageDraw.Draw(scene)
    for number in range(int(np.exp(rng.uniform(0, 6.5)))):
        corner = rng.uniform(-0.1, 1, 2) * SIDE
        size = SIDE * np.exp(rng.normal(-0.8, 0.7, 2)) / (1 + number) ** 0.35
        shape = draw.ellipse if rng.random() < 0.5 else draw.rectangle
        shape([*corner, *corner + size], tuple(palette[rng.integers(6)]))
    soft = np.asarray(scene.filter(ImageFilter.GaussianBlur(rng.exponential(1.5))), np.float32)
    for cells in (3, 24, SIDE // 2):  # uneven light, texture and grain
        noise = rng.normal(0, rng.exponential(8), (cells, cells)).astype(np.float32)
        soft += cv2.resize(noise, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)[..., None]
    return Image.fromarray(soft.clip(0, 255).astype(np.uint8))
