"""Entities as the desk knows them: by a keyed hash, and by a label that is safe to show."""

from collections.abc import Sequence
from dataclasses import dataclass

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
        return Arrivals(events, self.schema.clock).entities(entity)

    def key(self, entity: Entity, text: str) -> int:
        return self.cards.number("\0".join((*entity, text)))

    def customers(self, events: Sequence[Event]) -> list[int]:
        return [
            self.key((), event.id or "") if text is None else self.key(self.customer, text)
            for event, text in zip(events, self.texts(self.customer, events), strict=True)
        ]

    def customer_label(self, event: Event) -> str:
        return label(self.texts(self.customer, [event])[0] or event.id or "")

    def typed(self, entity: Entity, written: str) -> str:
        """What `texts` gives for a value that somebody wrote, with ` + ` between its parts."""
        parts = written.split(_BETWEEN_PARTS, len(entity) - 1)
        if len(parts) == len(entity):
            values = [[self._value(*pair)] for pair in zip(entity, parts, strict=True)]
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


def label(text: str) -> str:
    return _BETWEEN_PARTS.join(shown(part).removesuffix(".0") for part in text.split("\0"))
