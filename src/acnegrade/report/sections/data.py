"""Where the data are from, who is in each split, what was excluded, and what the audit found."""

from collections import Counter
from collections.abc import Iterator

from acnegrade.blocks import Block, Cautions, Cell, Heading, Row, Table, cell
from acnegrade.cohorts.findings import audit_findings
from acnegrade.evaluation.subgroups import FEWEST_IN_LEVEL
from acnegrade.report.results import CohortResults
from acnegrade.report.sections.private import PRIVATE_PAGE
from acnegrade.store.records import Record

TITLES = {"all": "All", "train": "Training", "validation": "Validation", "test": "Test"}


def data_blocks(results: CohortResults) -> Iterator[Block]:
    if not results.models:
        found = audit_findings(results.intake, results.audit, results.registration, results.labels)
        yield Cautions("Findings", [finding.text for finding in found])
    yield results.origin
    yield _flow_table(results)
    if results.models:
        yield characteristics_table(results.statistics)
    if len(folds := results.audit["folds"]) > 1:
        sizes = (
            {n.title(): fold[n] for n in ("fold", "train", "validation", "test")} for fold in folds
        )
        yield Table.from_rows("folds", "Photos in each split.", sizes)
    for name, rater in results.intake["raters"].items():
        yield f"{rater['photos']} photos have boxes by {name}, with {rater['lesions']:,} lesions."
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
    yield f"The lists that name photos and subjects are in {PRIVATE_PAGE}."


def characteristics_table(statistics: Record) -> Table:
    """Tabulate who and what is in each split. The first fold stands for the others."""
    everything, *splits = statistics["characteristics"]
    parts = [everything, *(part for part in splits if part["fold"] == splits[0]["fold"])]
    title = "The photos of each split" if splits else "The tested photos"
    title += " in the first fold" * (len(parts) <= len(splits))
    title += ", with no leaked photo in the test" * bool(statistics["with_leaked"])
    rows: list[Row] = [
        [key.title(), "", *(p[key] for p in parts)] for key in ("photos", "subjects")
    ]
    if parts[0]["counted"]:
        rows.append(["Lesions", "photos with a count", *(part["counted"] for part in parts)])
        rows.append(["Lesions", "median (quartiles)", *map(_quartiles, parts)])
    columns = {name: levels for part in parts for name, levels in part["levels"].items()}
    rows += (
        [column, level, *(_share(part, column, level) for part in parts)]
        for column, levels in columns.items()
        for level in levels
    )
    caption = (
        f"{title}, by number and share. Photos of one face with no subject id are one subject."
    )
    if any(part["levels"].keys() != columns.keys() for part in parts):
        caption += f" A dash hides numbers that would single out under {FEWEST_IN_LEVEL} subjects."
    header = ["Characteristic", "Level", *(TITLES[part["split"]] for part in parts)]
    return Table("characteristics", caption, header, rows)


def _share(part: Record, column: str, level: str) -> Cell:
    if column not in part["levels"]:
        return cell(None)
    photos = part["levels"][column][level]
    return Cell(f"{photos} ({photos / max(part['photos'], 1):.0%})", values=(photos,))


def _quartiles(part: Record) -> Cell:
    if not part["counted"]:
        return cell(None)
    low, median, high = part["count_quartiles"]
    text = f"{median:g} ({low:g} to {high:g})"
    return Cell(text, values=(text,))


def _flow_table(results: CohortResults) -> Table:
    steps = list(_intake_steps(results))
    steps.append(["Used", len(results.labels), len(set(results.persons.values()))])
    if results.models:
        steps += _testing_steps(results)
    caption = (
        "The flow of photos and subjects. A subject is left out with their last photo. Photos of "
        "one face with no subject id are one subject."
    )
    return Table("flow", caption, ["Step", "Photos", "Subjects"], steps)


def _intake_steps(results: CohortResults) -> Iterator[Row]:
    """Count the steps before the audit, with their subjects only if the table names them all."""
    intake, labels, absent = results.intake, results.labels, len(results.intake["absent"])
    listed = lost = faulty = None
    if intake["subjects"] and all(label["subject"] for label in labels.values()):
        listed, found = intake["subjects"]["listed"], intake["subjects"]["found"]
        lost, faulty = listed - found, found - len({row["subject"] for row in labels.values()})
    unread = "" if results.outcomes else "unreadable, or "  # grading finds those
    steps = [
        ("Listed", intake["listed"], listed),
        ("Left out: absent", absent, lost),
        (f"Left out: {unread}with no grade", intake["listed"] - absent - len(labels), faulty),
    ]
    yield from ([step, photos, cell(None) if n is None else n] for step, photos, n in steps)


def _testing_steps(results: CohortResults) -> Iterator[Row]:
    untested, persons = results.untested, results.persons
    left = Counter(persons.values())
    for reason in dict.fromkeys(untested.values()):
        theirs = Counter(persons[photo] for photo, why in untested.items() if why == reason)
        yield [f"Not tested: {reason}", theirs.total(), len(left) - len(left - theirs)]
        left -= theirs
    test = results.statistics["test"] or {"photos": 0, "subjects": 0}
    yield ["Tested", test["photos"], test["subjects"]]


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
