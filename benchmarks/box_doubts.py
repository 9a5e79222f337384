"""How many planted faults the list of boxes to check finds, in a finished study.

python benchmarks/box_doubts.py results/acne04 acne04 density
"""

import sys
from pathlib import Path

import numpy as np

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import read_photos
from acnegrade.evaluation.detection import LISTED, rank_disagreements
from acnegrade.store.arrays import Arrays
from acnegrade.store.tables import read_boxes

DRAWS = 5
FAULTS = {
    "no boxes at all": lambda own, other: Boxes.of(),
    "half of them missing": lambda own, other: own[np.argsort(own.centres[:, 1])[::2]],
    "mirrored": lambda own, other: own.with_corners(
        [1, 0, 1, 0] + own.corners[:, [2, 1, 0, 3]] * [-1, 1, -1, 1]
    ),
    "another photo's": lambda own, other: other,
}


def main(study: Path, cohort: str, detector: str) -> None:
    drawn = read_boxes(study / f"boxes/{cohort}/raters.parquet")
    photos = read_photos(study / f"cohorts/{cohort}/photos.parquet")
    boxes = {p.photo: drawn[p.photo].over(p.width, p.height) for p in photos if p.photo in drawn}
    stores = (study / f"features/{cohort}/density/{detector}").glob("*.zarr")
    maps = np.mean([Arrays(path, "density").many("density", list(boxes)) for path in stores], 0)
    print(f"Of the {LISTED} listed, with {LISTED} of {len(boxes)} photos spoilt:")
    for name, fault in FAULTS.items():
        found = []
        for seed in range(DRAWS):
            pairs = np.random.default_rng(seed).choice(list(boxes), (LISTED, 2), replace=False)
            spoilt = {own: fault(boxes[own], boxes[other]) for own, other in pairs}
            listed = rank_disagreements(boxes | spoilt, maps)[:LISTED]
            found.append(sum(row["photo"] in spoilt for row in listed))
        print(f"  {name}: {np.mean(found):.1f} are spoilt ones")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
