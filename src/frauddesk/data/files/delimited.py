"""CSV and its relatives."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from typing import IO

import numpy as np
import polars as pl

from frauddesk.data.files.grid import HEAD_ROWS, find_header, numbered_header, table_under
from frauddesk.data.files.limits import CELL_TOO_LONG, check_width
from frauddesk.data.files.table import Table
from frauddesk.errors import InputError

_SEPARATORS = ";\t|,"
_HEAD_CHARACTERS = 1_000_000
_BATCH = 50_000


def read_delimited(name: str, stream: IO[str], wanted: Collection[str] | None) -> Table:
    """`wanted` are names that the header may have, or None if there is no header."""
    # The start is judged alone, so that a file past a limit is refused without being read.
    start = stream.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
    separator = _separator(start)
    head, ends = _head(start, separator)
    if not head and start:
        raise InputError(f"{name}, row 1: {CELL_TOO_LONG}")
    check_width(name, max(map(len, head), default=0))
    above = find_header(name, head, wanted or ())
    if wanted is None:
        header, above = numbered_header(len(head[above])), -1
    else:
        header, start = head[above], start[ends[above] :]
    text = start + stream.read()

    body = _regular_body(text, separator, len(header))
    fields: list[int] = []
    if body is None:
        body, fields = _irregular_body(name, text, separator, len(header), above + 2)
    table = replace(table_under(name, header, body, above), separator=separator)
    if not fields:
        return table
    named = max(position for position, title in enumerate(header, 1) if title.strip())
    found = np.array(fields)[table.line - above - 2]
    ragged = {
        int(row): f"has {found[row]} of the header's {named} fields, so it is shifted or cut "
        "short. If the file was cut short, export it again."
        for row in np.flatnonzero(found < named)
    } | {
        int(row): f"has {found[row]} fields and the header has {len(header)}, so it is shifted. "
        f"Put quotation marks round any value that contains {separator!r}."
        for row in np.flatnonzero(found > len(header))
    }
    return replace(table, ragged=ragged)


def _head(text: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, up to any that is past the limit, and where in the text each ends."""
    lines = io.StringIO(text)
    rows, ends = [], []
    try:
        for row in islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), HEAD_ROWS):
            rows.append(row)
            ends.append(lines.tell())
    except csv.Error:
        pass  # reading the body names the row
    return rows, ends


def _separator(text: str) -> str:
    """Commas lose a tie, because they also occur in names and numbers."""
    fits = {separator: _regularity(text, separator) for separator in _SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best][0] else ","


def _regularity(text: str, separator: str) -> tuple[int, int]:
    """How many rows a separator splits into the commonest number of fields, and that number."""
    widths = Counter(len(row) for row in _head(text, separator)[0] if row)
    rows, width = max(((rows, width) for width, rows in widths.items()), default=(0, 0))
    return (rows, width) if width > 1 else (0, 0)


def _regular_body(text: str, separator: str, width: int) -> pl.DataFrame | None:
    """The rows, if each has exactly the header's fields. Polars is fast but pads a short row."""
    try:
        body = pl.read_csv(
            text.rstrip("\n").encode(), has_header=False, infer_schema=False, separator=separator
        )
    except pl.exceptions.PolarsError:
        return None
    within_cells = 0
    if '"' in text:
        if any(body.select(pl.all().str.starts_with(' "').any()).row(0)):
            return None
        counts = body.select(pl.all().str.count_matches(separator, literal=True).sum())
        within_cells = sum(counts.row(0))
    complete = text.count(separator) - within_cells == body.height * (width - 1)
    return body if complete and body.width == width else None


def _irregular_body(
    name: str, text: str, separator: str, width: int, first_line: int
) -> tuple[pl.DataFrame, list[int]]:
    """The rows at the header's width, and how many fields each really has.

    Polars can't do this: it names no row in its errors, can't tell a short row from blank cells,
    and refuses a quotation mark inside a value or after a space.
    """
    fields: list[int] = []
    blank = [""] * width

    def rows() -> Iterator[list[str]]:
        lines = io.StringIO(text)
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            extra = "".join(row[width:]).strip()
            fields.append(len(row) if extra else min(len(row), width))
            # What is left over stays in the last cell, so that the row can't pass for empty.
            yield [*row[: width - 1], row[width - 1] + extra] if extra else (row + blank)[:width]

    schema = {f"field {position}": pl.String for position in range(width)}
    batches, remaining = [pl.DataFrame(schema=schema)], rows()
    try:
        while batch := list(islice(remaining, _BATCH)):
            batches.append(pl.DataFrame(batch, schema, orient="row"))
    except csv.Error as error:
        problem = "a quotation mark is not closed. Close it, or double it if it is part of a value."
        problem = CELL_TOO_LONG if "limit" in str(error) else problem
        raise InputError(f"{name}, row {first_line + len(fields)}: {problem}") from None
    return pl.concat(batches), fields
