"""What the intake and the audit found, in words, for the terminal and the report alike."""

from collections.abc import Iterator

from acnegrade.errors import some
from acnegrade.store.records import Record

SMALL_VALIDATION = 30


def findings(intake: Record, audit: Record) -> Iterator[str]:
    if absent := len(intake["absent"]):
        yield f"Listed photos that are absent, and left out: {absent} of {intake['listed']}."
    if crossing := sum(bool(group["crossings"]) for group in audit["duplicates"]):
        yield f"Groups of identical photos that lie in more than one split: {crossing}."
    if conflicts := sum(group["conflict"] for group in audit["duplicates"]):
        yield f"Groups of identical photos whose labels differ: {conflicts}."
    if audit["subjects"]:
        yield f"Subjects with photos in more than one split: {len(audit['subjects'])}."
    if audit["without_subject"]:
        yield (
            f"Photos with no subject: {audit['without_subject']}. One person may be in both "
            "training and test, which flatters the scores and narrows the intervals."
        )
        if intake["ignored_columns"]:
            yield (
                f"Columns that were ignored: {some(intake['ignored_columns'], most=20)}. "
                "If one tells who is shown, name it subject."
            )
    if (fewest := min(fold["validation"] for fold in intake["folds"])) < SMALL_VALIDATION:
        yield f"Validation photos: only {fewest}. What is chosen on them is unreliable."


def summary(intake: Record, audit: Record) -> str:
    sizes = (
        "Fold {fold}: {train} training, {validation} validation and {test} test photos.".format(**f)
        for f in intake["folds"]
    )
    return "\n".join(f"  {line}" for line in [*sizes, *findings(intake, audit)])
