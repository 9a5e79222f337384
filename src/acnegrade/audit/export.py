"""The duplicates, as files for people to open."""

from collections.abc import Sequence
from pathlib import Path

from acnegrade.cohorts.groups import Link, groups_of
from acnegrade.store.exports import write_csv
from acnegrade.store.records import Record


def export_duplicates(pairs: Sequence[Record], folder: Path) -> None:
    """Each photo is named by its cohort, or folder, and its id."""
    named = [
        [f"{pair[f'{side}_cohort']}/{pair[side]}" for side in ("first", "second")] for pair in pairs
    ]
    rows = (
        [*names, pair["kind"], pair.get("inliers"), (a := pair.get("agreement")) and round(a, 3)]
        for names, pair in zip(named, pairs, strict=True)
    )
    write_csv(folder / "duplicates.csv", ["first", "second", "kind", "inliers", "agreement"], rows)
    groups = groups_of(
        {name for pair in named for name in pair}, (Link(a, b, "") for a, b in named)
    )
    members = ([photo, number] for number, group in enumerate(groups, start=1) for photo in group)
    write_csv(folder / "groups.csv", ["image", "group"], members)
