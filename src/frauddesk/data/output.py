"""Writes results so that a failed run leaves earlier output, and every input, as it was."""

import codecs
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from frauddesk.errors import InputError

_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r])"
_PLAIN_NUMBER = r"^-[0-9]+(?:\.[0-9]+)?$"


def check_targets(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any long work, files that can't or mustn't be written."""
    read = [path.resolve() for path in inputs]
    for target in targets:
        if target.resolve() in read or target.resolve().parent in read:
            raise InputError(f"Writing {target} would change the input. Choose another --out.")
        if target.is_dir():
            raise InputError(f"Can't write {target}: it is a folder. Choose another --out.")
        folder = next(parent for parent in target.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"Can't write {target}: {folder} is not a writable folder.")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all of them are written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".frauddesk-", dir=folder) as scratch:
            yield Path(scratch)
            for path in sorted(Path(scratch).rglob("*")):
                target = folder / path.relative_to(scratch)
                if path.is_dir():
                    target.mkdir(exist_ok=True)
                else:
                    path.replace(target)
    except OSError as error:
        raise InputError(f"Can't write to {folder}: {error.strerror or error}.") from None


def write_text(path: str | Path, text: str) -> None:
    with staged(Path(path).parent) as folder:
        (folder / Path(path).name).write_text(text, encoding="utf-8")


def as_json(figures: dict[str, Any]) -> str:
    return json.dumps(figures, indent=1, allow_nan=False)


def check_table_path(path: str | Path) -> None:
    """Refuse a name that `write_table` would refuse, before any long work is done."""
    if Path(path).suffix.lower() not in (".csv", ".parquet") or Path(path).is_dir():
        raise InputError(f"Can't write {path}: give a file name that ends in .csv or .parquet.")


def write_table(
    frame: pl.DataFrame | pl.LazyFrame, path: str | Path, *, for_excel: bool = False
) -> None:
    """Write Parquet or CSV, by extension. An earlier file is replaced only by a complete one.

    Excel takes a CSV file for UTF-8 only if it starts with a byte-order mark.
    """
    check_table_path(path)
    path = Path(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as stream:
                if path.suffix.lower() == ".csv":
                    stream.write(codecs.BOM_UTF8 if for_excel else b"")
                    _write_csv(frame, stream)
                elif isinstance(frame, pl.LazyFrame):
                    frame.sink_parquet(stream)
                else:
                    frame.write_parquet(stream)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror or error}.") from None


def _write_csv(frame: pl.DataFrame | pl.LazyFrame, stream: BinaryIO) -> None:
    _for_spreadsheets(pl.DataFrame(schema=frame.collect_schema())).write_csv(stream)
    for part in frame.collect_batches() if isinstance(frame, pl.LazyFrame) else [frame]:
        _for_spreadsheets(part).write_csv(stream, include_header=False)


def _for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    columns = {}
    for name, column in zip(_as_inert(pl.Series(frame.columns)), frame, strict=True):
        values = column.alias("text")
        if isinstance(values.dtype, pl.List):
            values = values.cast(pl.List(pl.String)).list.join("; ")
        is_text = values.dtype in (pl.String, pl.Categorical, pl.Enum)
        columns[name] = _as_inert(values.cast(pl.String)) if is_text else values
    return pl.DataFrame(columns)


def _as_inert(text: pl.Series) -> pl.Series:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    live = text.str.contains(_FORMULA) & ~text.str.contains(_PLAIN_NUMBER)
    return ("'" + text).zip_with(live, text)
