"""Photos that belong on one side of any split: those of a subject, and duplicates."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import TypeVar

from acnegrade.store.tables import Duplicate, Label, read_duplicates

T = TypeVar("T")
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


def visit_key(label: Label) -> object:
    """A key that the views of one visit share. A photo with no subject stands alone."""
    return (label["subject"], label["visit"]) if label["subject"] else label["photo"]


def group_by(items: Iterable[T], key: Callable[[T], object]) -> list[list[T]]:
    """Those with the same key together, in the order in which they come."""
    groups: dict[object, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def pair_ends(pair: Duplicate) -> list[tuple[str, str]]:
    """The cohort and the id of each of its two photos."""
    return [(pair["first_cohort"], pair["first"]), (pair["second_cohort"], pair["second"])]


def find_links(cohort: str, labels: Mapping[str, Label], pairs: Iterable[Duplicate]) -> list[Link]:
    links = [
        Link(pair["first"], pair["second"], pair["kind"])
        for pair in pairs
        if all(owner == cohort and photo in labels for owner, photo in pair_ends(pair))
    ]
    earliest: dict[str, str] = {}
    for photo, row in labels.items():
        if row["subject"] and earliest.setdefault(row["subject"], photo) != photo:
            links.append(Link(photo, earliest[row["subject"]], SUBJECT))
    return links


def connected_groups(photos: Iterable[str], links: Iterable[Link]) -> list[list[str]]:
    """The sets of photos that links connect, each sorted."""
    from scipy.cluster.hierarchy import DisjointSet

    sets = DisjointSet(photos)
    for link in links:
        sets.merge(link.first, link.second)
    return sorted(sorted(group) for group in sets.subsets())


def person_by_photo(
    cohort: str, labels: Mapping[str, Label], pairs: Iterable[Duplicate]
) -> dict[str, str]:
    """Who each photo shows, as far as is known: its subject, or else its group's, or else the
    group itself."""
    persons: dict[str, str] = {}
    for group in connected_groups(labels, find_links(cohort, labels, pairs)):
        named = {p: f"subject {name}" for p in group if (name := labels[p]["subject"])}
        usual = next(iter(named.values()), f"photo {group[0]}")
        persons |= {photo: named.get(photo, usual) for photo in group}
    return persons


def linked_to(
    cohort: str,
    labels: Mapping[str, Label],
    duplicates: Path,
    others: Mapping[str, Container[str] | None],
) -> set[str]:
    """A cohort's photos whose group has a duplicate among `others`, which gives some photos of
    each cohort, or None for all of them."""
    pairs = read_duplicates(duplicates)
    copies = {
        photo
        for pair in pairs
        for (ours, photo), (theirs, copy) in permutations(pair_ends(pair))
        if ours == cohort and theirs in others
        if (among := others[theirs]) is None or copy in among
    }
    groups = connected_groups(labels, find_links(cohort, labels, pairs))
    return {photo for group in groups if not copies.isdisjoint(group) for photo in group}
