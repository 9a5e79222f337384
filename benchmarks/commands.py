"""What should never make anyone wait: statistics, --help, and a run with nothing to do."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from ratios import acnegrade, draw_photos, seconds, show
from sklearn import metrics

from acnegrade.evaluation.intervals import Resampling
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.scoring import score_answers

RNG = np.random.default_rng(0)
ROWS, RESAMPLES = 300, 5000


def intervals(timed: int = 100) -> None:
    truth, chances = RNG.integers(4, size=ROWS), RNG.dirichlet(np.ones(4), ROWS)
    answers, subjects = {"m": Answers(truth, chances, np.ones(ROWS))}, list(map(str, range(ROWS)))

    def loop() -> None:
        for rows in RNG.integers(ROWS, size=(timed, ROWS)):
            given = truth[rows], chances[rows].argmax(axis=1)
            for metric in (
                metrics.accuracy_score,
                metrics.balanced_accuracy_score,
                metrics.mean_absolute_error,
            ):
                metric(*given)
            metrics.f1_score(*given, average="macro")
            metrics.cohen_kappa_score(*given, weights="quadratic")
            metrics.log_loss(truth[rows], chances[rows])

    ours = seconds(
        lambda: score_answers(answers, subjects, Resampling(RESAMPLES, 0))["m"].estimates(), 3
    )
    show(
        "Intervals, against 5,000 resamples in scikit-learn",
        ours,
        seconds(loop) * RESAMPLES / timed,
    )


def nothing_to_do(at: Path, photos: int, start_up: float) -> None:
    """The photos are links to a few, and the run stops at the labels."""
    draw_photos(at / "few", 100, (64, 64))
    (at / "photos").mkdir()
    for number in range(photos):
        os.link(at / f"few/{number % 100:06d}.jpg", at / f"photos/{number}.jpg")
    (at / "table.csv").write_text(
        "image,grade\n" + "".join(f"{n}.jpg,{n % 4}\n" for n in range(photos))
    )
    (at / "study.yaml").write_text("cohorts: {c: {folder: photos, table: table.csv}}")
    target = "results/c/cohorts/c/labels.parquet"
    print(
        f"{photos:,} photos: the first scan and check take "
        f"{seconds(lambda: acnegrade('run', target, folder=at)):.3g} s"
    )
    again = seconds(lambda: acnegrade("run", target, "--forcerun", "scan_photos", folder=at))
    print(f"{photos:,} photos: the same from the cache takes {again:.3g} s")
    assert "Nothing to be done" in acnegrade("run", target, folder=at)
    show(
        f"{photos:,} photos, nothing to do, against Python's start",
        seconds(lambda: acnegrade("run", target, folder=at), 2),
        start_up,
    )


def main() -> None:
    start_up = seconds(lambda: subprocess.run([sys.executable, "-c", ""], check=True), 5)
    intervals()
    show("--help, against Python's start", seconds(lambda: acnegrade("--help"), 5), start_up)
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "grades.csv")
        header = ",".join(["truth", *(f"model{number}" for number in range(10))])
        np.savetxt(table, RNG.integers(4, size=(ROWS, 11)), "%d", ",", header=header, comments="")
        show(
            "compare, against Python's start",
            seconds(lambda: acnegrade("compare", table, "--truth", "truth"), 3),
            start_up,
        )
        for photos in (1500, 100_000):
            nothing_to_do(Path(scratch, str(photos)), photos, start_up)


if __name__ == "__main__":
    main()
