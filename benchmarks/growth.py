"""Ten photos join 1,274: the feature stages' time, against their time with an empty cache.

    python benchmarks/growth.py FOLDER [--photos JPEGS] [--precision bf16]

FOLDER must be new. The photos are drawn unless given; their grades and boxes are made up.
"""

import argparse
import shutil
from pathlib import Path

import yaml
from ratios import acnegrade, draw_photos, job_records, show

from acnegrade.text import write_csv

FIRST, ADDED, LESIONS = 1274, 10, 10
FEATURES = (
    "masks/afss.zarr",
    "faces/face/afss.zarr",
    "lesions/lens_grf_oracle/all.zarr",
    "tokens/dense.zarr",
)
STAGES = {"LENS-GRF": ("scan", "masks", "faces", "lesions"), "best": ("scan", "tokens")}


def extract(folder: Path) -> dict[str, float]:
    """Each stage's seconds, with its jobs' start-up."""
    names = sorted(path.name for path in (folder / "photos").iterdir())
    write_csv(folder / "grades.csv", ["image", "grade"], [[name, "Mild"] for name in names])
    boxes = [[name, 40 * n, 40 * n, 20, 20] for name in names for n in range(LESIONS)]
    write_csv(folder / "boxes.csv", ["image", "x", "y", "width", "height"], boxes)
    acnegrade("run", *(f"results/c/features/c/{name}" for name in FEATURES), folder=folder)
    records = job_records(folder / "results/c")
    return {stage: sum(job.seconds for job in jobs) for stage, jobs in records.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--precision", default="fp32")
    given = parser.parse_args()
    given.folder.mkdir(parents=True)
    photos = given.folder / "photos"
    if given.photos:
        shutil.copytree(given.photos, photos)
    else:
        draw_photos(photos, FIRST, (640, 640))
    config = {
        "run": ["best", "lens_grf_oracle"],
        "cohorts": {"c": {"folder": "photos", "table": "grades.csv", "boxes": "boxes.csv"}},
        "defaults": {"encoder": {"precision": given.precision}},
    }
    (given.folder / "study.yaml").write_text(yaml.safe_dump(config))
    cold = extract(given.folder)
    draw_photos(photos, ADDED, (640, 640), first=FIRST)
    grown = extract(given.folder)
    for model, stages in STAGES.items():
        show(f"{model}'s features", *(sum(run[s] for s in stages) for run in (grown, cold)))


if __name__ == "__main__":
    main()
