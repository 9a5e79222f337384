"""The audit stage: what a user should know of a cohort before anything trains on it."""

from pathlib import Path

from acnegrade.audit.findings import summary
from acnegrade.audit.leaks import find_leaks
from acnegrade.config.jobs import AuditJob
from acnegrade.store.box_table import read_boxes, require_boxes
from acnegrade.store.records import read_record, write_record
from acnegrade.store.tables import read_table


def audit_cohort(
    job: AuditJob, photos: Path, labels: Path, splits: Path, boxes: Path, intake: Path, out: Path
) -> str:
    """Write the leaks, and return a summary to print."""
    rows, annotated = read_table(splits, "splits"), read_boxes(boxes).by_photo
    for model, trains in job.oracles.items():
        needed = {row["photo"] for row in rows if trains or row["split"] != "train"}
        require_boxes(model, sorted(needed), annotated)
    leaks = find_leaks(photos, labels, splits)
    write_record(out, "audit", leaks)
    return f"Audit of {job.cohort} (see {out}):\n{summary(read_record(intake, 'intake'), leaks)}"
