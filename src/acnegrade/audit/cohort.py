"""The audit stage: what a user should know of a cohort before anything trains on it."""

from collections.abc import Sequence
from pathlib import Path

from acnegrade.audit.leaks import contradictions, find_leaks, shared_with_others
from acnegrade.audit.shortcuts import metadata_shortcut
from acnegrade.cohorts.groups import groups_of, links_of
from acnegrade.cohorts.photos import read_photos
from acnegrade.config.jobs import AuditJob
from acnegrade.store.box_table import read_boxes, require_boxes
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import read_labels, read_table


def audit_cohort(
    job: AuditJob,
    photos_table: Path,
    labels_tables: Sequence[Path],
    splits_table: Path | None,
    boxes_table: Path,
    duplicates: Path,
    out: Path,
) -> Record:
    all_labels = dict(zip(sorted(job.scales), map(read_labels, labels_tables), strict=True))
    labels, pairs = all_labels[job.cohort], read_table(duplicates, "duplicates")
    splits = read_table(splits_table, "splits") if splits_table else []
    for model, (rater, trains) in job.oracles.items():
        needed = {row["photo"] for row in splits if trains or row["split"] != "train"}
        require_boxes(model, sorted(needed), read_boxes(boxes_table, rater).by_photo)

    photos = [photo for photo in read_photos(photos_table) if photo.photo in labels]
    groups = groups_of(labels, links_of(job.cohort, labels, pairs))
    group_of = {photo: number for number, group in enumerate(groups) for photo in group}
    audit = {
        **find_leaks(job.cohort, labels, splits, pairs),
        "other_cohorts": shared_with_others(job.cohort, all_labels, job.scales, pairs),
        "near_duplicates": job.near_duplicates,
        "groups": len(groups),
        "contradictions": contradictions(labels, job.scales[job.cohort]),
        "shortcut": metadata_shortcut(
            photos,
            [labels[photo.photo]["grade"] for photo in photos],
            [group_of[photo.photo] for photo in photos],
        ),
    }
    write_record(out, "audit", audit)
    return audit
