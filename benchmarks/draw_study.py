"""Draw a synthetic treatment study with a planted effect: python draw_study.py FOLDER [SUBJECTS]

The faces are the demo's. By week 12 the vehicle takes away a tenth of the lesions, and the gel
seven tenths. `count` is the number that was drawn, and `grade` is Hayashi's for the worse side.
A subject's skin, moles and some lesions stay from visit to visit, while the pose changes.
"""

import sys
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from ratios import CONFIG

from acnegrade.cohorts.demo import VIEWS, _write_labels, write_photo
from acnegrade.cohorts.demo_faces import (
    SKIN_TONES,
    Appearance,
    _grain,
    draw_appearance,
    draw_face,
    draw_spots,
)

WEEKS = {"Baseline": 0, "Week 6": 6, "Week 12": 12}
CLEARED = {"vehicle": 0.1, "gel": 0.7}
SCALE, DRAWING = CONFIG.scales["hayashi"], CONFIG.cohorts["demo"].drawing


def draw_view(
    look: Appearance, turn: float, counts: list[int], rng: np.random.Generator
) -> Iterator[Image.Image]:
    """Yield a photo for each count. At most two thirds of the lesions stay until the next."""
    face, open_skin = draw_face(look, turn * rng.uniform(0.6, 1), DRAWING.size, rng)
    face += _grain(*open_skin.shape, rng)
    draw_spots(face, open_skin, 0, int(rng.integers(4)), rng)
    lesions, size = [], open_skin.shape[::-1]
    for count in counts:
        lesions = lesions[: 2 * min(count, len(lesions)) // 3]
        lesions += rng.integers(2**32, size=count - len(lesions)).tolist()
        image = face.copy()
        for seed in lesions:
            draw_spots(image, open_skin, 1, 0, np.random.default_rng(seed))
        pose = cv2.getRotationMatrix2D(
            np.divide(size, 2), rng.normal(0, 4), rng.uniform(0.95, 1.03)
        )
        image = cv2.warpAffine(image, pose, size, None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        image = image * rng.uniform(0.94, 1.04) + rng.normal(0, 1, image.shape)
        yield Image.fromarray(image.clip(0, 255).astype(np.uint8))


def draw_subject(number: int, folder: Path) -> list[dict[str, object]]:
    rng = np.random.default_rng([12, number])
    subject, arm = f"p{number:02d}", list(CLEARED)[number % 2]
    look, severity = draw_appearance(number // 2 % len(SKIN_TONES), rng), rng.uniform(15, 55)
    left = (1 - CLEARED[arm]) ** (np.array([*WEEKS.values()]) / 12)
    expected = severity * left * rng.lognormal(0, 0.15, len(WEEKS))
    by_view = rng.poisson(expected, (len(VIEWS), len(WEEKS))).clip(max=70)
    photos = [
        draw_view(look, *view, rng) for view in zip(VIEWS.values(), by_view.tolist(), strict=True)
    ]
    rows = []
    for (visit, week), counts, *views in zip(
        WEEKS.items(), by_view.T.tolist(), *photos, strict=True
    ):
        day = date(2026, 1, 5) + timedelta(number + 7 * week)
        for view, photo, count in zip(VIEWS, views, counts, strict=True):
            if (number, week) == (2, 12) or (number, week, view) == (3, 6, "right"):
                continue  # one subject drops out, and one visit lacks a view
            image = f"{subject}_week{week}_{view}.jpg"
            write_photo(folder / "photos" / image, photo)
            about = {"image": image, "subject": subject, "arm": arm, "visit": visit, "date": day}
            grade = SCALE.grades[SCALE.grade_of(max(counts))]
            rows.append({**about, "view": view, "grade": grade, "count": count})
    return rows


if __name__ == "__main__":
    out, subjects = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 30
    _write_labels(out, [row for number in range(subjects) for row in draw_subject(number, out)])
