"""Made-up transactions in a bundle's own columns. They need no key, so they show no real value."""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import DAY, MINUTE, SECOND
from frauddesk.data.clock import UNIT_LENGTHS
from frauddesk.data.events import EventReader, FieldError
from frauddesk.data.files.names import name_words
from frauddesk.data.schema import Column, Schema

_AMOUNTS = (24, 180, 2_400)
_EXCEL_1970 = 25_569
_PARTS = {
    "year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "hours": "%H", "minute": "%M",
    "minutes": "%M", "second": "%S", "date": "%Y-%m-%d", "zone": "%z", "timezone": "%z",
}  # fmt: skip


def examples(bundle: Bundle, now: int | None) -> list[dict[str, Any]]:
    """Each has a new id and a time just after `now`, so that it can be posted as it is."""
    schema = bundle.reading
    if now is None:
        now = max((period.end for period in bundle.record.periods), default=20_000 * DAY)
    made = []
    for number, amount in enumerate(_AMOUNTS, 1):
        moment = (now // MINUTE + number) * MINUTE
        payment: dict[str, Any] = (
            {schema.id: f"example-{secrets.token_hex(5)}"} if schema.id else {}
        )
        payment |= _time(schema, moment)
        if money := schema.money:
            payment[next(iter(money.signs))] = amount * 100 if money.minor else amount
            if money.currency:
                payment[money.currency] = next(iter(money.rates), "EUR")
            elif len(money.rates) > 1:
                payment[next(iter(money.signs))] = f"{amount} {next(iter(money.rates))}"
        for name, column in schema.columns.items():
            payment.setdefault(name, _value(column, number))
        for name, match in schema.skip.items():
            if match.all_but:
                payment[name] = match.all_but[0].replace("*", "").strip()
            elif "" in match:
                payment.setdefault(name, "example")
        made.append(payment)
    return made


def _value(column: Column, number: int) -> Any:
    return {
        "number": number,
        "category": f"example-{number}",
        "date": "2015-06-30",
        "email": f"customer{number}@example.com",
        "ip": f"192.0.2.{number}",
        "address": f"{number} Example Street",
        "card": f"example-card-{number}",
        "wallet": f"0x{number:040x}",
    }[column.kind]


def _time(schema: Schema, moment: int) -> dict[str, Any]:
    form, first = schema.time_format, schema.time[0]
    if form.unit == "excel":
        return {first: moment / DAY + _EXCEL_1970}
    if form.unit:
        count = moment / UNIT_LENGTHS[form.unit]
        return {first: int(count) if count.is_integer() else count}
    local = datetime.fromtimestamp(moment // SECOND, UTC).astimezone(ZoneInfo(form.zone))
    reader = EventReader(Schema(**dict(schema) | {"id": None, "money": None, "skip": {}}), (), ())
    for patterns in _spellings(schema.time):
        cells = {
            name: local.strftime(part) for name, part in zip(schema.time, patterns, strict=False)
        }
        with suppress(FieldError):
            if abs(reader.read(cells).time - moment) < DAY:
                break
    return cells


def _spellings(names: tuple[str, ...]) -> Iterator[list[str]]:
    """Ways in which a time may be spread over its columns."""
    if len(names) == 1:
        yield ["%Y-%m-%d %H:%M:%S"]
    yield [_PARTS.get((name_words(name) or [""])[-1], "%H:%M:%S") for name in names]
    yield ["%Y-%m-%d", "%H:%M:%S", "%z"]
    yield ["%Y-%m-%d %H:%M:%S", "%z"]
    yield ["%Y", "%m", "%d", "%H:%M:%S", "%z"]
