"""The whole run on cohorts of two sizes, with small photos and a small encoder.

    python benchmarks/scale.py FOLDER [--photos 1500 15000]

Each stage's time and memory come from Snakemake's own records. A stopped run goes on in FOLDER.
"""

import argparse
from functools import partial
from pathlib import Path

import yaml
from ratios import CONFIG, Job, acnegrade, job_records, seconds

RESNET = CONFIG.encoders["patch"].weights
HEAD = {"epochs": 4, "warmup_epochs": 1}
SMALL = {
    "study": "scale",
    "run": ["best", "global", "lens_grf_density"],
    "encoders": {
        "face": {"weights": RESNET, "size": 64},
        "patch": {"size": 16},
        "dense": {"weights": RESNET, "size": 96, "tile": None, "layers": [3]},
        "sketch": {"size": 32},
    },
    "detectors": {"density": {"density": {"encoders": ["dense"], "epochs": 2}}},
    "defaults": {"model": {"seeds": [0], "global_head": HEAD, "fusion": HEAD}},
}


def run(folder: Path, photos: int) -> dict[str, list[Job]]:
    drawing = {"subjects": photos // 2, "duplicates": 0, "size": 128}
    config = {**SMALL, "cohorts": {"demo": {"drawing": drawing, "transfer_to": []}}}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "study.yaml").write_text(yaml.safe_dump(config))
    acnegrade("run", "--cores", 1, folder=folder)
    stages = job_records(folder / "results/scale")
    del stages["demo"]  # drawing the photos is no part of a study
    return stages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, nargs="+", default=[1500, 15000])
    given = parser.parse_args()
    for photos in given.photos:
        stages = run(folder := given.folder / str(photos), photos)
        every = [job for jobs in stages.values() for job in jobs]
        files = sum(path.is_file() for path in (folder / "results/cache").rglob("*"))
        idle = seconds(partial(acnegrade, "run", "--cores", 1, folder=folder), repeats=3)
        print(
            f"{photos:,} photos: {len(every)} jobs take {sum(time for time, _ in every):.0f} s, "
            f"and leave {files} files in the cache. With nothing to do, a run takes {idle:.1f} s."
        )
        for stage, jobs in sorted(stages.items()):
            times, memory = zip(*jobs, strict=True)
            print(f"  {stage:18}{sum(times):7.0f} s{max(memory):7.0f} MB", flush=True)


if __name__ == "__main__":
    main()
