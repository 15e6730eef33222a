"""What a file or a folder really is, whatever it is called."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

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
