"""Hides the card numbers that version 0.1 stored whole: as amounts, and as numbers in keys.

An entity's keyed hash follows from its stored values, so all that goes by the hash moves too.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import orjson
import polars as pl
import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.data.events import Event
from frauddesk.data.masking import mask_card_numbers
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.errors import InputError
from frauddesk.features.declaration import key_columns
from frauddesk.store import audit, cases, erasure, lists, models, sightings, standing, tables
from frauddesk.store import desk_tables as desk
from frauddesk.store.cards import CardKey, hide_amounts
from frauddesk.store.entities import Entity, Naming, label
from frauddesk.store.log import TRANSACTION, Log, dossier_of
from frauddesk.store.sql import fact, read_frame, set_fact

log = logging.getLogger(__name__)

_DONE = "hides numbers in keys"
_ENTRIES_AT_ONCE = 2_000
_REWRITE = tables.log.update().where(tables.log.c.seq == sa.bindparam("own"))

Moves = dict[int, tuple[Entity, str]]  # from an entity's old hash to its new text


def hide_whole_numbers(book: Log, cards: CardKey, customer: Entity | None) -> bool:
    """Does its work once for each database, and returns whether it had any to look through."""
    connection = book.connection
    if fact(connection, _DONE):
        return False
    set_fact(connection, _DONE, "yes")
    if not (served := [models.read_model(connection, entry.id) for entry in book.switches()]):
        return False
    naming = Naming(cards, _with_every_key(served), customer or ())
    _blur_amounts(connection, naming.schema)
    if _numbers_in(naming, *naming.entities):
        log.info("Hiding any card numbers among the numbers in keys")
        _move(connection, naming, _rewrite_log(book, naming, served[-1].label_delay))
    return True


def move_tombstones(connection: sa.Connection, naming: Naming, history: Transactions) -> None:
    """Only a file of history still has the numbers of the customers whom version 0.1 erased."""
    gone, numbers = desk.erased.c, _numbers_in(naming, naming.customer)
    erased = {row.customer: row.until for row in connection.execute(desk.erased.select())}
    if not (numbers and erased and naming.customer in naming.schema.entities):
        return
    schema, own = naming.schema, history.columns.select(set(key_columns(naming.customer)))
    hidden = pl.DataFrame([naming.cards.hide_column(values, schema) for values in own])
    rows = pl.DataFrame([hidden[name].ne_missing(own[name]) for name in numbers]).max_horizontal()
    whole = hidden.with_columns(own[name] for name in numbers).filter(rows)
    times = pl.Series(history.time).filter(rows)
    old = [Event(None, time, None, row) for time, row in zip(times, whole.to_dicts(), strict=True)]
    new = [_hidden(naming, event, numbers) for event in old]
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


def _numbers_in(naming: Naming, *entities: Entity) -> list[str]:
    numbers = [name for name, column in naming.schema.columns.items() if column.kind == "number"]
    return [name for name in numbers if any(name in entity for entity in entities)]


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


def _rewrite_log(book: Log, naming: Naming, delay: int | None) -> Moves:
    """Returns the moves of the entities that the desk has a case, an entry or a line about."""
    connection, moves, seq = book.connection, Moves(), 0
    known = (desk.cases.c.customer, desk.list_entries.c.key, desk.audit.c.key)
    wanted = set(connection.scalars(sa.union(*map(sa.select, known))))
    frauds = set(connection.scalars(sa.select(desk.fraud_links.c.seq)))
    numbers = _numbers_in(naming, *naming.entities)
    while entries := book.after(seq, _ENTRIES_AT_ONCE):
        seq = entries[-1].seq
        events = {one.seq: dossier_of([one]).event for one in entries if one.kind == TRANSACTION}
        hidden = {own: _hidden(naming, event, numbers) for own, event in events.items()}
        if not (new := {own: event for own, event in hidden.items() if event != events[own]}):
            continue
        bodies = [{"own": own, "body": orjson.dumps(e.values).decode()} for own, e in new.items()]
        connection.execute(_REWRITE, bodies)
        sightings.remove(connection, new)
        sightings.add(connection, list(new), naming.customers(list(new.values())))
        standing.refresh(book, naming, delay, [new[own].id or "" for own in frauds & new.keys()])
        found = _moves(naming, [events[own] for own in new], list(new.values()))
        moves |= {key: found[key] for key in wanted & found.keys()}
    return moves


def _hidden(naming: Naming, event: Event, numbers: Sequence[str]) -> Event:
    own = {name: event.values[name] for name in numbers if type(event.values.get(name)) is float}
    hidden = {name: naming.cards.hide_value(own[name], name, naming.schema) for name in own}
    return replace(event, values=event.values | hidden)


def _moves(naming: Naming, old: Sequence[Event], new: Sequence[Event]) -> Moves:
    return {
        naming.key(entity, was): (entity, text)
        for entity in naming.entities
        for was, text in zip(naming.texts(entity, old), naming.texts(entity, new), strict=True)
        if was and text and was != text
    }


def _move(connection: sa.Connection, naming: Naming, moves: Moves) -> None:
    for old, (entity, text) in (moves | _listed_only(connection, naming, moves)).items():
        new = naming.key(entity, text)
        for column in (desk.cases.c.customer, desk.list_entries.c.key):
            own = column.table.update().where(column == old)
            connection.execute(own, {column.name: new, "label": label(text)})
        audit.note_former_key(connection, new, old)


def _listed_only(connection: sa.Connection, naming: Naming, moves: Moves) -> Moves:
    """The entities on the lists that no transaction has, going by their labels."""
    found = Moves()
    for entry in connection.execute(desk.list_entries.select()).all():
        entity = lists.entity_of(entry)
        if entry.key in moves or not _numbers_in(naming, entity):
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
