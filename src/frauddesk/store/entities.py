"""Entities as the desk knows them: by a keyed hash, and by a label that is safe to show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import polars as pl

from frauddesk.config.entities import age_column
from frauddesk.data.events import Event
from frauddesk.data.events.event import Value
from frauddesk.data.files import Table
from frauddesk.data.masking import quoted
from frauddesk.data.rows.kinds import read_column
from frauddesk.data.schema import Schema
from frauddesk.errors import InputError
from frauddesk.features.live.arrivals import Arrivals, entity_names
from frauddesk.features.words import noun
from frauddesk.store.cards import CardKey, shown

Entity = tuple[str, ...]
PERSONAL = ("card", "email", "ip", "address")
_BETWEEN_PARTS = " + "


@dataclass(frozen=True)
class Naming:
    """Events must be as the log holds them. Without a `customer`, or without a value for it, a
    transaction is its own customer."""

    cards: CardKey
    schema: Schema
    customer: Entity = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "customer", own_spelling(self.schema, self.customer))

    @property
    def entities(self) -> list[Entity]:
        """The customer, the other entities, and columns such as e-mail addresses."""
        keys = [(name,) for name, column in self.schema.columns.items() if column.kind in PERSONAL]
        return list(dict.fromkeys(filter(None, [self.customer, *self.schema.entities, *keys])))

    @property
    def noun(self) -> str:
        return noun(self.customer) if self.customer else "transaction"

    def texts(self, entity: Entity, events: Sequence[Event]) -> list[str | None]:
        if not entity or not events:
            return [None] * len(events)
        return Arrivals(events, self.schema.clock).entities(own_spelling(self.schema, entity))

    def key(self, entity: Entity, text: str) -> int:
        """It goes by the columns' first names, so it outlasts a rename."""
        return self.key_as_spelled(self.first_spelling(entity), text)

    def key_as_spelled(self, entity: Entity, text: str) -> int:
        return self.cards.number("\0".join((*entity, text)))

    def first_spelling(self, entity: Entity) -> Entity:
        return _respelled(self.schema, entity, lambda name: self.schema.names_of(name)[0])

    def every_key(self, entity: Entity, text: str) -> set[int]:
        """With those from before a rename was declared."""
        spellings = product(*(_names_of_part(self.schema, part) for part in entity))
        return {self.key_as_spelled(spelling, text) for spelling in spellings}

    def customers(self, events: Sequence[Event]) -> list[int]:
        return [
            self.key((), event.id or "") if text is None else self.key(self.customer, text)
            for event, text in zip(events, self.texts(self.customer, events), strict=True)
        ]

    def customer_label(self, event: Event) -> str:
        return label(self.texts(self.customer, [event])[0] or event.id or "")

    def typed(self, entity: Entity, written: str) -> str:
        """What `texts` gives for a value that somebody wrote, with ` + ` between its parts."""
        parts = label_parts(entity, written)
        if len(parts) == len(entity):
            values = [
                [self._value(*pair)]
                for pair in zip(own_spelling(self.schema, entity), parts, strict=True)
            ]
            if text := entity_names(values, 1)[0]:
                return text
        raise InputError(f"Give the value as {_BETWEEN_PARTS.join(entity)}.")

    def _value(self, name: str, written: str) -> Value:
        if (column := self.schema.columns.get(name)) is None:
            if not (age_column(name) and written.strip().removeprefix("-").isdecimal()):
                raise InputError(f"Can't read {quoted(written)} as {name}.")
            return float(written)
        cells = Table.of("The value", pl.DataFrame({name: [written]})).cells(name)
        value: Value = read_column(cells, column, is_key=True)[0]
        if isinstance(value, str) and "****" in value:
            raise InputError("That card number is masked. Give all of it, or start from its case.")
        return self.cards.hide_value(value, name, self.schema)


def own_spelling(schema: Schema, entity: Entity) -> Entity:
    """The entity under the names that a schema has for its columns."""
    return _respelled(schema, entity, schema.own_name)


def _respelled(schema: Schema, entity: Entity, rename: Callable[[str], str]) -> Entity:
    if not schema.synonyms:
        return entity
    return tuple(
        f"began({rename(age)})" if (age := age_column(part)) else rename(part) for part in entity
    )


def _names_of_part(schema: Schema, part: str) -> Sequence[str]:
    age = age_column(part)
    return [f"began({name})" for name in schema.names_of(age)] if age else schema.names_of(part)


def label_parts(entity: Entity, written: str) -> list[str]:
    return written.split(_BETWEEN_PARTS, len(entity) - 1)


def label(text: str) -> str:
    return _BETWEEN_PARTS.join(shown(part).removesuffix(".0") for part in text.split("\0"))
