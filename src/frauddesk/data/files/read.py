"""Opens a file, a folder or glob of files, or a frame, as one table."""

import glob
import gzip
import io
import os
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any, Protocol

import fastexcel
import numpy as np
import polars as pl

from frauddesk.config.reading import Reading
from frauddesk.data.files.delimited import read_delimited
from frauddesk.data.files.excel import read_workbook
from frauddesk.data.files.formats import START_BYTES, refuse_table_files, require_text
from frauddesk.data.files.frames import from_pandas, from_polars, read_json
from frauddesk.data.files.limits import CELL_TOO_LONG, LONGEST_CELL, check_width
from frauddesk.data.files.names import folded
from frauddesk.data.files.shifted import without_shifted
from frauddesk.data.files.table import Table
from frauddesk.data.masking import mask_card_numbers, quoted
from frauddesk.data.values.text import as_text
from frauddesk.errors import InputError


class PandasFrame(Protocol):
    @property
    def iloc(self) -> Any: ...


class SparkFrame(Protocol):
    @property
    def sparkSession(self) -> Any: ...


Source = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | PandasFrame | SparkFrame | Table

_PARQUET = (".parquet", ".pq")
_JSON = (".jsonl", ".ndjson", ".json")
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_IN_FOLDERS = (".csv", ".tsv", ".txt", *_PARQUET, *_JSON, *_EXCEL)
_ARCHIVES = (".zip", ".7z", ".tar", ".bz2", ".xz", ".zst")
_DAMAGED = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    fastexcel.FastExcelError,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
)


def read_table(source: Source, settings: Reading) -> Table:
    """The data rows of a source, under its own trimmed headers."""
    if isinstance(source, Table):
        return _checked(source)
    return without_shifted(_read_source(source, settings), skip=settings.skip_shifted)


def _read_source(source: Source, settings: Reading) -> Table:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        tables = [_checked(_read_file(file, settings)) for file in files_in(path)]
        return tables[0] if len(tables) == 1 else _stacked(path.absolute().name, tables)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        frame = source.collect() if isinstance(source, pl.LazyFrame) else source
        return _checked(from_polars("the data frame", frame))
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _checked(from_pandas("the data frame", source))
    raise InputError(f"Can't read a {type(source).__name__}. Give a path or a data frame.")


def _format(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def files_in(path: Path) -> list[Path]:
    if os.path.isdir(path):  # noqa: PTH112 (unlike Path.is_dir, it never raises)
        # Spark and Excel leave files of their own, whose names start with these characters.
        found = [
            file
            for file in path.glob("*")
            if _format(file) in _IN_FOLDERS and not file.name.startswith((".", "_", "~$"))
        ]
        if not found:
            refuse_table_files([path])
        missing = f"The folder {path} holds no CSV, Parquet, JSON Lines or Excel file."
    elif os.path.exists(path):  # noqa: PTH110
        found, missing = [path], ""
    else:
        found = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        missing = f"There is no file {path}. Check the name and the folder."
    files = sorted(file for file in found if file.is_file() or file == path)
    if not files:
        raise InputError(missing)
    refuse_table_files(file for file in files if _format(file) in _PARQUET)
    return files


def _read_file(path: Path, settings: Reading) -> Table:
    name, suffix = path.name, _format(path)
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    roles = [*(settings.time or "").split("+"), settings.id or "", *settings.label_id]
    wanted = roles if settings.header else None
    if suffix in _ARCHIVES:
        raise InputError(f"{name} is an archive. Unpack it first; only gzip is read directly.")
    try:
        if suffix in _PARQUET + _EXCEL:
            with opener(path, "rb") as stream:
                content = stream.read()
            if suffix in _EXCEL:
                return read_workbook(name, content, settings.sheet, wanted)
            check_width(name, len(pl.read_parquet_schema(content)))
            return from_polars(name, pl.read_parquet(content))
        with opener(path, "rb") as raw, io.TextIOWrapper(raw, settings.encoding) as stream:
            require_text(name, raw.peek(START_BYTES)[:START_BYTES], settings.encoding)
            if suffix in _JSON:
                return read_json(name, stream.read())
            return read_delimited(name, stream, wanted)
    except UnicodeError:
        raise InputError(
            f"{name} is not text in {settings.encoding}. Give its encoding, such as --encoding "
            "cp1252 or --encoding utf-16 for a file from Excel, or save it as UTF-8."
        ) from None
    except _DAMAGED as error:
        cause = mask_card_numbers(str(error).partition("\n")[0])[:120]
        raise InputError(
            f"{name} is damaged, or is not what its extension says ({cause}). Export it again."
        ) from None
    except OSError as error:
        raise InputError(f"Can't open {path}: {error.strerror or error}.") from None


def _checked(table: Table) -> Table:
    for name, dtype in table.frame.schema.items():
        text = table.cells(name).values
        if dtype == pl.String and (text.str.len_bytes() > LONGEST_CELL).any():
            for index in (text.str.len_chars() > LONGEST_CELL).arg_true():
                raise InputError(f"{table.place(index)}, column {quoted(name)}: {CELL_TOO_LONG}")
    return table


def _stacked(name: str, tables: list[Table]) -> Table:
    """Files one after another. A column that some lack is blank there, and can have no role."""
    tables = [table for table in tables if len(table)] or tables[:1]
    titles: dict[str, str] = {}
    keyed = []
    for table in tables:
        folds = Counter(map(folded, table.frame.columns))
        keys = {c if folds[folded(c)] > 1 else folded(c): c for c in table.frame.columns}
        keyed.append(keys)
        titles |= {key: column for key, column in keys.items() if key not in titles}
    check_width(name, len(titles))

    columns, unusable = {}, {}
    for key, title in titles.items():
        pieces = []
        for table, keys in zip(tables, keyed, strict=True):
            if key in keys:
                pieces.append(table.cells(keys[key]).values)
            else:
                pieces.append(pl.Series("cell").extend_constant(None, len(table)))
                unusable[title] = (
                    f"{table.name} has no column {quoted(title)}, unlike other files in {name}. "
                    "Add the column, or leave the file out with a glob such as '2024-*.csv'."
                )
        types = {piece.dtype for piece in pieces if piece.count()} or {pl.String()}
        if len(types) > 1:
            pieces, types = [as_text(piece) for piece in pieces], {pl.String()}
        dtype = types.pop()
        columns[title] = pl.concat([piece.cast(dtype) for piece in pieces])

    counts: Counter[str] = Counter({"files read as one": len(tables)})
    for table in tables:
        counts.update(table.counts)
        unusable |= table.unusable
    line = np.concatenate([table.line for table in tables])
    firsts = np.cumsum([0, *map(len, tables[:-1])]).tolist()
    files = tuple(zip((table.name for table in tables), firsts, strict=True))
    frame, separator = pl.DataFrame(columns), tables[0].separator
    ragged = {
        first + row: problem
        for table, first in zip(tables, firsts, strict=True)
        for row, problem in table.ragged.items()
    }
    row = np.arange(len(line))
    return Table(name, frame, row, line, files, separator, dict(counts), unusable, ragged)
