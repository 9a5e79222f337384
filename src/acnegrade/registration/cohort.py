"""The registration stage: every rater's boxes, in the pixels of the whole photos."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.config.schema import Registration
from acnegrade.geometry.homography import Matrix, warped
from acnegrade.registration.fit import MEASURES, judged, measure_fit
from acnegrade.registration.picture import NO_BOXES, draw_fit
from acnegrade.runtime import Runtime
from acnegrade.store.atomic import atomic_write
from acnegrade.store.box_table import read_all_boxes, write_boxes
from acnegrade.store.cache import cached, photo_key
from acnegrade.store.exports import write_csv
from acnegrade.store.records import FITS_FILE, Record, read_record, write_record
from acnegrade.store.segments import RecordSegments
from acnegrade.store.tables import Label, read_facts, read_labels

COLUMNS = ("rater", "photo", "accepted", "reason", "matches", "inliers", *MEASURES, "boxes_lost")


def register_cohort(
    job: Registration,
    runtime: Runtime,
    photos: Path,
    labels: Path,
    drawn: Path,
    intake: Path,
    boxes: Path,
    out: Path,
) -> None:
    whole = {photo.photo: photo for photo in read_photos(photos)}
    by_rater, crops = read_all_boxes(drawn), read_record(intake, "intake")["crops"]
    raters = [rater for rater, by_photo in crops.items() for _ in by_photo]
    pairs = [
        (Photo(**crop), whole[photo])
        for by_photo in crops.values()
        for photo, crop in by_photo.items()
    ]

    def measure(missing: list[tuple[Photo, Photo]]) -> Iterator[Record]:
        return (measure_fit(crop.pixels(), photo.pixels(), job.max_side) for crop, photo in missing)

    items = [(photo_key(photo.key, crop.key), (crop, photo)) for crop, photo in pairs]
    measured = cached(runtime.cache, "registration", job.max_side, RecordSegments(), items, measure)
    with atomic_write(out) as folder:
        fits: list[Record] = []
        for rater, (crop, photo), measures in zip(raters, pairs, measured, strict=True):
            fit, on_crop, moved = judged(measures, job), by_rater[rater].pop(photo.photo), NO_BOXES
            if fit["accepted"]:
                moved = moved_boxes(on_crop, np.array(fit["homography"]), photo.width, photo.height)
                by_rater[rater][photo.photo] = moved
            if job.pictures:
                path = folder / "pictures" / quote(rater, safe=" ") / f"{photo.photo}.jpg"
                draw_fit(crop.pixels(), photo.pixels(), fit, path, on_crop, moved)
            lost = len(on_crop) - len(moved)
            fits.append({"rater": rater, "photo": photo.photo, **fit, "boxes_lost": lost})
        label_of = read_labels(labels, ungraded=True)
        common = common_cohort(label_of, crops, fits)
        write_csv(folder / "fits.csv", COLUMNS, ([row[n] for n in COLUMNS] for row in fits))
        rows = ([photo, label_of[photo]["subject"]] for photo in common)
        write_csv(folder / "common_cohort.csv", ["image", "subject"], rows)
        write_record(folder / FITS_FILE, "registration", {"fits": fits, "common": common})
    write_boxes(boxes, by_rater, read_facts(drawn, "boxes")["reference"])


def common_cohort(
    labels: Mapping[str, Label], raters: Collection[str], fits: Sequence[Record]
) -> list[str]:
    """The photos of the subjects whose every view registered for every rater."""
    accepted = Counter(fit["photo"] for fit in fits if fit["accepted"])
    short = {photo for photo in labels if accepted[photo] < len(raters)}
    subjects = {labels[photo]["subject"] for photo in short} - {None}
    return [p for p, row in labels.items() if p not in short and row["subject"] not in subjects]


def moved_boxes(boxes: Boxes, matrix: Matrix, width: int, height: int) -> Boxes:
    """Each box's four corners are warped, enclosed and clipped. One off the photo is lost."""
    corners = boxes.corners[:, [(0, 1), (0, 3), (2, 1), (2, 3)]].astype(float)  # (boxes, 4, 2)
    # Boxes count from a pixel's edge, and the homography from its middle.
    points = (warped(corners - 0.5, matrix) + 0.5).clip(0, (width, height))
    near, far = points.min(axis=1), points.max(axis=1)
    return boxes.at(np.hstack([near, far]))[(far > near).all(axis=1)]
