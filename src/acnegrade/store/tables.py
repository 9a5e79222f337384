"""The Parquet tables that carry everything between stages."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, cast

import pyarrow as pa
import pyarrow.parquet as pq

from acnegrade.errors import UserError, first_line
from acnegrade.store.atomic import published
from acnegrade.store.records import Record, check_stamp, stamped

if TYPE_CHECKING:
    import polars as pl

BOX_COLUMNS = ("x0", "y0", "x1", "y1", "confidence")
# Pairs, and no map, which releases of Polars read differently.
TYPED_COUNTS = pa.list_(pa.struct({"type": pa.string(), "count": pa.int32()}))
ONLY_IF_USED = ("hidden", "typed_counts")  # columns that a table lacks where they are all null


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


class Quality(TypedDict):
    skin: float
    contrast: float
    brightest: float
    burnt: float
    sharpness: float
    letters: float
    ita: float | None  # the individual typology angle, where enough skin shows


SCHEMAS = {
    "photos": {
        "photo": pa.string(),
        "path": pa.string(),
        "sha256": pa.string(),
        "width": pa.int32(),
        "height": pa.int32(),
        "size": pa.int64(),
        "camera": pa.string(),
        "corrected": pa.bool_(),  # older tables lack it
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
        "typed_counts": TYPED_COUNTS,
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
        "score": pa.float32(),  # older tables lack it
        "typed_counts": TYPED_COUNTS,
    },
    "quality": {"photo": pa.string(), **dict.fromkeys(Quality.__annotations__, pa.float32())},
    "mask_quality": {
        "photo": pa.string(),
        "coverage": pa.float32(),
        "little_skin": pa.bool_(),
        "lesions": pa.int32(),
        "lesions_kept": pa.int32(),
    },
}


def write_table(
    path: Path, kind: str, rows: "pl.DataFrame | Iterable[Mapping[str, Any]]", **facts: Any
) -> None:
    """Write rows, and facts about the whole table. A column that a row lacks is null."""
    metadata = {"acnegrade": json.dumps(stamped(kind, facts))}
    listed = rows.to_dicts() if hasattr(rows, "to_dicts") else list(rows)
    table = pa.Table.from_pylist(listed, pa.schema(SCHEMAS[kind], metadata))
    optional = (name for name in ONLY_IF_USED if name in table.column_names)
    table = table.drop_columns([name for name in optional if table[name].null_count == len(table)])
    with published(path) as draft:
        pq.write_table(table, draft, compression="zstd")


def read_facts(path: Path, kind: str) -> Record:
    try:
        metadata = pq.read_schema(path).metadata or {}
    except pa.ArrowInvalid as error:
        raise UserError(f"{path}: damaged ({first_line(error)}).") from error
    return check_stamp(path, kind, json.loads(metadata.get(b"acnegrade", "{}")))


def read_table(path: Path, kind: str, columns: Sequence[str] | None = None) -> list[Record]:
    return list(_read(path, kind, columns).to_pylist())


def read_frame(path: Path, kind: str, columns: Sequence[str] | None = None) -> "pl.DataFrame":
    """A table that is to be joined, grouped or filtered. Name the `columns` of the labels, since
    releases of Polars differ in how they read a map."""
    import polars as pl  # at the top, it would slow the start of commands that need no frame

    return pl.DataFrame(_read(path, kind, columns))


def _read(path: Path, kind: str, columns: Sequence[str] | None) -> pa.Table:
    read_facts(path, kind)
    with pq.ParquetFile(path) as file:
        return file.read(columns)


def typed_cell(counts: Mapping[str, int]) -> list[Record] | None:
    """Counts by lesion type, for the column `typed_counts`."""
    return [{"type": name, "count": count} for name, count in counts.items()] or None


def typed_counts_of(row: Mapping[str, Any]) -> dict[str, int]:
    """Those of a label or a prediction."""
    return {pair["type"]: pair["count"] for pair in row.get("typed_counts") or ()}


def read_labels(path: Path, ungraded: bool = False) -> dict[str, Label]:
    """With `ungraded`, also those of the photos whose grade is None."""
    rows = (row for row in read_table(path, "labels") if ungraded or row["grade"] is not None)
    return {row["photo"]: cast(Label, row) for row in rows}


def read_duplicates(path: Path) -> list[Duplicate]:
    return cast(list[Duplicate], read_table(path, "duplicates"))


def read_split_rows(path: Path) -> list[SplitRow]:
    return cast(list[SplitRow], read_table(path, "splits"))


def read_splits(path: Path, fold: int) -> dict[str, str]:
    """Each photo's split in one fold."""
    return dict(read_frame(path, "splits").filter(fold=fold).select("photo", "split").iter_rows())


def read_leaked(path: Path) -> set[tuple[int, str]]:
    """Each fold and test photo whose subject or duplicate that fold learns from."""
    return set(read_frame(path, "splits").filter("leaked").select("fold", "photo").iter_rows())
