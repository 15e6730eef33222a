"""The desk's allow and block lists. The log marks each change, so scoring sees it at once."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
import polars as pl
import sqlalchemy as sa

from frauddesk.config.durations import SECOND
from frauddesk.data.clock import utc_datetime
from frauddesk.data.masking import quoted
from frauddesk.data.values.text import differ_by_case
from frauddesk.errors import InputError
from frauddesk.features.words import noun
from frauddesk.policy.lists import (
    ListError,
    advice,
    as_line,
    holds_bins,
    is_pattern,
    read_members,
    unquoted,
)
from frauddesk.store import audit, tables
from frauddesk.store.cards import short_fingerprint
from frauddesk.store.database import wall_clock
from frauddesk.store.desk_tables import list_entries
from frauddesk.store.entities import Entity, EntityKeys, label
from frauddesk.store.log import LISTS, TRANSACTION, Log
from frauddesk.store.sql import fact, in_parts, read_frame, set_fact
from frauddesk.store.traffic import decode_values

ACTIONS = {"block": "decline", "allow": "approve"}
# Starts the text of a pattern, as it can no value: a payer may call themselves *@gmail.com.
PATTERN = "\0"
_ENTRY = list_entries.c
_CASE_SENSITIVE = "case-sensitive columns"
# The label of a card, of a card that was read as a number, or of something erased.
_HIDES_VALUE = re.compile(r"\*{4}|(?:^| )\d{1,4}\.\d{6,}(?: |$)|\[erased\]").search
_NO_LETTERS = ("number", "date")
_ENTRIES_AT_ONCE = 250_000


def listable(naming: EntityKeys) -> list[Entity]:
    """The entities, and the columns of BINs."""
    bins = [(name,) for name in naming.schema.columns if holds_bins(name)]
    return list(dict.fromkeys([*naming.entities, *bins]))


def read(naming: EntityKeys, entity: Entity, lines: Sequence[str]) -> dict[str, str | None]:
    """The texts to list for what somebody wrote, each with a doubt if it is unlikely to match."""
    name, column = entity[0], naming.schema.columns.get(entity[0])
    if len(entity) > 1 or column is None:
        doubt = "is listed only by whole values, with + between the parts, one on each line."
        return {
            naming.typed(entity, line): f"{noun(entity).capitalize()} {doubt}"
            if any(sign in line for sign in "*,;/")
            else None
            for line in lines
        }
    try:
        members = read_members(lines, name, column, is_key=True)
    except ListError as problem:
        raise InputError(f"The list {problem}") from None
    doubts = dict.fromkeys(members.doubtful, advice(column.kind))
    texts = naming.texts_of_values(name, members.values)
    found = {text: doubts.get(one) for one, text in zip(members.values, texts, strict=True) if text}
    return found | {PATTERN + one: doubts.get(one) for one in members.patterns}


def label_of(text: str) -> str:
    if text.startswith(PATTERN):
        return text.removeprefix(PATTERN)
    return f'"{shown}"' if is_pattern(shown := label(text)) else shown


@dataclass(frozen=True)
class Added:
    """What became of the values that were to be listed."""

    entries: int
    kept: int  # blocked for longer already, and left so
    allows: int  # that gave way to a block


def add(
    log: Log,
    naming: EntityKeys,
    entity: Entity,
    texts: Sequence[str],
    *,
    action: str,
    reason: str,
    length: int | None,
    author: str,
) -> Added:
    """A value is on one list at most, so an entry replaces an earlier one. But only `remove` ends
    a block early: a shorter one leaves it as it is, and an allow is refused."""
    connection, now = log.connection, wall_clock()
    ends, new = length and now + length, dict.fromkeys(texts)
    owners = {key: text for text in new for key in naming.every_key(entity, text)}
    allows, wanted = 0, len(new)
    for entry in among(connection, owners):
        if entry.action == "allow":
            allows += action == "block"
        elif action == "allow":
            raise InputError(
                f"{quoted(entry.label)} is blocked by entry {entry.id}, which {entry.author} "
                f"added for this reason: {quoted(entry.reason)}. Nothing was added. Remove that "
                "entry first if it should be allowed."
            )
        elif ends and (entry.expires_at or ends + 1) > ends:
            new.pop(owners[entry.key], None)
    for keys in in_parts([key for key, text in owners.items() if text in new]):
        connection.execute(list_entries.delete().where(_ENTRY.key.in_(keys)))
    if new:
        same = {"action": action, "reason": reason, "author": author, "added_at": now}
        same |= {"entity": orjson.dumps(naming.first_spelling(entity)).decode(), "expires_at": ends}
        labels, what = {naming.key(entity, text): label_of(text) for text in new}, noun(entity)
        rows = [same | {"key": key, "label": shown} for key, shown in labels.items()]
        connection.execute(list_entries.insert(), rows)
        details = [(key, f"{what} {shown}: {reason}") for key, shown in labels.items()]
        audit.record_each(connection, author, action, details)
        log.append(LISTS, "", {})
    return Added(len(new), wanted - len(new), allows)


def block(
    log: Log,
    naming: EntityKeys,
    entity: Entity,
    text: str,
    *,
    length: int,
    reason: str,
    author: str,
) -> Added:
    """Block one value, as `naming.texts` gives it, for `length` microseconds from now."""
    if length <= 0:
        raise InputError("Say how long the block lasts.")
    return add(
        log, naming, entity, [text], action="block", reason=reason, length=length, author=author
    )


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


def among(connection: sa.Connection, keys: Collection[int]) -> list[Any]:
    query = list_entries.select().where(_in_force())
    found = (connection.execute(query.where(_ENTRY.key.in_(part))) for part in in_parts([*keys]))
    return [entry for part in found for entry in part]


def entities(connection: sa.Connection) -> list[Entity]:
    """Those that have an entry in force."""
    rows = connection.execute(sa.select(_ENTRY.entity).where(_in_force()).distinct())
    return [entity_of(row) for row in rows]


def entity_of(entry: Any) -> Entity:
    return tuple(orjson.loads(entry.entity))


def written(connection: sa.Connection) -> list[dict[str, Any]]:
    """The entries as a config's `entries`, with those that have run out."""
    rows, card_key = list_entries.select().order_by(_ENTRY.id), short_fingerprint(connection)
    return [_written(entry, card_key) for entry in connection.execute(rows)]


def _written(entry: Any, card_key: str) -> dict[str, Any]:
    entity, shown = entity_of(entry), entry.label
    table = {"action": entry.action, "entity": "+".join(entity), "value": shown}
    if _HIDES_VALUE(shown):
        table["key"] = f"{card_key}:{entry.key:016x}"
    elif len(entity) == 1 and not is_pattern(unquoted(shown)):
        table["value"] = as_line(shown, among_addresses=True)
    for name, moment in (("since", entry.added_at), ("until", entry.expires_at)):
        if moment:
            table[name] = utc_datetime(moment).replace(microsecond=moment % SECOND).isoformat()
    return table


def case_sensitive(connection: sa.Connection) -> set[str]:
    """The columns in which loaded history has told keys apart by case."""
    return set(orjson.loads(fact(connection, _CASE_SENSITIVE) or "[]"))


def note_case_sensitive(log: Log, naming: EntityKeys, loaded_after: int) -> None:
    """Find the key columns in which loaded history has values that differ only by case. Live
    transactions have no say, or sending a second spelling would be the way round a block."""
    connection, schema, entry = log.connection, naming.schema, tables.log.c
    if fact(connection, _CASE_SENSITIVE) and loaded_after == log.head:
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
    known = case_sensitive(connection)
    new = {name for name, values in seen.items() if differ_by_case(values)} - known
    set_fact(connection, _CASE_SENSITIVE, orjson.dumps(sorted(known | new)).decode())
    if new:
        log.append(LISTS, "", {})
        log.flush()


def _in_force() -> sa.ColumnElement[bool]:
    return _ENTRY.expires_at.is_(None) | (_ENTRY.expires_at > wall_clock())
