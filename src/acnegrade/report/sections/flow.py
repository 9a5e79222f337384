"""The flow of photos and subjects, from the table to the test, with each exclusion."""

from collections import Counter
from collections.abc import Iterator, Mapping

from acnegrade.cohorts.groups import identify_persons
from acnegrade.pages.blocks import Row, Table, cell
from acnegrade.report.bundle_results import BundleResults
from acnegrade.report.results import CohortResults
from acnegrade.store.tables import Label, read_labels

NO_GRADE = "it has only a count or boxes"


def flow(results: CohortResults) -> Table:
    labels = read_labels(results.path("labels"), ungraded=True)
    persons = identify_persons(results.name, labels, results.path("duplicates"))
    steps = list(_intake(results, labels))
    steps.append(["Used", len(labels), len(set(persons.values()))])
    if results.models:
        steps += _testing(results, _untested(results, labels), persons)
    caption = (
        "The flow of photos and subjects. A subject is left out with their last photo. Photos of "
        "one face with no subject id are one subject."
    )
    return Table("flow", caption, ["Step", "Photos", "Subjects"], steps)


def _intake(results: CohortResults, labels: Mapping[str, Label]) -> Iterator[Row]:
    """Before the audit, only a table that names every subject can count them."""
    intake, absent = results.intake, len(results.intake["absent"])
    listed = lost = faulty = None
    if intake.get("subjects") and all(label["subject"] for label in labels.values()):
        listed, found = intake["subjects"]["listed"], intake["subjects"]["found"]
        lost, faulty = listed - found, found - len({row["subject"] for row in labels.values()})
    unread = "" if isinstance(results, BundleResults) else "unreadable, or "  # grading finds those
    steps = [
        ("Listed", intake["listed"], listed),
        ("Left out: absent", absent, lost),
        (f"Left out: {unread}with no grade", intake["listed"] - absent - len(labels), faulty),
    ]
    yield from ([step, photos, cell(None) if n is None else n] for step, photos, n in steps)


def _untested(results: CohortResults, labels: Mapping[str, Label]) -> dict[str, str]:
    """The used photos that are not scored, each with the reason."""
    if isinstance(results, BundleResults):
        ungraded = {photo: NO_GRADE for photo, label in labels.items() if label["grade"] is None}
        return {**ungraded, **results.untested}
    splits, common = results.frame("splits"), set(results.registration["common"])
    leaked = set(results.audit["leaked"])
    tested = set(splits.filter(split="test")["photo"]) - leaked
    searched = "" if results.audit["near_duplicates"] else " (altered copies were not looked for)"

    def reason(photo: str) -> str:
        if labels[photo]["grade"] is None:
            return NO_GRADE
        if results.cohort.common_only and photo not in common:
            return "a crop of its subject was not registered"
        return f"it is leaked{searched}" if photo in leaked else "it is in no test split"

    return {photo: reason(photo) for photo in labels if photo not in tested}


def _testing(
    results: CohortResults, untested: Mapping[str, str], persons: Mapping[str, str]
) -> Iterator[Row]:
    left = Counter(persons.values())
    for reason in dict.fromkeys(untested.values()):
        theirs = Counter(persons[photo] for photo, why in untested.items() if why == reason)
        yield [f"Not tested: {reason}", theirs.total(), len(left) - len(left - theirs)]
        left -= theirs
    test = results.statistics["test"] or {"photos": 0, "subjects": 0}
    yield ["Tested", test["photos"], test["subjects"]]
