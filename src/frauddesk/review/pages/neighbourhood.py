"""The other customers who share a customer's entities, laid out as a picture."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from frauddesk.config.model import HUB
from frauddesk.data.transactions import Transactions
from frauddesk.features.declaration import key_columns
from frauddesk.features.live.activity import grouped
from frauddesk.features.source import FeatureSource
from frauddesk.features.words import noun
from frauddesk.store.desk_tables import cases, fraud_links
from frauddesk.store.entities import Entity, EntityKeys, label
from frauddesk.store.log import TRANSACTION, Log
from frauddesk.store.sql import read_frame
from frauddesk.store.tables import log as entries
from frauddesk.store.traffic import decode_values

# Only recent sharing is drawn, but known frauds are found however old.
LATEST = 5_000
_MOST_SHARED, _MOST_EACH, _MOST_NEIGHBOURS = 4, 3, 6


@dataclass(frozen=True)
class SharedEntity:
    """An entity that a customer shares with others."""

    key: int
    noun: str
    label: str
    others: int  # customers
    row: float


@dataclass(frozen=True)
class Neighbour:
    """Another customer who shares an entity."""

    key: int | None  # None if the transaction is its own customer
    seq: int
    label: str
    has_fraud: bool
    case: int | None  # their latest
    through: list[SharedEntity]
    row: float


@dataclass(frozen=True)
class Neighbourhood:
    """A customer's shared entities and neighbours, laid out in rows."""

    shared: list[SharedEntity]
    neighbours: list[Neighbour]
    rows: int
    hubs: int  # entities with too many customers to say anything
    latest: int = LATEST


def around(
    log: Log, naming: EntityKeys, customer: int, own: Mapping[Entity, set[str]], now: int
) -> Neighbourhood:
    """`own` holds the values of each entity in the customer's timeline."""
    wanted = {entity: set(texts) for entity, texts in own.items() if entity != naming.customer}
    nouns = {naming.key(e, text): (noun(e), label(text)) for e in wanted for text in wanted[e]}
    if (ends := naming.schema.transfer) and naming.customer in ((ends[0],), (ends[1],)):
        # Senders and receivers are one set of accounts, so the customer is on the other side too.
        other, verb = (
            ((ends[1],), "paid") if naming.customer == (ends[0],) else ((ends[0],), "from")
        )
        wanted[other] |= own[naming.customer]
        nouns |= {naming.key(other, text): (verb, "this account") for text in own[naming.customer]}

    sharers, frauds = _latest(log, naming, wanted), set[int]()
    link = fraud_links.c
    query = sa.select(link.key, link.customer, sa.func.max(link.seq))
    query = query.where(link.key.in_(nouns), link.known_at <= now, link.customer != customer)
    for key, other_customer, seq in log.connection.execute(query.group_by(link.key, link.customer)):
        sharers[key].setdefault(other_customer, seq)
        frauds.add(other_customer)
    for others in sharers.values():
        others.pop(customer, None)

    small = [key for key, others in sharers.items() if 0 < len(others) <= HUB]
    tainted = {key: len(frauds & sharers[key].keys()) / len(sharers[key]) for key in small}
    small.sort(key=lambda key: (-tainted[key], len(sharers[key]), nouns[key]))
    keys, seqs = small[:_MOST_SHARED], dict[int, int]()
    for key in keys:
        others = sharers[key]
        for one in sorted(others, key=lambda one: (one not in frauds, -others[one]))[:_MOST_EACH]:
            if len(seqs) < _MOST_NEIGHBOURS:
                seqs.setdefault(one, others[one])
    rows = max(len(keys), len(seqs))
    shared = {
        key: SharedEntity(key, *nouns[key], len(sharers[key]), (place + 0.5) * rows / len(keys))
        for place, key in enumerate(keys)
    }
    events = log.transactions(sorted(seqs.values()))
    latest_cases = sa.select(cases.c.customer, sa.func.max(cases.c.id)).group_by(cases.c.customer)
    found = log.connection.execute(latest_cases.where(cases.c.customer.in_(seqs)))
    case_of = {row[0]: row[1] for row in found}
    neighbours = [
        Neighbour(
            one if naming.texts(naming.customer, [events[seq]])[0] else None,
            seq,
            naming.customer_label(events[seq]),
            one in frauds,
            case_of.get(one),
            [shared[key] for key in keys if one in sharers[key]],
            (place + 0.5) * rows / len(seqs),
        )
        for place, (one, seq) in enumerate(seqs.items())
    ]
    hubs = sum(len(others) > HUB for others in sharers.values())
    return Neighbourhood(list(shared.values()), neighbours, rows, hubs)


def _latest(
    log: Log, naming: EntityKeys, wanted: Mapping[Entity, set[str]]
) -> dict[int, dict[int, int]]:
    """For each of these entities, its customers in the latest entries, each with a transaction."""
    sharers: dict[int, dict[int, int]] = defaultdict(dict)
    column = entries.c
    query = sa.select(column.seq, column.id, column.time, column.body)
    query = query.where(column.kind.concat("") == TRANSACTION, column.seq > log.head - LATEST)
    if not wanted or not len(frame := read_frame(log.connection, query).sort("time", "seq")):
        return sharers
    names = {name for entity in (naming.customer, *wanted) for name in key_columns(entity)}
    values = decode_values(frame["body"], naming.schema, names)
    seqs, times = frame["seq"].to_numpy(), frame["time"].to_numpy()
    source = FeatureSource(Transactions(seqs, None, times, None, values, naming.schema.clock), None)

    def texts(entity: Entity) -> list[str | None]:
        column = np.full(len(frame), None)
        if entity:
            rows, begins, distinct = grouped(source, entity)
            column[rows] = np.array(distinct, object)[begins.cumsum() - 1]
        return list(column)

    customers, ids = texts(naming.customer), frame["id"]
    for entity, own in wanted.items():
        rows: dict[str, dict[str | int, int]] = defaultdict(dict)
        for row, text in enumerate(texts(entity)):
            if text in own and len(rows[text]) <= HUB + 1:
                rows[text][customers[row] or row] = row
        for text, by_customer in rows.items():
            for row in by_customer.values():
                name = customers[row]
                key = naming.key(naming.customer, name) if name else naming.key((), ids[row])
                sharers[naming.key(entity, text)][key] = int(seqs[row])
    return sharers
