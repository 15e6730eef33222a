"""Workbooks."""

import io
import re
import zipfile
from collections.abc import Collection
from dataclasses import replace

import fastexcel
import polars as pl

from frauddesk.data.files.delimited import HEAD_ROWS, find_header, numbered_header, table_under
from frauddesk.data.files.table import Table, check_width
from frauddesk.data.masking import quoted
from frauddesk.data.names import folded
from frauddesk.errors import InputError

_ERROR_CELL = re.compile(rb'(<(?:\w+:)?c\s[^<>]*\bt=")e"')
_NOT_AVAILABLE = "#N/A"


def read_workbook(
    name: str, content: bytes, sheet: str | None, wanted: Collection[str] | None
) -> Table:
    chosen = _choose_sheet(name, fastexcel.read_excel(_with_errors_as_text(content)), sheet)
    check_width(name, chosen.width)
    grid = chosen.to_polars()
    above = find_header(name, grid.head(HEAD_ROWS).rows(), wanted or ())
    if wanted is None:
        table = table_under(name, numbered_header(grid.width), grid, -1)
    else:
        table = table_under(name, grid.row(above), grid[above + 1 :], above)
    if not len(table):
        return table

    # A look-up that found nothing is a missing value, as it is in a CSV file.
    missing = sum(int((column.alias("cell") == _NOT_AVAILABLE).sum()) for column in table.frame)
    counts = table.counts | {f"{_NOT_AVAILABLE} cells, read as blank": missing}
    columns = {column.name: _as_displayed(column.alias("cell")) for column in table.frame}
    # A cell that is stored as a number has no decimal mark to doubt, and its text is rounded.
    titles = {index: (title or "").strip() for index, title in enumerate(grid.row(above))}
    plain = {
        index: title
        for index, title in titles.items()
        if title in columns.keys() - table.unusable
        and columns[title].cast(pl.Float64, strict=False).count() == columns[title].count() > 0
    }
    if plain:
        stored = fastexcel.read_excel(content).load_sheet(
            chosen.name,
            header_row=None,
            skip_rows=int(table.line[0]) - 1,
            n_rows=int(table.line[-1] - table.line[0]) + 1,
            use_columns=[chosen.selected_columns[index].name for index in plain],
            schema_sample_rows=None,
        )
        for title, values in zip(plain.values(), stored.to_polars(), strict=True):
            if values.dtype.is_numeric():
                columns[title] = values.cast(pl.Float64).fill_nan(None)[table.line - table.line[0]]
    return replace(table, frame=pl.DataFrame(columns), counts=counts)


def _with_errors_as_text(content: bytes) -> bytes:
    """An .xlsx file whose error cells, such as #REF!, hold their text.

    fastexcel reads them as blanks, and says where they were only if pyarrow is installed.
    """
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        sheets = [part for part in book.namelist() if part.startswith("xl/worksheets/")]
        if not any(b't="e"' in book.read(part) for part in sheets):
            return content
        with zipfile.ZipFile(changed := io.BytesIO(), "w") as copy:
            for part in dict.fromkeys(book.namelist()):
                xml = book.read(part)
                copy.writestr(part, _ERROR_CELL.sub(rb'\1str"', xml) if part in sheets else xml)
    return changed.getvalue()


def _choose_sheet(
    name: str, book: fastexcel.ExcelReader, sheet: str | None
) -> fastexcel.ExcelSheet:
    named = [title for title in book.sheet_names if sheet and folded(title) == folded(sheet)]
    sheets = [
        book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
        for title in named or book.sheet_names
    ]
    filled = [one for one in sheets if one.width and (named or one.visible == "visible")]
    if not filled:
        raise InputError(f"{name} is empty. Export it again.")
    if len(filled) > 1:
        missing = f", and none is called {quoted(sheet)}" if sheet else ""
        raise InputError(
            f"{name} has the sheets {', '.join(quoted(one.name) for one in filled)}{missing}. "
            "Choose one with --sheet, or with --labels-sheet for a labels file."
        ).settled_by("sheet", (one.name for one in filled))
    return filled[0]


def _as_displayed(text: pl.Series) -> pl.Series:
    # Excel stores a time of day as a moment on its day zero, and a date as its midnight.
    text = text.replace(_NOT_AVAILABLE, None).str.strip_prefix("1899-12-31 ")
    return text.str.strip_suffix(" 00:00:00") if text.str.ends_with(" 00:00:00").all() else text
