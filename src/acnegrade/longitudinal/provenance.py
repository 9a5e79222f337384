"""Which bundle made the rows of a table of visits."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from acnegrade.dtypes import Floats
from acnegrade.errors import Place, Remarks, rows_named
from acnegrade.store.sheet import Row
from acnegrade.text import plain

BUNDLE = re.compile(r"[0-9a-f]{64}( fold \d+)?")  # as `Bundle.provenance` names it


def read_bundles(
    rows: Sequence[Row], measures: Mapping[str, Floats], remarks: Remarks
) -> list[str]:
    """Return the bundles that the rows name. More than one source of values is a problem."""
    by_model = [values for name, values in measures.items() if not name.startswith("clinician")]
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
