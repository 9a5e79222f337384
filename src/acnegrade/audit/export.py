"""The duplicates, as files for people to open."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from acnegrade.cohorts.groups import Link, connected_groups, pair_ends
from acnegrade.store.exports import write_csv
from acnegrade.store.tables import Duplicate

DUPLICATES_FILE = "duplicates.csv"
GROUPS_FILE = "groups.csv"


def export_duplicates(pairs: Sequence[Duplicate], folder: Path) -> None:
    """Each photo is named by its cohort, or folder, and its id."""
    named = [["/".join(end) for end in pair_ends(pair)] for pair in pairs]
    rows = (
        [*names, pair["kind"], pair["inliers"], pair["agreement"] and round(pair["agreement"], 3)]
        for names, pair in zip(named, pairs, strict=True)
    )
    write_csv(folder / DUPLICATES_FILE, ["first", "second", "kind", "inliers", "agreement"], rows)
    groups = connected_groups(chain(*named), (Link(first, second, "") for first, second in named))
    members = ([photo, number] for number, group in enumerate(groups, start=1) for photo in group)
    write_csv(folder / GROUPS_FILE, ["image", "group"], members)
