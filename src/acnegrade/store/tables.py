"""The Parquet tables that carry everything between stages.

PyArrow and Polars are imported on use, since the grading-only install has neither.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, cast

from acnegrade.store.records import Record

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa

BOX_COLUMNS = ("x0", "y0", "x1", "y1", "confidence")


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


def write_table(
    path: Path, kind: str, rows: "pl.DataFrame | Iterable[Mapping[str, Any]]", **facts: Any
) -> None:
    """Write rows, and facts about the whole table. A column that a row lacks is null."""
    from acnegrade.store.parquet import write_rows

    listed = rows.to_dicts() if hasattr(rows, "to_dicts") else list(rows)
    write_rows(path, kind, listed, facts)


def read_facts(path: Path, kind: str) -> Record:
    from acnegrade.store.parquet import facts_in

    return facts_in(path, kind)


def read_table(path: Path, kind: str, columns: Sequence[str] | None = None) -> list[Record]:
    return list(_read(path, kind, columns).to_pylist())


def read_frame(path: Path, kind: str, columns: Sequence[str] | None = None) -> "pl.DataFrame":
    """A table that is to be joined, grouped or filtered. Name the `columns` of the labels, since
    releases of Polars differ in how they read a map."""
    import polars as pl

    return pl.DataFrame(_read(path, kind, columns))


def _read(path: Path, kind: str, columns: Sequence[str] | None) -> "pa.Table":
    from acnegrade.store.parquet import table_in

    return table_in(path, kind, columns)


def typed_cell(counts: Mapping[str, int]) -> list[Record] | None:
    """Counts by lesion type, for the column `typed_counts`."""
    return [{"type": name, "count": count} for name, count in counts.items()] or None


def read_typed_counts(row: Mapping[str, Any]) -> dict[str, int]:
    """Return the counts by type in a label or a prediction."""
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
    """Read each photo's split in one fold."""
    return dict(read_frame(path, "splits").filter(fold=fold).select("photo", "split").iter_rows())


def read_leaked(path: Path) -> set[str]:
    """The test photos whose subject or duplicate a fold that tests them learns from."""
    return set(read_frame(path, "splits").filter("leaked")["photo"])
