"""Opens a file, a folder or glob of files, or a frame, as one table."""

import glob
import gzip
import io
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

import fastexcel
import numpy as np
import polars as pl

from frauddesk.config.reading import Reading
from frauddesk.config.section import as_list, as_place, is_url
from frauddesk.data.files.delimited import read_delimited
from frauddesk.data.files.excel import read_workbook
from frauddesk.data.files.frames import from_pandas, from_polars, read_json
from frauddesk.data.files.shifted import without_shifted
from frauddesk.data.files.table import CELL_TOO_LONG, LONGEST_CELL, Table, check_width
from frauddesk.data.masking import mask_card_numbers, quoted
from frauddesk.data.names import folded
from frauddesk.data.values.text import as_text
from frauddesk.errors import InputError

START_BYTES = 4_096
_SAVE = "Export the table as CSV."
_UNPACK = "Unpack it first."
# How a format starts, what it is called, and what to do. The first match counts.
_SIGNATURES = (
    (rb"PK\x03\x04.*opendocument\.spreadsheet", "an OpenDocument workbook", "Rename it to .ods."),
    (rb"PK\x03\x04.*word/", "a Word document", _SAVE),
    (rb"PK\x03\x04.*(xl/|\[Content_Types]\.xml)", "an Excel workbook", "Rename it to .xlsx."),
    (rb"PK\x03\x04", "a zip archive", _UNPACK),
    (rb"\xd0\xcf\x11\xe0", "an old or encrypted Excel workbook", "Rename it to .xls. Or: " + _SAVE),
    (rb"PAR1\x15", "a Parquet file", "Rename it to .parquet."),
    (rb"\x1f\x8b", "compressed with gzip", "Add .gz to its name."),
    (rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a", "a compressed archive", _UNPACK),
    (rb"%PDF-", "a PDF document", _SAVE),
    (rb"SQLite format 3\x00", "an SQLite database", _SAVE),
    (rb"ARROW1\x00", "an Arrow (Feather) file", _SAVE),
    (rb"Obj\x01", "an Avro file", _SAVE),
    (rb"\x89PNG|\xff\xd8\xff", "an image", _SAVE),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|\?xml)", "a web page or XML", _SAVE),
)
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
# What each kind of table keeps in its folder, beside the Parquet files.
_TABLE_LOGS = {
    "_delta_log": "a Delta",
    "metadata/*.metadata.json*": "an Iceberg",
    ".hoodie": "a Hudi",
}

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


def require_text(name: str, start: bytes, encoding: str) -> None:
    """Stop if a file that is named like text starts like something else."""
    for signature, what, fix in _SIGNATURES:
        if re.match(signature, start, re.DOTALL):
            raise InputError(f"{name} is {what}, although it is named like a text file. {fix}")
    wide = start.startswith((b"\xff\xfe", b"\xfe\xff")) or re.search("16|32", encoding)
    if not wide and len(_CONTROL.findall(start)) > 0.04 * len(start):
        raise InputError(f"{name} is a binary file, although it is named like text. {_SAVE}")


def refuse_table_folders(folders: Iterable[str], holds: Callable[[str, str], bool]) -> None:
    """Stop at the folder of a table whose log says which of its files and rows still count.

    `holds` says whether anything in a folder matches a glob.
    """
    for folder in folders:
        for log, kind in _TABLE_LOGS.items():
            if holds(folder, log):
                raise InputError(
                    f"{folder} is {kind} table. Its Parquet files also hold rows that were "
                    "deleted or replaced, so they can't be read as they are. Export the table to "
                    "another folder, or load it with its own reader and pass the data frame."
                )


def refuse_table_files(paths: Iterable[Path]) -> None:
    """Stop if any of these local files or folders is, or lies in, such a table."""
    inner = {real if (real := path.resolve()).is_dir() else real.parent for path in paths}
    folders = {str(folder) for one in inner for folder in (one, *one.parents)}
    refuse_table_folders(sorted(folders), lambda folder, log: any(Path(folder).glob(log)))


class PandasFrame(Protocol):
    """A pandas data frame, known without importing pandas."""

    @property
    def iloc(self) -> Any: ...


class SparkFrame(Protocol):
    """A Spark data frame, known without importing Spark."""

    @property
    def sparkSession(self) -> Any: ...


Source = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | PandasFrame | SparkFrame | Table


def read_table(source: Source, settings: Reading) -> Table:
    """The data rows of a source, under its own trimmed headers."""
    if isinstance(source, Table):
        return _checked(source)
    return without_shifted(_read_source(source, settings), skip=settings.skip_shifted)


def _read_source(source: Source, settings: Reading) -> Table:
    if isinstance(source, str | os.PathLike):
        if is_url(source):
            raise InputError(
                f"{without_password(str(source))} is a URL, which only Spark reads. Download it, "
                "or give --spark to backtest, train or score."
            )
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
        ).settled_by("encoding") from None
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


Sources = Source | Sequence[Source]


def listed(given: Sources | None) -> list[Source]:
    return [] if given is None else list(as_list(given))


def without_password(url: str) -> str:
    return re.sub(r"(?<=://)[^/@:]*:[^@]*@", "", url)


def places_of(sources: list[Any]) -> list[str | Path]:
    """The paths and URLs among them."""
    return [as_place(source) for source in sources if isinstance(source, str | Path)]


def paths_of(sources: list[Any]) -> list[Path]:
    return [Path(source) for source in sources if isinstance(source, str | Path)]
