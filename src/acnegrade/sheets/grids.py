"""The ways in which a file may be a grid of text cells: each delimiter, or each worksheet."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from acnegrade.errors import UserError, first_line
from acnegrade.files import read_bytes
from acnegrade.sheets.cells import Grid, cell_text
from acnegrade.sheets.delimited import delimited
from acnegrade.sheets.limits import TEXT_MEGABYTES, check_size, check_unpacked
from acnegrade.sheets.text import MAX_MEGABYTES, read_text
from acnegrade.sheets.workbook import worksheets


def read_grids(path: Path, header_only: bool) -> list[tuple[str | None, Grid]]:
    """Each grid, with its worksheet's name where it has one. Rows are read when they are taken."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".sav", ".dta", ".sas7bdat"):
        raise UserError(f"{path}: this kind of spreadsheet is not read. Save it as xlsx or CSV.")
    if suffix not in (".xlsx", ".xlsm", ".parquet"):
        text = read_text(path, TEXT_MEGABYTES)
        return [(None, delimited(text, delimiter, path)) for delimiter in ",;\t|"]
    data = io.BytesIO(read_bytes(path, MAX_MEGABYTES))
    if suffix == ".parquet":
        return [(None, _guarded(_parquet(data, path), path))]
    with _parsing(path):
        return [(name, _guarded(grid, path)) for name, grid in worksheets(data, path, header_only)]


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except (ImportError, UserError):
        raise
    except Exception as error:  # a damaged file can fail in any way while it is parsed
        cause = first_line(error)
        raise UserError(f"{path}: not a readable {path.suffix.lower()} file ({cause}).") from error


def _guarded(grid: Grid, path: Path) -> Grid:
    with _parsing(path):
        yield from grid


def _parquet(data: io.BytesIO, path: Path) -> Grid:
    import pyarrow.parquet as pq

    with pq.ParquetFile(data) as file:
        about = file.metadata
        rows, columns = about.num_rows, about.num_columns
        check_size(path, rows=rows, columns=columns, cells=rows * columns)
        groups = map(about.row_group, range(about.num_row_groups))
        check_unpacked(path, sum(group.total_byte_size for group in groups))
        yield [cell_text(name) for name in file.schema_arrow.names]
        # A long text is stored once, however many rows hold it, so few are unpacked at a time.
        for batch in file.iter_batches(batch_size=256, use_threads=False):
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                yield [cell_text(value) for value in row]
