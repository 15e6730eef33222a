"""Numbers as people write them: `$-99.00`, `4.626,81`, `(12.50)`, `1 200 EUR`."""

import polars as pl

from frauddesk.config.reading import DecimalMark
from frauddesk.data.values.currencies import CURRENCY_SIGN
from frauddesk.data.values.text import per_distinct

MARKS: tuple[DecimalMark, ...] = ("point", "comma")
_SIGN_AT_EDGE = rf"^([-+(]?) ?(?:{CURRENCY_SIGN}) ?| ?(?:{CURRENCY_SIGN})(\)?)$"


def parse_numbers(values: pl.Series, decimal: DecimalMark = "point") -> pl.Series:
    """Float64, and null where a cell is blank or is not a finite number."""
    values = values.alias("cell")
    if values.dtype == pl.Float32:
        # The shortest decimal is what a CSV of the same column holds.
        numbers = values.cast(pl.String).cast(pl.Float64)
    elif values.dtype.is_numeric():
        numbers = values.cast(pl.Float64)
    else:
        text = values.cast(pl.String)
        numbers = text.cast(pl.Float64, strict=False)
        if decimal == "comma" or numbers.count() < text.count():
            numbers = per_distinct(text, lambda distinct: _parse_written(distinct, decimal))
    finite = numbers.is_finite()
    return numbers if finite.all() else numbers.set(~finite, None)


def fitting_marks(values: pl.Series) -> tuple[DecimalMark, ...]:
    """The decimal marks that read the most cells: none if it makes no difference which is used,
    and both if cells such as `1,234` can be read either way."""
    if values.dtype != pl.String:
        return ()
    text = values.filter(values.str.contains_any([".", ","]))
    if text.is_empty():
        return ()
    # A cell that only a point can explain settles a plain column, without a second reading.
    plain = text.cast(pl.Float64, strict=False).count() == len(text)
    if plain and not text.str.contains(r"^[-+]?[1-9]\d{0,2}\.\d{3}$").all():
        return ("point",)
    read = {mark: parse_numbers(text, mark).count() for mark in MARKS}
    return tuple(mark for mark in MARKS if read[mark] == max(read.values()) > 0)


def currency_signs(values: pl.Series) -> pl.Series:
    """The sign or code that is written beside each number, if any."""
    return per_distinct(
        values, lambda text: text.str.normalize("NFKC").str.extract(CURRENCY_SIGN, 0)
    )


def _parse_written(text: pl.Series, decimal: DecimalMark) -> pl.Series:
    point, group = (r"\.", "[, ']") if decimal == "point" else (",", "[. ']")
    text = text.str.normalize("NFKC").str.strip_chars().str.replace_many(["−", "’"], ["-", "'"])
    text = text.str.replace(_SIGN_AT_EDGE, "$1$2")
    text = text.str.replace(r"^\((.*)\)$|^(.*\d) ?-$|^- (.*)$", "-$1$2$3")
    # India groups in twos above the first thousand.
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    valid = text.str.contains(rf"^[-+]?(?:\d*|{grouped})(?:{point}\d*)?(?:[eE][-+]?\d+)?$")
    plain = text.str.replace_all(group, "").str.replace(",", ".", literal=True)
    return plain.set(~valid, None).cast(pl.Float64, strict=False)
