"""CSV and its relatives, and finding the table under any title and above any totals."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import IO

import numpy as np
import polars as pl

from frauddesk.arrays import Bools
from frauddesk.data.files.table import CELL_TOO_LONG, Table, check_width
from frauddesk.data.names import distinct_names, folded
from frauddesk.errors import InputError

HEAD_ROWS = 100
_FOOTER_ROWS = 5
_WORD = re.compile(r"[\W_]*[^\W\d_]")
_FOOTER = re.compile(
    r"(?i)((grand |sub-?)?total(s|es)?|sum|summe|gesamt|(opening |closing )?balance|saldo)\b"
    r"|\(\d+ rows?( affected)?\)"
)

_SEPARATORS = ";\t|,"
_HEAD_CHARACTERS = 1_000_000
_BATCH = 50_000


def find_header(name: str, head: Sequence[Sequence[str | None]], wanted: Collection[str]) -> int:
    """The first of the full rows with the most wanted names, and then with the most words."""
    rows = [[cell.strip() for cell in row if cell and cell.strip()] for row in head]
    widest = max(map(len, rows), default=0)
    if not widest:
        raise InputError(f"{name} is empty. Export it again.")
    names = set(map(folded, wanted))

    def likeness(index: int) -> tuple[bool, int, int]:
        cells = rows[index]
        words = sum(_WORD.match(cell) is not None for cell in cells)
        return 2 * len(cells) >= widest, len(names & set(map(folded, cells))), words

    return max((index for index, cells in enumerate(rows) if cells), key=likeness)


def numbered_header(width: int) -> list[str]:
    """For a table without a header, which then counts as being in the row before the first."""
    return distinct_names([None] * width)[0]


def table_under(name: str, header: Sequence[str | None], body: pl.DataFrame, above: int) -> Table:
    """The data rows of `body`, which follows `above` rows of title and then the header."""
    body = body.select(pl.all().str.strip_chars().replace("", None))
    titles = [(title or "").strip() for title in header]
    titles += [""] * (body.width - len(titles))
    data = body.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy().copy()
    echoes = (pl.nth(index).eq_missing(title or None) for index, title in enumerate(titles))
    repeats = body.select(pl.all_horizontal(echoes)).to_series().to_numpy()
    data &= ~repeats
    footer = _trailers(body, data, titles[0]) or _footer(body, data)
    data[footer] = False

    names, repeated = distinct_names(titles)
    columns = zip(names, titles, body.filter(pl.Series(data)), strict=True)
    frame = pl.DataFrame({n: cells for n, title, cells in columns if title or cells.count()})
    counts = {
        "rows above the header, not read": max(above, 0),
        "repeats of the header, not read": int(repeats.sum()),
        "rows of totals under the table, not read": len(footer),
    }
    line = np.flatnonzero(data) + above + 2
    unusable = repeated_columns(name, repeated)
    return Table(name, frame, np.arange(len(line)), line, ((name, 0),), None, counts, unusable)


def repeated_columns(name: str, repeated: Collection[str]) -> dict[str, str]:
    return {c: f"{name} has several columns called {c!r}. Rename all but one." for c in repeated}


def _trailers(body: pl.DataFrame, data: Bools, title: str) -> list[int]:
    """Where every row starts with its type of record, the rows that close a section or the file."""
    rows = np.flatnonzero(data)
    types = body.to_series().gather(rows)
    if len(rows) < 3 or (usual := types[0]) is None:
        return []
    # A row that was cut short within its type is no trailer.
    others = types.ne(usual) & ~pl.select(pl.lit(usual).str.starts_with(pl.lit(types))).to_series()
    other = others.fill_null(False).to_numpy()
    if (title, usual) == ("CH", "SB"):  # PayPal's column header and section body
        return rows[other].tolist()  # type: ignore[no-any-return]
    count = int(other.sum())
    if not 0 < count <= min(_FOOTER_ROWS, len(rows) // 2) or not other[-count:].all():
        return []
    gaps = body[rows[:-count]].null_count().row(0)
    always = [name for name, gap in zip(body.columns, gaps, strict=True) if not gap]
    last = body[rows[-count:]][always].rows()
    return rows[-count:].tolist() if all(2 * r.count(None) >= len(always) for r in last) else []


def _footer(body: pl.DataFrame, data: Bools) -> list[int]:
    """The last rows, if they say that they are totals and lack a cell that all the data have."""
    rows = np.flatnonzero(data)
    footer: list[int] = []
    for index in rows[: -_FOOTER_ROWS - 1 : -1].tolist():
        if not _FOOTER.match(next(cell for cell in body.row(index) if cell)):
            break
        footer.append(index)
    if not footer:
        return []
    gaps = body[rows[: -len(footer)]].null_count().row(0)
    for count, index in enumerate(footer):
        if all(cell or gap for cell, gap in zip(body.row(index), gaps, strict=True)):
            return footer[:count]
    return footer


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
