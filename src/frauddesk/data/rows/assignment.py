"""Finds the columns that the settings name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from frauddesk.config import Settings
from frauddesk.config.entities import age_column
from frauddesk.data.files import Table
from frauddesk.data.masking import quoted
from frauddesk.data.rows.money import amount_signs
from frauddesk.errors import InputError


@dataclass(frozen=True)
class Assignment:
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


def assign(table: Table, labels: Sequence[Table], settings: Settings) -> Assignment:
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
    for name in [*settings.number, *ages]:
        column = _named(table, name, "for --number")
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
    return Assignment(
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
