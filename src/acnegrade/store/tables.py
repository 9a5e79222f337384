"""The Parquet tables that carry everything between stages, with their schemas.

PyArrow and Polars are imported on use, since the grading-only install has neither.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, cast

from acnegrade.boxes import Boxes, Learnt
from acnegrade.errors import UserError, first_line, some
from acnegrade.files import atomic_write
from acnegrade.store.migrations import upgrade_table
from acnegrade.store.records import Record, check_format, with_format

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa

BOX_COLUMNS = ("x0", "y0", "x1", "y1", "confidence")
ONLY_IF_USED = ("hidden", "typed_counts")  # columns that a table lacks where they are all null

BoxesBySource = Mapping[str, Mapping[str, Boxes]]  # by rater or detector, and then by photo


class GivenSplit(TypedDict):
    fold: int
    split: str


class Label(TypedDict):
    """What a cohort's own files say of one photo."""

    photo: str
    subject: str | None
    visit: str | None
    view: str | None
    grade: int  # the reference, from 0
    count: int | None
    rater_grades: list[tuple[str, int]]
    columns: list[tuple[str, str]]  # all further ones, for subgroups
    splits: list[GivenSplit]
    typed_counts: NotRequired[list[Record] | None]  # of the types that were counted


class SplitRow(GivenSplit):
    photo: str
    group: str  # the first photo of those that share its subject or are its duplicates
    leaked: bool  # it is a test photo, and the fold learns from another of its group
    hidden: NotRequired[list[str] | None]  # "count" and "boxes", where training must not see them


class Duplicate(TypedDict):
    first_cohort: str
    first: str
    second_cohort: str
    second: str
    kind: str  # exact, near or same_face
    inliers: int | None  # identical files need no evidence
    agreement: float | None


def _schema(kind: str) -> "pa.Schema":
    import pyarrow as pa

    # Pairs, and no map, which releases of Polars read differently.
    typed_counts = pa.list_(pa.struct({"type": pa.string(), "count": pa.int32()}))
    quality = ("skin", "contrast", "brightest", "burnt", "sharpness", "letters")
    schemas = {
        "photos": {
            "photo": pa.string(),
            "path": pa.string(),
            "sha256": pa.string(),
            "width": pa.int32(),
            "height": pa.int32(),
            "size": pa.int64(),
            "camera": pa.string(),
        },
        "labels": {
            "photo": pa.string(),
            "subject": pa.string(),
            "visit": pa.string(),
            "view": pa.string(),
            "grade": pa.int32(),
            "count": pa.int32(),
            "rater_grades": pa.map_(pa.string(), pa.int32()),
            "columns": pa.map_(pa.string(), pa.string()),
            "splits": pa.list_(pa.struct({"fold": pa.int32(), "split": pa.string()})),
            "typed_counts": typed_counts,
        },
        "splits": {
            "photo": pa.string(),
            "fold": pa.int32(),
            "split": pa.string(),
            "group": pa.string(),
            "leaked": pa.bool_(),
            "hidden": pa.list_(pa.string()),  # only where a cohort holds labels back
        },
        "duplicates": {
            "first_cohort": pa.string(),
            "first": pa.string(),
            "second_cohort": pa.string(),
            "second": pa.string(),
            "kind": pa.string(),
            "inliers": pa.int32(),
            "agreement": pa.float32(),
        },
        "boxes": {
            "photo": pa.string(),
            "source": pa.string(),
            **dict.fromkeys(BOX_COLUMNS, pa.float32()),
            "lesion_type": pa.string(),
        },
        "predictions": {
            "photo": pa.string(),
            "model": pa.string(),
            "fold": pa.int32(),
            "seed": pa.int32(),
            "split": pa.string(),
            "probabilities": pa.list_(pa.float32()),
            "grade": pa.int32(),
            "count": pa.int32(),
            "gate": pa.float32(),
            "correction": pa.float32(),
            "lesion_size": pa.float32(),
            "flags": pa.list_(pa.string()),
            # These are filled where a bundle gave the answer.
            "anchor": pa.list_(pa.float32()),
            "guarded": pa.list_(pa.float32()),
            "plausible": pa.list_(pa.int32()),
            "route": pa.string(),
            "stress": pa.string(),
            "score": pa.float32(),
            "typed_counts": typed_counts,
        },
        "quality": {"photo": pa.string(), **dict.fromkeys(quality, pa.float32())},
        "frames": {
            "photo": pa.string(),
            **dict.fromkeys(["left", "top", "width", "height", "faces"], pa.int32()),
            "face_share": pa.float32(),
        },
        "mask_quality": {
            "photo": pa.string(),
            "coverage": pa.float32(),
            "little_skin": pa.bool_(),
            "lesions": pa.int32(),
            "lesions_kept": pa.int32(),
        },
    }
    return pa.schema(schemas[kind])


def as_stored(kind: str, rows: Sequence[Mapping[str, Any]]) -> "pa.Table":
    """Give rows the columns and the precision that they would be read back with."""
    import pyarrow as pa

    return pa.Table.from_pylist(rows, _schema(kind))


def write_table(
    path: Path, kind: str, rows: "pl.DataFrame | Iterable[Mapping[str, Any]]", **facts: Any
) -> None:
    """Write rows, and facts about the whole table. A column that a row lacks is null."""
    import pyarrow.parquet as pq

    table = as_stored(kind, rows.to_dicts() if hasattr(rows, "to_dicts") else list(rows))
    table = table.replace_schema_metadata({"acnegrade": json.dumps(with_format(kind, facts))})
    optional = (name for name in ONLY_IF_USED if name in table.column_names)
    table = table.drop_columns([name for name in optional if table[name].null_count == len(table)])
    with atomic_write(path) as draft:
        pq.write_table(table, draft, compression="zstd")


def read_facts(path: Path, kind: str) -> Record:
    """Read what a table's metadata says of it as a whole."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        metadata = pq.read_schema(path).metadata or {}
    except pa.ArrowInvalid as error:
        raise UserError(f"{path}: damaged ({first_line(error)}).") from error
    return check_format(path, kind, json.loads(metadata.get(b"acnegrade", "{}")))


def read_table(path: Path, kind: str, columns: Sequence[str] | None = None) -> list[Record]:
    return list(_read(path, kind, columns).to_pylist())


def read_frame(path: Path, kind: str, columns: Sequence[str] | None = None) -> "pl.DataFrame":
    """Read a table that is to be joined, grouped or filtered. Name the `columns` of the labels,
    since releases of Polars differ in how they read a map."""
    import polars as pl

    return pl.DataFrame(_read(path, kind, columns))


def _read(path: Path, kind: str, columns: Sequence[str] | None) -> "pa.Table":
    import pyarrow.parquet as pq

    read_facts(path, kind)  # this refuses another kind or a newer version
    with pq.ParquetFile(path) as file:
        return upgrade_table(kind, file.read(columns))


def typed_counts_cell(counts: Mapping[str, int]) -> list[Record] | None:
    """Turn counts by lesion type into a cell of the column `typed_counts`."""
    return [{"type": name, "count": count} for name, count in counts.items()] or None


def read_typed_counts(row: Mapping[str, Any]) -> dict[str, int]:
    """Return the counts by type in a label or a prediction."""
    return {pair["type"]: pair["count"] for pair in row.get("typed_counts") or ()}


def read_labels(path: Path, ungraded: bool = False) -> dict[str, Label]:
    """Read each photo's label. With `ungraded`, also read those whose grade is None."""
    rows = (row for row in read_table(path, "labels") if ungraded or row["grade"] is not None)
    return {row["photo"]: cast(Label, row) for row in rows}


def read_duplicates(path: Path) -> list[Duplicate]:
    return cast(list[Duplicate], read_table(path, "duplicates"))


def read_split_rows(path: Path) -> list[SplitRow]:
    return cast(list[SplitRow], read_table(path, "splits"))


def read_splits(path: Path, fold: int) -> dict[str, str]:
    """Read each photo's split in one fold."""
    return dict(read_frame(path, "splits").filter(fold=fold).select("photo", "split").iter_rows())


def read_leaked(path: Path) -> set[str]:
    """Read the test photos whose subject or duplicate a fold that tests them learns from."""
    return set(read_frame(path, "splits").filter("leaked")["photo"])


def write_boxes(
    path: Path,
    by_source: BoxesBySource,
    reference: str | None,
    cap: int | None = None,
    learnt: Learnt = "boxes",
    types: Sequence[str] = (),
) -> None:
    """Write boxes. A photo with no lesions gets one row with null corners, and a photo that nobody
    annotated has no row.

    `reference` is the source that is read where none is named. `cap` is the most boxes that a
    detector reports for one photo, and `types` are those that it tells apart.
    """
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
    """Read one source's boxes, by photo."""
    return read_all_boxes(path).get(source or read_facts(path, "boxes")["reference"], {})


def read_learnt(path: Path) -> Learnt:
    """Read which labels the detector behind a table of boxes was trained on."""
    learnt: Learnt = read_facts(path, "boxes")["learnt"]
    return learnt


def read_lesion_types(path: Path) -> tuple[str, ...]:
    """Read the lesion types that the detector behind a table of boxes tells apart."""
    return tuple(read_facts(path, "boxes")["types"])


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
