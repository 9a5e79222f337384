"""The stage that stops a study before any encoder runs, if its cohort can teach no model."""

from pathlib import Path

from acnegrade.config.jobs import LearnableJob
from acnegrade.errors import UserError
from acnegrade.store.tables import read_labels

FEWEST_PHOTOS = 8


def check_learnable(job: LearnableJob, labels: Path, out: Path) -> None:
    graded, cohort = read_labels(labels).values(), f"The cohort `{job.cohort}`"
    if len(graded) < FEWEST_PHOTOS:
        raise UserError(
            f"{cohort} is too small to train and test on: it has {len(graded)} graded photos. A "
            f"run needs at least {FEWEST_PHOTOS}, and a useful model needs a hundred or more."
        )
    subjects = len({row["subject"] or row["photo"] for row in graded})
    if job.drawn_folds and subjects < job.drawn_folds:
        raise UserError(
            f"{cohort} has too few independent subjects, {subjects}, for {job.drawn_folds} folds. "
            "Lower its `fold_count`, or give a `split` column."
        )
    taught = (row for row in graded if {given["split"] for given in row["splits"]} != {"test"})
    if len(grades := {row["grade"] for row in taught}) == 1:
        raise UserError(
            f"{cohort} has only one grade to learn from, {job.scale.grades[grades.pop()]}. A "
            "model needs training photos of two grades or more."
        )
    for name in (name for grade, name in enumerate(job.scale.grades) if grade not in grades):
        print(f"Warning: {job.cohort} has no {name} photo to train on, so no model can learn it.")
    out.touch()
