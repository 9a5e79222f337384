"""Where the rows of a table of visits came from: which bundle, which readers, or a hand edit."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from acnegrade.dtypes import Floats
from acnegrade.errors import Place, Remarks, rows_named
from acnegrade.files import digest, file_sha256
from acnegrade.longitudinal.measures import CLINICIAN
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.records import Record, read_record
from acnegrade.store.sheet import Row
from acnegrade.text import decimal_number, is_given, normalise_name, plain, whole_number

BUNDLE = re.compile(r"[0-9a-f]{64}( fold \d+)?( with(out)? \w+)*")  # as in `Grader.provenance`
REVIEW_FILE = "review.json"
CHECKED = re.compile(
    r"(reviewed )?(status|flags|grade|score|count( .+)?)|photos (reviewed|changed)"
)


def read_bundles(
    rows: Sequence[Row], measures: Mapping[str, Floats], remarks: Remarks
) -> list[str]:
    """Return the bundles that the rows name. More than one source of values is a problem."""
    by_model = [values for name, values in measures.items() if not name.startswith(CLINICIAN)]
    sources: dict[str, list[Place]] = {}
    for number, row in enumerate(rows):
        named = BUNDLE.fullmatch(plain(row.get("bundle")))
        if named or any(not np.isnan(values[number]) for values in by_model):
            sources.setdefault(named[0] if named else "", []).append(row.where)
    if len(sources) > 1:
        parts = (
            f"{rows_named(places)}: " + (f"by the bundle `{name}`." if name else "by no named one.")
            for name, places in sources.items()
        )
        remarks.add(
            "problem",
            f"The visits were not all graded by one bundle. {' '.join(parts)} A difference between "
            "bundles would pass for a change in the skin, and an export or a single fold counts as "
            "another. Grade all the photos with one, or choose one with --where 'bundle=NAME'.",
        )
    return list(filter(None, sources))


def row_check(cells: Mapping[str, object]) -> str:
    """Return a checksum of a row's answers, which a spreadsheet's ways of saving leave alone."""
    values = {}
    for name, cell in cells.items():
        if CHECKED.fullmatch(key := normalise_name(name)) and is_given(text := str(cell)):
            number = decimal_number(text)
            values[key] = plain(text.removeprefix("'")) if number is None else round(number, 6)
    return f"x{digest(values)[:8]}"


def describe_edits(table: object, rows: Sequence[Row]) -> str:
    """Say what was edited since `grade` wrote the table. A row's check holds in a copy too."""
    if edited := [
        row.where
        for row in rows
        if "row check" in row.cells and row.get("row_check") != row_check(row.cells)
    ]:
        return (
            f"Edited by hand, so not the model's values or a reader's: {rows_named(edited)}. "
            "`acnegrade review` keeps a record of who corrected what."
        )
    if (
        isinstance(table, Path)
        and (written := _as_written(table))
        and written != file_sha256(table)
    ):
        return f"Edited by hand since `acnegrade grade` wrote it: {table}."
    return ""


def describe_review(table: object, rows: Sequence[Row]) -> Record | None:
    """Count the reviewed photos of these rows, and add their folder's agreement of readers."""
    sums = {
        name: [whole_number(row.get(name)) or 0 for row in rows]
        for name in ("photos", "photos_reviewed", "photos_changed")
    }
    if not any(sums["photos_reviewed"]):
        return None
    is_ours = isinstance(table, Path) and _as_written(table)
    summary = Path(str(table)).with_name(REVIEW_FILE)
    return {
        **{name.removeprefix("photos_"): sum(cells) for name, cells in sums.items()},
        "agreement": read_record(summary, "review")["agreement"]
        if is_ours and summary.exists()
        else [],
    }


def _as_written(table: Path) -> str | None:
    return OutputFolder(table.parent).files("grade").get(table.name)
