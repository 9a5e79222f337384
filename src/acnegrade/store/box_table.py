"""The boxes table.

A photo with no lesions has one row with null corners. A photo that nobody annotated has no row.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from acnegrade.boxes import Boxes, as_boxes
from acnegrade.errors import UserError, some
from acnegrade.store.records import Record
from acnegrade.store.tables import BOX_COLUMNS, read_facts, read_table, write_table


@dataclass(frozen=True)
class BoxTable:
    by_photo: dict[str, Boxes]
    cap: int | None  # the most boxes that the source reports for a photo


def write_boxes(
    path: Path, source: str, by_photo: Mapping[str, Sequence[Record]], cap: int | None = None
) -> None:
    rows = (
        {"photo": photo, "source": source, **box}
        for photo, boxes in by_photo.items()
        for box in boxes or [{}]
    )
    write_table(path, "boxes", rows, cap=cap)


def read_boxes(path: Path) -> BoxTable:
    rows: dict[str, list[list[float]]] = {}
    for row in read_table(path, "boxes", ["photo", *BOX_COLUMNS]):
        boxes = rows.setdefault(row["photo"], [])
        if row["x0"] is not None:
            boxes.append([row[column] for column in BOX_COLUMNS])
    by_photo = {photo: as_boxes(boxes) for photo, boxes in rows.items()}
    return BoxTable(by_photo, read_facts(path, "boxes")["cap"])


def require_boxes(model: str, photos: Collection[str], annotated: Collection[str]) -> None:
    if missing := [photo for photo in photos if photo not in annotated]:
        raise UserError(
            f"The model `{model}` needs the rater's boxes, but there is no box file for "
            f"{some(missing)}. Add the files, or leave the model out of `run`."
        )
