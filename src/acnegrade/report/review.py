"""The review page and its pictures: for the server, and as files that open without it."""

import io
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acnegrade.cohorts.discovery import PICTURE_MARK
from acnegrade.cohorts.photos import Photo, Pixels, resized
from acnegrade.features.masks import compute_mask, masked
from acnegrade.features.quality import detect_skin
from acnegrade.features.window import Window
from acnegrade.inference.corrections import Reader
from acnegrade.inference.frozen_fold import FrozenFold, activation_map
from acnegrade.inference.grade import GradedPhoto
from acnegrade.inference.graded_folder import GradedFolder, StoredPhoto
from acnegrade.inference.guards import GuardedPrediction
from acnegrade.inference.sources import decode_photo, read_source
from acnegrade.progress import Progress
from acnegrade.report.html import render
from acnegrade.store.records import Record

REVIEW_FOLDER = "review"
PAGE_FILE = "index.html"
REVIEW_FILES = (f"{REVIEW_FOLDER}/{PAGE_FILE}", f"{REVIEW_FOLDER}/[0-9]*-[0-9].jpg")
SIDE = 640  # pixels along a picture of the evidence
LARGE = 1800  # the most along the face, until the reader zooms in
GREY = 128


class Picture(NamedTuple):
    jpeg: bytes
    geometry: tuple[int, ...]  # its corners in the photo, and the photo's width and height


def face_picture(image: Image.Image, face: tuple[int, int, int, int] | None) -> Picture:
    """Crop a photo to its face, if one was found."""
    corners = tuple(np.clip(face or (0, 0, *image.size), 0, image.size * 2).tolist())
    longest = max(corners[2] - corners[0], corners[3] - corners[1])
    return Picture(to_jpeg(image.reduce(-(-longest // LARGE), corners)), (*corners, *image.size))


def to_jpeg(image: Image.Image) -> bytes:
    """Encode with full colour detail, which shows redness, and with none of the file's tags."""
    image.save(file := io.BytesIO(), "JPEG", quality=92, subsampling=0, comment=PICTURE_MARK)
    return file.getvalue()


def write_review(
    graded: GradedFolder, photos: Sequence[GradedPhoto], folds: Sequence[FrozenFold], folder: Path
) -> None:
    """Write the page that only shows, and note each photo's pictures in `graded`."""
    folder.mkdir()
    progress, files = Progress("review pictures", len(photos)), {}
    for number, (stored, (path, guarded, _)) in enumerate(zip(graded.photos, photos, strict=True)):
        if not guarded.problem:
            photo = decode_photo(read_source(path), path, sha256="")
            jpeg, geometry = face_picture(photo.image(), stored.face)
            (folder / (name := f"{number}-0.jpg")).write_bytes(jpeg)
            files[number] = {
                "file": name,
                "geometry": geometry,
                "original": f"../{stored.places[0]}",
            }
            for caption, pixels in draw_pictures(photo, guarded, folds).items():
                stored.pictures[caption] = name = f"{number}-{len(stored.pictures) + 1}.jpg"
                Image.fromarray(pixels).save(folder / name, quality=88, comment=PICTURE_MARK)
        progress.advance()
    (folder / PAGE_FILE).write_text(render_review(graded, None, files=files), encoding="utf-8")


def render_review(
    graded: GradedFolder,
    reader: Reader | None,
    is_forced: bool = False,
    files: dict[int, Record] | None = None,
) -> str:
    """Render the page. Without a reader it only shows, and takes its pictures from `files`.

    A blind reader's page holds nothing but the photos' hashes, whose order is as good as random."""
    shown = {n: p for n, p in enumerate(graded.photos) if p.grade.status != "unreadable"}
    rows, files = {row.photo: row for row in graded.rows}, files or {}
    study: Record = {
        "bundle": graded.bundle,
        "scale": graded.scale.model_dump(),
        "types": graded.types,
    }
    if reader and (reader.blind or not reader.name):
        study["photos"] = [{"sha256": h} for h in sorted({p.sha256 for p in shown.values()})]
    else:
        study["visits"] = {subject: line.visits for subject, line in graded.timelines.items()}
        study["photos"] = [
            _facts(shown[n]) | (rows[n].model_dump() if n in rows else {}) | files.get(n, {})
            for n in sorted(shown, key=lambda n: _certainty(shown[n]))
        ]
    return render(
        "review.html",
        graded=graded,
        study=study,
        reader=reader,
        is_forced=is_forced,
        unreadable=[p.grade for p in graded.photos if p.grade.status == "unreadable"],
        nonce=secrets.token_hex() if reader else "file",
    )


def _facts(photo: StoredPhoto) -> Record:
    own = ("image", "status", "count", "score", "plausible", "reason", "flags")
    return {
        **{name: getattr(photo, name) for name in ("sha256", "evidence", "pictures", "counts_for")},
        **{name: getattr(photo.grade, name) for name in own},
        "chances": [round(chance, 2) for chance in photo.grade.probabilities.values()],
        "model": dict(photo.answer),
    }


def _certainty(photo: StoredPhoto) -> tuple[int, float]:
    """Deferred photos come first, and those that the model refused come last."""
    place = ("deferred", "graded", "retake").index(photo.grade.status)
    return place, max(photo.grade.probabilities.values(), default=0)


def draw_pictures(
    photo: Photo, guarded: GuardedPrediction, folds: Sequence[FrozenFold]
) -> dict[str, Pixels]:
    """Draw what the model looked at, keyed by the captions."""
    if not guarded.predictions:
        return {}
    pixels, config, pictures = photo.pixels(SIDE), folds[0].bundle.config, {}
    if frame := guarded.predictions[0].frame:
        pictures["The square that was searched"] = _draw_window(pixels, frame.window, photo)
    elif config.mask:
        pictures["What the skin mask keeps"] = masked(
            pixels, compute_mask(photo, config.mask), GREY
        )
    else:
        skin = masked(pixels, detect_skin(photo).astype(np.uint8) * np.uint8(255), GREY)
        pictures["Skin found by the quality check; the model uses no mask"] = skin
    if config.method.inputs().global_head and (heat := activation_map(photo, folds)) is not None:
        heat = heat / (heat.max() + 1e-12)
        pictures["Class activation of the global branch"] = _draw_map(pixels, heat)
    if (density := guarded.density) is not None:
        is_count = guarded.predictions[0].learnt != "grades"
        caption = "Lesion density" if is_count else "Evidence for the grade"
        pictures[caption] = _draw_map(pixels, density / max(density.max(), 0.2))
    return pictures


def _draw_window(pixels: Pixels, window: Window, photo: Photo) -> Pixels:
    """Dim the photo outside the window."""
    corners = np.rint(
        np.multiply(window.within(photo.width, photo.height), len(pixels) / photo.height)
    )
    left, top, right, bottom = corners.astype(int)
    shown = pixels // 3
    shown[top:bottom, left:right] = pixels[top:bottom, left:right]
    return shown


def _draw_map(pixels: Pixels, heat: NDArray[np.floating]) -> Pixels:
    """Lay a map over the photo in grey, so that the colours are the map's alone."""
    height, width, _ = pixels.shape
    levels = resized(np.rint(255 * heat).astype(np.uint8), width, height)
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1]
    return np.asarray(0.55 * colours + 0.45 * pixels.mean(axis=2, keepdims=True), np.uint8)
