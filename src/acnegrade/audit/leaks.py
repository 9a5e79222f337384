"""Duplicates and subjects on more than one side of a split, and labels that contradict."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from acnegrade.cohorts.groups import REASONS, SUBJECT, groups_of, links_of
from acnegrade.scale import Scale
from acnegrade.store.records import Record

Folds = Mapping[int, Mapping[str, str]]


def find_leaks(
    cohort: str, labels: Mapping[str, Record], splits: Sequence[Record], pairs: Sequence[Record]
) -> Record:
    folds: dict[int, dict[str, str]] = {}
    for row in splits:
        folds.setdefault(row["fold"], {})[row["photo"]] = row["split"]
    subjects: dict[str | None, list[str]] = {}
    for photo, row in labels.items():
        subjects.setdefault(row["subject"], []).append(photo)
    without_subject = len(subjects.pop(None, []))
    return {
        "duplicates": [
            group
            for kinds in (("exact", "near"), ("same_face",))
            for group in _duplicates(
                cohort, labels, folds, [p for p in pairs if p["kind"] in kinds]
            )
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
    labels: Mapping[str, Mapping[str, Record]],
    scales: Mapping[str, Scale],
    pairs: Sequence[Record],
) -> list[Record]:
    """The pairs with one photo in another cohort. Grades are compared where the scale is one."""
    shared = []
    for pair in pairs:
        ends = [(pair[f"{side}_cohort"], pair[side]) for side in ("first", "second")]
        (one, _), (other, _) = ends
        rows = [labels[name][photo] for name, photo in ends if photo in labels[name]]
        if (one == cohort) != (other == cohort) and len(rows) == 2:
            conflict = _conflict(rows, pair["kind"], one_scale=scales[one] == scales[other])
            shared.append({**pair, "conflict": conflict})
    return shared


def _conflict(rows: Sequence[Record], kind: str, one_scale: bool = True) -> bool:
    # Two shots of one face may well differ by a lesion.
    compared = ["grade"] * one_scale + ["count"] * (kind != "same_face")
    return any(len({row[name] for row in rows} - {None}) > 1 for name in compared)


def contradictions(labels: Mapping[str, Record], scale: Scale) -> list[Record]:
    """The photos whose count means another grade than the one that they have."""
    return [
        {"photo": photo, "grade": row["grade"], "count": row["count"], "implied": implied}
        for photo, row in labels.items()
        if scale.count_limits and row["count"] is not None
        if (implied := scale.grade_of(row["count"])) != row["grade"]
    ]


def _duplicates(
    cohort: str, labels: Mapping[str, Record], folds: Folds, pairs: Sequence[Record]
) -> list[Record]:
    links = [link for link in links_of(cohort, labels, pairs) if link.kind != SUBJECT]
    kinds: dict[str, set[str]] = {}
    for link in links:
        for photo in (link.first, link.second):
            kinds.setdefault(photo, set()).add(link.kind)
    groups = []
    for photos in groups_of(kinds, links):
        found = set().union(*(kinds[photo] for photo in photos))
        grades, counts = ([labels[photo][name] for photo in photos] for name in ("grade", "count"))
        kind = max(found, key=list(REASONS).index)
        groups.append(
            {
                "kind": kind,
                "photos": photos,
                "grades": grades,
                "counts": counts,
                "conflict": _conflict([labels[photo] for photo in photos], kind),
                "crossings": _crossings(photos, folds),
            }
        )
    return groups


def _crossings(photos: Iterable[str], folds: Folds) -> list[Record]:
    """The folds that put these photos in different splits."""
    crossings = []
    for fold, splits in folds.items():
        sides = sorted({splits[photo] for photo in photos if photo in splits})
        if len(sides) > 1:
            crossings.append({"fold": fold, "splits": sides})
    return crossings
