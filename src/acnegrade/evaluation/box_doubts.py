"""The photos whose boxes disagree most with a map from heads that never saw them.

Either may be wrong, so they are labels to look at again. Nothing is changed or left out.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from acnegrade.boxes import Boxes
from acnegrade.dtypes import Floats
from acnegrade.store.arrays import Arrays
from acnegrade.store.records import Record
from acnegrade.store.tables import read_frame

LISTED = 30
FEWEST = 10  # boxed photos, to tell what is usual
NEAR = 0.025  # of the photo's side: a box and a lesion of the map that lie this close agree


def boxes_to_check(boxes: Mapping[str, Boxes], photos: Path, maps: Sequence[Path]) -> list[Record]:
    """`maps` are one detector's, from each fold."""
    table = read_frame(photos, "photos", ["photo", "width", "height"]).iter_rows()
    shares = {photo: boxes[photo].over(*size) for photo, *size in table if photo in boxes}
    if len(shares) < FEWEST or not maps:
        return []
    summed = sum(Arrays(path, "density").many("density", list(shares)) for path in maps)
    return ranked(shares, np.asarray(summed) / len(maps))[:LISTED]


def ranked(boxes: Mapping[str, Boxes], maps: Floats) -> list[Record]:
    """Those that disagree more than is usual for as many lesions, the worst first. Boxes run from
    0 to 1 here, and `maps` are (photos, cells, cells)."""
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
    """The map's lesions with no box near them, and the boxes with none of the map's."""
    x, y = boxes.centres.T
    drawn = np.histogram2d(y, x, len(lesions), [(0, 1), (0, 1)])[0]
    difference = gaussian_filter(lesions - drawn, NEAR * len(lesions))
    return float(difference.clip(min=0).sum()), float((-difference).clip(min=0).sum())
