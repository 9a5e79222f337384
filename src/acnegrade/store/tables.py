"""The Parquet tables that carry everything between stages."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, cast

from acnegrade.boxes import Boxes, Learnt
from acnegrade.errors import UserError, some
from acnegrade.store.records import Record

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa


# MERGED store.tables: The Parquet tables that carry everything between stages.
# MERGED
# MERGED PyArrow and Polars are imported on use, since the grading-only install has neither.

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


# MERGED store.box_table: The boxes table.
# MERGED
# MERGED A photo with no lesions has one row with null corners. A photo that nobody annotated has no row.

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
    learnt: Learnt = read_facts(path, "boxes")["learnt"]
    return learnt


def types_for(path: Path) -> tuple[str, ...]:
    """The lesion types that the detector behind a table tells apart."""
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
