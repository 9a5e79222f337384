"""A detector's boxes or map against the rater's boxes, and the photos where they disagree most."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.optimize import linear_sum_assignment

from acnegrade.boxes import Boxes
from acnegrade.dtypes import Floats
from acnegrade.store.arrays import Arrays
from acnegrade.store.records import Record, read_record, write_record
from acnegrade.store.tables import (
    read_boxes,
    read_frame,
    read_labels,
    read_leaked,
    read_learnt,
    read_splits,
)

CANDIDATE_CONFIDENCES = [step / 200 for step in range(2, 181)]
FALSE_PER_PHOTO = [2 ** (step / 2) for step in range(-6, 11)]
MATCHING_IOU = 0.5
LOOSE_IOU = 0.25  # raters differ much in how wide they draw a lesion
LISTED = 30  # photos to look at again
FEWEST = 10  # boxed photos, to tell what is usual
NEAR = 0.025  # of the photo's side: a box and a lesion of the map that lie this close agree

Pair = tuple[Boxes, Boxes]  # one photo's detected and annotated boxes


def score_detector(
    fold: int,
    grades: int,
    confidence: float,
    labels: Path,
    splits: Path,
    boxes: Path,
    detections: Path,
    out: Path,
) -> None:
    split_of, label_of = read_splits(splits, fold), read_labels(labels)
    annotated, detected = read_boxes(boxes), read_boxes(detections)
    leaked = read_leaked(splits)

    def pairs(split: str, without: Container[str] = ()) -> list[Pair]:
        photos = (p for p in annotated if split_of.get(p) == split and p not in without)
        return [(detected[photo], annotated[photo]) for photo in photos]

    def count_errors(grade: int) -> Record:
        others = {photo for photo, row in label_of.items() if row["grade"] != grade} | leaked
        errors = [len(f.ranked(confidence)) - len(true) for f, true in pairs("test", others)]
        return {"photos": len(errors), "summed": sum(errors), "absolute": sum(map(abs, errors))}

    validation, test = pairs("validation"), pairs("test", without=leaked)
    scores: Record = {
        "validation_ap50": average_precision(validation),
        "test_ap50": average_precision(test),
        "with_leaked_ap50": average_precision(pairs("test")) if leaked else None,
        "test_ap25": average_precision(test, LOOSE_IOU),
        "froc": froc(test),
        "confidence": confidence,
        "count_errors": [count_errors(grade) for grade in range(grades)],
        "best_confidence": None,
        "best_count_mae": None,
        "learnt": (learnt := read_learnt(detections)),
        "peaks": peaks_on_lesions(test),
    }
    if learnt != "boxes":  # its boxes have no true size
        scores |= {name: None for name in scores if "_ap" in name} | {"froc": []}
    # Below the detector's floor there are no boxes to count, and the config allows no threshold.
    lowest = min((found.confidence.min(initial=1) for found, _ in validation), default=1)
    if learnt != "grades" and (candidates := [c for c in CANDIDATE_CONFIDENCES if c >= lowest]):
        error, best = min((count_mae(validation, c), c) for c in candidates)
        scores |= {"best_confidence": best, "best_count_mae": error}
    write_record(out, "detector_scores", scores)


def peaks_on_lesions(pairs: Sequence[Pair]) -> Record:
    """Count the boxes that have their centre in a rater's box, of the most confident one of each
    photo with lesions and of all. A photo with no box misses with its first. A lesion is `found`
    if it holds a centre that counts for no other."""
    inside = [true.contain(found.ranked().centres) for found, true in pairs if len(true)]
    return {
        "photos": len(inside),
        "top_hits": sum(int(hits[:1].sum()) for hits in inside),
        "all": sum(map(len, inside)),
        "hits": sum(int(hits.sum()) for hits in inside),
        "lesions": sum(len(true) for _, true in pairs),
        "found": sum(_lesions_found(*pair) for pair in pairs),
    }


def _lesions_found(found: Boxes, true: Boxes) -> int:
    centres = found.centres[:, None]
    within = (true.corners[:, :2] <= centres) & (centres <= true.corners[:, 2:])
    holds = np.asarray(within.all(axis=2))
    return int(holds[linear_sum_assignment(holds, maximize=True)].sum())


def pool_peaks(scores: Sequence[Path]) -> dict[str, Record]:
    """Sum each detector's folds, whose scores lie in a folder of its name. One that met no boxed
    lesion is left out."""
    totals = defaultdict[str, Counter[str]](Counter)
    for path in scores:
        totals[path.parent.name].update(read_record(path, "detector_scores")["peaks"])
    return {name: dict(total) for name, total in totals.items() if total["photos"]}


def count_mae(pairs: Sequence[Pair], confidence: float) -> float:
    errors = [len(found.ranked(confidence)) - len(true) for found, true in pairs]
    return float(np.abs(errors).mean())


def average_precision(pairs: Sequence[Pair], min_iou: float = MATCHING_IOU) -> float | None:
    """Return the area under the envelope of precision over recall, or None without lesions."""
    lesions = sum(len(true) for _, true in pairs)
    if not lesions:
        return None
    hits = _hits(pairs, min_iou)
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[hits].sum() / lesions)


def froc(pairs: Sequence[Pair]) -> list[tuple[float, float]]:
    """Return the share of lesions found, at each of some numbers of false boxes per photo."""
    lesions, hits = sum(len(true) for _, true in pairs), _hits(pairs, MATCHING_IOU)
    if not lesions:
        return []
    false = (~hits).cumsum() / len(pairs)
    return [(rate, float(hits[false <= rate].sum() / lesions)) for rate in FALSE_PER_PHOTO]


def _hits(pairs: Sequence[Pair], min_iou: float) -> NDArray[np.bool_]:
    """Tell whether each box, from the most confident down, is the first to match some lesion."""
    confidences, hits = [], []
    for found, true in pairs:
        found = found.ranked()
        unclaimed = np.ones(len(true), bool)
        for overlaps in found.iou(true):
            hits.append(bool((overlaps * unclaimed).max(initial=0) >= min_iou))
            if hits[-1]:
                unclaimed[(overlaps * unclaimed).argmax()] = False
        confidences += found.confidence.tolist()
    return np.array(hits, bool)[np.argsort(-np.array(confidences), kind="stable")]


def boxes_to_check(boxes: Mapping[str, Boxes], photos: Path, maps: Sequence[Path]) -> list[Record]:
    """List the photos whose boxes disagree most with the `maps` of heads that never saw them.

    Either may be wrong, so they are labels to look at again. Nothing is changed or left out.
    """
    table = read_frame(photos, "photos", ["photo", "width", "height"]).iter_rows()
    shares = {photo: boxes[photo].over(*size) for photo, *size in table if photo in boxes}
    if len(shares) < FEWEST or not maps:
        return []
    summed = sum(Arrays(path, "density").many("density", list(shares)) for path in maps)
    return rank_disagreements(shares, np.asarray(summed) / len(maps))[:LISTED]


def rank_disagreements(boxes: Mapping[str, Boxes], maps: Floats) -> list[Record]:
    """List the photos that disagree more than is usual for as many lesions, the worst first. Boxes
    run from 0 to 1 here, and `maps` are (photos, cells, cells)."""
    drawn, mapped = np.array([len(drawn) for drawn in boxes.values()]), maps.sum(axis=(1, 2))
    unboxed, unmapped = np.array(list(map(_apart, boxes.values(), maps))).T
    lesions, apart = drawn + mapped, unboxed + unmapped
    excess = (apart - lesions * np.median(apart / (lesions + 1e-9))) / np.sqrt(lesions + 1)
    columns = {
        "drawn": drawn,
        "mapped": mapped,
        "unboxed": unboxed,
        "unmapped": unmapped,
        "excess": excess,
    }
    photos = list(boxes)
    return [
        {"photo": photos[row], **{name: values[row].item() for name, values in columns.items()}}
        for row in np.argsort(-excess, kind="stable")
        if excess[row] > 0
    ]


def _apart(boxes: Boxes, lesions: Floats) -> tuple[float, float]:
    """Count the map's lesions with no box near them, and the boxes with none of the map's."""
    x, y = boxes.centres.T
    drawn = np.histogram2d(y, x, len(lesions), [(0, 1), (0, 1)])[0]
    difference = gaussian_filter(lesions - drawn, NEAR * len(lesions))
    return float(difference.clip(min=0).sum()), float((-difference).clip(min=0).sum())
