"""All that names a photo, a subject or a path. The report only says how long each list is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from acnegrade.blocks import NOTHING, Block, NamedRow, Section, Table, Verbatim, cell
from acnegrade.cohorts.findings import GROUPS
from acnegrade.report.results import CohortResults
from acnegrade.store.records import Record
from acnegrade.workflow.paths import RESULTS

PRIVATE_FOLDER = RESULTS["private"].path
PRIVATE_PAGE = f"{PRIVATE_FOLDER}/private.html"
INTAKE = {
    "absent": "Listed, but absent",
    "left_out": "Faulty, and left out",
    "unlisted": "In the folder, but not listed",
    "notices": "Notices",
}


def private_sections(cohorts: Mapping[str, CohortResults]) -> Iterator[Section]:
    for name, results in cohorts.items():
        tables = [replace(table, name=f"{name}_{table.name}") for table in private_lists(results)]
        blocks: list[Block] = [*tables] or ["There is nothing to list."]
        yield Section(f"The photos of {name}", blocks, results.marked)
    if study := next(iter(cohorts.values())).study:
        settings = study.config.model_dump_json(indent=2)
        yield Section("Provenance", [Verbatim("All settings", settings)])


def private_lists(results: CohortResults) -> list[Table]:
    """Return the lists of photos that are not empty."""
    tables = [
        *(
            _listed(name, title, ({title: line} for line in results.intake[name]))
            for name, title in INTAKE.items()
        ),
        *_audit_lists(results.audit, results.grades),
        _refused_crops(results.registration["fits"]),
        _boxes_to_check(results.boxes_to_check),
    ]
    if results.outcomes:
        tables += _bundle_lists(results)
    return [table for table in tables if table.rows]


def _audit_lists(audit: Record, grades: Sequence[str]) -> Iterator[Table]:
    for kind, name in GROUPS.items():
        groups = (
            {
                "Photos, with grade and count": _members(group, grades),
                "Labels differ": "yes" if group["conflict"] else "no",
                "Across splits": _crossings(group),
            }
            for group in audit["duplicates"]
            if group["kind"] == kind
        )
        yield _listed(f"duplicates_{kind}", f"Groups of {name}", groups)
    pairs = (
        {
            "First": f"{pair['first_cohort']}/{pair['first']}",
            "Second": f"{pair['second_cohort']}/{pair['second']}",
            "Kind": GROUPS[pair["kind"]],
            "Labels differ": "yes" if pair["conflict"] else "no",
        }
        for pair in audit["other_cohorts"]
    )
    yield _listed("other_cohorts", "Pairs with another cohort", pairs)
    subjects = ({"Subject": row["subject"], "Splits": _crossings(row)} for row in audit["subjects"])
    yield _listed("split_subjects", "Subjects in more than one split", subjects)
    yield _listed("leaked", "Leaked test photos", ({"Photo": photo} for photo in audit["leaked"]))
    odd = (
        {"Photo": row["photo"], "Grade": grades[row["grade"]], "Count": row["count"]}
        | {"Which means": grades[row["implied"]]}
        for row in audit["contradictions"]
    )
    yield _listed("contradictions", "Photos whose count means another grade", odd)


def _refused_crops(fits: Sequence[Record]) -> Table:
    columns = ("rater", "photo", "reason")
    rows = ({name.title(): fit[name] for name in columns} for fit in fits if not fit["accepted"])
    return _listed("refused_crops", "Refused crops", rows)


def _boxes_to_check(doubts: Sequence[Record]) -> Table:
    rows = (
        {
            "Photo": row["photo"],
            "Boxes": row["drawn"],
            "Lesions in the map": cell(row["mapped"]),
            "In the map, with no box": cell(row["unboxed"]),
            "Boxed, and not in the map": cell(row["unmapped"]),
            "Excess over a usual photo": cell(row["excess"]),
        }
        for row in doubts
    )
    title = "Boxes to look at again, which disagree most with a map that did not learn from them"
    return _listed("boxes_to_check", title, rows)


def _bundle_lists(results: CohortResults) -> Iterator[Table]:
    rows = ({"Photo": photo, "Because": why} for photo, why in sorted(results.left_out.items()))
    yield _listed("not_scored", "Photos that are not scored", rows)
    titles = {"trained_on": "Training photos", "adapted_to": "Photos that a bundle was adapted to"}
    for key, title in titles.items():
        known = results.outcomes.items()
        yield _listed(
            key, title, ({"Model": n, "Photo": p} for n, outcome in known for p in outcome[key])
        )


def _members(group: Record, grades: Sequence[str]) -> str:
    members = zip(group["photos"], group["grades"], group["counts"], strict=True)
    return "; ".join(f"{p}: {grades[g]}, {NOTHING if n is None else n}" for p, g, n in members)


def _crossings(found: Record) -> str:
    folds = (f"fold {row['fold']}: {', '.join(row['splits'])}" for row in found["crossings"])
    return "; ".join(folds) or "no"


def _listed(name: str, title: str, rows: Iterable[NamedRow]) -> Table:
    return Table.from_rows(name, title, rows, most_open=8)
