"""Hides the card numbers that earlier versions stored whole: as amounts, as numbers in keys, and
in text that groups or surrounds them in a way that was not recognised.

An entity's keyed hash follows from its stored values, so all that goes by the hash moves too.
"""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import orjson
import polars as pl
import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.data.events import Event
from frauddesk.data.masking import CARD_SHAPE, mask_card_numbers
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.errors import InputError
from frauddesk.features.declaration import key_columns
from frauddesk.store import audit, cases, erasure, health, indexing, lists, models, tables
from frauddesk.store import desk_tables as desk
from frauddesk.store.cards import CardKey, hide_amounts, shown
from frauddesk.store.entities import Entity, EntityKeys, add, label, refresh, remove
from frauddesk.store.log import MODEL, OUTCOME, TRANSACTION, Log, transaction_record
from frauddesk.store.sql import fact, in_parts, read_frame, set_fact

log = logging.getLogger(__name__)

_DONE, _LATEST = "hides numbers in keys", "and in any groups"
_MAY_HOLD_CARD = re.compile(CARD_SHAPE).search
_ENTRIES_AT_ONCE = 2_000
_REWRITE = tables.log.update().where(tables.log.c.seq == sa.bindparam("own"))

Moves = dict[int, tuple[Entity, str]]  # from an entity's old hash to its new text


def hide_whole_numbers(book: Log, cards: CardKey, customer: Entity | None) -> bool:
    """Does its work once for each database, and returns whether it had any to look through."""
    connection = book.connection
    if fact(connection, _DONE) == _LATEST:
        return False
    set_fact(connection, _DONE, _LATEST)
    if not (served := [models.read_model(connection, entry.id) for entry in book.switches()]):
        return False
    naming = EntityKeys(cards, _with_every_key(served), customer or ())
    _blur_amounts(connection, naming.schema)
    log.info("Hiding any card numbers that an earlier version stored")
    moves = _rewrite_ids(connection, naming)
    _move(connection, naming, moves | _rewrite_log(book, naming, served[-1].label_delay))
    _mask_texts(connection)
    indexing.forget_entities(connection)
    for bundle in served:  # one with secrets waits for a purge, which the user must ask for
        if not bundle.reading.secrets and models.lists_too_much(connection, bundle):
            models.rewrite(connection, bundle)
    return True


def move_tombstones(connection: sa.Connection, naming: EntityKeys, history: Transactions) -> None:
    """Only a file of history still has the numbers of the customers who were erased before."""
    gone, numbers = desk.erased.c, _stored_whole(naming, naming.customer)
    erased = {row.customer: row.until for row in connection.execute(desk.erased.select())}
    if not (numbers and erased and naming.customer in naming.schema.entities):
        return
    schema, own = naming.schema, history.columns.select(set(key_columns(naming.customer)))
    hidden = pl.DataFrame([naming.cards.hide_column(values, schema) for values in own])
    rows = pl.DataFrame([hidden[name].ne_missing(own[name]) for name in numbers]).max_horizontal()
    whole = hidden.with_columns(own[name] for name in numbers).filter(rows)
    times = pl.Series(history.time).filter(rows)
    old = [Event(None, time, None, row) for time, row in zip(times, whole.to_dicts(), strict=True)]
    new = [_hidden(naming, event) for event in old]
    for key, (entity, text) in _moves(naming, old, new).items():
        if key in erased:
            connection.execute(desk.erased.delete().where(gone.customer == key))
            erasure.leave_tombstone(connection, naming.key(entity, text), erased[key])


def _with_every_key(served: Sequence[Bundle]) -> Schema:
    """The log has the columns of every model, and a rollback can bring its entities back."""
    schemas = [bundle.reading for bundle in served]
    columns = {name: column for one in schemas for name, column in one.columns.items()}
    entities = tuple(dict.fromkeys(entity for one in schemas for entity in one.entities))
    return schemas[-1].model_copy(update={"columns": columns, "entities": entities})


def _stored_whole(naming: EntityKeys, entity: Entity) -> list[str]:
    """The parts that may have been. A column of cards never was."""
    return [
        n for n, column in naming.schema.columns.items() if n in entity and column.kind != "card"
    ]


def _blur_amounts(connection: sa.Connection, schema: Schema) -> None:
    entry, alert = tables.log.c, desk.alerts.c
    stored = read_frame(connection, sa.select(entry.amount).distinct())["amount"]
    for whole, blurred in zip(stored, hide_amounts(stored, schema), strict=True):
        if whole == blurred:
            continue
        connection.execute(tables.log.update().where(entry.amount == whole), {"amount": blurred})
        # The money at risk, and a case's sums, would give the number back.
        changes = {"amount": blurred, "at_risk": blurred * sa.func.coalesce(alert.probability, 1)}
        own = desk.alerts.update().where(alert.amount == whole).values(changes)
        for case in set(connection.scalars(own.returning(alert.case_id))):
            cases.sum_up(connection, case)


def _rewrite_log(book: Log, naming: EntityKeys, delay: int | None) -> Moves:
    """Returns the moves of the entities that the desk has a case, an entry or a line about."""
    connection, moves, seq = book.connection, Moves(), 0
    known = (desk.cases.c.customer, desk.list_entries.c.key, desk.audit.c.key)
    wanted = set(connection.scalars(sa.union(*map(sa.select, known))))
    frauds = set(connection.scalars(sa.select(desk.fraud_links.c.seq)))
    while entries := book.after(seq, _ENTRIES_AT_ONCE):
        seq = entries[-1].seq
        events = {
            one.seq: transaction_record([one]).event for one in entries if one.kind == TRANSACTION
        }
        hidden = {own: _hidden(naming, event) for own, event in events.items()}
        if not (new := {own: event for own, event in hidden.items() if event != events[own]}):
            continue
        bodies = [{"own": own, "body": orjson.dumps(e.values).decode()} for own, e in new.items()]
        connection.execute(_REWRITE, bodies)
        remove(connection, new)
        add(connection, list(new), naming.customers(list(new.values())))
        refresh(book, naming, delay, [new[own].id or "" for own in frauds & new.keys()])
        found = _moves(naming, [events[own] for own in new], list(new.values()))
        moves |= {key: found[key] for key in wanted & found.keys()}
    return moves


def _hidden(naming: EntityKeys, event: Event) -> Event:
    schema, hidden = naming.schema, dict(event.values)
    for name, value in event.values.items():
        if (column := schema.columns.get(name)) is None or column.kind == "card":
            continue
        is_key = any(name in entity for entity in schema.entities)
        if isinstance(value, str):
            is_category = column.kind == "category" and not is_key  # which the reader masks
            hidden[name] = _masked(value) if is_category else _stand_in(naming.cards, value)
        elif is_key and type(value) is float:
            hidden[name] = naming.cards.hide_value(value, name, schema)
    return replace(event, values=hidden)


def _masked(stored: str) -> str:
    """A stand-in keeps its hash."""
    if len(stored) < 12:
        return stored
    return mask_card_numbers(text := shown(stored)) + stored[len(text) :]


def _stand_in(cards: CardKey, stored: str) -> str:
    return _masked(stored) if len(stored) < 12 or shown(stored) != stored else cards.hide(stored)


def _changes(
    connection: sa.Connection, column: Any, hide: Callable[[str], str], *among: Any
) -> dict[str, str]:
    """Rewrites a column of text, and returns what became of each value that changed."""
    query = sa.select(column).where(*among).execution_options(yield_per=_ENTRIES_AT_ONCE)
    suspects = (text for text in connection.scalars(query) if text and _MAY_HOLD_CARD(text))
    changes = {text: new for text in suspects if (new := hide(text)) != text}
    # By the primary key where there is one, since few of these columns have an index.
    key = next(iter(column.table.primary_key), column)
    for part in in_parts(list(changes)):
        found = connection.execute(sa.select(key, column).where(column.in_(part), *among))
        rows = [{"own": own, column.name: changes[text]} for own, text in found]
        connection.execute(column.table.update().where(key == sa.bindparam("own")), rows)
    return changes


def _rewrite_ids(connection: sa.Connection, naming: EntityKeys) -> Moves:
    """A transaction without a customer is its own, and then moves with its id."""
    hide, entry = partial(_stand_in, naming.cards), tables.log.c
    for column in (*tables.aliases.c["alias", "id"], tables.unmatched.c.id, desk.alerts.c.id):
        _changes(connection, column, hide)
    changes, book, moves = (
        _changes(connection, entry.id, hide, entry.kind != MODEL),
        Log(connection),
        Moves(),
    )
    for part in in_parts(list(changes)):
        about = book.about([changes[id_] for id_ in part])
        for id_ in part:
            first = about[changes[id_]][0]
            event = transaction_record([first]).event
            if naming.texts(naming.customer, [event]) == [None]:
                remove(connection, [first.seq])
                add(connection, [first.seq], naming.customers([event]))
                moves[naming.key((), id_)] = (), changes[id_]
    return moves


def _mask_texts(connection: sa.Connection) -> None:
    """What people wrote, and what was written for them."""
    payments = desk.cases.c.chain_status.is_(None)
    for column in desk.cases.c["label", "reason"]:
        _changes(connection, column, _masked, payments)
    for column in (
        *desk.list_entries.c["label", "reason"],
        desk.alerts.c.reason,
        desk.notes.c.text,
        tables.unmatched.c.source,
    ):
        _changes(connection, column, _masked)
    with audit.unlocked(connection):
        _changes(connection, desk.audit.c.detail, _masked, desk.audit.c.action != audit.ERASE)
    for column in (tables.decisions.c.reasons, health.checks.c.summary):
        _changes(connection, column, _masked_json)
    _changes(connection, tables.log.c.body, _masked_json, tables.log.c.kind == OUTCOME)
    _changes(connection, desk.deliveries.c.body, _masked_json, desk.deliveries.c.seq > 0)
    connection.execute(desk.uploads.delete())


def _masked_json(text: str) -> str:
    def masked(part: Any) -> Any:
        if isinstance(part, dict):
            return {name: masked(value) for name, value in part.items()}
        if isinstance(part, list):
            return list(map(masked, part))
        return _masked(part) if isinstance(part, str) else part

    new = masked(old := orjson.loads(text))
    return text if new == old else orjson.dumps(new).decode()


def _moves(naming: EntityKeys, old: Sequence[Event], new: Sequence[Event]) -> Moves:
    return {
        naming.key(entity, was): (entity, text)
        for entity in naming.entities
        for was, text in zip(naming.texts(entity, old), naming.texts(entity, new), strict=True)
        if was and text and was != text
    }


def _move(connection: sa.Connection, naming: EntityKeys, moves: Moves) -> None:
    for old, (entity, text) in (moves | _listed_only(connection, naming, moves)).items():
        new = naming.key(entity, text)
        for column in (desk.cases.c.customer, desk.list_entries.c.key):
            own = column.table.update().where(column == old)
            connection.execute(own, {column.name: new, "label": label(text)})
        audit.note_former_key(connection, new, old)


def _listed_only(connection: sa.Connection, naming: EntityKeys, moves: Moves) -> Moves:
    """The entities on the lists that no transaction has, going by their labels."""
    found = Moves()
    for entry in connection.execute(desk.list_entries.select()).all():
        entity = lists.entity_of(entry)
        if entry.key in moves or not _stored_whole(naming, entity):
            continue
        if not _MAY_HOLD_CARD(entry.label):
            continue
        try:
            if label(text := naming.typed(entity, entry.label)) != entry.label:
                found[entry.key] = entity, text
        except InputError:  # another part of it is a card, which the label has only masked
            if (masked := mask_card_numbers(entry.label)) != entry.label:
                own = desk.list_entries.update().where(desk.list_entries.c.id == entry.id)
                connection.execute(own, {"label": masked})
                log.warning("Entry %d on the lists no longer matches. Add it again.", entry.id)
    return found
