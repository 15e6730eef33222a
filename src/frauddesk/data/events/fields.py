"""A request's fields under the names of a file's columns, and their everyday spellings.

Each function gives what the file reader would, or raises `UnusualError` to leave the value to it.
"""

import math
import re
from collections.abc import Collection, Mapping
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from frauddesk.config.durations import DAY, HOUR, MINUTE, SECOND
from frauddesk.config.reading import DecimalMark
from frauddesk.data.clock import UNIT_LENGTHS
from frauddesk.data.events.event import FieldError
from frauddesk.data.masking import card_digits, mask_card_numbers
from frauddesk.data.names import folded
from frauddesk.data.schema import Column
from frauddesk.data.values.keys import WALLET
from frauddesk.data.values.times import TimeFormat, epoch_unit, from_wall, parse_date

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

LONGEST_FIELD = 4_096
DEEPEST = 8
_NAMES_REMEMBERED = 10_000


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


class Flattener:
    """Finds columns as a file's are found: `{"card": {"Country": ...}}` gives `card.country`."""

    def __init__(self, columns: Collection[str], synonyms: Mapping[str, Collection[str]]) -> None:
        self._columns = set(columns)
        self._by_fold = {folded(name): own for own in columns for name in synonyms.get(own, ())}
        self._by_fold |= {folded(column): column for column in columns}
        self._meaning: dict[str, str | None] = {column: column for column in columns}

    def cells(self, raw: Mapping[str, Any]) -> dict[str, Cell | None]:
        """The fields that are columns. Any other is checked against the limits, and dropped."""
        cells: dict[str, Cell | None] = {}
        self._gather(raw, "", 1, cells)
        return cells

    def _gather(
        self, raw: Mapping[Any, Any], path: str, depth: int, cells: dict[str, Cell | None]
    ) -> None:
        if depth > DEEPEST:
            raise FieldError(_shown(path[:-1]), f"is nested deeper than the limit of {DEEPEST}.")
        for key, value in raw.items():
            name, kind = f"{path}{key}", type(value)
            column = self._meaning[name] if name in self._meaning else self._learn(name)
            if kind is str:
                if len(value) > LONGEST_FIELD:
                    raise FieldError(
                        _shown(name), f"is longer than the limit of {LONGEST_FIELD:,} characters."
                    )
            elif kind is float:
                value = None if math.isnan(value) else value
            elif isinstance(value, dict | list):
                if column:
                    raise FieldError(column, "must be one text, number or truth value.")
                inner = value if isinstance(value, dict) else dict(enumerate(value))
                self._gather(inner, name + ".", depth + 1, cells)
            elif column and value is not None and kind is not int:
                value = _from_python(column, value)
            if column and (name == column or column not in cells):
                cells[column] = None if value == "" else value

    def _learn(self, name: str) -> str | None:
        column = self._by_fold.get(folded(name))
        if len(self._meaning) < len(self._columns) + _NAMES_REMEMBERED and len(name) < 200:
            self._meaning[name] = column
        return column


def _from_python(column: str, value: Any) -> Cell | None:
    """The values that a Python caller has, and JSON lacks."""
    if value != value:
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal | np.floating):
        return float(str(value))
    if isinstance(value, np.integer):
        return int(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if len(text := str(value)) > LONGEST_FIELD:
        raise FieldError(column, f"is longer than the limit of {LONGEST_FIELD:,} characters.")
    return text


def _shown(name: str) -> str:
    return mask_card_numbers(name)[:100]
