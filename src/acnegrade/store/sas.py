"""A SAS transport file's values, with its dates as dates."""

import io
import math
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

DAY_0 = datetime(1960, 1, 1)
CARD = 80  # bytes, to a multiple of which the file is padded with spaces
ZERO = 1e-78  # pandas reads SAS's 0 as 5.4e-79


def read_transport(data: bytes) -> Iterator[Sequence[object]]:
    """Yield the columns' names, and then each observation."""
    import pandas as pd

    if data.startswith((b"HEADER RECORD*******LIBV8", b"**COMPRESSED**")):
        raise ValueError("only XPORT version 5 is read, so save it as that or as CSV")
    if data.count(b"HEADER RECORD*******MEMBER") > 1:
        raise ValueError("it holds several data sets, so save the one to read by itself")
    if len(data) % CARD:
        raise ValueError("it is cut short")
    with pd.read_sas(io.BytesIO(data), format="xport", encoding=None, iterator=True) as reader:
        # pandas takes blank cells in the last rows for padding, and loses those rows.
        reader.nobs = math.ceil(
            len(data[reader.record_start :].rstrip(b" ")) / reader.record_length
        )
        yield reader.columns
        units = list(map(_time_unit, reader.fields))
        for row in reader.read().itertuples(index=False) if reader.nobs else ():
            yield list(map(_value, row, units))


def _time_unit(field: dict[str, Any]) -> timedelta | None:
    """Tell from a column's format, or else from its name, whether it counts days or seconds."""
    from pandas.io.sas.sas_constants import sas_date_formats, sas_datetime_formats

    form, name = (field[key].decode("latin-1").upper() for key in ("nform", "name"))
    if form in sas_datetime_formats or re.search(r"(DTM|DATETIME)$", name):
        return timedelta(seconds=1)
    is_date = form in sas_date_formats or re.search(r"DATE$|^ADT$|(ST|EN|VIS)DT$", name)
    return timedelta(days=1) if is_date else None


def _value(value: bytes | float, unit: timedelta | None) -> object:
    if isinstance(value, bytes):
        try:  # the format does not state its encoding
            return value.decode()
        except UnicodeDecodeError:
            return value.decode("cp1252", errors="replace")
    if math.isnan(value):
        return None
    number = 0.0 if abs(value) < ZERO else value
    try:
        return DAY_0 + number * unit if unit else number
    except OverflowError:
        return number
