"""Duplicates and subjects on more than one side of a split, and labels that contradict."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from acnegrade.cohorts.groups import REASONS, Link, connected_groups, find_links, pair_ends
from acnegrade.scale import Scale
from acnegrade.store.records import Record
from acnegrade.store.tables import Duplicate, Label, SplitRow

Folds = Mapping[int, Mapping[str, str]]


def find_leaks(
    cohort: str, labels: Mapping[str, Label], splits: Sequence[SplitRow], pairs: Sequence[Duplicate]
) -> Record:
    folds: dict[int, dict[str, str]] = {}
    for row in splits:
        folds.setdefault(row["fold"], {})[row["photo"]] = row["split"]
    subjects: dict[str | None, list[str]] = {}
    for photo, label in labels.items():
        subjects.setdefault(label["subject"], []).append(photo)
    without_subject = len(subjects.pop(None, []))
    links = find_links(cohort, labels, pairs)
    return {
        "duplicates": [
            group
            for kinds in (("exact", "near"), ("same_face",))
            for group in _duplicates([link for link in links if link.kind in kinds], labels, folds)
        ],
        "subjects": [
            {"subject": subject, "crossings": crossings}
            for subject, photos in subjects.items()
            if (crossings := _crossings(photos, folds))
        ],
        "without_subject": without_subject,
        "folds": [
            {"fold": fold, **Counter(splits.values())} for fold, splits in sorted(folds.items())
        ],
        "leaked": sorted({row["photo"] for row in splits if row["leaked"]}),
    }


def shared_with_others(
    cohort: str,
    labels: Mapping[str, Mapping[str, Label]],
    scales: Mapping[str, Scale],
    pairs: Sequence[Duplicate],
) -> list[Record]:
    """The pairs with one photo in another cohort. Grades are compared where the scale is one."""
    shared = []
    for pair in pairs:
        ends = pair_ends(pair)
        (one, _), (other, _) = ends
        rows = [labels[name][photo] for name, photo in ends if photo in labels[name]]
        if (one == cohort) != (other == cohort) and len(rows) == 2:
            conflict = _conflict(rows, pair["kind"], one_scale=scales[one] == scales[other])
            shared.append({**pair, "conflict": conflict})
    return shared


def _conflict(rows: Sequence[Label], kind: str, one_scale: bool = True) -> bool:
    grades, counts = {row["grade"] for row in rows}, {row["count"] for row in rows}
    # Two shots of one face may well differ by a lesion.
    return (one_scale and len(grades) > 1) or (kind != "same_face" and len(counts - {None}) > 1)


def contradictions(labels: Mapping[str, Label], scale: Scale) -> list[Record]:
    """The photos whose count means another grade than the one that they have."""
    return [
        {"photo": photo, "grade": row["grade"], "count": row["count"], "implied": implied}
        for photo, row in labels.items()
        if scale.count_limits and row["count"] is not None
        if (implied := scale.grade_of(row["count"])) != row["grade"]
    ]


def _duplicates(
    links: Sequence[Link], labels: Mapping[str, Label], folds: Folds
) -> Iterator[Record]:
    """Each group that these links connect. Its kind is that of its loosest link."""
    kinds: dict[str, set[str]] = {}
    for link in links:
        for photo in (link.first, link.second):
            kinds.setdefault(photo, set()).add(link.kind)
    for photos in connected_groups(kinds, links):
        kind = max((kind for photo in photos for kind in kinds[photo]), key=list(REASONS).index)
        rows = [labels[photo] for photo in photos]
        yield {
            "kind": kind,
            "photos": photos,
            "grades": [row["grade"] for row in rows],
            "counts": [row["count"] for row in rows],
            "conflict": _conflict(rows, kind),
            "crossings": _crossings(photos, folds),
        }


def _crossings(photos: Sequence[str], folds: Folds) -> list[Record]:
    """The folds that put these photos in different splits."""
    sides = {
        fold: sorted({splits[p] for p in photos if p in splits}) for fold, splits in folds.items()
    }
    return [{"fold": fold, "splits": splits} for fold, splits in sides.items() if len(splits) > 1]
