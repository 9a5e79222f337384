"""The boxes table.

A photo with no lesions has one row with null corners. A photo that nobody annotated has no row.
"""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from acnegrade.boxes import Boxes, Learnt
from acnegrade.errors import UserError, some
from acnegrade.store.tables import BOX_COLUMNS, read_facts, read_frame, write_table

BoxesBySource = Mapping[str, Mapping[str, Boxes]]  # by rater or detector, and then by photo


def write_boxes(
    path: Path,
    by_source: BoxesBySource,
    reference: str | None,
    cap: int | None = None,
    learnt: Learnt = "boxes",
    types: Sequence[str] = (),
) -> None:
    """`reference` is the source that is read where none is named. `cap` is the most boxes that
    a detector reports for one photo, and `types` are those that it tells apart."""
    rows = (
        {"photo": photo, "source": source, **box}
        for source, by_photo in by_source.items()
        for photo, boxes in by_photo.items()
        for box in box_rows(boxes) or [{}]
    )
    write_table(path, "boxes", rows, reference=reference, cap=cap, learnt=learnt, types=list(types))


def box_rows(boxes: Boxes) -> list[dict[str, object]]:
    return [
        dict(zip(BOX_COLUMNS, row, strict=True), lesion_type=lesion_type)
        for row, lesion_type in zip(boxes.rows.tolist(), boxes.lesion_type, strict=True)
    ]


def read_boxes(path: Path, source: str | None = None) -> dict[str, Boxes]:
    """One source's boxes, by photo."""
    return read_all_boxes(path).get(source or read_facts(path, "boxes")["reference"], {})


def learnt_for(path: Path) -> Learnt:
    """What the detector behind a table was taught."""
    learnt: Learnt = read_facts(path, "boxes").get("learnt", "boxes")
    return learnt


def types_for(path: Path) -> tuple[str, ...]:
    """The lesion types that the detector behind a table tells apart."""
    return tuple(read_facts(path, "boxes").get("types", ()))


def read_all_boxes(path: Path) -> dict[str, dict[str, Boxes]]:
    import polars as pl

    drawn = pl.col("x0").is_not_null()
    by_photo = (
        read_frame(path, "boxes")
        .group_by("source", "photo", maintain_order=True)
        .agg(pl.concat_list(BOX_COLUMNS).filter(drawn), pl.col("lesion_type").filter(drawn))
    )
    by_source: dict[str, dict[str, Boxes]] = {}
    for source, photo, rows, types in by_photo.iter_rows():
        by_source.setdefault(source, {})[photo] = Boxes.of(rows, types)
    return by_source


def require_boxes(model: str, photos: Collection[str], annotated: Collection[str]) -> None:
    if missing := [photo for photo in photos if photo not in annotated]:
        raise UserError(
            f"The model `{model}` needs the rater's boxes, but there are none for "
            f"{some(missing)}. Add them, or leave the model out of `run`."
        )
