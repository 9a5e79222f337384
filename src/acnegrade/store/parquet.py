"""The tables' schemas, and all that is done with PyArrow. `tables.py` is the way in."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from acnegrade.errors import UserError, first_line
from acnegrade.files import atomic_write
from acnegrade.store.migrations import upgrade_table
from acnegrade.store.records import Record, check_stamp, stamped
from acnegrade.store.tables import BOX_COLUMNS, Quality

# Pairs, and no map, which releases of Polars read differently.
TYPED_COUNTS = pa.list_(pa.struct({"type": pa.string(), "count": pa.int32()}))
ONLY_IF_USED = ("hidden", "typed_counts")  # columns that a table lacks where they are all null

SCHEMAS = {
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
        "score": pa.float32(),
        "typed_counts": TYPED_COUNTS,
    },
    "quality": {"photo": pa.string(), **dict.fromkeys(Quality.__annotations__, pa.float32())},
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


def as_stored(kind: str, rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """Give rows the columns and the precision that they would be read back with."""
    return pa.Table.from_pylist(rows, pa.schema(SCHEMAS[kind]))


def write_rows(path: Path, kind: str, rows: Sequence[Mapping[str, Any]], facts: Record) -> None:
    metadata = {"acnegrade": json.dumps(stamped(kind, facts))}
    table = as_stored(kind, rows).replace_schema_metadata(metadata)
    optional = (name for name in ONLY_IF_USED if name in table.column_names)
    table = table.drop_columns([name for name in optional if table[name].null_count == len(table)])
    with atomic_write(path) as draft:
        pq.write_table(table, draft, compression="zstd")


def facts_in(path: Path, kind: str) -> Record:
    try:
        metadata = pq.read_schema(path).metadata or {}
    except pa.ArrowInvalid as error:
        raise UserError(f"{path}: damaged ({first_line(error)}).") from error
    return check_stamp(path, kind, json.loads(metadata.get(b"acnegrade", "{}")))


def table_in(path: Path, kind: str, columns: Sequence[str] | None) -> pa.Table:
    facts_in(path, kind)
    with pq.ParquetFile(path) as file:
        return upgrade_table(kind, file.read(columns))
