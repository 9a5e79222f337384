"""The time that `acnegrade endpoints` takes and, given the visits.csv of a study from
draw_study.py, how often it finds an effect where there is none: python endpoints.py [VISITS]"""

import csv
import resource
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from ratios import acnegrade, seconds

from acnegrade.longitudinal.endpoints import compute_endpoints
from acnegrade.longitudinal.visit_sheet import EndpointRequest
from acnegrade.text import write_csv

RNG = np.random.default_rng(0)
VISITS = {"Baseline": 0, "Week 2": 14, "Week 4": 28, "Week 8": 56, "Week 12": 84, "Week 16": 112}
COUNTS = ["count", "count_inflammatory", "count_non_inflammatory", "clinician_count"]


def speed(at: Path, subjects: int = 1000) -> None:
    """With two types of lesion, the clinicians' figures, and a tenth of the visits deferred."""
    rows = [
        [
            *(subject, ["vehicle", "gel"][subject % 2], visit),
            date(2026, 1, 1) + timedelta(subject + day),
            "deferred" if RNG.random() < 0.1 else "graded",
            *RNG.integers(5, size=2),
            *RNG.poisson(40 - day / 5, len(COUNTS)),
        ]
        for subject in range(subjects)
        for visit, day in VISITS.items()
    ]
    header = ["subject", "arm", "visit", "date", "status", "grade", "clinician_grade", *COUNTS]
    write_csv(at / "large.csv", header, rows)
    taken = seconds(lambda: acnegrade("endpoints", "large.csv", "--scale", "iga", folder=at))
    busy = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"{subjects} subjects with {len(VISITS)} visits: {taken:.1f} s, {busy:.1f} s of CPU time")


def null_draws(at: Path, visits: Path, draws: int = 1000) -> None:
    """Each draw deals the arms out again at random, so that they differ only by chance."""
    with visits.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    arms = {row["subject"]: row["arm"] for row in rows}
    names = ["subject", "visit", "status", "flags", "count"]
    write_csv(at / "blind.csv", names, ([row[name] for name in names] for row in rows))
    quiet = 0
    for _ in range(draws):
        dealt = zip(arms, RNG.permutation(list(arms.values())), strict=True)
        write_csv(at / "arms.csv", ["subject", "arm"], dealt)
        result = compute_endpoints(EndpointRequest(at / "blind.csv", arms=at / "arms.csv"))
        quiet += result["change"][-1]["p"] >= 0.05
    print(f"No effect on the count at the last visit in {quiet} of {draws} null draws")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        null_draws(Path(folder), Path(sys.argv[1])) if sys.argv[1:] else speed(Path(folder))
