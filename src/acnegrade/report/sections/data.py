"""Where the data are from, what they hold, the audit and registration."""

from collections.abc import Iterator, Sequence

from acnegrade.audit.findings import GROUPS, findings
from acnegrade.pages.blocks import Block, Cautions, Heading, NamedRow, Table
from acnegrade.pages.numbers import NOTHING
from acnegrade.report.origin import origin
from acnegrade.report.results import CohortResults
from acnegrade.report.sections.characteristics import characteristics
from acnegrade.report.sections.flow import flow
from acnegrade.store.records import Record


def data(results: CohortResults) -> Iterator[Block]:
    if not results.models:
        found = findings(results.intake, results.audit, results.registration)
        yield Cautions("Findings", list(found))
    yield origin(results.name, results.cohort.layout, results.cohort.source, results.intake)
    yield flow(results)
    if results.models:
        yield from characteristics(results.statistics)
    yield from _lists(results)
    yield Heading("Duplicates and leaks")
    yield from _audit(results)
    if fits := results.registration["fits"]:
        columns = ("rater", "photo", "reason")
        refused = [
            {name.title(): fit[name] for name in columns} for fit in fits if not fit["accepted"]
        ]
        yield Heading("Registration")
        yield (
            f"{len(fits) - len(refused)} of the raters' {len(fits)} crops were placed on their "
            "photos. The common cohort, of the subjects whose every view was placed for every "
            f"rater, has {len(results.registration['common'])} photos."
        )
        yield _listed("refused_crops", "Refused crops", refused)


def _lists(results: CohortResults) -> Iterator[Block]:
    intake, audit = results.intake, results.audit
    splits = ("fold", "train", "validation", "test")
    sizes = ({split.title(): fold[split] for split in splits} for fold in audit["folds"])
    yield Table.of("folds", "Photos in each split.", sizes)
    for name, its in intake["raters"].items():
        yield f"{its['photos']} photos have boxes by {name}, with {its['lesions']:,} lesions."
    lists = {
        "absent": "Listed, but absent",
        "left_out": "Faulty, and left out",
        "unlisted": "In the folder, but not listed",
        "notices": "Notices",
    }
    for name, title in lists.items():
        yield _listed(name, title, [{title: line} for line in intake[name]])


def _audit(results: CohortResults) -> Iterator[Block]:
    audit, grades = results.audit, results.grades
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
    for kind, name in GROUPS.items():
        groups = [
            {
                "Photos, with grade and count": _members(group, grades),
                "Labels differ": "yes" if group["conflict"] else "no",
                "Across splits": _crossings(group),
            }
            for group in audit["duplicates"]
            if group["kind"] == kind
        ]
        yield _listed(f"duplicates_{kind}", f"Groups of {name}", groups)
    pairs = [
        {
            "First": f"{pair['first_cohort']}/{pair['first']}",
            "Second": f"{pair['second_cohort']}/{pair['second']}",
            "Kind": GROUPS[pair["kind"]],
            "Labels differ": "yes" if pair["conflict"] else "no",
        }
        for pair in audit["other_cohorts"]
    ]
    yield _listed("other_cohorts", "Pairs with another cohort", pairs)
    subjects = [{"Subject": its["subject"], "Splits": _crossings(its)} for its in audit["subjects"]]
    yield _listed("split_subjects", "Subjects in more than one split", subjects)
    odd = [
        {"Photo": its["photo"], "Grade": grades[its["grade"]], "Count": its["count"]}
        | {"Which means": grades[its["implied"]]}
        for its in audit["contradictions"]
    ]
    yield _listed("contradictions", "Photos whose count means another grade", odd)


def _members(group: Record, grades: Sequence[str]) -> str:
    members = zip(group["photos"], group["grades"], group["counts"], strict=True)
    return "; ".join(f"{p}: {grades[g]}, {NOTHING if n is None else n}" for p, g, n in members)


def _crossings(found: Record) -> str:
    folds = (f"fold {its['fold']}: {', '.join(its['splits'])}" for its in found["crossings"])
    return "; ".join(folds) or "no"


def _listed(name: str, title: str, rows: Sequence[NamedRow]) -> Table:
    return Table.of(name, f"{title}: {len(rows)}", rows, most_open=8)
