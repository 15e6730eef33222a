"""Finds the table in a grid of text: under any title, and above any totals."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from frauddesk.arrays import Bools
from frauddesk.data.files.names import distinct_names, folded
from frauddesk.data.files.table import Table
from frauddesk.errors import InputError

HEAD_ROWS = 100
_FOOTER_ROWS = 5
_WORD = re.compile(r"[\W_]*[^\W\d_]")
_FOOTER = re.compile(
    r"(?i)((grand |sub-?)?total(s|es)?|sum|summe|gesamt|(opening |closing )?balance|saldo)\b"
    r"|\(\d+ rows?( affected)?\)"
)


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
