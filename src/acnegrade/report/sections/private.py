"""All that names a photo, a subject or a path. The report leaves it out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from acnegrade.blocks import NOTHING, Section, Table, Verbatim, cell
from acnegrade.cohorts.findings import GROUPS, subjects_of_one_face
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
        for table in _lists(results):
            named = replace(table, name=f"{name}_{table.name}", caption="")
            yield Section(table.caption, [named], results.marked, f"{len(table.rows)} in {name}")
    if study := next(iter(cohorts.values())).study:
        settings = study.config.model_dump_json(indent=2)
        yield Section("Settings", [Verbatim("All settings", settings)], summary="With their paths.")


def _lists(results: CohortResults) -> list[Table]:
    """Return the lists of photos that are not empty."""
    refused = (fit for fit in results.registration["fits"] if not fit["accepted"])
    crops = ({n.title(): fit[n] for n in ("rater", "photo", "reason")} for fit in refused)
    shared = subjects_of_one_face(results.audit, results.labels)
    tables = [
        Table.from_rows(
            "shared_faces", "Ids that share a face", ({"Ids": "; ".join(s)} for s in shared)
        ),
        *(
            Table.from_rows(name, title, ({title: line} for line in results.intake[name]))
            for name, title in INTAKE.items()
        ),
        *_audit_lists(results.audit, results.grades),
        Table.from_rows("refused_crops", "Refused crops", crops),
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
        yield Table.from_rows(f"duplicates_{kind}", f"Groups of {name}", groups)
    pairs = (
        {
            "First": f"{pair['first_cohort']}/{pair['first']}",
            "Second": f"{pair['second_cohort']}/{pair['second']}",
            "Kind": GROUPS[pair["kind"]],
            "Labels differ": "yes" if pair["conflict"] else "no",
        }
        for pair in audit["other_cohorts"]
    )
    yield Table.from_rows("other_cohorts", "Pairs with another cohort", pairs)
    subjects = ({"Subject": row["subject"], "Splits": _crossings(row)} for row in audit["subjects"])
    yield Table.from_rows("split_subjects", "Subjects in more than one split", subjects)
    yield Table.from_rows(
        "leaked", "Leaked test photos", ({"Photo": photo} for photo in audit["leaked"])
    )
    odd = (
        {"Photo": row["photo"], "Grade": grades[row["grade"]], "Count": row["count"]}
        | {"Which means": grades[row["implied"]]}
        for row in audit["contradictions"]
    )
    yield Table.from_rows("contradictions", "Photos whose count means another grade", odd)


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
    return Table.from_rows("boxes_to_check", title, rows)


def _bundle_lists(results: CohortResults) -> Iterator[Table]:
    rows = ({"Photo": photo, "Because": why} for photo, why in sorted(results.left_out.items()))
    yield Table.from_rows("not_scored", "Photos that are not scored", rows)
    titles = {"trained_on": "Training photos", "adapted_to": "Photos that a bundle was adapted to"}
    for key, title in titles.items():
        known = results.outcomes.items()
        yield Table.from_rows(
            key, title, ({"Model": n, "Photo": p} for n, outcome in known for p in outcome[key])
        )


def _members(group: Record, grades: Sequence[str]) -> str:
    members = zip(group["photos"], group["grades"], group["counts"], strict=True)
    return "; ".join(f"{p}: {grades[g]}, {NOTHING if n is None else n}" for p, g, n in members)


def _crossings(found: Record) -> str:
    folds = (f"fold {row['fold']}: {', '.join(row['splits'])}" for row in found["crossings"])
    return "; ".join(folds) or "no"
