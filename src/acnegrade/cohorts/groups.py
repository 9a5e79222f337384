"""Photos that belong on one side of any split: those of a subject, and duplicates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from scipy.cluster.hierarchy import DisjointSet

from acnegrade.store.records import Record

SUBJECT = "subject"
# Each kind of link, the closest first.
REASONS = {
    "exact": "is the same file as",
    "near": "is an altered copy of",
    "same_face": "shows the same face as",
    SUBJECT: "shows the same subject as",
}


@dataclass(frozen=True)
class Link:
    first: str
    second: str
    kind: str

    def __str__(self) -> str:
        return f"{self.first} {REASONS[self.kind]} {self.second}"


def links_of(cohort: str, labels: Mapping[str, Record], duplicates: Iterable[Record]) -> list[Link]:
    links = [
        Link(pair["first"], pair["second"], pair["kind"])
        for pair in duplicates
        if pair["first_cohort"] == pair["second_cohort"] == cohort
        and pair["first"] in labels
        and pair["second"] in labels
    ]
    earliest: dict[str, str] = {}
    for photo, row in labels.items():
        if row["subject"] and earliest.setdefault(row["subject"], photo) != photo:
            links.append(Link(photo, earliest[row["subject"]], SUBJECT))
    return links


def groups_of(photos: Iterable[str], links: Iterable[Link]) -> list[list[str]]:
    """The sets of photos that links connect, each sorted."""
    sets = DisjointSet(photos)
    for link in links:
        sets.merge(link.first, link.second)
    return sorted(sorted(group) for group in sets.subsets())
