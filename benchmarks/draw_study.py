"""Draw a synthetic treatment study with a planted effect: python draw_study.py FOLDER [SUBJECTS]

The faces are the demo's. By week 12 the vehicle takes away a tenth of the lesions, and the gel
seven tenths. `count` is the number that was drawn, and `grade` is Hayashi's for the worse side.
"""

import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from ratios import CONFIG

from acnegrade.cohorts.demo import VIEWS, _write_labels, write_photo
from acnegrade.cohorts.demo_faces import SKIN_TONES, draw_appearance, draw_scene

WEEKS = {"Baseline": 0, "Week 6": 6, "Week 12": 12}
CLEARED = {"vehicle": 0.1, "gel": 0.7}
SCALE, DRAWING = CONFIG.scales["hayashi"], CONFIG.cohorts["demo"].drawing


def draw_subject(number: int, folder: Path) -> list[dict[str, object]]:
    rng = np.random.default_rng([12, number])
    subject, arm = f"p{number:02d}", list(CLEARED)[number % 2]
    look, severity = draw_appearance(number // 2 % len(SKIN_TONES), rng), rng.uniform(15, 55)
    rows = []
    for visit, week in WEEKS.items():
        expected = severity * (1 - CLEARED[arm]) ** (week / 12) * rng.lognormal(0, 0.15)
        counts = rng.poisson(expected, len(VIEWS)).clip(max=70).tolist()
        day = date(2026, 1, 5) + timedelta(number + 7 * week)
        for (view, turn), count in zip(VIEWS.items(), counts, strict=True):
            if (number, week) == (2, 12) or (number, week, view) == (3, 6, "right"):
                continue  # one subject drops out, and one visit lacks a view
            image = f"{subject}_week{week}_{view}.jpg"
            photo, _ = draw_scene(look, turn * rng.uniform(0.6, 1), count, DRAWING, rng)
            write_photo(folder / "photos" / image, photo)
            about = {"image": image, "subject": subject, "arm": arm, "visit": visit, "date": day}
            grade = SCALE.grades[SCALE.grade_of(max(counts))]
            rows.append({**about, "view": view, "grade": grade, "count": count})
    return rows


if __name__ == "__main__":
    out, subjects = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 30
    _write_labels(out, [row for number in range(subjects) for row in draw_subject(number, out)])
