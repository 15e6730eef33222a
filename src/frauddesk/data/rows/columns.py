"""What kind of thing each input column holds, and its values as that kind."""

from dataclasses import replace
from typing import Literal, cast

import polars as pl

from frauddesk.config.reading import DecimalMark
from frauddesk.data.files import Cells
from frauddesk.data.masking import mask_series
from frauddesk.data.names import name_words
from frauddesk.data.rows.order import reject_lost_digits
from frauddesk.data.rows.timing import infer_order, read_times
from frauddesk.data.schema import Column
from frauddesk.data.values.keys import holds_cards, key_kind, mostly_cards, normalised
from frauddesk.data.values.numbers import MARKS, fitting_marks, parse_numbers
from frauddesk.data.values.spelling import Spelling
from frauddesk.data.values.text import (
    as_text,
    has_lost_digits,
    is_filled,
    sample,
    without_placeholders,
)
from frauddesk.data.values.times import TimeFormat, parse_times

# With this share of numbers or dates, the other values are mistakes to report.
_NEARLY_ALL = 0.9
_CODE_WORDS = {
    "id", "code", "cd", "mcc", "sic", "naics", "bin", "bin6", "bin8", "iin", "last4", "zip", "zip5",
    "zipcode", "postcode", "postal", "plz", "cep", "mode", "type", "category", "country", "region",
    "state", "currency", "status", "channel", "method", "eci", "asn", "phone", "sku",
}  # fmt: skip
_MEASURE_WORDS = {
    "count", "cnt", "num", "n", "nb", "per", "by", "since", "from", "to", "days", "age", "amount",
    "total", "sum", "avg", "mean", "max", "min", "distinct", "distance", "score", "rate", "risk",
    "is", "has", "same", "new",
}  # fmt: skip
_CODE_SHAPE = r"^-?(?:0\d+|\d{16,}(?:\.0)?)$|^\+\d{9,}$|^\d{4}(?: \d{4}){2}"
_FIX = "Correct it.", "Or name the column with --category or --ignore."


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


def infer_column(
    early: Cells,
    told: Literal["text", "number"] | None,
    decimal: DecimalMark | None,
    dates: TimeFormat,
    *,
    is_key: bool,
) -> Column:
    """The kind of a column, judging by its `early` cells and what the settings have `told` us.

    `decimal` and `dates` are the file's habits, for cells that could be read either way.
    """
    values = early.values
    # A few spoilt keys still tell entities apart. When most are spoilt, many have become one.
    if is_key and 2 * has_lost_digits(values).sum() > values.count():
        reject_lost_digits(early)
    if told == "number" or (told is None and _is_measure(early.name, values)):
        return Column(kind="number", decimal=infer_decimal(early, decimal, strict=False))
    if told is None and holds_dates(values):
        order = infer_order(early, dates.order)
        return Column(kind="date", dates=TimeFormat(order=order, zone=dates.zone))
    text = without_placeholders(as_text(values.unique()))
    if kind := key_kind(early.name, text, is_key=is_key):
        return Column(kind=kind)
    spelling = None if is_key else Spelling.of(early.name, as_text(values))
    return Column(kind="category", spelling=spelling)


def read_column(cells: Cells, column: Column, *, is_key: bool) -> pl.Series:
    """Float64 for numbers, Int64 microseconds for dates, and text for the rest."""
    if column.kind == "number":
        return read_numbers(_without_infinities(cells), column.decimal, *_FIX)
    if column.kind == "date":
        dates = column.dates or TimeFormat()
        if dates.order is None:
            dates = dates.model_copy(update={"order": infer_order(cells, None)})
        return read_times(cells, dates).at
    text = as_text(cells.values)
    if is_key:
        if cells.values.dtype.is_float():
            reject_lost_digits(cells)
        text = without_placeholders(text)
    if column.kind != "category":
        return normalised(without_placeholders(text), column.kind)
    # A category's values are saved with the model. A key must keep every digit.
    if is_key:
        return text
    return column.spelling.many(mask_series(text)) if column.spelling else mask_series(text)


def empty_column(column: Column, rows: int) -> pl.Series:
    dtype = {"number": pl.Float64, "date": pl.Int64}.get(column.kind, pl.String)
    return pl.repeat(None, rows, dtype=dtype, eager=True)


def _is_measure(name: str, values: pl.Series) -> bool:
    """Whether a column holds numbers that are sizes, and not codes."""
    numbers = _numbers_in(values) if values.dtype == pl.String else values
    if numbers is None or not numbers.dtype.is_numeric() or not numbers.count():
        return False
    written = values if values.dtype == pl.String else None
    if (
        written is None
        and max(abs(cast(float, end)) for end in (values.min(), values.max())) > 1e11
    ):
        written = as_text(values.unique())
    if written is not None and (written.str.contains(_CODE_SHAPE).any() or _are_cards(written)):
        return False
    words = name_words(name) or [""]
    is_code = words[-1] in _CODE_WORDS or (words[0] == "id" and words[-1].isalpha())
    return not is_code or bool(_MEASURE_WORDS & set(words)) or (numbers % 1 != 0).any()


def _numbers_in(text: pl.Series) -> pl.Series | None:
    """The numbers, if nearly all of the filled cells are numbers."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.count() == text.count():
        return numbers.fill_nan(None)
    some = sample(text)
    if not any(parse_numbers(some, mark).count() for mark in MARKS):
        return None
    filled = text.filter(is_filled(text) & ~numbers.is_infinite().fill_null(False))
    numbers = max((parse_numbers(filled, mark) for mark in MARKS), key=pl.Series.count)
    return numbers if numbers.count() >= _NEARLY_ALL * len(filled) else None


def _are_cards(text: pl.Series) -> bool:
    return holds_cards(text) and mostly_cards(as_text(text))


def holds_dates(values: pl.Series) -> bool:
    if values.dtype != pl.String:
        return values.dtype.is_temporal() and values.count() > 0
    some = without_placeholders(as_text(sample(values))).drop_nulls()
    # Sort codes and version numbers have three short parts too.
    some_dates = some.filter(some.str.contains(r"\d{4}\D|\D\d{4}|\p{L}|/"))
    read = max(parse_times(some_dates, TimeFormat(order=o)).at.count() for o in ("dmy", "mdy"))
    return read >= _NEARLY_ALL * len(some) > 0


def _without_infinities(cells: Cells) -> Cells:
    """A ratio that divided by zero has no value."""
    numbers = cells.values.cast(pl.Float64, strict=False)
    if not numbers.is_infinite().any():
        return cells
    return replace(cells, values=cells.values.set(numbers.is_infinite(), None))
