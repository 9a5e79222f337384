"""A cohort's labels as they were understood, as rows for a CSV file."""

from collections.abc import Mapping

from acnegrade.cohorts.listing import Listing
from acnegrade.config.count_types import count_column
from acnegrade.scale import Scale

Table = tuple[list[str], list[list[object]]]


def labels_table(listings: Mapping[str, Listing], scale: Scale) -> Table:
    """Tabulate the labels, without the columns that are empty."""
    rows = [
        {
            "image": photo,
            "grade": None if row.grade is None else scale.grades[row.grade],
            "count": row.count,
            **{count_column(name): count for name, count in row.typed_counts.items()},
            "subject": row.subject,
            "visit": row.visit,
            "view": row.view,
            "split": row.splits.get(0),
            **{f"grade by {rater}": scale.grades[g] for rater, g in row.rater_grades.items()},
            **row.columns,
        }
        for photo, row in listings.items()
    ]
    names = dict.fromkeys(name for row in rows for name in row)
    header = [name for name in names if any(row.get(name) not in (None, "") for row in rows)]
    return header, [[row.get(name) for name in header] for row in rows]


def disagreements_table(listings: Mapping[str, Listing], scale: Scale) -> Table:
    """The photos on which any rater differs from another, or from the reference."""
    raters = sorted({rater for row in listings.values() for rater in row.rater_grades})
    rows: list[list[object]] = []
    for photo, row in listings.items():
        grades = [row.grade, *(row.rater_grades.get(rater) for rater in raters)]
        if len(given := {grade for grade in grades if grade is not None}) > 1:
            names = [None if grade is None else scale.grades[grade] for grade in grades]
            rows.append([photo, *names, max(given) - min(given)])
    return ["image", "reference", *raters, "spread"], rows
