"""Where the data are from, what they hold, the audit and registration, in numbers alone."""

from collections.abc import Iterator

from acnegrade.audit.findings import findings
from acnegrade.pages.blocks import Block, Cautions, Heading, Table
from acnegrade.report.origin import origin
from acnegrade.report.results import CohortResults
from acnegrade.report.sections.characteristics import characteristics
from acnegrade.report.sections.flow import flow
from acnegrade.report.sections.private import PAGE, private_lists


def data(results: CohortResults) -> Iterator[Block]:
    if not results.models:
        found = findings(results.intake, results.audit, results.registration)
        yield Cautions("Findings", list(found))
    yield origin(results.name, results.cohort.layout, results.cohort.source, results.intake)
    yield flow(results)
    if results.models:
        yield from characteristics(results.statistics)
    yield from _sizes(results)
    yield Heading("Duplicates and leaks")
    yield from _audit(results)
    if fits := results.registration["fits"]:
        placed = sum(fit["accepted"] for fit in fits)
        yield Heading("Registration")
        yield (
            f"{placed} of the raters' {len(fits)} crops were placed on their "
            "photos. The common cohort, of the subjects whose every view was placed for every "
            f"rater, has {len(results.registration['common'])} photos."
        )
    yield Heading("Lists of photos")
    yield f"They name photos and subjects, so they are not here, but in {PAGE}."
    rows = ({"List": table.caption, "Entries": len(table.rows)} for table in private_lists(results))
    yield Table.from_rows("lists", "What is listed there.", rows)


def _sizes(results: CohortResults) -> Iterator[Block]:
    intake, audit = results.intake, results.audit
    splits = ("fold", "train", "validation", "test")
    sizes = ({split.title(): fold[split] for split in splits} for fold in audit["folds"])
    yield Table.from_rows("folds", "Photos in each split.", sizes)
    for name, rater in intake["raters"].items():
        yield f"{rater['photos']} photos have boxes by {name}, with {rater['lesions']:,} lesions."


def _audit(results: CohortResults) -> Iterator[Block]:
    audit = results.audit
    yield (
        "Identical files go by SHA-256. Altered copies and other shots of one face are proposed "
        "by an embedding and confirmed by geometry, which misses many of a face's other views."
        if audit["near_duplicates"]
        else "By SHA-256 only, which misses a copy that was resized or saved again."
    ) + " None were found." * (not audit["duplicates"] and not audit["other_cohorts"])
    if shortcut := audit["shortcut"]:
        yield (
            f"File size, image size and camera alone give {shortcut['accuracy']:.1%} of the "
            f"grades; the commonest grade gives {shortcut['commonest']:.1%}."
        )
