"""The registration stage: every rater's boxes, in the pixels of the whole photos."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np

from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.config.schema import Registration
from acnegrade.registration.fit import MEASURES, judged, measure_fit
from acnegrade.registration.moving import moved_boxes
from acnegrade.registration.picture import draw_fit
from acnegrade.store.atomic import published
from acnegrade.store.box_table import read_box_records, write_boxes
from acnegrade.store.cache import Shelf, photo_key
from acnegrade.store.exports import write_csv
from acnegrade.store.records import FITS_FILE, Record, read_record, write_record
from acnegrade.store.segments import RecordSegments
from acnegrade.store.tables import read_facts, read_labels

FIT_COLUMNS = (
    "rater",
    "photo",
    "accepted",
    "reason",
    "matches",
    "inliers",
    *MEASURES,
    "boxes_lost",
)


def register_cohort(
    settings: Registration,
    photos_table: Path,
    labels_table: Path,
    drawn_boxes: Path,
    intake: Path,
    cache: Path,
    boxes_out: Path,
    out: Path,
) -> None:
    photos = {photo.photo: photo for photo in read_photos(photos_table)}
    boxes, crops = read_box_records(drawn_boxes), read_record(intake, "intake")["crops"]
    raters = [rater for rater, its_crops in crops.items() for _ in its_crops]
    pairs = [
        (Photo(**crop), photos[p]) for by_photo in crops.values() for p, crop in by_photo.items()
    ]
    keys = [photo_key(photo.sha256, crop.sha256) for crop, photo in pairs]
    shelf = Shelf(cache, "registration", settings.max_side, RecordSegments())
    shelf.fill(
        dict(zip(keys, pairs, strict=True)),
        lambda missing: (
            measure_fit(c.pixels(), p.pixels(), settings.max_side) for c, p in missing
        ),
    )

    with published(out) as folder:
        fits = []
        for rater, (crop, photo), measured in zip(raters, pairs, shelf.read(keys), strict=True):
            fit, drawn, moved = judged(measured, settings), boxes[rater].pop(photo.photo), []
            if fit["accepted"]:
                moved = moved_boxes(drawn, np.array(fit["homography"]), photo.width, photo.height)
                boxes[rater][photo.photo] = moved
            if settings.pictures:
                path = folder / "pictures" / quote(rater, safe=" ") / f"{photo.photo}.jpg"
                draw_fit(crop.pixels(), photo.pixels(), fit, path, drawn, moved)
            lost = len(drawn) - len(moved)
            fits.append({"rater": rater, "photo": photo.photo, **fit, "boxes_lost": lost})
        labels = read_labels(labels_table)
        common = common_cohort(labels, crops, fits)
        write_csv(folder / "fits.csv", FIT_COLUMNS, ([f[n] for n in FIT_COLUMNS] for f in fits))
        rows = ([photo, labels[photo]["subject"]] for photo in common)
        write_csv(folder / "common_cohort.csv", ["image", "subject"], rows)
        write_record(folder / FITS_FILE, "registration", {"fits": fits, "common": common})
    write_boxes(boxes_out, boxes, read_facts(drawn_boxes, "boxes")["reference"])


def common_cohort(
    labels: Mapping[str, Record], raters: Collection[str], fits: Sequence[Record]
) -> list[str]:
    """The photos of the subjects whose every view registered for every rater."""
    accepted = Counter(fit["photo"] for fit in fits if fit["accepted"])
    short = {photo for photo in labels if accepted[photo] < len(raters)}
    subjects = {labels[photo]["subject"] for photo in short} - {None}
    return [p for p, row in labels.items() if p not in short and row["subject"] not in subjects]
