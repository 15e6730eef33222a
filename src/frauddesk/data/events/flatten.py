"""A request's fields under the names of a file's columns, within the limits on their size."""

import math
from collections.abc import Collection, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np

from frauddesk.data.events.event import FieldError
from frauddesk.data.events.plain import Cell
from frauddesk.data.files.names import folded
from frauddesk.data.masking import mask_card_numbers

LONGEST_FIELD = 4_096
DEEPEST = 8
_NAMES_REMEMBERED = 10_000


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
