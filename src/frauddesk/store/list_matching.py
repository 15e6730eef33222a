"""Which of the desk's entries a transaction matches: as it arrives, in the log or in a file."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import sqlalchemy as sa

from frauddesk.arrays import Ints
from frauddesk.config.durations import DAY
from frauddesk.data.events import Event
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.features.declaration import key_columns
from frauddesk.features.live.activity import grouped
from frauddesk.features.source import FeatureSource
from frauddesk.features.words import noun
from frauddesk.models.scorer import Reason
from frauddesk.policy.lists import Patterns, is_pattern
from frauddesk.store import lists, tables
from frauddesk.store.database import wall_clock
from frauddesk.store.desk_tables import list_entries
from frauddesk.store.entities import Entity, EntityKeys, label, label_parts, own_spelling
from frauddesk.store.log import TRANSACTION
from frauddesk.store.sql import read_frame
from frauddesk.store.traffic import decode_values

RECENT_DAYS, MOST_RECENT = 30, 100_000
Listed = dict[int, list[Reason]]  # by row, blocks first


class Entry(NamedTuple):
    """One value or pattern on the allow or the block list."""

    id: int
    action: str
    entity: Entity
    key: int
    label: str
    added_at: int = 0
    expires_at: int | None = None

    @classmethod
    def of(cls, row: sa.Row[tuple[object, ...]]) -> Self:
        entity = lists.entity_of(row)
        return cls(row.id, row.action, entity, row.key, row.label, row.added_at, row.expires_at)

    def reason(self, schema: Schema) -> Reason:
        what = noun(own_spelling(schema, self.entity))
        words = f"this {what} is on the {self.action} list (entry {self.id})"
        return Reason(f"rule:{self.action} list", lists.ACTIONS[self.action], 0.0, words)


class DeskLists:
    """Entries held in memory. Blocks ignore letter case, except in a column where it told keys
    apart in the bundle's training data or in the history that was loaded.

    Labels only suggest what may match. A label has only the end of a card number, and a value may
    look like a pattern, so an entry's key has the last word.
    """

    def __init__(self, entries: Iterable[Entry] = (), case_sensitive: Collection[str] = ()) -> None:
        self._entries: dict[Entity, dict[int, Entry]] = {}
        self._blocks: dict[tuple[Entity, str], list[Entry]] = {}  # by their labels, without case
        self._patterns: dict[Entity, Patterns] = {}
        self._by_id: dict[int, Entry] = {}
        self._last_id = 0
        self._case_sensitive = case_sensitive
        for entry in entries:
            self._add(entry)

    @classmethod
    def stored(cls, connection: sa.Connection) -> Self:
        (held := cls()).refresh(connection)
        return held

    def refresh(self, connection: sa.Connection) -> None:
        """Take in what was added and removed. Scoring waits, so the rest is not read again."""
        column = list_entries.c
        added = list_entries.select().where(column.id > self._last_id).order_by(column.id)
        for row in connection.execute(added):
            self._add(Entry.of(row))
        known = sa.select(column.id).where(column.id <= self._last_id)
        count = known.with_only_columns(sa.func.count(column.id))
        if connection.execute(count).scalar_one() < len(self._by_id):
            for id_ in self._by_id.keys() - set(read_frame(connection, known)["id"].to_list()):
                gone = self._by_id.pop(id_)
                if self._entries[gone.entity].get(gone.key) is gone:
                    del self._entries[gone.entity][gone.key]
        self._case_sensitive = lists.case_sensitive(connection)

    def _add(self, entry: Entry) -> None:
        self._by_id[entry.id], self._last_id = entry, entry.id
        self._entries.setdefault(entry.entity, {})[entry.key] = entry
        if is_pattern(entry.label):
            self._patterns.setdefault(entry.entity, Patterns()).add(entry.label)
        if entry.action == "block":
            self._blocks.setdefault((entry.entity, entry.label.casefold()), []).append(entry)

    def matching(
        self, naming: EntityKeys, hidden: Sequence[Event], as_sent: Sequence[Event]
    ) -> Listed:
        """The reasons of the events that an entry in force matches. Only `as_sent` has BINs."""
        found, now = list[tuple[int, Entry]](), wall_clock()
        for entity in self._entries:
            for row, text in enumerate(naming.texts(entity, hidden)):
                found += [(row, entry) for entry in self._naming(naming, entity, text)]
        for entity in self._patterns:
            for row, text in enumerate(naming.texts(entity, as_sent)):
                found += [(row, entry) for entry in self._covering(naming, entity, text)]
        in_force = (
            (row, one) for row, one in found if one.expires_at is None or one.expires_at > now
        )
        return reasons_of(in_force, naming.schema)

    def rows_matched(
        self, naming: EntityKeys, hidden: Transactions, as_sent: Transactions
    ) -> Iterator[tuple[Entry, Ints]]:
        """Entries with rows that they match, whatever their times. One may come several times."""
        for entities, transactions, find in (
            (self._entries, hidden, self._naming),
            (self._patterns, as_sent, self._covering),
        ):
            for entity in entities:
                own = own_spelling(naming.schema, entity)
                if not len(transactions) or {*key_columns(own)} - {*transactions.columns.columns}:
                    continue
                rows, begins, texts = grouped(FeatureSource(transactions, None), own)
                edges = [*np.flatnonzero(begins).tolist(), len(rows)]
                for place, text in enumerate(texts):
                    for entry in find(naming, entity, text):
                        yield entry, rows[edges[place] : edges[place + 1]]

    def of_value(self, naming: EntityKeys, entity: Entity, text: str) -> list[Entry]:
        """The entries that name or cover one stored value, whatever their times."""
        named = self._naming(naming, entity, text) if entity in self._entries else []
        return named + (self._covering(naming, entity, text) if entity in self._patterns else [])

    def _naming(self, naming: EntityKeys, entity: Entity, text: str | None) -> list[Entry]:
        if text is None:
            return []
        spellings = {text}
        for block in self._blocks.get((entity, label(text).casefold()), ()):
            parts = zip(entity, text.split("\0"), label_parts(entity, block.label), strict=False)
            respelled = "\0".join(
                listed
                if listed.casefold() == part.casefold() and self._ignores_case(naming.schema, name)
                else part
                for name, part, listed in parts
            )
            if respelled != text and naming.key_as_spelled(entity, respelled) == block.key:
                spellings.add(respelled)
        return self._keyed(naming, entity, sorted(spellings))

    def _covering(self, naming: EntityKeys, entity: Entity, text: str | None) -> list[Entry]:
        patterns = self._patterns[entity].covering(text or "")
        return self._keyed(naming, entity, [lists.PATTERN + pattern for pattern in patterns])

    def _keyed(self, naming: EntityKeys, entity: Entity, texts: list[str]) -> list[Entry]:
        entries, keys = self._entries[entity], (naming.key_as_spelled(entity, t) for t in texts)
        return [entries[key] for key in keys if key in entries]

    def _ignores_case(self, schema: Schema, name: str) -> bool:
        return not {*schema.names_of(name)} & {*self._case_sensitive, *schema.case_sensitive}


def reasons_of(matches: Iterable[tuple[int, Entry]], schema: Schema) -> Listed:
    listed: Listed = {}
    for row, entry in sorted(matches, key=lambda match: match[1].action != "block"):
        listed.setdefault(row, []).append(entry.reason(schema))
    return listed


def entries_matching(
    connection: sa.Connection, naming: EntityKeys, entity: Entity, text: str
) -> list[Any]:
    """The stored entries in force that would decide a transaction with this value."""
    written, keys = list_entries.c.label, naming.every_key(entity, text)
    is_alike = sa.func.lower(written) == sa.func.lower(label(text))
    may_cover = written.startswith("*@") | written.endswith("*") | written.contains("/")
    query = list_entries.select().where(list_entries.c.key.in_(keys) | is_alike | may_cover)
    entries = [Entry.of(row) for row in connection.execute(query)]
    held = DeskLists(entries, lists.case_sensitive(connection))
    spellings = {one.entity for one in entries if own_spelling(naming.schema, one.entity) == entity}
    found = [one.key for spelling in spellings for one in held.of_value(naming, spelling, text)]
    return lists.among(connection, found)


@dataclass(frozen=True)
class RecentMatches:
    """How many of the latest stored transactions some entries would have matched."""

    transactions: int  # that were looked at
    each: dict[int, int | None]  # by the entry's id; None for a BIN, which the log does not keep


def recent_matches(
    connection: sa.Connection, naming: EntityKeys, entries: Sequence[Entry], now: int | None
) -> RecentMatches:
    if not entries or now is None:
        return RecentMatches(0, {entry.id: 0 for entry in entries})
    schema, log = naming.schema, tables.log.c
    query = sa.select(log.seq, log.time, log.body).order_by(log.time.desc()).limit(MOST_RECENT)
    query = query.where(log.kind == TRANSACTION, log.time > now - RECENT_DAYS * DAY)
    frame = read_frame(connection, query).reverse()
    names = {name for one in entries for name in key_columns(own_spelling(schema, one.entity))}
    recent = Transactions(
        row=frame["seq"].to_numpy(),
        id=None,
        time=frame["time"].to_numpy(),
        amount=None,
        columns=decode_values(frame["body"].cast(pl.String), schema, names & schema.columns.keys()),
        clock=schema.clock,
    )
    counts = {entry.id: 0 for entry in entries}
    held = DeskLists(entries, lists.case_sensitive(connection))
    for entry, rows in held.rows_matched(naming, recent, recent):
        counts[entry.id] += len(rows)
    cards = {(name,) for name, column in schema.columns.items() if column.kind == "card"}
    patterns = [entry for entry in entries if is_pattern(entry.label)]
    bins = [entry.id for entry in patterns if own_spelling(schema, entry.entity) in cards]
    return RecentMatches(len(frame), {**counts, **dict.fromkeys(bins)})
