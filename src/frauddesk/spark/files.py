"""Parquet folders and Spark frames, as pieces of one table."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from frauddesk.arrays import Ints
from frauddesk.config.reading import Reading
from frauddesk.data.files import Table, read_table
from frauddesk.data.files.frames import from_polars
from frauddesk.data.files.read import files_in, refuse_table_folders
from frauddesk.data.joining.sources import read_labels_files
from frauddesk.data.masking import quoted
from frauddesk.data.values.text import as_text
from frauddesk.errors import InputError
from frauddesk.spark.session import Distributed, is_spark_frame

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_URL = r"^([a-z][a-z0-9]+):/+"
_Span = tuple[Path, int, int, int]  # a file, its first data row, and an offset and length in it


class Piece(Table):
    """Some of a large table's rows. `line` has only that of each file's first row."""

    def place(self, index: int) -> str:
        row = self.row[index]
        name, first = next(file for file in reversed(self.files) if file[1] <= row)
        return f"{name}, row {row - first + self.line[0]}"

    def take(self, rows: Ints) -> "Piece":
        return replace(self, frame=self.frame[rows], row=self.row[rows])

    def joined(self, pieces: list["Piece"]) -> "Piece":
        """Pieces of this table, in the order of its rows."""
        pieces = sorted(filter(len, pieces), key=lambda piece: piece.row[0]) or [self]
        row = np.concatenate([piece.row for piece in pieces])
        return replace(self, frame=pl.concat([p.frame for p in pieces], rechunk=True), row=row)


@dataclass(frozen=True)
class LargeTable:
    """A table that is read in pieces by Spark's tasks."""

    empty: Piece  # its name and columns
    rows: int
    pieces: Distributed[Piece]  # each a run of consecutive rows
    counts: dict[str, int]


def is_parquet(source: Any) -> bool:
    """Whether executors can read it. A folder of folders or a URL is left to Spark's own reader."""
    if not isinstance(source, str | os.PathLike):
        return is_spark_frame(source)
    return _needs_spark(source) or all(
        file.suffix.lower() in (".parquet", ".pq") for file in files_in(Path(source).expanduser())
    )


def require_parquet(sources: list[Any]) -> None:
    for source in sources:
        if not is_parquet(source):
            name = source if isinstance(source, str | os.PathLike) else f"a {type(source).__name__}"
            raise InputError(
                f"Spark takes transactions as Parquet or as a Spark DataFrame, and can't take "
                f"{name}. Convert it, or leave out --spark."
            )


def open_table(
    source: Any, settings: Reading, session: "SparkSession", size: int, until: ExitStack
) -> LargeTable:
    """Pieces have at most about `size` rows. Labels that are not Parquet are read on the driver."""
    if not is_parquet(source):
        return _of_table(read_labels_files([source], settings)[0], session, size)
    if is_spark_frame(source):
        return _of_frame("the data frame", source, size, until)
    if _needs_spark(source):
        return _of_frame(Path(source).name, _read_by_spark(source, session), size, until)
    return _of_files(Path(source).expanduser(), session, size)


def _needs_spark(source: str | os.PathLike[str]) -> bool:
    return bool(re.match(_URL, str(source))) or any(Path(source).expanduser().glob("*=*/"))


def _read_by_spark(source: str | os.PathLike[str], session: "SparkSession") -> Any:
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException

    # A path has lost the second slash of its URL.
    scheme = re.match(_URL, text := str(source))
    url = f"file://{Path(source).expanduser().absolute()}"
    if scheme:
        url = f"{scheme[1]}://{'/' * (scheme[1] == 'file' or ':///' in text)}{text[scheme.end() :]}"
    try:
        _refuse_tables([f"{url}/"], session)
        frame = session.read.parquet(url)
        _refuse_tables(frame.inputFiles(), session)
    except (PySparkException, Py4JJavaError) as error:
        raise InputError(f"Spark can't read {url}: {str(error).splitlines()[0]}") from None
    return frame


def _refuse_tables(urls: list[str], session: "SparkSession") -> None:
    """Hadoop's file system is asked, because only it can see into a cluster or a bucket."""
    from py4j.protocol import Py4JJavaError

    context: Any = session.sparkContext
    hadoop_path = context._jvm.org.apache.hadoop.fs.Path

    def holds(folder: str, pattern: str) -> bool:
        path = hadoop_path(f"{folder}/{pattern}")
        # A role may be allowed to read a folder, and not to list those above it.
        with suppress(Py4JJavaError):
            return bool(path.getFileSystem(context._jsc.hadoopConfiguration()).globStatus(path))
        return False

    folders = {url[: slash.start()] for url in urls for slash in re.finditer(r"(?<![:/])/", url)}
    # Partitions, as `day=3`, can be many, and a table's log lies above them.
    roots = [folder for folder in folders if "=" not in folder.rpartition("/")[2]]
    refuse_table_folders(sorted(roots), holds)


def _of_files(path: Path, session: "SparkSession", size: int) -> LargeTable:
    heads = {file.absolute(): _head(file) for file in files_in(path)}
    heads = {file: head for file, head in heads.items() if head[1]} or heads
    tables, lengths = zip(*heads.values(), strict=True)
    name = tables[0].name if len(tables) == 1 else path.absolute().name
    types = _common_types(name, list(tables))
    firsts = [0, *accumulate(lengths)]
    files = tuple((file.name, first) for file, first in zip(heads, firsts, strict=False))
    empty = _piece(tables[0], name=name, frame=pl.DataFrame(schema=types), files=files)
    spans = [
        (file, first, offset, min(size, length - offset))
        for file, first, length in zip(heads, firsts, lengths, strict=False)
        for offset in range(0, length, size)
    ]
    tasks = [list(own) for _, own in groupby(spans, lambda span: (span[1] + span[2]) // size)]
    pieces = Distributed.of(session.sparkContext, tasks or [[]]).map(partial(_read_spans, empty))
    counts = {"files read as one": len(files)} if len(files) > 1 else {}
    return LargeTable(empty, firsts[-1], pieces, counts)


def _head(file: Path) -> tuple[Table, int]:
    """A file's columns and its number of rows."""
    with _reading(file):
        scan = pl.scan_parquet(file, glob=False)
        return from_polars(file.name, scan.head(0).collect()), scan.select(
            pl.len()
        ).collect().item()


def _common_types(name: str, tables: list[Table]) -> dict[str, pl.DataType]:
    """As on one machine, a column whose type differs between files is read as text."""
    types = dict(tables[0].frame.schema)
    for table in tables:
        for column in sorted(types.keys() ^ table.frame.schema.keys()):
            raise InputError(
                f"In {name}, only one of {tables[0].name} and {table.name} has the column "
                f"{quoted(column)}. On Spark, every file needs the same columns."
            )
        types |= {c: pl.String() for c, kind in table.frame.schema.items() if kind != types[c]}
    return types


def _read_spans(empty: Piece, spans: list[_Span]) -> Piece:
    pieces = []
    for file, first, offset, length in spans:
        with _reading(file):
            frame = pl.scan_parquet(file, glob=False).slice(offset, length).collect()
        pieces.append(_numbered(empty, frame, first + offset))
    return empty.joined(pieces)


def _numbered(empty: Piece, frame: pl.DataFrame, first: int) -> Piece:
    table, columns = from_polars(empty.name, frame), {}
    for name, kind in empty.frame.schema.items():
        values = table.cells(name).values
        columns[name] = values if values.dtype == kind else as_text(values)
    piece = replace(empty, frame=pl.DataFrame(columns), row=first + table.row)
    read_table(piece, Reading())  # checks the length of cells
    return piece


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise InputError(
            f"Can't open {file}. The driver and every executor need it at that path."
        ) from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise InputError(f"{file.name} is damaged, or is not Parquet. Export it again.") from None


def _of_frame(name: str, frame: Any, size: int, until: ExitStack) -> LargeTable:
    """The frame is evaluated once. Its rows are numbered in the order of its partitions."""
    from pyspark.sql.pandas.types import to_arrow_schema

    columns = to_arrow_schema(frame.schema, timezone="UTC")
    head = from_polars(name, pl.DataFrame(columns.empty_table()))
    empty = _piece(head)
    packed = frame.mapInArrow(partial(_packed, size), "task int, part int, rows int, ipc binary")
    parts = Distributed[Any](packed.rdd.map(tuple)).kept(until)
    sizes = sorted(parts.map(lambda part: part[:3]).collect())
    firsts = [0, *accumulate(rows for _, _, rows in sizes)]
    first_of = {(task, part): first for (task, part, _), first in zip(sizes, firsts, strict=False)}

    def unpacked(part: tuple[int, int, int, bytes]) -> Piece:
        rows = pl.read_ipc(bytes(part[3]))
        # The session's time zone says how Spark shows an instant, and nothing about the instant.
        rows = rows.with_columns(pl.col(pl.Datetime(time_zone="*")).dt.convert_time_zone("UTC"))
        return _numbered(empty, rows, first_of[part[:2]])

    return LargeTable(empty, firsts[-1], parts.map(unpacked), {})


def _packed(size: int, batches: Iterator[Any]) -> Iterator[Any]:
    import pyarrow as pa
    from pyspark import TaskContext

    task, seen = getattr(TaskContext.get(), "partitionId", int)(), 0

    def part_of(batch: Any) -> int:
        nonlocal seen
        seen += len(batch)
        return (seen - 1) // size

    for part, own in groupby(batches, part_of):
        frame = pl.DataFrame(pa.Table.from_batches(list(own)))
        numbers = [pa.array([number], pa.int32()) for number in (task, part, len(frame))]
        content = pa.array([frame.write_ipc(None).getvalue()], pa.binary())
        yield pa.RecordBatch.from_arrays([*numbers, content], ["task", "part", "rows", "ipc"])


def _of_table(table: Table, session: "SparkSession", size: int) -> LargeTable:
    empty = _piece(table, line=np.append(table.line, 1)[:1])
    whole = replace(empty, frame=table.frame, row=table.row)
    parts = np.array_split(np.arange(len(table)), len(table) // size + 1)
    pieces = Distributed.of(session.sparkContext, [whole.take(part) for part in parts])
    return LargeTable(empty, len(table), pieces, table.counts)


def _piece(table: Table, **changes: Any) -> Piece:
    """With the table's columns and none of its rows."""
    piece = replace(Piece(**vars(table)), counts={})
    piece = replace(piece, frame=table.frame.clear(), row=np.arange(0), line=np.ones(1, np.int64))
    return replace(piece, **changes)
