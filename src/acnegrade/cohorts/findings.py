"""What the intake and the audit found, in words. Unlike the audit, it needs no photo reader."""

from collections.abc import Iterator, Mapping

from acnegrade.blocks import Finding, Severity
from acnegrade.cohorts.annotations.classes import ClassLeak
from acnegrade.store.records import Record
from acnegrade.store.tables import Label

SMALL_VALIDATION = 30
SHORTCUT_P = 0.01
GROUPS = {"exact": "identical photos", "near": "altered copies", "same_face": "shots of one face"}


def audit_findings(
    intake: Record, audit: Record, registration: Record, labels: Mapping[str, Label]
) -> Iterator[Finding]:
    """Yield a cohort's findings, for the terminal and the report alike."""
    if ids := {name for names in subjects_of_one_face(audit, labels) for name in names}:
        text = (
            f"Different patient ids share a face: {len(ids)} ids in all. A patient may have two "
            "ids, or a photo the wrong one. The report's private lists name them."
        )
        yield Finding(Severity.ALERT, text)
    if absent := len(intake["absent"]):
        text = f"Listed photos that are absent, and left out: {absent} of {intake['listed']}."
        yield Finding(Severity.NOTE, text)
    drafted = len(intake["model_labelled"])
    unregistered = sum(not fit["accepted"] for fit in registration["fits"])
    counts = {
        "Faulty photos, and faulty or unfinished boxes, that were left out": len(
            intake["left_out"]
        ),
        "Photos with an unchecked draft, whose boxes are model-labelled and not used": drafted,
        "Crops that could not be registered, and whose boxes are not used": unregistered,
        "Photos on which the raters' grades differ": intake["disagreements"],
        "Photos whose count means another grade": len(audit["contradictions"]),
    }
    for kind, name in GROUPS.items():
        groups = [group for group in audit["duplicates"] if group["kind"] == kind]
        crossing = sum(bool(group["crossings"]) for group in groups)
        counts[f"Groups of {name} that lie in more than one split"] = crossing
        counts[f"Groups of {name} whose labels differ"] = sum(group["conflict"] for group in groups)
    counts |= {
        "Pairs of duplicates with another cohort": len(audit["other_cohorts"]),
        "Subjects with photos in more than one split": len(audit["subjects"]),
        "Test photos whose subject or duplicate was trained on": len(audit["leaked"]),
    }
    yield from (Finding(Severity.NOTE, f"{what}: {n}.") for what, n in counts.items() if n)
    yield from (Finding(Severity.BIAS, text) for text in _biases(intake, audit))


def subjects_of_one_face(audit: Record, labels: Mapping[str, Label]) -> list[tuple[str, ...]]:
    """List the sets of subjects whose photos the audit takes for the same face."""
    groups = (
        {name for photo in group["photos"] if (name := labels[photo]["subject"])}
        for group in audit["duplicates"]
    )
    return sorted({tuple(sorted(names)) for names in groups if len(names) > 1})


def _biases(intake: Record, audit: Record) -> Iterator[str]:
    yield from (ClassLeak(**fields).finding for fields in intake["giveaways"])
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
