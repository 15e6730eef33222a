"""Sources that carry their own types: Parquet, JSON, and Polars and pandas frames."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from frauddesk.data.files.delimited import repeated_columns
from frauddesk.data.files.table import Table, check_nesting, check_width
from frauddesk.data.names import distinct_names
from frauddesk.errors import InputError

Named = tuple[str, pl.Series]


def from_polars(name: str, frame: pl.DataFrame) -> Table:
    check_width(name, frame.width)
    return _table(name, ((column.name, column) for column in frame))


def from_pandas(name: str, frame: Any) -> Table:
    """Convert column by column, because Polars' own conversion needs pyarrow."""
    check_width(name, frame.shape[1])
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    return _table(name, ((str(title), _pandas_column(column)) for title, column in frame.items()))


def read_json(name: str, text: str) -> Table:
    """JSON Lines, or one array of objects."""
    text = text.removeprefix("\ufeff")
    if not text.strip():
        raise InputError(f"{name} is empty. Export it again.")
    is_array = text.lstrip().startswith("[")
    reader = pl.read_json if is_array else pl.read_ndjson
    content = text.encode()
    check_nesting(name, content)
    try:
        return from_polars(name, reader(content, infer_schema_length=None))
    except pl.exceptions.PolarsError:
        for number, line in enumerate([] if is_array else text.split("\n"), 1):
            if line.strip() and not _is_object(line):
                raise InputError(
                    f"{name}, row {number} is not a JSON object. Write one whole object a line, "
                    "with null and not NaN for a missing value."
                ) from None
        raise


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line, parse_constant=int), dict)
    except (ValueError, RecursionError):
        return False


def _table(name: str, columns: Iterable[Named]) -> Table:
    flat = [leaf for title, values in columns for leaf in _flattened(title, values.alias("cell"))]
    check_width(name, len(flat))
    names, repeated = distinct_names(title for title, _ in flat)
    frame = pl.DataFrame({title: values for title, (_, values) in zip(names, flat, strict=True)})
    return replace(Table.of(name, frame), unusable=repeated_columns(name, repeated))


def _flattened(title: str, values: pl.Series) -> Iterator[Named]:
    """Columns of numbers, text, truth values, dates or times; an object gives `card.country`."""
    dtype = values.dtype
    if isinstance(dtype, pl.Struct):
        for inner in values.struct.unnest():
            yield from _flattened(f"{title}.{inner.name}", inner.alias("cell"))
    elif dtype.is_nested() or dtype == pl.Object:
        texts = [None if value is None else str(value) for value in values.to_list()]
        yield title, pl.Series(texts, dtype=pl.String)
    elif dtype == pl.Binary:
        yield title, values.bin.encode("hex")
    elif dtype == pl.Duration:
        yield title, values.dt.total_microseconds() / 1e6
    elif isinstance(dtype, pl.Decimal):
        yield title, values.cast(pl.String).cast(pl.Float64 if dtype.scale else pl.Int128)
    elif dtype.is_float():
        yield title, values.fill_nan(None)
    elif dtype.is_integer() or dtype in (pl.Boolean, pl.Date, pl.Datetime):
        yield title, values
    else:
        yield title, values.cast(pl.String)


def _pandas_column(column: Any) -> pl.Series:
    if getattr(column.dtype, "tz", None):
        utc = column.dt.tz_convert(None).to_numpy("datetime64[us]")
        return pl.Series(utc).dt.replace_time_zone("UTC")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "Mm":
        return pl.Series(column.to_numpy(f"{column.dtype.kind}8[us]"))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy())
    values = column.astype(object).where(column.notna(), None).tolist()
    types = set(map(type, values)) - {type(None)}
    if types == {float}:
        return pl.Series(values, dtype=pl.Float64)
    if types != {str}:
        values = [None if value is None else str(value) for value in values]
    return pl.Series(values, dtype=pl.String)
