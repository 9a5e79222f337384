"""What limits a test of bundles that were made elsewhere."""

from collections.abc import Iterator

from acnegrade.report.bundle_results import BundleResults
from acnegrade.report.limits import Limit, Rank, severe_grades
from acnegrade.store.records import Record

OFTEN = 0.1  # of the photos


def bundle_limits(results: BundleResults) -> Iterator[Limit]:
    for name, outcomes in results.outcomes.items():
        yield from _of_training(name, outcomes)
        if (share := outcomes["refused"]["value"]) >= OFTEN:
            text = (
                f"{name} gives no grade to {share:.0%} of the photos, which the scores leave out."
            )
            yield Limit(Rank.FLATTERED, text, 1 + share)
        if missed := outcomes["severe_without_grade"]:
            text = (
                f"{name} gives no grade to {missed} of the photos that are "
                f"{severe_grades(results.grades)}. The sensitivity leaves them out."
            )
            yield Limit(Rank.FLATTERED, text, 1)
        if (share := outcomes["deferred"]["value"]) >= OFTEN:
            text = f"{name} defers {share:.0%} of the photos, which a clinician must then grade."
            yield Limit(Rank.WEAK, text, share)


def _of_training(name: str, outcomes: Record) -> Iterator[Limit]:
    if outcomes["synthetic"]:
        text = f"{name} learnt from SYNTHETIC photos, and is not meant for real patients."
        yield Limit(Rank.VOID, text, 1)
    for grade in outcomes["untaught"]:
        text = f"No training photo of {name} was {grade}. It may miss such a face, with no flag."
        yield Limit(Rank.HARM, text, 1)
    if not outcomes["knows_its_photos"]:
        text = (
            f"{name} keeps no record of its training photos, so acnegrade cannot tell whether any "
            "of these were among them. Ask whoever made it."
        )
        yield Limit(Rank.FLATTERED, text, 1)
    elif not outcomes["knows_copies"]:
        text = (
            f"{name} is from an earlier release, and knows its training photos only as unchanged "
            "files. A copy that was resized or saved again is scored as a new photo."
        )
        yield Limit(Rank.FLATTERED, text, 0.5)
    if outcomes["foreign_detector"]:
        text = f"The detector of {name} was trained elsewhere, on photos that are not known."
        yield Limit(Rank.FLATTERED, text)
    if adapted := len(outcomes["adapted_to"]):
        text = (
            f"The shift monitor of {name} was adapted to {adapted} of these photos, so it will "
            "defer more often on new ones."
        )
        yield Limit(Rank.FLATTERED, text)
