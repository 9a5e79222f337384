"""Each stage's results: where they lie, and what they can hold of a subject."""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import NamedTuple


class Holds(Enum):
    """What `acnegrade cache forget` has to do with a result."""

    NOTHING = "weights, or figures about many photos: it is kept"
    ROWS = "a table or a store with rows by photo: theirs are dropped"
    ENTRIES = "a JSON record that is needed later: the entries that name their photos are dropped"
    MENTIONS = "it can name or show a photo: it is deleted, and the next run writes it again"
    COPIES = "copies of photos, for a rater: it is deleted if theirs are among them"
    GRADES = "new photos' grades: it is deleted if theirs are among them"


class Result(NamedTuple):
    path: str  # below results/{study}/; the braces are Snakemake's wildcards
    holds: Holds


RESULTS = {
    "drawn": Result("cohorts/{cohort}/drawn", Holds.NOTHING),  # the demo's stand-in for a clinic
    "photos": Result("cohorts/{cohort}/photos.parquet", Holds.ROWS),
    "labels": Result("cohorts/{cohort}/labels.parquet", Holds.ROWS),
    "learnable": Result("cohorts/{cohort}/learnable", Holds.NOTHING),  # an empty file
    "splits": Result("cohorts/{cohort}/splits.parquet", Holds.ROWS),
    "intake": Result("cohorts/{cohort}/intake.json", Holds.ENTRIES),
    "disagreements": Result("cohorts/{cohort}/disagreements.csv", Holds.MENTIONS),
    "drawn_boxes": Result("cohorts/{cohort}/boxes_as_drawn.parquet", Holds.ROWS),
    "registration": Result("registration/{cohort}", Holds.MENTIONS),
    "thumbnails": Result("features/{cohort}/sketches.zarr", Holds.ROWS),
    "duplicates": Result("audit/duplicates.parquet", Holds.ROWS),
    "duplicate_pairs": Result("audit/duplicates.csv", Holds.MENTIONS),
    "duplicate_groups": Result("audit/groups.csv", Holds.MENTIONS),
    "audit": Result("audit/{cohort}/leaks.json", Holds.MENTIONS),
    "quality": Result("audit/{cohort}/quality.parquet", Holds.ROWS),
    "mask_quality": Result("audit/{cohort}/masks/{mask}.parquet", Holds.ROWS),
    "encoder_weights": Result("weights/encoders/{encoder}", Holds.NOTHING),
    "detector_weights": Result("weights/detectors/{detector}", Holds.NOTHING),
    "masks": Result("features/{cohort}/masks/{mask}.zarr", Holds.ROWS),
    "faces": Result("features/{cohort}/faces/{encoder}/{mask}.zarr", Holds.ROWS),
    "frames": Result("features/{cohort}/frames/{encoder}.parquet", Holds.ROWS),
    "tokens": Result("features/{cohort}/tokens/{encoder}.zarr", Holds.ROWS),
    "detector": Result("detectors/{cohort}/{detector}/{fold}", Holds.NOTHING),
    "detector_origin": Result("detectors/{cohort}/{detector}/{fold}/detector.json", Holds.ENTRIES),
    "density": Result("features/{cohort}/density/{detector}/{fold}.zarr", Holds.ROWS),
    "rater_boxes": Result("boxes/{cohort}/raters.parquet", Holds.ROWS),
    "detections": Result("boxes/{cohort}/{detector}/{fold}.parquet", Holds.ROWS),
    "drafts": Result("drafts/{cohort}/{round}", Holds.COPIES),  # no rule writes them
    "lesions": Result("features/{cohort}/lesions/{model}/{fold}.zarr", Holds.ROWS),
    "global_heads": Result("runs/{model}/{fold}/global.safetensors", Holds.NOTHING),
    "global_outputs": Result("runs/{model}/{fold}/anchors.zarr", Holds.ROWS),
    "predictions": Result("runs/{model}/{fold}/predictions.parquet", Holds.ROWS),
    "detector_scores": Result(
        "statistics/{cohort}/detectors/{detector}/{fold}.json", Holds.NOTHING
    ),
    "statistics": Result("statistics/{cohort}/models.json", Holds.MENTIONS),
    "curve_points": Result("learning_curve/{cohort}/points/{fold}.parquet", Holds.ROWS),
    "learning_curve": Result("learning_curve/{cohort}/curve", Holds.NOTHING),
    "bundle": Result("bundles/{model}", Holds.NOTHING),
    "fold_bundle": Result("fold_bundles/{model}/{fold}", Holds.NOTHING),
    "guard_predictions": Result("guards/{cohort}/predictions.parquet", Holds.ROWS),
    "guard_scores": Result("guards/{cohort}/guards.json", Holds.NOTHING),
    "stress": Result("stress/{cohort}/predictions.parquet", Holds.ROWS),
    "stress_scores": Result("stress/{cohort}/guards.json", Holds.NOTHING),
    "transfer": Result("transfer/{cohort}/{target}/predictions.parquet", Holds.ROWS),
    "transfer_guards": Result("transfer/{cohort}/{target}/guards.json", Holds.NOTHING),
    "transfer_statistics": Result("transfer/{cohort}/{target}/models.json", Holds.MENTIONS),
    "grades": Result("grades/{model}", Holds.GRADES),
    "report": Result("report.html", Holds.MENTIONS),
    "report_files": Result("report", Holds.MENTIONS),
    "private": Result("private", Holds.MENTIONS),  # the lists that the report must not hold
    "headline": Result("headline.txt", Holds.NOTHING),
    "shards": Result("shards", Holds.MENTIONS),
    "logs": Result("logs", Holds.MENTIONS),
    "benchmarks": Result("benchmarks", Holds.NOTHING),
}


def existing_results(study: Path, kind: str) -> Iterator[tuple[Path, str | None]]:
    """Yield the results of a kind that a study's folder holds, whatever config made them, each with
    the cohort whose photos it is about, where its path tells that."""
    pattern = RESULTS[kind].path
    for path in sorted(study.glob(pattern.format_map(defaultdict(lambda: "[!.]*")))):
        names = dict(zip(pattern.split("/"), path.relative_to(study).parts, strict=True))
        yield path, names.get("{target}", names.get("{cohort}"))
