"""What `acnegrade evaluate` adds to the grading of 1,000 photos.

Both commands find every grade in the cache, so the model's own time drops out of the difference.
To spare it altogether, only a few faces are graded, and their copies get their results.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ratios import acnegrade, seconds

from acnegrade.cohorts.demo_faces import draw_appearance, draw_scene
from acnegrade.files import file_sha256
from acnegrade.inference.grader import Grader, to_record
from acnegrade.schema import Drawing
from acnegrade.settings import shipped_settings
from acnegrade.store.cache import CacheBucket, RecordSegments
from acnegrade.text import write_csv

BUNDLE = Path(__file__).parents[1] / "tests/released/v2/exports/ordinal"
FACES = 20


def draw_site(at: Path, photos: int, size: int) -> None:
    """Copies of a few faces, each saved in its own way, with made-up grades and columns."""
    rng = np.random.default_rng(0)
    drawing = Drawing(**shipped_settings()["defaults"]["cohort"]["drawing"] | {"size": size})
    faces = [
        draw_scene(draw_appearance(n % 10, rng), 0.7, 3 * n, drawing, rng)[0] for n in range(FACES)
    ]
    (at / "photos").mkdir()
    rows = []
    for n in range(photos):
        faces[n % FACES].save(at / f"photos/{n}.jpg", comment=str(n))
        made_up = [rng.integers(4), rng.integers(60), rng.integers(14, 45), "FM"[n // 4 % 2]]
        rows.append([f"photos/{n}.jpg", f"s{n // 4}", f"week {n % 4}", *made_up])
    write_csv(at / "table.csv", ["image", "subject", "visit", "grade", "count", "age", "sex"], rows)


def fill_cache(at: Path, bundle: Path, photos: int) -> None:
    grader, files = Grader.load(bundle), [at / f"photos/{n}.jpg" for n in range(photos)]
    found = [
        to_record(guarded.predictions, [] if guarded.predictions else guarded.flags)
        for guarded in grader.predict(files[:FACES])
    ]
    shelf = CacheBucket(
        at / "cache", "grades", grader.bundle.identity(grader.bundle.folds()), RecordSegments()
    )
    shelf.fill({file_sha256(file): found[n % FACES] for n, file in enumerate(files)}, iter)


def timed(work: Callable[[], None]) -> tuple[float, float]:
    """The command's processor time, which other work on the machine hardly changes, and in all."""
    start, wall, end = os.times(), seconds(work), os.times()
    return sum(end[2:4]) - sum(start[2:4]), wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundle", type=Path, default=BUNDLE)
    parser.add_argument("--photos", type=int, default=1000)
    parser.add_argument("--size", type=int, default=640, help="the photos' long side")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        at, bundle, shared = Path(scratch), given.bundle.absolute(), ("--cache", "cache")
        draw_site(at, given.photos, given.size)
        fill_cache(at, bundle, given.photos)

        def grade() -> None:
            acnegrade("grade", bundle, "photos", "--out", "graded", *shared, folder=at)

        def evaluate() -> None:
            acnegrade("evaluate", bundle, "table.csv", "--out", "evaluated", *shared, folder=at)

        graded, evaluated = timed(grade), timed(evaluate)
        for clock, first, second in zip(("processor", "wall"), graded, evaluated, strict=True):
            print(
                f"From the cache, in {clock} time: grade {first:.1f} s, evaluate {second:.1f} s. "
                f"It adds {second - first:.1f} s to {given.photos:,} photos."
            )


if __name__ == "__main__":
    main()
