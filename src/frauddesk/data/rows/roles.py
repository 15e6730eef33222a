"""Finds the columns that the settings name, and says what was assumed in reading them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from frauddesk.arrays import Floats
from frauddesk.config import Settings
from frauddesk.config.reading import Reading, age_column
from frauddesk.data.files import Table
from frauddesk.data.masking import quoted
from frauddesk.data.names import folded
from frauddesk.data.rows.money import amount_signs
from frauddesk.data.schema import Column, Kind, Schema
from frauddesk.data.values.keys import WALLET, key_kind
from frauddesk.data.values.text import as_text, sample, without_placeholders
from frauddesk.data.values.times import ParsedTimes
from frauddesk.errors import InputError

_ZONE_NAMES = ("timezone", "zonahoraria", "zeitzone", "fusohorário", "fuseauhoraire", "tz")


@dataclass(frozen=True)
class ColumnRoles:
    """The settings' columns, under the table's own names."""

    time: tuple[str, ...]
    id: str | None
    amount: dict[str, int]  # column to sign
    entities: tuple[tuple[str, ...], ...]
    ignored: tuple[str, ...]
    told: dict[str, Literal["text", "number"]]
    transfer: tuple[str, str] | None  # the sender and the receiver, which are entities too

    @property
    def key_columns(self) -> set[str]:
        return key_columns(self.entities)

    @property
    def taken(self) -> set[str]:
        return {*self.time, *self.amount, *([self.id] if self.id else [])}


def key_columns(entities: tuple[tuple[str, ...], ...]) -> set[str]:
    return {age_column(part) or part for parts in entities for part in parts}


def assign(table: Table, labels: Sequence[Table], settings: Settings) -> ColumnRoles:
    if not settings.time:
        raise InputError(f"Name the column of the event time with --time. {table.hint('time')}")
    transfer = _transfer(table, settings)
    accounts = [(end,) for end in transfer or ()]
    entities = tuple(dict.fromkeys([*accounts, *(entity_of(table, e) for e in settings.entity)]))
    told: dict[str, Literal["text", "number"]] = {}
    for name in settings.category:
        told[_named(table, name, "for --category")] = "text"
    told |= {parts[0]: "text" for parts in entities if parts[0] in table.frame and len(parts) == 1}
    ages = [age for parts in entities for part in parts if (age := age_column(part))]
    numbers = [_named(table, name, "for --number") for name in [*settings.number, *ages]]
    numbers += [_named(table, settings.own_score, "for --own-score")] if settings.own_score else []
    for column in numbers:
        if told.setdefault(column, "number") != "number":
            raise InputError(
                f"{quoted(column)} can't be a number and also a category or an entity by itself. "
                "Remove one of those settings."
            )
    ignored = [
        _named(table, name, "for --ignore")
        for name in settings.ignore
        if table.find(name) or not any(file.find(name) for file in labels)
    ]
    return ColumnRoles(
        time=table.require_parts(settings.time, "for --time"),
        id=table.require(settings.id, "for --id") if settings.id else None,
        amount=amount_signs(table, settings.amount) if settings.amount else {},
        entities=entities,
        ignored=tuple(ignored),
        told=told,
        transfer=transfer,
    )


def _transfer(table: Table, settings: Settings) -> tuple[str, str] | None:
    if not (settings.sender and settings.receiver):
        return None
    sender = table.require(settings.sender, "for --sender")
    receiver = table.require(settings.receiver, "for --receiver")
    if sender == receiver:
        raise InputError(f"--sender and --receiver are both {quoted(sender)}. Name two columns.")
    return sender, receiver


def _named(table: Table, name: str, purpose: str) -> str:
    """Unlike a role, a kind may be given to a column that only some of the files have."""
    return table.find(name) or table.require(name, purpose)


def entity_of(table: Table, spelling: str) -> tuple[str, ...]:
    return tuple(
        f"began({table.require(age, 'for --entity')})"
        if (age := age_column(part))
        else table.require(part, "for --entity")
        for part in table.parts(spelling)
    )


def account_column(early: Table, ends: tuple[str, str], kinds: dict[str, Column]) -> Column:
    """How to read both columns, given the `kinds` that each has by itself."""
    if "card" in (kinds[end].kind for end in ends):
        return Column(kind="card")
    text = pl.concat(as_text(sample(early.cells(end).values)) for end in ends)
    text = without_placeholders(text)
    kind: Kind | None = "wallet" if text.str.contains(WALLET).any() else key_kind("", text)
    return Column(kind=kind or "category")


def time_assumptions(
    table: Table, schema: Schema, times: ParsedTimes, settings: Reading
) -> Iterator[str]:
    name = "+".join(schema.time)
    if schema.clock.counts and not settings.time_unit:
        yield f"{name} is read as seconds from an unknown start; --time-unit changes that."
    if schema.clock.counts == "step":
        yield f"One step of {name} counts as a day; if it is an hour, give --time-unit h."
    if times.bare == len(table):
        yield f"{name} has no time of day, so the transactions of one day don't see each other."
    zones = [column for column in table.frame.columns if folded(column) in _ZONE_NAMES]
    if zones and not times.zoned and not (settings.timezone or settings.file_timezone):
        yield (
            f"{name} is read as UTC. If {zones[0]} holds its zone, give --time '{name}+{zones[0]}'."
        )


def money_assumptions(schema: Schema, amount: Floats | None) -> Iterator[str]:
    if schema.money is None or amount is None:
        return
    if schema.money.minor:
        yield f"{schema.amount} is read in minor units, such as cents."
    if set(schema.money.rates.values()) - {1.0}:
        rates = ", ".join(f"{code} at {rate:g}" for code, rate in schema.money.rates.items())
        yield f"Currencies are converted at fixed rates: {rates}."
    if np.mean(amount < 0) > 0.5:
        yield (
            "Most amounts are negative, and a negative amount costs nothing. "
            "If those are the payments, put a minus sign before the column in --amount."
        )
