"""The audit stage: leaks, contradictions and shortcuts, found before anything trains."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from acnegrade.cohorts.findings import audit_findings
from acnegrade.cohorts.groups import REASONS, Link, connected_groups, find_links, pair_ends
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.errors import some
from acnegrade.jobs import AuditJob
from acnegrade.scale import Scale
from acnegrade.schema import UNGRADED
from acnegrade.store.records import Record, read_record, read_registration, write_record
from acnegrade.store.tables import (
    Duplicate,
    Label,
    SplitRow,
    read_boxes,
    read_duplicates,
    read_labels,
    read_split_rows,
    require_boxes,
)

SHORTCUT_FOLDS = 5
FEWEST_GROUPS = 20  # in which to look for a shortcut
CAMERAS = 20  # the most frequent ones are told apart

Folds = Mapping[int, Mapping[str, str]]  # each photo's split, in each fold


def audit_cohort(
    job: AuditJob,
    photos: Path,
    labels: Sequence[Path],
    boxes: Path,
    intake: Path,
    registration: Path,
    duplicates: Path,
    out: Path,
    splits: Path | None = None,
) -> None:
    by_cohort = dict(zip(sorted(job.scales), map(read_labels, labels), strict=True))
    label_of, pairs = by_cohort[job.cohort], read_duplicates(duplicates)
    placed = [r for r in read_split_rows(splits) if r["split"] != UNGRADED] if splits else []
    for model, (rater, trains) in job.oracles.items():
        needed = {row["photo"] for row in placed if trains or row["split"] != "train"}
        require_boxes(model, sorted(needed), read_boxes(boxes, rater))

    used = [photo for photo in read_photos(photos) if photo.photo in label_of]
    groups = connected_groups(label_of, find_links(job.cohort, label_of, pairs))
    group_of = {photo: number for number, group in enumerate(groups) for photo in group}
    audit = {
        **find_leaks(job.cohort, label_of, placed, pairs),
        "other_cohorts": shared_with_others(job.cohort, by_cohort, job.scales, pairs),
        "near_duplicates": job.near_duplicates,
        "groups": len(groups),
        "contradictions": find_grade_mismatches(label_of, job.scales[job.cohort]),
        "shortcut": metadata_shortcut(
            used, [label_of[p.photo]["grade"] for p in used], [group_of[p.photo] for p in used]
        ),
    }
    write_record(out, "audit", audit)
    print(f"Audit of {job.cohort} (see {out}):")
    fits = read_registration(registration)
    for line in _summary(read_record(intake, "intake"), audit, fits, label_of):
        print(f"  {line}")


def find_leaks(
    cohort: str, labels: Mapping[str, Label], splits: Sequence[SplitRow], pairs: Sequence[Duplicate]
) -> Record:
    """Find the duplicates and the subjects that lie on more than one side of a split."""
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
    """List the pairs with one photo in another cohort. Only grades on one scale can conflict."""
    shared = []
    for pair in pairs:
        ends = pair_ends(pair)
        (one, _), (other, _) = ends
        rows = [labels[name][photo] for name, photo in ends if photo in labels[name]]
        if (one == cohort) != (other == cohort) and len(rows) == 2:
            conflict = _conflict(rows, pair["kind"], one_scale=scales[one] == scales[other])
            shared.append({**pair, "conflict": conflict})
    return shared


def find_grade_mismatches(labels: Mapping[str, Label], scale: Scale) -> list[Record]:
    """List the photos whose count means another grade than the one that they have."""
    return [
        {"photo": photo, "grade": row["grade"], "count": row["count"], "implied": implied}
        for photo, row in labels.items()
        if scale.count_limits and row["count"] is not None
        if (implied := scale.grade_of(row["count"])) != row["grade"]
    ]


def metadata_shortcut(
    photos: Sequence[Photo], grades: Sequence[int], groups: Sequence[int]
) -> Record | None:
    """Cross-validate a small tree that grades by a photo's file, with no look at the face.

    Where the sickest patients were shot with another camera, a model can learn the camera.
    """
    if len(set(groups)) < FEWEST_GROUPS:
        return None
    from scipy.stats import binomtest
    from sklearn.model_selection import GroupKFold, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier

    cameras = [name for name, _ in Counter(photo.camera for photo in photos).most_common(CAMERAS)]
    features = [
        [p.width, p.height, p.width / p.height, p.size, p.size / (p.width * p.height)]
        + [p.camera == name for name in cameras]
        for p in photos
    ]
    truth = np.array(grades)
    tree = DecisionTreeClassifier(max_depth=4, min_samples_leaf=5, random_state=0)
    folds = GroupKFold(SHORTCUT_FOLDS)
    right = truth == cross_val_predict(tree, features, truth, groups=groups, cv=folds)
    guessed = truth == np.bincount(truth).argmax()
    gains, differing = int((right & ~guessed).sum()), int((right != guessed).sum())
    p = binomtest(gains, differing, alternative="greater").pvalue if differing else 1
    return {"accuracy": float(right.mean()), "commonest": float(guessed.mean()), "p": float(p)}


def _summary(
    intake: Record, audit: Record, registration: Record, labels: Mapping[str, Label]
) -> Iterator[str]:
    yield from intake["notices"]
    sizes = "Fold {fold}: {train} training, {validation} validation and {test} test photos."
    yield from map(sizes.format_map, audit["folds"])
    yield from (finding.text for finding in audit_findings(intake, audit, registration, labels))
    if audit["without_subject"] and (further := intake["further_columns"]):
        yield (
            f"If one of the columns {some(further, most=20)} tells who is shown, "
            "say so: columns: {subject: NAME}, or --column subject=NAME."
        )


def _duplicates(
    links: Sequence[Link], labels: Mapping[str, Label], folds: Folds
) -> Iterator[Record]:
    """Yield each group that these links connect. Its kind is that of its loosest link."""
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


def _conflict(rows: Sequence[Label], kind: str, one_scale: bool = True) -> bool:
    grades, counts = {row["grade"] for row in rows}, {row["count"] for row in rows}
    # Two shots of one face may well differ by a lesion.
    return (one_scale and len(grades) > 1) or (kind != "same_face" and len(counts - {None}) > 1)


def _crossings(photos: Sequence[str], folds: Folds) -> list[Record]:
    """List the folds that put these photos in different splits."""
    sides = {
        fold: sorted({splits[p] for p in photos if p in splits}) for fold, splits in folds.items()
    }
    return [{"fold": fold, "splits": splits} for fold, splits in sides.items() if len(splits) > 1]
