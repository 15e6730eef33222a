"""Entities as the desk knows them, by a keyed hash and a safe label, and their transactions."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import orjson
import polars as pl
import sqlalchemy as sa

from frauddesk.config.reading import age_column
from frauddesk.data.entities import names_payer_or_device
from frauddesk.data.events import Event
from frauddesk.data.events.event import LabelSpan, TransactionRecord, Value
from frauddesk.data.masking import quoted
from frauddesk.data.outcomes import UNDATED
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.errors import InputError
from frauddesk.features.declaration import key_columns
from frauddesk.features.live.activity import grouped
from frauddesk.features.live.arrivals import Arrivals, entity_names
from frauddesk.features.source import FeatureSource
from frauddesk.features.words import noun
from frauddesk.policy.lists import spelled
from frauddesk.store.cards import CardKey, shown
from frauddesk.store.desk_tables import alerts, fraud_links, sightings
from frauddesk.store.log import (
    OUTCOME,
    TRANSACTION,
    VERDICT,
    VERDICT_SOURCE,
    Log,
    transaction_record,
)
from frauddesk.store.sql import fact, in_parts, insert_rows, read_frame, set_fact, write_frame
from frauddesk.store.tables import log as entries
from frauddesk.store.traffic import decode_values

Entity = tuple[str, ...]
PERSONAL = ("card", "email", "ip", "address")
_BETWEEN_PARTS = " + "

BLOCK = 16_384  # entries of the log
_BLOCKS_A_QUERY = 256
_ENTRIES_AT_ONCE = 16 * BLOCK
_CUSTOMER, _STALE = "customer", "sightings are stale"

_MARK = alerts.update().where(alerts.c.seq == sa.bindparam("own"))


@dataclass(frozen=True)
class EntityKeys:
    """Gives entities their keyed hashes, and labels that are safe to show.

    Events must be as the log holds them. Without a `customer`, or without a value for it, a
    transaction is its own customer.
    """

    cards: CardKey
    schema: Schema
    customer: Entity = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "customer", own_spelling(self.schema, self.customer))

    @property
    def entities(self) -> list[Entity]:
        """The customer, the other entities, and columns such as e-mail addresses and devices."""
        keys = [
            (name,)
            for name, column in self.schema.columns.items()
            if column.kind in PERSONAL
            or (column.kind == "category" and names_payer_or_device(name))
        ]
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

    def texts_of_values(self, name: str, values: Sequence[Value]) -> list[str | None]:
        """What `texts` gives for some of one column's values, as the reader spells them."""
        hidden = [self.cards.hide_value(value, name, self.schema) for value in values]
        return entity_names([hidden], len(hidden))

    def _value(self, name: str, written: str) -> Value:
        if (column := self.schema.columns.get(name)) is None:
            if not (age_column(name) and written.strip().removeprefix("-").isdecimal()):
                raise InputError(f"Can't read {quoted(written)} as {name}.")
            return float(written)
        value: Value = spelled([written], name, column, is_key=True)[0]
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


def stored_customer(connection: sa.Connection) -> Entity | None:
    stored = fact(connection, _CUSTOMER)
    return None if stored is None else tuple(orjson.loads(stored))


def mark_stale(connection: sa.Connection) -> None:
    """Only who has the card key can index them again: an erasure, or the service as it starts."""
    set_fact(connection, _STALE, "yes")


def is_stale(connection: sa.Connection) -> bool:
    return bool(fact(connection, _STALE))


def start_over(connection: sa.Connection, customer: Entity) -> None:
    connection.execute(sightings.delete())
    set_fact(connection, _CUSTOMER, orjson.dumps(customer).decode())
    set_fact(connection, _STALE, "")


def add(connection: sa.Connection, seqs: Sequence[int], customers: Sequence[int]) -> None:
    rows = [(seq // BLOCK, customer, seq) for seq, customer in zip(seqs, customers, strict=True)]
    # A transaction that was loaded as history can be sent for a decision later.
    insert_rows(connection, sightings, rows, " ON CONFLICT DO NOTHING")


def add_after(log: Log, naming: EntityKeys, seq: int) -> None:
    """Take in the transactions that follow an entry, many at a time."""
    column = entries.c
    query = sa.select(column.seq, column.id, column.time, column.body)
    query = query.where(column.kind.concat("") == TRANSACTION)  # so that it goes by seq
    for first in range(seq + 1, log.head + 1, _ENTRIES_AT_ONCE):
        stretch = column.seq.between(first, first + _ENTRIES_AT_ONCE - 1)
        if len(frame := read_frame(log.connection, query.where(stretch)).sort("time")):
            customer = pl.Series(_customers(frame, naming))
            rows = frame.select(block=pl.col("seq") // BLOCK, customer=customer, seq="seq")
            write_frame(log.connection, sightings, rows.sort("block", "customer"))


def of_customer(
    connection: sa.Connection, customer: int, up_to: int, most: int | None = None
) -> list[int]:
    """The sequence numbers of a customer's transactions, from `up_to` backwards."""
    column, found = sightings.c, list[int]()
    blocks = range(
        up_to // BLOCK, (connection.scalar(sa.select(sa.func.min(column.block))) or 0) - 1, -1
    )
    query = sa.select(column.seq).where(column.customer == customer, column.seq <= up_to)
    query = query.order_by(column.block.desc(), column.seq.desc()).limit(most)
    for start in range(0, len(blocks), _BLOCKS_A_QUERY):
        among = column.block.in_(list(blocks[start : start + _BLOCKS_A_QUERY]))
        found += connection.scalars(query.where(among))
        if most and len(found) >= most:
            break
    return found[:most]


def remove(connection: sa.Connection, seqs: Collection[int]) -> None:
    by_block = defaultdict(list)
    for seq in seqs:
        by_block[seq // BLOCK].append(seq)
    for block, own in by_block.items():
        connection.execute(
            sightings.delete().where(sightings.c.block == block, sightings.c.seq.in_(own))
        )


def source_of(frame: pl.DataFrame, naming: EntityKeys, entities: Sequence[Entity]) -> FeatureSource:
    """The log's `seq`, `time` and `body`, in order of time, ready to be grouped by entities."""
    names = {name for entity in entities for name in key_columns(entity)}
    transactions = Transactions(
        row=frame["seq"].to_numpy(),
        id=None,
        time=frame["time"].to_numpy(),
        amount=None,
        columns=decode_values(frame["body"], naming.schema, names),
        clock=naming.schema.clock,
    )
    return FeatureSource(transactions, None)


def _customers(frame: pl.DataFrame, naming: EntityKeys) -> np.ndarray:
    customers, named = np.zeros(len(frame), np.int64), np.zeros(len(frame), bool)
    if naming.customer:
        rows, begins, texts = grouped(source_of(frame, naming, [naming.customer]), naming.customer)
        keys = np.array([naming.key(naming.customer, text or "") for text in texts], np.int64)
        customers[rows], named[rows] = keys[begins.cumsum() - 1], True
    customers[~named] = [naming.key((), id_) for id_ in frame["id"].filter(pl.Series(~named))]
    return customers


def reported_by_now(record: TransactionRecord, delay: int | None, now: int | None) -> bool | None:
    """Whether the reports and the verdict that are known by `now` say fraud. Silence is None."""
    # Reports made since the last transaction are dated microseconds after it, to keep their order.
    moment = max(now or 0, record.event.time) + len(record.reports) + 1
    return next((b.fraud for b in reversed(beliefs(record, delay)) if b.known_by(moment)), None)


def outside_report(record: TransactionRecord, delay: int | None) -> bool | None:
    """Whether the outcomes from outside the desk come to fraud, if there are any."""
    outside = [report for report in record.reports if report.source != VERDICT_SOURCE]
    label_spans = beliefs(TransactionRecord(record.event, outside), delay)
    return label_spans[-1].fraud if label_spans else None


def refresh(log: Log, naming: EntityKeys, delay: int | None, ids: Collection[str]) -> None:
    connection = log.connection
    for part in in_parts(sorted(ids)):
        records = {own[0].seq: transaction_record(own) for own in log.about(part).values()}
        last = {seq: beliefs(record, delay)[-1:] for seq, record in records.items()}
        frauds = [seq for seq, held in last.items() if held and held[0].fraud]
        events = [records[seq].event for seq in frauds]
        customers = naming.customers(events)
        links = [
            (naming.key(entity, text), seq, customer, _shown_from(records[seq], last[seq][0]))
            for entity in naming.entities
            for seq, customer, text in zip(
                frauds, customers, naming.texts(entity, events), strict=True
            )
            if text is not None
        ]
        connection.execute(fraud_links.delete().where(fraud_links.c.seq.in_(records)))
        insert_rows(connection, fraud_links, links)
        marks = [
            {
                "own": seq,
                "reported": outside_report(records[seq], delay),
                "fraud": last[seq][0].fraud if last[seq] else None,
            }
            for seq in connection.scalars(sa.select(alerts.c.seq).where(alerts.c.seq.in_(records)))
        ]
        if marks:
            connection.execute(_MARK, marks)


def refresh_after(log: Log, naming: EntityKeys, delay: int | None, seq: int) -> None:
    """Take in the outcomes that follow an entry, passing over those that change nothing here."""
    column = entries.c
    query = sa.select(column.seq, column.id, column.body).where(column.kind.in_([OUTCOME, VERDICT]))
    said = read_frame(log.connection, query)
    wanted = set(said["id"].filter(said["body"].str.json_path_match("$.fraud") == "true"))
    wanted.update(log.connection.scalars(sa.select(alerts.c.id)))
    refresh(log, naming, delay, wanted.intersection(said["id"].filter(said["seq"] > seq)))


def shared_with_fraud(
    connection: sa.Connection, keys: Collection[int], customer: int, now: int
) -> Sequence[Any]:
    """For each of these entities, how many known frauds and other customers have it."""
    link = fraud_links.c
    query = sa.select(
        link.key,
        sa.func.count().label("frauds"),
        sa.func.count(link.customer.distinct()).label("customers"),
    ).where(link.key.in_(keys), link.customer != customer, link.known_at <= now)
    return connection.execute(query.group_by(link.key)).all()


def _shown_from(record: TransactionRecord, span: LabelSpan) -> int:
    """A report is hidden until its date, but one that came with none is known as it is given."""
    judged = any(report.fraud and report.source == VERDICT_SOURCE for report in record.reports)
    return UNDATED if judged or span.stamped else span.start


def beliefs(record: TransactionRecord, delay: int | None) -> list[LabelSpan]:
    """Without the one that silence gives."""
    return (
        TransactionRecord(record.event, record.reports, True).label_spans(delay)
        if record.reports
        else []
    )
