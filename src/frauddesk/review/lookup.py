"""What a search finds, and all that the desk knows of one entity."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from frauddesk.data.events import Event
from frauddesk.errors import InputError
from frauddesk.review import payments, queue
from frauddesk.review.payments import Payment, PaymentFilter
from frauddesk.store import cases, indexing, lists
from frauddesk.store import desk_tables as desk
from frauddesk.store.entities import Entity, EntityKeys, label, own_spelling
from frauddesk.store.list_matching import entries_matching
from frauddesk.store.log import Log, find_transaction
from frauddesk.store.sql import in_parts

MOST_COUNTED, MOST_LINKED = 2_000, 200  # of an entity's latest transactions
_MOST_CASES, _MOST_LINKS, _MOST_ENDINGS = 20, 8, 1_000
_CARD_ENDING = re.compile(r"[*•xX.… -]*([0-9]{4})").fullmatch
_CASE_NUMBER = re.compile(r"(?:case)?\s*#?([0-9]{1,9})", re.IGNORECASE).fullmatch


class Named(NamedTuple):
    """One value of an entity, by its keyed hash and a label that is safe to show."""

    entity: Entity
    key: int
    label: str


@dataclass(frozen=True)
class Found:
    """All that a search finds."""

    payments: list[Payment]
    entities: dict[Named, int | None]  # each with the time of its latest transaction
    cases: list[Any]

    def __len__(self) -> int:
        return len(self.payments) + len(self.entities) + len(self.cases)


@dataclass(frozen=True)
class Link:
    """Another entity that appears in an entity's transactions."""

    named: Named
    together: int
    frauds: int  # known ones, in anybody's transactions


@dataclass(frozen=True)
class Profile:
    """An entity's latest transactions, and what they link it to."""

    named: Named
    rows: Sequence[Any]  # as `payments.find` gives them
    has_more: bool
    links: list[Link]
    unlisted_links: int
    cases: Sequence[Any]
    listed: Sequence[Any]


def names_in(naming: EntityKeys, events: Sequence[Event]) -> list[dict[Entity, Named]]:
    """The entities that each event has, the customer first."""
    found: list[dict[Entity, Named]] = [{} for _ in events]
    for entity in naming.entities:
        for own, text in zip(found, naming.texts(entity, events), strict=True):
            if text is not None:
                own[entity] = Named(entity, naming.key(entity, text), label(text))
    return found


def search(log: Log, naming: EntityKeys, written: str, now: int | None) -> Found:
    """Whole values only, as people type them: a card with spaces, or by its last four digits."""
    spellings = list(dict.fromkeys([written, written.lower(), written.upper()]))
    known = (find_transaction(log, naming.cards.hide(one)) for one in spellings)
    row = next((payments.row_of(log, own[0].seq, now) for own in known if own), None)
    entities: dict[Named, int | None] = {}
    for named in _candidates(log, naming, spellings):
        if latest := payments.find(log, filter_for(naming, named, now), 1):
            entities[named] = latest[0].time
        elif lists.among(log.connection, [named.key]):
            entities[named] = None
    found: list[Any] = []
    if number := _CASE_NUMBER(written):
        found += filter(None, [cases.find(log.connection, int(number[1]))])
    if written.lower().startswith("0x"):
        found += queue.cases_on_chain(log.connection, written, _MOST_CASES)
    return Found(payments.read(log, [row] if row else []), entities, found)


def _candidates(log: Log, naming: EntityKeys, spellings: list[str]) -> list[Named]:
    found = []
    for entity in naming.entities:
        for written in spellings:
            with suppress(InputError):  # it is no value of this entity
                text = naming.typed(entity, written)
                found.append(Named(entity, naming.key(entity, text), label(text)))
    if ending := _CARD_ENDING(spellings[0]):
        for entity in indexing.card_entities(naming):
            wanted = PaymentFilter(None, entity=indexing.ending_key(naming, entity, ending[1]))
            seqs = [row.seq for row in payments.find(log, wanted, _MOST_ENDINGS)]
            texts = naming.texts(entity, list(log.transactions(seqs).values()))
            cards = dict.fromkeys(filter(None, reversed(texts)))
            found += [Named(entity, naming.key(entity, text), label(text)) for text in cards]
    return list(dict.fromkeys(found))


def filter_for(naming: EntityKeys, named: Named, now: int | None) -> PaymentFilter:
    return PaymentFilter(now, entity=named.key, is_customer=named.entity == naming.customer)


def identify(log: Log, naming: EntityKeys, key: int) -> tuple[Named, str | None] | None:
    """The entity that has a key, and its text unless only a list has it."""
    for is_customer in (True, False):
        rows = payments.find(log, PaymentFilter(None, entity=key, is_customer=is_customer), 1)
        events = list(log.transactions([row.seq for row in rows]).values())
        for own in names_in(naming, events):
            for named in (one for one in own.values() if one.key == key):
                return named, naming.texts(named.entity, events)[0]
    for entry in lists.among(log.connection, [key]):
        return Named(own_spelling(naming.schema, lists.entity_of(entry)), key, entry.label), None
    return None


def profile(log: Log, naming: EntityKeys, key: int, now: int | None) -> Profile | None:
    if (identified := identify(log, naming, key)) is None:
        return None
    (named, text), connection = identified, log.connection
    wanted = filter_for(naming, named, now)
    rows = payments.find(log, wanted, MOST_COUNTED + 1)
    events = list(log.transactions([row.seq for row in rows[:MOST_LINKED]]).values())
    together = Counter(one for own in names_in(naming, events) for one in own.values())
    del together[named]
    frauds = _frauds(connection, [one.key for one in together], wanted.known_by)
    links = [Link(one, count, frauds.get(one.key, 0)) for one, count in together.items()]
    links.sort(key=lambda link: (not link.frauds, -link.together, link.named.label))
    shown = [
        link
        for entity in naming.entities
        for link in [one for one in links if one.named.entity == entity][:_MOST_LINKS]
    ]
    reviewed = [row.seq for row in rows if row.decision == "review"][:MOST_LINKED]
    own = desk.cases.c.id.in_({alert.case_id for alert in cases.find_alerts(connection, reviewed)})
    query = desk.cases.select().where(own | (desk.cases.c.customer == key))
    return Profile(
        named=named,
        rows=rows[:MOST_COUNTED],
        has_more=len(rows) > MOST_COUNTED,
        links=shown,
        unlisted_links=len(links) - len(shown),
        cases=connection.execute(query.order_by(desk.cases.c.id.desc()).limit(_MOST_CASES)).all(),
        listed=entries_matching(connection, naming, named.entity, text)
        if text
        else lists.among(connection, [key]),
    )


def _frauds(connection: sa.Connection, keys: Sequence[int], now: int) -> dict[int, int]:
    link = desk.fraud_links.c
    query = sa.select(link.key, sa.func.count()).where(link.known_at <= now).group_by(link.key)
    found = (connection.execute(query.where(link.key.in_(part))) for part in in_parts(keys))
    return {key: count for part in found for key, count in part}
