"""The demo's external cohort: three views a subject, and three raters who drew on crops."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from acnegrade.cohorts.demo.face import SKIN_TONES
from acnegrade.cohorts.demo.files import write_labels, write_photo, write_voc
from acnegrade.cohorts.demo.scene import a_look, draw_scene
from acnegrade.cohorts.demo.spots import Lesion
from acnegrade.config.schema import Drawing

VIEWS = {"left": -0.9, "front": 0.0, "right": 0.9}
COUNTS = [(1, 6), (5, 14), (12, 28), (25, 45)]  # a view's, by grade: these scales overlap
MIRRORED = ("c", "x001_front.jpg")  # the crop that registration must refuse


@dataclass(frozen=True)
class Habits:
    sees: float  # the share of lesions that get a box
    ignores: str  # a type that never does
    lean: int  # how the grade errs, when it does


RATERS = {"a": Habits(0.95, "", 0), "b": Habits(0.9, "comedone", -1), "c": Habits(0.7, "", 1)}


def draw_external(drawing: Drawing, folder: Path) -> None:
    rows = []
    for number in range(drawing.subjects):
        rng = np.random.default_rng([drawing.seed, number])
        subject, grade, tone = f"x{number:03d}", number % len(COUNTS), 7 * number % len(SKIN_TONES)
        look = a_look(tone, rng)
        grades = {
            f"grade_{name}": 1 + np.clip(grade + habits.lean * (rng.random() < 0.5), 0, 3)
            for name, habits in RATERS.items()
        }
        for view, turn in VIEWS.items():
            image = f"{subject}_{view}.jpg"
            photo, lesions = draw_scene(look, turn, int(rng.integers(*COUNTS[grade])), drawing, rng)
            write_photo(folder / "photos" / image, photo)
            for name, habits in RATERS.items():
                seen = [spot for spot in lesions if rng.random() < habits.sees]
                crop, boxes = _cropped(
                    photo, [s for s in seen if s.lesion_type != habits.ignores], rng
                )
                if (name, image) == MIRRORED:
                    crop, boxes = ImageOps.mirror(crop), [box.mirrored(crop.width) for box in boxes]
                write_photo(folder / "crops" / name / image, crop)
                write_voc(folder / "boxes" / name, image, crop.size, boxes)
            rows.append({"image": image, "subject": subject, "view": view, **grades})
    write_labels(folder, rows)


def _cropped(
    photo: Image.Image, lesions: list[Lesion], rng: np.random.Generator
) -> tuple[Image.Image, list[Lesion]]:
    """A window around the lesions and the middle of the photo, at a scale of its own."""
    size = np.array(photo.size)
    points = np.array(
        [0.35 * size, 0.8 * size, *(s.corners[i : i + 2] for s in lesions for i in (0, 2))]
    )
    near = (points.min(axis=0) - rng.uniform(0.02, 0.08, 2) * size).clip(min=0).astype(int)
    far = np.minimum(points.max(axis=0) + rng.uniform(0.02, 0.08, 2) * size, size).astype(int)
    zoom = rng.uniform(0.9, 1.2)
    crop = ImageOps.scale(photo.crop((*near, *far)), zoom)
    return crop, [lesion.moved(-near[0], -near[1], zoom) for lesion in lesions]
