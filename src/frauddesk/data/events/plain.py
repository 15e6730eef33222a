"""The everyday spellings of a value, read without Polars, which takes a millisecond a cell.

Each function gives what the file reader would, or raises `UnusualError` to leave the value to it.
"""

import re
from functools import lru_cache

from frauddesk.config.durations import DAY, HOUR, MINUTE, SECOND
from frauddesk.config.reading import DecimalMark
from frauddesk.data.clock import UNIT_LENGTHS
from frauddesk.data.events.offsets import from_wall
from frauddesk.data.masking import card_digits, mask_card_numbers
from frauddesk.data.schema import Column
from frauddesk.data.values.calendar import parse_date
from frauddesk.data.values.keys import WALLET
from frauddesk.data.values.times import TimeFormat, epoch_unit

Cell = str | int | float | bool

_SPECIAL = frozenset((
    "null", "none", "nan", "nat", "n/a", "#n/a", "<na>", "\\n", "true", "false", "na", "-", "--",
    "?", "unknown",
))  # fmt: skip
_TIDY = re.compile(r"[!-<>-~](?:[ -~]*[!-~])?(?<!\.0)(?<!\.00)").fullmatch
_WHOLE = re.compile(r"(-?[0-9]+)\.00?").fullmatch
_WALLET = re.compile(WALLET).fullmatch
_EMAIL = re.compile(r"([^@+]+)(?:\+[^@]*)?@([^@+]+)").fullmatch
_NOT_PLAIN_IP = re.compile(r":|\b0[0-9]").search
_NUMBER = {
    "point": re.compile(r"[$€£]?(-?[0-9]{1,18}(?:\.[0-9]+)?)").fullmatch,
    "comma": re.compile(r"[$€£]?(-?[0-9]{1,18}(?:,[0-9]+)?)").fullmatch,
}
_TIME = re.compile(
    r"([0-9]{4}[-/ ][0-9]{1,2}[-/ ][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4})"
    r"(?:[T ]([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9])(?:\.([0-9]{1,6}))?)?"
    r"(?:(Z)|([-+])(0[0-9]|1[0-4]):?([0-5][0-9]))?)?"
).fullmatch
_USUAL_YEARS = (-3_650 * DAY, 47_000 * DAY)  # 1960 to 2098
_date = lru_cache(4096)(parse_date)


class UnusualError(Exception):
    """The value is not in an everyday spelling."""


def text(cell: Cell) -> str:
    if type(cell) is str:
        if _TIDY(cell) and (len(cell) > 7 or cell.lower() not in _SPECIAL):
            return cell
        if whole := _WHOLE(cell):
            return whole[1]
    elif type(cell) is int or type(cell) is bool:
        return str(cell).lower()
    elif type(cell) is float and 1e-4 <= abs(cell) < 1e15:
        return repr(cell).removesuffix(".0")
    raise UnusualError


def label(cell: Cell, column: Column, is_key: bool) -> str:
    """The value of a column that holds text of any kind."""
    value, kind = text(cell), column.kind
    if kind == "category":
        if is_key:
            return value
        value = mask_card_numbers(value)
        return column.spelling.one(value) if column.spelling else value
    if kind == "card":
        return card_digits(value)
    if kind == "wallet":
        return value.lower() if _WALLET(value) else value
    if kind == "ip" and not _NOT_PLAIN_IP(value):
        return value
    if kind == "email" and (address := _EMAIL(value.lower())):
        if address[2] in ("gmail.com", "googlemail.com"):
            return address[1].replace(".", "") + "@gmail.com"
        return f"{address[1]}@{address[2]}"
    raise UnusualError


def number(cell: Cell, decimal: DecimalMark | None) -> float:
    if type(cell) is str:
        if written := _NUMBER[decimal or "point"](cell):
            return float(written[1].replace(",", "."))
    elif (type(cell) is float or type(cell) is int) and abs(cell) < 1e18:
        return float(cell)
    raise UnusualError


def time(cell: Cell, form: TimeFormat, *, day_end: bool = False) -> int:
    if type(cell) is str and not form.counts and (parts := _TIME(cell)):
        date, hour, minute, second, fraction, utc, sign, hours, minutes = parts.groups()
        wall = _date(date, form.order)
        if wall is None or not _USUAL_YEARS[0] < wall < _USUAL_YEARS[1]:
            raise UnusualError
        if hour is None:
            return from_wall(form.zone, wall + DAY * day_end) - day_end
        wall += int(hour) * HOUR + int(minute) * MINUTE + int(second or 0) * SECOND
        wall += int(fraction.ljust(6, "0")) if fraction else 0
        if sign:
            return wall - int(sign + "1") * (int(hours) * HOUR + int(minutes) * MINUTE)
        return wall if utc else from_wall(form.zone, wall)
    if form.unit and form.unit != "excel" and (type(cell) is not str or cell[:1].isdigit()):
        count = number(cell, "point")
        moment = count * UNIT_LENGTHS[form.unit]
        fits = form.counts or epoch_unit(count) == form.unit
        if fits and abs(moment) < 80_000 * DAY and moment % 1 != 0.5:
            return round(moment)
    raise UnusualError
