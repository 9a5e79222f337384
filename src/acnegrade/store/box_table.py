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
    path: Path,
    by_source: Mapping[str, Mapping[str, Sequence[Record]]],
    reference: str | None,
    cap: int | None = None,
) -> None:
    """`reference` is the source that is read where none is named."""
    rows = (
        {**box, "photo": photo, "source": source}
        for source, by_photo in by_source.items()
        for photo, boxes in by_photo.items()
        for box in boxes or [{}]
    )
    write_table(path, "boxes", rows, reference=reference, cap=cap)


def read_boxes(path: Path, source: str | None = None) -> BoxTable:
    facts = read_facts(path, "boxes")
    rows: dict[str, list[list[float]]] = {}
    for row in read_table(path, "boxes", ["photo", "source", *BOX_COLUMNS]):
        if row["source"] != (source or facts["reference"]):
            continue
        boxes = rows.setdefault(row["photo"], [])
        if row["x0"] is not None:
            boxes.append([row[column] for column in BOX_COLUMNS])
    by_photo = {photo: as_boxes(boxes) for photo, boxes in rows.items()}
    return BoxTable(by_photo, facts["cap"])


def read_box_records(path: Path) -> dict[str, dict[str, list[Record]]]:
    """Every source's boxes, as `write_boxes` takes them."""
    by_source: dict[str, dict[str, list[Record]]] = {}
    for row in read_table(path, "boxes"):
        boxes = by_source.setdefault(row["source"], {}).setdefault(row["photo"], [])
        boxes += [row] if row["x0"] is not None else []
    return by_source


def require_boxes(model: str, photos: Collection[str], annotated: Collection[str]) -> None:
    if missing := [photo for photo in photos if photo not in annotated]:
        raise UserError(
            f"The model `{model}` needs the rater's boxes, but there are none for "
            f"{some(missing)}. Add them, or leave the model out of `run`."
        )
