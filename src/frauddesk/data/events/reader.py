"""Reads one raw transaction as a bundle's schema reads a row of a file."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

import polars as pl

from frauddesk.config.durations import DAY
from frauddesk.config.reading import DateOrder
from frauddesk.data.events import fields
from frauddesk.data.events.event import Event, FieldError, Value
from frauddesk.data.events.fields import Cell, Flattener, UnusualError
from frauddesk.data.events.present import why_untrue
from frauddesk.data.files import Table
from frauddesk.data.files.table import CellError
from frauddesk.data.rows.columns import read_column
from frauddesk.data.rows.money import LARGEST_AMOUNT, read_amounts
from frauddesk.data.rows.order import reject_lost_digits
from frauddesk.data.rows.roles import key_columns
from frauddesk.data.rows.timing import (
    adapted,
    infer_report_time,
    read_event_times,
    read_times,
    reject_implausible,
    time_cells,
)
from frauddesk.data.schema import Marker, Money, Schema
from frauddesk.data.values.numbers import SIGN_CODES, may_be_same
from frauddesk.data.values.text import as_text, as_words
from frauddesk.data.values.times import TimeFormat, parse_date
from frauddesk.errors import InputError

LONGEST_ID = 255
_LARGEST_CONVERTED = 1e15  # live sums have room for this
_SHORT_DATE = re.compile(r"\s*(\d\d?[-/. ]\d\d?[-/. ]\d\d?)(?![\d:])").match
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:[.,][0-9]+)?").fullmatch

Cells = Mapping[str, Cell | None]
Result = TypeVar("Result")


class EventReader:
    """Reads one raw transaction as a bundle's schema reads a row of a file.

    A `needed` column must be readable if it is there, and a `required` one must be there. Given the
    moments on which a model was `trained`, it refuses a date that can't be true.
    """

    def __init__(
        self,
        schema: Schema,
        needed: Collection[str],
        required: Collection[str],
        trained: Collection[int] | None = None,
    ) -> None:
        self._trained = None if schema.clock.counts else trained
        self.schema = schema
        self._needed, self._required = set(needed), tuple(required)
        money = schema.money
        self._of_money = (
            [*money.signs, *filter(None, [money.currency]), *money.refund] if money else []
        )
        roles = [*filter(None, [schema.id]), *schema.time, *self._of_money]
        self.fields = tuple(
            dict.fromkeys([*roles, *schema.columns, *schema.declined, *schema.skip])
        )
        self._flattener = Flattener(self.fields, schema.synonyms)
        keys = key_columns(schema.entities)
        self._columns = [(name, column, name in keys) for name, column in schema.columns.items()]
        self._keys = keys
        self._unusual_value = lru_cache(20_000, typed=True)(self._value_as_in_a_file)

    def read(self, raw: Mapping[str, Any]) -> Event:
        schema, cells = self.schema, self._flattener.cells(raw)
        if schema.skip and (column := _marked(cells, schema.skip)):
            raise FieldError(column, "marks a row that the model skips. Don't send such rows.")
        id_ = read_id(schema.id, cells.get(schema.id)) if schema.id else None
        time = self._time(cells)
        self._reject_untrue(schema.time[0], time, DAY)
        values: dict[str, Value] = {}
        for name, kind, is_key in self._columns:
            if (cell := cells.get(name)) is None:
                values[name] = None
                continue
            try:
                if kind.kind == "number":
                    values[name] = fields.number(cell, kind.decimal)
                elif kind.kind == "date":
                    values[name] = fields.time(cell, kind.dates or TimeFormat())
                else:
                    values[name] = fields.label(cell, kind, is_key)
            except UnusualError:
                values[name] = self._unusual_value(name, cell)
        amount = self._amount(cells, schema.money) if schema.money else None
        for name in self._required:
            if values.get(name, amount) is None:
                raise FieldError(name, "is missing. The model relies on it, and always had it.")
        return Event(id_, time, amount, values, bool(_marked(cells, schema.declined)))

    def report_time(self, cell: Cell) -> int:
        """When an outcome became known. A date without a time of day counts from its end."""
        schema = self.schema
        order = (schema.labelling and schema.labelling.date_order) or schema.time_format.order
        _reject_open_order("known_at", cell, order)
        moment = self._report_time(cell, order)
        self._reject_untrue("known_at", moment, 2 * DAY)
        return moment

    def _reject_untrue(self, field: str, moment: int, slack: int) -> None:
        if self._trained is not None and (why := why_untrue(moment, self._trained, slack)):
            raise FieldError(
                field,
                f"is {self.schema.clock.show(moment)}, which is {why}. Check the sender's clock, "
                "and the unit of its times.",
            )

    def _report_time(self, cell: Cell, order: DateOrder | None) -> int:
        schema = self.schema
        with suppress(UnusualError):
            if not schema.time_format.unit or type(cell) is str:
                form = schema.time_format.model_copy(update={"order": order})
                return fields.time(cell, form, day_end=True)

        def read(table: Table) -> int | None:
            cells = table.cells("known_at")
            form = infer_report_time(cells, order, schema.time_format)
            times = read_times(cells, form, day_end=True)
            reject_implausible(cells, times, form)
            return times.at.item()  # type: ignore[no-any-return]

        if (moment := _as_in_a_file({"known_at": cell}, read)) is None:
            raise FieldError("known_at", "is not a time. Write it as 2024-01-31T13:45:00Z.")
        return moment

    def _time(self, cells: Cells) -> int:
        names, form = self.schema.time, self.schema.time_format
        parts = [cells.get(name) for name in names]
        for name, part in zip(names, parts, strict=True):
            if part is None:
                raise FieldError(name, "is missing, and every transaction needs a time.")
        try:
            if len(parts) == 1 and parts[0] is not None:
                return fields.time(parts[0], form)
            if ":" in str(parts[-1]) and not form.unit and len(parts) in (2, 4):
                return fields.time(" ".join(map(str, parts)), form)
        except UnusualError:
            pass
        _reject_open_order(names[0], parts[0], form.order)

        def read(table: Table) -> int:
            joined = time_cells(table, names)
            return int(read_event_times(joined, adapted(joined, form)).at[0])

        return _as_in_a_file(dict(zip(names, parts, strict=True)), read)

    def _amount(self, cells: Cells, money: Money) -> float | None:
        try:
            amount = _plain_amount(cells, money)
        except UnusualError:
            own = {name: cells.get(name) for name in self._of_money}
            amount = _as_in_a_file(
                own, lambda table: float(read_amounts(table, money, Counter())[0])
            )
        if abs(amount) > _LARGEST_CONVERTED:
            raise FieldError(next(iter(money.signs)), "is over the limit of 10^15 once converted.")
        return None if math.isnan(amount) else amount

    def _value_as_in_a_file(self, name: str, cell: Cell) -> Value:
        column, is_key = self.schema.columns[name], name in self._keys
        # A column that the model does not use is no reason to refuse a payment.
        with suppress(*(() if name in self._needed else (InputError,))):
            value: Value = _as_in_a_file(
                {name: cell}, lambda table: read_column(table.cells(name), column, is_key=is_key)[0]
            )
            return value
        return None


def read_id(field: str, cell: Cell | None) -> str:
    def read(table: Table) -> str | None:
        reject_lost_digits(table.cells(field))
        return as_text(table.cells(field).values).item()  # type: ignore[no-any-return]

    text = None
    if cell is not None:
        with suppress(UnusualError):
            text = fields.text(cell)
        if text is None or "+" in text:
            text = _as_in_a_file({field: cell}, read)
    if text is None:
        raise FieldError(field, "is missing. Give the transaction's id.")
    if len(text) > LONGEST_ID:
        raise FieldError(field, f"is longer than the limit of {LONGEST_ID} characters for an id.")
    return text


def _reject_open_order(field: str, cell: Cell | None, order: DateOrder | None) -> None:
    """A file's other rows settle a date such as 25-07-05. Here only the bundle's order can."""
    date = _SHORT_DATE(cell) if type(cell) is str else None
    if date and (order is None or parse_date(date[1], order) is None):
        problem = "has a date whose year could be first or last. Write it as 2024-01-31T13:45:00Z."
        raise FieldError(field, problem)


def _plain_amount(cells: Cells, money: Money) -> float:
    amount, written = math.nan, []
    for name, sign in money.signs.items():
        if (cell := cells.get(name)) is not None:
            part = sign * fields.number(cell, money.decimal)
            if abs(part) > LARGEST_AMOUNT or (money.minor and part % 1):
                raise UnusualError
            amount = part if math.isnan(amount) else amount + part
            if (first := str(cell)[0]) in "$€£":
                written.append(SIGN_CODES.get(first, first))
    if not money.currency and any(
        set(money.rates or money.written_as or ()) - {w} for w in written
    ):
        raise UnusualError
    decimals = 2
    if money.rates:
        named = cells.get(money.currency) if money.currency else None
        code = fields.text(named).upper() if named is not None else next(iter(money.rates))
        if code not in money.rates or (named is None and len(money.rates) > 1):
            raise UnusualError
        if not all(may_be_same(sign, code) for sign in written):
            raise UnusualError
        amount, decimals = amount * money.rates[code], money.decimals_of(code)
    elif written and money.currency:
        raise UnusualError
    if money.minor:
        amount /= 10.0**decimals
    return -amount if amount > 0 and _marked(cells, money.refund) else amount + 0.0


def _marked(cells: Cells, marker: Marker) -> str | None:
    """The column by which a marker picks the transaction out, if any."""
    for name, match in marker.items():
        if name in cells and _as_word(cells[name]) in match:
            return name
    return None


@lru_cache(4096, typed=True)
def _as_word(cell: Cell | None) -> str:
    with suppress(UnusualError):
        if cell is not None and _PLAIN_NUMBER(text := fields.text(cell)):
            return text  # amounts seldom repeat, so they would miss the cache
    return as_words(_series(cell)).item() or ""


def _series(cell: Cell | None) -> pl.Series:
    if cell is None or (type(cell) is int and abs(cell) >= 2**63):
        return pl.Series([cell and str(cell)], dtype=pl.String)
    return pl.Series([cell])


def _as_in_a_file(cells: Cells, read: Callable[[Table], Result]) -> Result:
    """Give the file reader a table of one row, and make its complaint one about a field."""
    frame = pl.DataFrame({name: _series(cell) for name, cell in cells.items()})
    try:
        return read(Table.of("request", frame))
    except CellError as error:
        raise FieldError(error.column, error.problem) from None
    except InputError as error:
        raise FieldError(next(iter(cells)), str(error)) from None
