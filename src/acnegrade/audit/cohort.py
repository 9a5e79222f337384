"""The audit stage: what a user should know of a cohort before anything trains on it."""

from collections.abc import Sequence
from pathlib import Path

from acnegrade.audit.findings import summary
from acnegrade.audit.leaks import contradictions, find_leaks, shared_with_others
from acnegrade.audit.shortcuts import metadata_shortcut
from acnegrade.cohorts.groups import connected_groups, find_links
from acnegrade.cohorts.photos import read_photos
from acnegrade.config.jobs import AuditJob
from acnegrade.config.schema import UNGRADED
from acnegrade.store.box_table import read_boxes, require_boxes
from acnegrade.store.records import read_record, read_registration, write_record
from acnegrade.store.tables import read_duplicates, read_labels, read_split_rows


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
        "contradictions": contradictions(label_of, job.scales[job.cohort]),
        "shortcut": metadata_shortcut(
            used, [label_of[p.photo]["grade"] for p in used], [group_of[p.photo] for p in used]
        ),
    }
    write_record(out, "audit", audit)
    text = summary(read_record(intake, "intake"), audit, read_registration(registration))
    print(f"Audit of {job.cohort} (see {out}):\n{text}")
