"""A detector's boxes against the rater's."""

from collections.abc import Container, Sequence
from pathlib import Path

import numpy as np

from acnegrade.boxes import Boxes, iou, ranked
from acnegrade.store.box_table import read_boxes
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import read_leaked, read_splits

CANDIDATE_CONFIDENCES = [step / 200 for step in range(2, 181)]

Pair = tuple[Boxes, Boxes]  # one photo's detected and annotated boxes


def score_detector(
    fold: int, splits_table: Path, boxes_table: Path, detections: Path, out: Path
) -> None:
    splits = read_splits(splits_table, fold)
    annotated, detected = read_boxes(boxes_table).by_photo, read_boxes(detections).by_photo

    leaked = {photo for its_fold, photo in read_leaked(splits_table) if its_fold == fold}

    def pairs(split: str, without: Container[str] = ()) -> list[Pair]:
        photos = (p for p in annotated if splits.get(p) == split and p not in without)
        return [(detected[photo], annotated[photo]) for photo in photos]

    validation = pairs("validation")
    scores: Record = {
        "validation_ap50": average_precision(validation),
        "test_ap50": average_precision(pairs("test")),
        "unleaked_ap50": average_precision(pairs("test", without=leaked)),
        "best_confidence": None,
        "best_count_mae": None,
    }
    # Below the detector's floor there are no boxes to count, and the config allows no threshold.
    lowest = min((found[:, 4].min(initial=1) for found, _ in validation), default=1)
    if candidates := [c for c in CANDIDATE_CONFIDENCES if c >= lowest]:
        error, confidence = min((count_mae(validation, c), c) for c in candidates)
        scores |= {"best_confidence": confidence, "best_count_mae": error}
    write_record(out, "detector_scores", scores)


def count_mae(pairs: Sequence[Pair], confidence: float) -> float:
    return float(
        np.mean([abs(len(ranked(found, confidence)) - len(true)) for found, true in pairs])
    )


def average_precision(pairs: Sequence[Pair], min_iou: float = 0.5) -> float | None:
    """The area under the envelope of precision over recall, or None if there are no lesions."""
    lesions = sum(len(true) for _, true in pairs)
    if not lesions:
        return None
    confidences, hits = [], []
    for found, true in pairs:
        found = ranked(found, 0)
        unclaimed = np.ones(len(true), bool)
        for overlaps in iou(found, true):
            hits.append(bool((overlaps * unclaimed).max(initial=0) >= min_iou))
            if hits[-1]:
                unclaimed[(overlaps * unclaimed).argmax()] = False
        confidences += found[:, 4].tolist()
    ordered = np.array(hits, bool)[np.argsort(-np.array(confidences), kind="stable")]
    precision = ordered.cumsum() / np.arange(1, len(ordered) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[ordered].sum() / lesions)
