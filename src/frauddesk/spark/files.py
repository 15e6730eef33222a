"""Parquet folders and Spark frames, as pieces of one table."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from frauddesk.arrays import Ints
from frauddesk.config.reading import Reading
from frauddesk.config.section import is_url
from frauddesk.data.files import Table, read_table
from frauddesk.data.files.frames import from_polars
from frauddesk.data.files.read import files_in, refuse_table_folders, without_password
from frauddesk.data.joining.sources import read_labels_files
from frauddesk.data.masking import quoted
from frauddesk.data.values.text import as_text
from frauddesk.errors import InputError
from frauddesk.spark.distributed import Distributed
from frauddesk.spark.parcels import Batches, Numbered
from frauddesk.spark.session import Cluster, is_spark_frame
from frauddesk.spark.tasks import cause_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_NO_CONNECTOR = r"No FileSystem for scheme|Class \S+FileSystem not found|NoClassDefFoundError"
_MOST_PARTS = 2**24  # of one partition of a frame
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


def open_table(source: Any, settings: Reading, cluster: Cluster, size: int) -> LargeTable:
    """Pieces have at most about `size` rows. Labels that are not Parquet are read on the driver."""
    if not is_parquet(source):
        return _of_table(read_labels_files([source], settings)[0], cluster, size)
    if is_spark_frame(source):
        return _of_frame("the data frame", source, cluster, size)
    if _needs_spark(source):
        return _of_frame(Path(source).name, _read_by_spark(source, cluster.session), cluster, size)
    return _of_files(Path(source).expanduser(), cluster, size)


def _needs_spark(source: str | os.PathLike[str]) -> bool:
    return is_url(str(source)) or any(Path(source).expanduser().glob("*=*/"))


def _read_by_spark(source: str | os.PathLike[str], session: "SparkSession") -> "DataFrame":
    url = str(source) if is_url(str(source)) else f"file://{Path(source).expanduser().absolute()}"
    holds = cache(partial(_holds, session))
    _refuse_tables([f"{url.rstrip('/')}/"], holds)
    try:
        frame = session.read.parquet(url)
        files = frame.inputFiles()
    except Exception as error:  # Py4J and PySpark have no common base for these
        cause, scheme = cause_of(error).replace(url, "it"), url.partition(":")[0]
        if re.search(_NO_CONNECTOR, str(error)):
            cause = f"it has no connector for {scheme}: URLs. " + (
                "Add org.apache.hadoop:hadoop-aws to spark.jars.packages, in the version of "
                "Spark's Hadoop, and write the URL with s3a://."
                if scheme.startswith("s3")
                else "Run on a cluster that has one, or add it to spark.jars.packages."
            )
        raise InputError(f"Spark can't read {without_password(url)}: {cause}") from None
    _refuse_tables(files, holds)
    return frame


def _holds(session: "SparkSession", folder: str, pattern: str) -> bool:
    """Spark is asked, because only it can see into a cluster or a bucket. It reads no file."""
    try:
        return bool(session.read.format("binaryFile").load(f"{folder}/{pattern}").schema)
    except Exception:  # nothing matches, or a role may read a folder and not list those above it
        return False


def _refuse_tables(urls: list[str], holds: Callable[[str, str], bool]) -> None:
    folders = {url[: slash.start()] for url in urls for slash in re.finditer(r"(?<![:/])/", url)}
    # Partitions, as `day=3`, can be many, and a table's log lies above them.
    roots = [folder for folder in folders if "=" not in folder.rpartition("/")[2]]
    refuse_table_folders(sorted(roots), holds)


def _of_files(path: Path, cluster: Cluster, size: int) -> LargeTable:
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
    pieces = Distributed.numbers(cluster, len(tasks) or 1).map(partial(_read_spans, empty, tasks))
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


def _read_spans(empty: Piece, tasks: list[list[_Span]], task: int) -> Piece:
    pieces = []
    for file, first, offset, length in tasks[task] if tasks else ():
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


def _of_frame(name: str, frame: "DataFrame", cluster: Cluster, size: int) -> LargeTable:
    """The frame is evaluated once. Its rows are numbered in the order of its partitions."""
    names = frame.columns
    for twice in sorted(column for column, count in Counter(names).items() if count > 1):
        raise InputError(f"{name} has two columns called {quoted(twice)}. Rename or drop one.")
    # Spark would take a dot in a name for a field of a struct.
    plain = frame.toDF(*(f"c{place}" for place in range(len(names))))
    placed = plain.selectExpr("*", "spark_partition_id() AS place")
    parts = Distributed[pl.DataFrame](cluster, placed, partial(_parts, names, size), 0).kept()
    found = parts.numbered(lambda task, part: (task, len(part), part.clear())).collect()
    firsts = [0, *accumulate(rows for _, rows, _ in found)]
    first_of = {task: first for (task, _, _), first in zip(found, firsts, strict=False)}
    columns = found[0][2] if found else pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    empty = _piece(from_polars(name, columns))
    pieces = parts.numbered(lambda task, part: _numbered(empty, part, first_of[task]))
    return LargeTable(empty, firsts[-1], pieces, {})


def _parts(names: list[str], size: int, batches: Batches) -> Numbered:
    """Runs of about `size` rows, whose numbers rise in the frame's order."""
    import pyarrow as pa

    seen = 0

    def task_of(batch: Any) -> int:
        nonlocal seen
        seen += len(batch)
        return int(batch["place"][0].as_py()) * _MOST_PARTS + (seen - 1) // size

    for task, own in groupby(filter(len, batches), task_of):
        rows = pl.DataFrame(pa.Table.from_batches(list(own))).drop("place")
        # The session's time zone says how Spark shows an instant, and nothing about the instant.
        rows = rows.with_columns(pl.col(pl.Datetime(time_zone="*")).dt.convert_time_zone("UTC"))
        rows.columns = names
        yield task, rows


def _of_table(table: Table, cluster: Cluster, size: int) -> LargeTable:
    empty = _piece(table, line=np.append(table.line, 1)[:1])
    whole = replace(empty, frame=table.frame, row=table.row)
    parts = np.array_split(np.arange(len(table)), len(table) // size + 1)
    pieces = Distributed.of(cluster, [whole.take(part) for part in parts])
    return LargeTable(empty, len(table), pieces, table.counts)


def _piece(table: Table, **changes: Any) -> Piece:
    """With the table's columns and none of its rows."""
    piece = replace(Piece(**vars(table)), counts={})
    piece = replace(piece, frame=table.frame.clear(), row=np.arange(0), line=np.ones(1, np.int64))
    return replace(piece, **changes)
