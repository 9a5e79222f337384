"""What the intake and the audit found, in words, for the terminal and the report alike."""

from collections.abc import Iterator

from acnegrade.cohorts.giveaway import Giveaway
from acnegrade.errors import some
from acnegrade.store.records import Record

SMALL_VALIDATION = 30
SHORTCUT_P = 0.01
LEAKED = "Test photos whose subject or duplicate was trained on: {}."
GROUPS = {"exact": "identical photos", "near": "altered copies", "same_face": "shots of one face"}


def findings(intake: Record, audit: Record, registration: Record) -> Iterator[str]:
    counts = {
        "Listed photos that are absent, and left out: {} of {listed}.": len(intake["absent"]),
        "Faulty photos, and faulty or unfinished boxes, that were left out: {}.": len(
            intake["left_out"]
        ),
        "Photos with an unchecked draft, whose boxes are model-labelled and not used: {}.": len(
            intake.get("model_labelled", ())
        ),
        "Crops that could not be registered, and whose boxes are not used: {}.": sum(
            not fit["accepted"] for fit in registration["fits"]
        ),
        "Photos on which the raters' grades differ: {}.": intake["disagreements"],
        "Photos whose count means another grade: {}.": len(audit["contradictions"]),
    }
    for kind, name in GROUPS.items():
        groups = [group for group in audit["duplicates"] if group["kind"] == kind]
        crossing = sum(bool(group["crossings"]) for group in groups)
        conflicts = sum(group["conflict"] for group in groups)
        counts[f"Groups of {name} that lie in more than one split: {{}}."] = crossing
        counts[f"Groups of {name} whose labels differ: {{}}."] = conflicts
    counts |= {
        "Pairs of duplicates with another cohort: {}.": len(audit["other_cohorts"]),
        "Subjects with photos in more than one split: {}.": len(audit["subjects"]),
        LEAKED: len(audit["leaked"]),
    }
    yield from (text.format(n, listed=intake["listed"]) for text, n in counts.items() if n)
    yield from doubts(intake, audit)


def doubts(intake: Record, audit: Record) -> Iterator[str]:
    yield from (Giveaway(**fields).finding for fields in intake.get("giveaways", ()))
    if (shortcut := audit["shortcut"]) and shortcut["p"] < SHORTCUT_P:
        yield (
            f"File size, image size and camera alone give {shortcut['accuracy']:.0%} of grades, "
            f"against {shortcut['commonest']:.0%} for the commonest grade. A model may learn them."
        )
    if audit["without_subject"]:
        yield (
            f"Photos with no subject: {audit['without_subject']}. One person may be in both "
            "training and test, which flatters the scores and narrows the intervals."
        )
    fewest = min((fold["validation"] for fold in audit["folds"]), default=SMALL_VALIDATION)
    if fewest < SMALL_VALIDATION:
        yield f"Validation photos: only {fewest}. What is chosen on them is unreliable."


def summary(intake: Record, audit: Record, registration: Record) -> str:
    sizes = (
        "Fold {fold}: {train} training, {validation} validation and {test} test photos.".format(**f)
        for f in audit["folds"]
    )
    lines = [*intake["notices"], *sizes, *findings(intake, audit, registration)]
    if audit["without_subject"] and (further := intake["further_columns"]):
        lines.append(
            f"If one of the columns {some(further, most=20)} tells who is shown, "
            "say so: columns: {subject: NAME}, or --column subject=NAME."
        )
    return "\n".join(f"  {line}" for line in lines)
