"""The desk's allow and block lists. The log marks each change, so scoring sees it at once."""

from collections.abc import Collection, Sequence
from typing import Any

import orjson
import polars as pl
import sqlalchemy as sa

from frauddesk.data.events import Event
from frauddesk.data.schema import Schema
from frauddesk.data.values.text import differ_by_case
from frauddesk.errors import InputError
from frauddesk.features.words import noun
from frauddesk.models.scorer import Reason
from frauddesk.store import audit, tables
from frauddesk.store.database import wall_clock
from frauddesk.store.desk_tables import list_entries
from frauddesk.store.entities import Entity, EntityKeys, label, label_parts, own_spelling
from frauddesk.store.log import LISTS, TRANSACTION, Log
from frauddesk.store.sql import fact, read_frame, set_fact
from frauddesk.store.traffic import decode_values

ACTIONS = {"block": "decline", "allow": "approve"}
_ENTRY = list_entries.c
_CASE_SENSITIVE = "case-sensitive columns"
_NO_LETTERS = ("number", "date")
_ENTRIES_AT_ONCE = 250_000


class DeskLists:
    """The entries in force, held in memory. Blocks ignore letter case, except in a column where
    it told keys apart in the bundle's training data or in the history that was loaded."""

    def __init__(self, connection: sa.Connection) -> None:
        wanted = (_ENTRY.entity, _ENTRY.key, _ENTRY.id, _ENTRY.action, _ENTRY.expires_at)
        query = sa.select(*wanted, _ENTRY.label).where(_in_force()).order_by(_ENTRY.id)
        self._entries: dict[Entity, dict[int, Any]] = {}
        self._blocks: dict[tuple[Entity, str], list[Any]] = {}  # by their labels, without case
        for row in connection.execute(query):
            self._entries.setdefault(entity := entity_of(row), {})[row.key] = row
            if row.action == "block":
                self._blocks.setdefault((entity, row.label.casefold()), []).append(row)
        self._case_sensitive = set(orjson.loads(fact(connection, _CASE_SENSITIVE) or "[]"))

    def matching(self, naming: EntityKeys, events: Sequence[Event]) -> dict[int, list[Reason]]:
        """The reasons of each event that is on a list, by its position. Blocks come first."""
        found: dict[int, list[Reason]] = {}
        for entity in self._entries:
            what = noun(own_spelling(naming.schema, entity))
            for position, text in enumerate(naming.texts(entity, events)):
                for entry in () if text is None else self._about(naming, entity, text):
                    if entry.expires_at is None or entry.expires_at > wall_clock():
                        words = f"this {what} is on the {entry.action} list (entry {entry.id})"
                        rule, action = f"rule:{entry.action} list", ACTIONS[entry.action]
                        found.setdefault(position, []).append(Reason(rule, action, 0.0, words))
        for reasons in found.values():
            reasons.sort(key=lambda reason: reason.value != "decline")
        return found

    def _about(self, naming: EntityKeys, entity: Entity, text: str) -> list[Any]:
        spellings = {text}
        for block in self._blocks.get((entity, label(text).casefold()), ()):
            # A label has only the end of a card number, so the key still has the last word.
            parts = zip(entity, text.split("\0"), label_parts(entity, block.label), strict=False)
            respelled = "\0".join(
                listed
                if listed.casefold() == part.casefold() and self._ignores_case(naming.schema, name)
                else part
                for name, part, listed in parts
            )
            if naming.key_as_spelled(entity, respelled) == block.key:
                spellings.add(respelled)
        entries, keys = (
            self._entries[entity],
            [naming.key_as_spelled(entity, s) for s in sorted(spellings)],
        )
        return [entries[key] for key in keys if key in entries]

    def _ignores_case(self, schema: Schema, name: str) -> bool:
        return not {*schema.names_of(name)} & {*self._case_sensitive, *schema.case_sensitive}


def note_case_sensitive(log: Log, naming: EntityKeys, loaded_after: int) -> None:
    """Find the key columns in which loaded history has values that differ only by case. Live
    transactions have no say, or sending a second spelling would be the way round a block."""
    connection, schema, entry = log.connection, naming.schema, tables.log.c
    if (stored := fact(connection, _CASE_SENSITIVE)) and loaded_after == log.head:
        return
    keys = {name for entity in naming.entities for name in entity}
    texts = [n for n in keys & schema.columns.keys() if schema.columns[n].kind not in _NO_LETTERS]
    seen = {name: pl.Series(dtype=pl.String) for name in texts}
    loaded = sa.select(entry.body).where(
        entry.kind.concat("") == TRANSACTION,  # so that it goes by seq
        ~sa.exists().where(tables.decisions.c.seq == entry.seq),
    )
    for first in range(1, log.head + 1, _ENTRIES_AT_ONCE) if seen else ():
        stretch = loaded.where(entry.seq.between(first, first + _ENTRIES_AT_ONCE - 1))
        for values in decode_values(read_frame(connection, stretch)["body"], schema, texts):
            seen[values.name].append(values.unique().cast(pl.String))
    known = set(orjson.loads(stored or "[]"))
    new = {name for name, values in seen.items() if differ_by_case(values)} - known
    set_fact(connection, _CASE_SENSITIVE, orjson.dumps(sorted(known | new)).decode())
    if new:
        log.append(LISTS, "", {})
        log.flush()


def entities(connection: sa.Connection) -> list[Entity]:
    """Those that have an entry in force."""
    rows = connection.execute(sa.select(_ENTRY.entity).where(_in_force()).distinct())
    return [entity_of(row) for row in rows]


def entity_of(entry: Any) -> Entity:
    return tuple(orjson.loads(entry.entity))


def add(
    log: Log,
    naming: EntityKeys,
    entity: Entity,
    text: str,
    *,
    action: str,
    reason: str,
    length: int | None,
    author: str,
) -> None:
    """An entity is on one list at most, so this replaces any earlier entry."""
    now, key = wall_clock(), naming.key(entity, text)
    log.connection.execute(
        list_entries.delete().where(_ENTRY.key.in_(naming.every_key(entity, text)))
    )
    row = {
        "action": action,
        "entity": orjson.dumps(naming.first_spelling(entity)).decode(),
        "key": key,
    }
    row |= {"label": label(text), "reason": reason, "author": author, "added_at": now}
    log.connection.execute(list_entries.insert(), row | {"expires_at": length and now + length})
    audit.record(log.connection, author, action, f"{noun(entity)} {label(text)}: {reason}", key=key)
    log.append(LISTS, "", {})


def remove(log: Log, id_: int, author: str) -> None:
    removal = list_entries.delete().where(_ENTRY.id == id_).returning(list_entries)
    if (entry := log.connection.execute(removal).first()) is None:
        raise InputError("That entry has been removed already.")
    detail = f"{noun(entity_of(entry))} {entry.label}, from the {entry.action} list"
    audit.record(log.connection, author, "unlist", detail, key=entry.key)
    log.append(LISTS, "", {})


def latest(connection: sa.Connection, start: int, most: int) -> tuple[int, Sequence[Any]]:
    count = sa.select(sa.func.count()).select_from(list_entries).where(_in_force())
    rows = list_entries.select().where(_in_force()).order_by(_ENTRY.id.desc())
    total = connection.execute(count).scalar_one()
    return total, connection.execute(rows.offset(start).limit(most)).all()


def among(connection: sa.Connection, keys: Collection[int]) -> Sequence[Any]:
    return connection.execute(list_entries.select().where(_ENTRY.key.in_(keys), _in_force())).all()


def _in_force() -> sa.ColumnElement[bool]:
    return _ENTRY.expires_at.is_(None) | (_ENTRY.expires_at > wall_clock())
