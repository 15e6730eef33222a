"""Columns of numbers."""

import polars as pl

from frauddesk.config.reading import DecimalMark
from frauddesk.data.files import Cells
from frauddesk.data.values.numbers import fitting_marks, parse_numbers
from frauddesk.data.values.text import is_filled


def infer_decimal(cells: Cells, usual: DecimalMark | None, *, strict: bool) -> DecimalMark | None:
    """The decimal mark that the cells show, or the `usual` one where they leave it open.

    Outside files with semicolons, `1.234` is taken at face value unless `strict`.
    """
    marks = fitting_marks(cells.values)
    if not marks or usual in marks:
        return usual
    if len(marks) == 1:
        return marks[0]
    separator = cells.table.separator
    if separator == ";" or (strict and separator) or cells.values.str.contains(",").any():
        cells.reject(
            parse_numbers(cells.values, "point") != parse_numbers(cells.values, "comma"),
            "could have decimals or thousands, and no other value settles it. "
            "Give --decimal point or --decimal comma.",
        )
    return "point"


def read_numbers(
    cells: Cells, decimal: DecimalMark | None, fix: str, file_fix: str = ""
) -> pl.Series:
    """Numbers that are null only where the cell is blank."""
    decimal = decimal or infer_decimal(cells, None, strict=False) or "point"
    numbers = parse_numbers(cells.values, decimal)
    if numbers.count() < cells.values.count():
        problem = f"is not a number with a decimal {decimal}. {fix}"
        cells.reject(numbers.is_null() & is_filled(cells.values), problem, file_fix)
    return numbers
