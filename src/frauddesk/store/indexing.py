"""The tables by which the desk finds any transaction: `payments`, `rule_hits` and `appearances`.

They follow the log a stretch at a time, so no decision waits for them. Each part has its own mark
of how far it has got, so an entity that a new model brings is filled in while the rest stay fresh.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

import numpy as np
import orjson
import polars as pl
import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.data.events.event import TransactionRecord
from frauddesk.data.outcomes import UNDATED
from frauddesk.engine.deciders import DECIDERS, decided_by
from frauddesk.features.live.activity import grouped
from frauddesk.models.scorer import Reason
from frauddesk.policy.rules import is_rule
from frauddesk.store import tables
from frauddesk.store.cards import shown
from frauddesk.store.database import Database
from frauddesk.store.desk_tables import appearances, payments, rule_hits
from frauddesk.store.entities import BLOCK, Entity, EntityKeys, beliefs, source_of
from frauddesk.store.log import OUTCOME, TRANSACTION, VERDICT, Log, Write, transaction_record
from frauddesk.store.sql import fact, in_parts, insert_rows, read_frame, set_fact, write_frame

_MARKS, _PAYMENTS = "indexed up to", ""
_BESIDE_SCORING, _AT_START = 512, 8 * BLOCK  # entries at a time
_ENTRY, _MADE = tables.log.c, tables.decisions.c
_KIND = _ENTRY.kind.concat("")  # so that a query goes by seq
_NEW_OUTCOME = (
    " ON CONFLICT (seq) DO UPDATE SET fraud = excluded.fraud, known_at = excluded.known_at, "
    "former = excluded.former, former_at = excluded.former_at"
)


@dataclass(frozen=True)
class _Stretch:
    """Some entries of the log, for the parts that have got as far as the one before them."""

    parts: list[str]
    after: int
    last: int
    appearances: pl.DataFrame | None = None


def standing_outcome(known_by: int) -> sa.ColumnElement[bool]:
    """Whether a row of `payments` is a fraud, as far as was known by a time."""
    own = payments.c
    former = sa.case((own.former_at > known_by, sa.null()), else_=own.former)
    return sa.case((own.known_at > known_by, former), else_=own.fraud).cast(sa.Boolean)


def ending_key(naming: EntityKeys, entity: Entity, card: str) -> int:
    """What the cards with the same last four digits share. No value holds a NUL."""
    return naming.key(entity, f"\0{shown(card)[-4:]}")


def card_entities(naming: EntityKeys) -> list[Entity]:
    return [(name,) for name, column in naming.schema.columns.items() if column.kind == "card"]


def catch_up(log: Log, naming: EntityKeys, bundle: Bundle) -> None:
    """All at once, as a service starts."""
    log.flush()
    behind = 0
    while stretch := _next(log, naming, log.head, 1, _AT_START):
        _store(log, stretch, bundle.label_delay)
        behind += stretch.last - stretch.after
    if behind > BLOCK and log.connection.dialect.name == "postgresql":
        log.connection.exec_driver_sql("ANALYZE payments, rule_hits, appearances")


def follow(database: Database, write: Write, naming: EntityKeys, up_to: int | None = None) -> bool:
    """Take in one short stretch beside a running service, and say whether there was one.

    Unless somebody waits for the entries `up_to` one, they are left until a stretch is full.
    """
    with database.reading() as connection:
        log, least = Log(connection), _BESIDE_SCORING if up_to is None else 1
        stretch = _next(log, naming, log.head if up_to is None else up_to, least, _BESIDE_SCORING)
    if stretch:
        write(lambda session: _store(session.log, stretch, session.bundle.label_delay))
    return stretch is not None


def follow_payments(database: Database, delay: int | None) -> None:
    """For a command without the card key: all but the entities, in short turns."""
    with database.reading() as connection:
        head, after = Log(connection).head, _marks(connection).get(_PAYMENTS, 0)
    while after < head:
        with database.writing() as connection:
            after = _marks(connection).get(_PAYMENTS, 0)
            last = max(after, min(after + _BESIDE_SCORING, head))
            _store(Log(connection), _Stretch([_PAYMENTS], after, last), delay)


def add_decisions(connection: sa.Connection, seqs: Sequence[int]) -> None:
    """For transactions that were loaded as history, whose decisions add nothing to the log."""
    for part in in_parts(seqs):
        made = sa.select(_MADE.decision).where(_MADE.seq == payments.c.seq).scalar_subquery()
        connection.execute(payments.update().where(payments.c.seq.in_(part)).values(decision=made))
        _add_hits(connection, _MADE.seq.in_(part))


def remove(connection: sa.Connection, seqs: Collection[int]) -> None:
    for table in (payments, rule_hits):
        connection.execute(table.delete().where(table.c.seq.in_(seqs)))
    for block, own in groupby(sorted(seqs), lambda seq: seq // BLOCK):
        found = (appearances.c.block == block) & appearances.c.seq.in_(list(own))
        connection.execute(appearances.delete().where(found))


def forget_entities(connection: sa.Connection) -> None:
    """Stored values have changed, and so have their hashes."""
    connection.execute(appearances.delete())
    kept = {_PAYMENTS: _marks(connection).get(_PAYMENTS, 0)}
    set_fact(connection, _MARKS, orjson.dumps(kept).decode())


def _marks(connection: sa.Connection) -> dict[str, int]:
    return dict(orjson.loads(fact(connection, _MARKS) or "{}"))


def _parts(naming: EntityKeys) -> dict[str, tuple[Entity, bool]]:
    """Each one's entity, and whether it goes by a card's ending. Customers have `sightings`."""
    wanted = [(entity, False) for entity in naming.entities if entity != naming.customer]
    wanted += [(entity, True) for entity in card_entities(naming)]
    return {
        orjson.dumps([naming.first_spelling(entity), ending]).decode(): (entity, ending)
        for entity, ending in wanted
    }


def _next(log: Log, naming: EntityKeys, head: int, least: int, most: int) -> _Stretch | None:
    """The freshest parts go first, but wait for one that is about to draw level."""
    parts, stored = _parts(naming), _marks(log.connection)
    marks = {part: stored.get(part, 0) for part in (_PAYMENTS, *parts)}
    if not (due := [mark for mark in marks.values() if head - mark >= least]):
        return None
    after = min(mark for mark in due if mark >= max(due) - most)
    last = min(after + most, head, *(mark for mark in marks.values() if mark > after))
    level = [part for part, mark in marks.items() if mark == after]
    wanted = [parts[part] for part in level if part != _PAYMENTS]
    return _Stretch(level, after, last, _appearances(log, naming, wanted, after, last))


def _appearances(
    log: Log, naming: EntityKeys, wanted: list[tuple[Entity, bool]], after: int, last: int
) -> pl.DataFrame | None:
    query = sa.select(_ENTRY.seq, _ENTRY.time, _ENTRY.body).where(_KIND == TRANSACTION)
    query = query.where(_ENTRY.seq.between(after + 1, last))
    if not wanted or not len(frame := read_frame(log.connection, query).sort("time")):
        return None
    source, found = source_of(frame, naming, [entity for entity, _ in wanted]), []
    for entity, ending in wanted:
        rows, begins, texts = grouped(source, entity)
        keys = [
            ending_key(naming, entity, text or "") if ending else naming.key(entity, text or "")
            for text in texts
        ]
        own = np.array(keys, np.int64)[begins.cumsum() - 1]
        found.append(pl.DataFrame({"key": own, "seq": frame["seq"].to_numpy()[rows]}))
    table = pl.concat(found).with_columns(block=pl.col("seq") // BLOCK)
    return table.sort("block", "key", "seq")


def _store(log: Log, stretch: _Stretch, delay: int | None) -> None:
    log.flush()
    connection, marks = log.connection, _marks(log.connection)
    if any(marks.get(part, 0) != stretch.after for part in stretch.parts):
        return  # another page or replica was quicker
    within = _ENTRY.seq.between(stretch.after + 1, stretch.last)
    if _PAYMENTS in stretch.parts:
        new = sa.select(_ENTRY.seq, _ENTRY.time, _ENTRY.amount, _MADE.decision)
        new = new.outerjoin_from(tables.log, tables.decisions, _MADE.seq == _ENTRY.seq)
        decided = _MADE.seq.between(stretch.after + 1, stretch.last)
        columns = ["seq", "time", "amount", "decision"]
        connection.execute(
            payments.insert().from_select(columns, new.where(within, _KIND == TRANSACTION))
        )
        _add_hits(connection, decided)
        said = sa.select(_ENTRY.id).where(within, _KIND.in_([OUTCOME, VERDICT])).distinct()
        for part in in_parts(connection.scalars(said).all()):
            rows = [
                (
                    own[0].seq,
                    own[0].time,
                    None,
                    None,
                    *_outcome(transaction_record(own), delay),
                    None,
                )
                for own in log.about(part).values()
            ]
            insert_rows(connection, payments, rows, _NEW_OUTCOME)
    if (found := stretch.appearances) is not None:
        left = read_frame(connection, sa.select(_ENTRY.seq).where(within))  # by any erasure since
        write_frame(
            connection, appearances, found.filter(pl.col("seq").is_in(left["seq"].implode()))
        )
    marks |= dict.fromkeys(stretch.parts, stretch.last)
    set_fact(connection, _MARKS, orjson.dumps(marks).decode())


def _add_hits(connection: sa.Connection, among: sa.ColumnElement[bool]) -> None:
    query = sa.select(_MADE.seq, _ENTRY.time, _MADE.decision, _MADE.reasons)
    query = query.join_from(tables.decisions, tables.log, _ENTRY.seq == _MADE.seq)
    query = query.where(among, _MADE.reasons.contains('"rule:'))
    hits, deciders = [], []
    for seq, time, decision, stored in connection.execute(query):
        rules = [reason for one in orjson.loads(stored) if is_rule(reason := Reason(**one))]
        hits += [(reason.feature.removeprefix("rule:"), time, seq) for reason in rules]
        if (decider := decided_by(decision, rules)) != DECIDERS[0]:
            deciders.append({"own": seq, "decided_by": decider})
    insert_rows(connection, rule_hits, hits, " ON CONFLICT DO NOTHING")
    if deciders:
        connection.execute(payments.update().where(payments.c.seq == sa.bindparam("own")), deciders)


def _outcome(record: TransactionRecord, delay: int | None) -> list[Any]:
    """Its `fraud`, `known_at`, `former` and `former_at`."""
    if len(record.reports) == 1 and not record.event.declined:
        (only,) = record.reports  # the quick way, since a history may have a million
        dated = record.event.time + (delay or 0) if only.known_at == UNDATED else only.known_at
        return [only.fraud, None if only.stamped else dated, None, None]
    latest_first = reversed(beliefs(record, delay))
    known = [(span.fraud, None if span.stamped else span.start) for span in latest_first]
    return [*chain(*known), *[None] * 4][:4]
