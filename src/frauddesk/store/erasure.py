"""Removes one customer: their transactions, all that hangs on those, and mentions of them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from frauddesk.data.events import Event
from frauddesk.errors import InputError
from frauddesk.store import audit, cases, declines, entities, incidents, indexing, tables
from frauddesk.store import desk_tables as desk
from frauddesk.store.database import Database
from frauddesk.store.entities import BLOCK, PERSONAL, EntityKeys, label, of_customer
from frauddesk.store.log import ERASURE, LISTS, MODEL, Log, find_transaction, transaction_record
from frauddesk.store.policy_erasure import PolicyEraser
from frauddesk.store.sql import in_parts, upsert

ERASED = "[erased]"
_SHORTEST_MENTION = 4  # a shorter value would match words and numbers that mean something else
_INDEXING_STALL = 600  # seconds
_FREE_TEXT = (
    desk.notes.c.text,
    desk.list_entries.c.label,
    desk.list_entries.c.reason,
    desk.audit.c.detail,
)


@dataclass(frozen=True)
class Erasure:
    """How much an erasure removed."""

    transactions: int
    cases: int
    list_entries: int
    mentions: int  # in notes, on lists, in the audit log and in versions of the policy

    def __str__(self) -> str:
        return ", ".join(f"{name.replace('_', ' ')}: {n:,}" for name, n in vars(self).items())


def erase(database: Database, naming: EntityKeys, written: str, *, is_id: bool, by: str) -> Erasure:
    """`written` is the customer's value or, with `is_id`, the id of one of their transactions."""
    with database.writing() as connection:
        if entities.is_stale(connection):
            database.allow_stall(connection, _INDEXING_STALL)
            connection.execute(desk.sightings.delete())
            entities.add_after(Log(connection), naming, 0)
    # The search for mentions reads whole tables, so it is done before scoring has to wait.
    with database.reading() as connection:
        log = Log(connection)
        customer, text = _customer(log, naming, written, is_id)
        name, keys = label(text), {customer, *naming.every_key(naming.customer, text)}
        events = log.transactions(of_customer(connection, customer, log.head))
        values = {name, *_personal(connection, naming, events.values())}
        mentions = _mentions(connection, values, keys | _keys(naming, list(events.values())))
        eraser = PolicyEraser(naming, values, _any_of(values), written, ERASED)
        found = eraser.search(connection)
    with database.writing() as connection:
        log = Log(connection)
        seqs = of_customer(connection, customer, log.head)
        entry = desk.list_entries.delete().where(desk.list_entries.c.key.in_(keys))
        versions = eraser.erase(connection, found)
        if not (listed := connection.execute(entry).rowcount) and not seqs and not versions:
            raise InputError(f"Nothing is stored about this {naming.noun}. Check the value.")
        # These come first, so that the log's numbers never go back.
        log.append(LISTS, "", {})
        log.append(ERASURE, "", {})
        if times := [event.time for event in log.transactions(seqs).values()]:
            leave_tombstone(connection, customer, max(times))
        with audit.unlocked(connection):
            for column, id_, text in mentions:
                own = column.table.update().where(column.table.c.id == id_)
                connection.execute(own, {column.name: text})
            about = sa.or_(*(audit.is_about(connection, key) for key in keys))
            connection.execute(desk.audit.update().where(about), {"detail": ERASED})
            removed = remove_transactions(log, seqs)
        connection.execute(desk.uploads.delete())
        erasure = Erasure(len(seqs), removed, listed, len(mentions) + versions)
        audit.record(connection, by, audit.ERASE, f"one {naming.noun} ({erasure})")
    database.empty_journal()
    return erasure


def leave_tombstone(connection: sa.Connection, customer: int, until: int) -> None:
    earlier = sa.select(desk.erased.c.until).where(desk.erased.c.customer == customer)
    until = max([*connection.scalars(earlier), until])
    insert = upsert(connection, desk.erased).values(customer=customer, until=until)
    connection.execute(
        insert.on_conflict_do_update(index_elements=["customer"], set_={"until": until})
    )


def erase_again(log: Log, after: int) -> int:
    """Remove erased customers from history that was loaded after an entry."""
    seen, gone, entry = desk.sightings.c, desk.erased.c, tables.log.c
    if not log.connection.scalar(sa.select(sa.func.count(gone.customer))):
        return 0
    query = (
        sa.select(seen.seq)
        .join(desk.erased, gone.customer == seen.customer)
        .join(tables.log, entry.seq == seen.seq)
        .where(seen.block >= after // BLOCK, seen.seq > after, entry.time <= gone.until)
    )
    if seqs := log.connection.scalars(query).all():
        log.append(ERASURE, "", {})
        remove_transactions(log, seqs)
    return len(seqs)


def remove_transactions(log: Log, seqs: Sequence[int]) -> int:
    """Returns how many cases went with them. Cases need `audit.unlocked`."""
    log.flush()
    connection, entry, touched = log.connection, tables.log.c, set[int]()
    for part in in_parts(seqs):
        ids = connection.scalars(sa.select(entry.id).where(entry.seq.in_(part))).all()
        declines.forget(log, part)
        connection.execute(tables.log.delete().where(entry.id.in_(ids), entry.kind != MODEL))
        for table in (tables.aliases, tables.disputes):
            connection.execute(table.delete().where(table.c.id.in_(ids)))
        own = desk.alerts.c.seq.in_(part)
        touched.update(connection.scalars(sa.select(desk.alerts.c.case_id).where(own)))
        decided = (tables.decisions, tables.challenger_decisions, tables.processor_events)
        for table in (*decided, desk.alerts, desk.fraud_links, desk.deliveries, desk.sealed_ids):
            connection.execute(table.delete().where(table.c.seq.in_(part)))
        entities.remove(connection, part)
        indexing.remove(connection, part)
        incidents.remove(connection, part)
    return sum(_shrink(connection, case) for case in sorted(touched))


def _shrink(connection: sa.Connection, case: int) -> bool:
    """Returns whether the case had no alert left, and so is gone."""
    if connection.scalar(sa.select(sa.func.count()).where(desk.alerts.c.case_id == case)):
        cases.sum_up(connection, case)
        return False
    connection.execute(desk.notes.delete().where(desk.notes.c.case_id == case))
    connection.execute(desk.cases.delete().where(desk.cases.c.id == case))
    record = desk.audit.update().where(desk.audit.c.case_id == case, desk.audit.c.detail != "")
    connection.execute(record, {"detail": ERASED})
    return True


def _customer(log: Log, naming: EntityKeys, written: str, is_id: bool) -> tuple[int, str]:
    if is_id:
        if (entries := find_transaction(log, naming.cards.hide(written))) is None:
            raise InputError("No transaction has this id.")
        event = transaction_record(entries).event
        return naming.customers([event])[0], naming.texts(naming.customer, [event])[
            0
        ] or event.id or ""
    if not naming.customer:
        raise InputError("This desk has no customer entity. Name a transaction with --id.")
    text = naming.typed(naming.customer, written)
    return naming.key(naming.customer, text), text


def _personal(connection: sa.Connection, naming: EntityKeys, events: Collection[Event]) -> set[str]:
    """The values by which somebody may have written about these transactions."""
    columns = [name for name, column in naming.schema.columns.items() if column.kind in PERSONAL]
    ids = [event.id or "" for event in events]
    values = {*ids, *(event.values.get(name) for event in events for name in columns)}
    for part in in_parts(ids):
        alias = tables.aliases.c
        values.update(connection.scalars(sa.select(alias.alias).where(alias.id.in_(part))))
    return {label(value) for value in values if isinstance(value, str)}


def _keys(naming: EntityKeys, events: Sequence[Event]) -> set[int]:
    return {
        key
        for entity in naming.entities
        for text in set(filter(None, naming.texts(entity, events)))
        for key in naming.every_key(entity, text)
    }


def _mentions(
    connection: sa.Connection, values: set[str], keys: set[int]
) -> list[tuple[Any, int, str]]:
    """Each text that has one of the values, by column and id, as it reads without them.

    Many cards share their last four digits, so a listing of another entity keeps its masked card.
    """
    every, unmasked = _any_of(values), _any_of({one for one in values if "****" not in one})
    found = []
    for column in _FREE_TEXT:
        listed = column.table.c.get("key", sa.null())
        query = sa.select(column.table.c.id, column, listed).where(column != "")
        if column.table is desk.audit:
            query = query.where(desk.audit.c.action != audit.ERASE)
        for id_, text, key in connection.execute(query):
            names_another = key is not None and key not in keys and column.name != "reason"
            # In the audit log, the entity's name comes before the reason for listing it.
            name, colon, rest = text.partition(": ") if names_another else ("", "", text)
            without = unmasked.sub(ERASED, name) + colon + every.sub(ERASED, rest)
            if without != text:
                found.append((column, id_, without))
    return found


def _any_of(values: set[str]) -> re.Pattern[str]:
    wanted = sorted((v for v in values if len(v) >= _SHORTEST_MENTION), key=len, reverse=True)
    choices = "|".join(map(re.escape, wanted)) or "(?!)"
    return re.compile(rf"(?<!\w)(?:{choices})(?!\w)", re.IGNORECASE)
