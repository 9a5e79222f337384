"""A study's model on its test photos, as other cameras would have taken them.

python benchmarks/cameras.py RESULTS COHORT MODEL BACKGROUNDS [PHOTOS_PER_FOLD [CHANGE...]]
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from acnegrade import Grader
from acnegrade.cohorts.photos import read_photos
from acnegrade.features.augmentation import STRESSES, darkened
from acnegrade.files import seed_from
from acnegrade.inference.routing import main_cause
from acnegrade.store.tables import read_labels, read_splits

LEVELS = {
    "jpeg": 20,
    "blur": 0.004,
    "cast": 0.25,
    "dim": 0.35,
    "shake": 0.01,
    "shadow": 0.4,
    "tilt": 25,
}
CROPS = {
    "zoomed": (0.3, 0.35, 0.7, 0.75),
    "no-chin": (0, 0, 1, 0.6),
    "no-forehead": (0, 0.4, 1, 1),
}


def retaken(
    photo: Image.Image, backgrounds: list[Image.Image], rng: np.random.Generator
) -> Iterator[tuple[str, Image.Image]]:
    def framed(across: float, down: float) -> Image.Image:
        """Off centre, with all its pixels."""
        size = round(across * photo.width), round(down * photo.height)
        frame = ImageOps.fit(backgrounds[rng.integers(len(backgrounds))], size)
        frame.paste(photo, tuple(rng.integers(np.subtract(size, photo.size) + 1).tolist()))
        return frame

    yield "clean", photo
    yield "wider", framed(*[1 / rng.uniform(0.4, 0.6)] * 2)
    yield "3:4", framed(1, 4 / 3)
    yield "4:3", framed(4 / 3, 1)
    for name, level in LEVELS.items():
        yield name, STRESSES[name](photo, level)
    yield "dark", Image.fromarray(darkened(np.asarray(photo), rng))
    yield "upside-down", photo.rotate(180)
    for name, shares in CROPS.items():
        corners = np.multiply(shares, photo.size * 2)
        yield name, ImageOps.contain(photo.crop(tuple(corners.tolist())), photo.size)


def main(
    results: Path, cohort: str, model: str, backgrounds: Path, most: int, wanted: list[str]
) -> None:
    tables = results / "cohorts" / cohort
    labels = read_labels(tables / "labels.parquet")
    photos = sorted(read_photos(tables / "photos.parquet"), key=lambda photo: photo.sha256)
    behind = [Image.open(file).convert("RGB") for file in sorted(backgrounds.iterdir())]
    outcomes, causes = defaultdict(list), defaultdict(Counter)
    for bundle in sorted((results / "fold_bundles" / model).iterdir()):
        grader, sides = (
            Grader.load(bundle),
            read_splits(tables / "splits.parquet", int(bundle.name)),
        )
        for photo in [its for its in photos if sides.get(its.photo) == "test"][:most]:
            rng = np.random.default_rng(seed_from(photo.sha256))
            copies = retaken(photo.image(), behind, rng)
            changed = {name: copy for name, copy in copies if name in wanted or not wanted}
            for name, found in zip(changed, grader.grade(changed.values()), strict=True):
                right = (
                    list(found.probabilities)[labels[photo.photo]["grade"]] if found.grade else ""
                )
                deferred, refused = found.status == "deferred", found.grade is None
                outcomes[name].append((found.grade == right, deferred, refused, found.count or 0))
                causes[name].update([main_cause(found)] * (found.status != "graded"))
    for name, its in outcomes.items():
        right, deferred, refused, count = np.mean(its, axis=0)
        print(f"{name}: {right:.1%} of {len(its)}, {deferred:.1%} deferred, {refused:.1%} refused")
        print(f"  mean count {count:.1f}, causes {dict(causes[name])}")


if __name__ == "__main__":
    _, results, cohort, model, backgrounds, *rest = sys.argv
    most = int(rest[0]) if rest else sys.maxsize
    main(Path(results), cohort, model, Path(backgrounds), most, rest[1:])
