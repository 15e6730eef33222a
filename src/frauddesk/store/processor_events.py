"""The processors' events that have been heard, and those that wait for their payment.

A row has an event's ids and what it says of a charge. Disputes and frauds are stored where all
others are, and wait there. Once a row has found its transaction, it keeps no id.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import orjson
import sqlalchemy as sa

from frauddesk.config.durations import DAY
from frauddesk.policy.challenges import ChallengeResult
from frauddesk.store.database import wall_clock
from frauddesk.store.sql import fact, select, set_fact
from frauddesk.store.tables import aliases, disputes, log, processor_events

Handling = Literal["recorded", "waiting", "repeat", "ignored", "test"]

LONGEST_WAIT = 30 * DAY
_AT_ONCE = 100  # rows, so that scoring never waits long
_ROW = processor_events.c
_IDS = ("attempt", "reference", "intent")


class PaymentNews(NamedTuple):
    """The ids that an event gives for a payment, and what it says became of the charge."""

    key: str  # the same whenever the event is delivered
    processor: str
    type: str
    attempt: str | None = None  # the processor's id for one try at charging
    reference: str | None = None  # the merchant's id
    intent: str | None = None  # the processor's id for all the tries of one purchase
    status: Literal["approved", "declined"] | None = None
    challenge: ChallengeResult | None = None

    @property
    def ids(self) -> list[str]:
        """The most exact first."""
        return [id_ for id_ in (self.attempt, self.reference, self.intent) if id_]


_NEWS = sa.select(*_ROW[*PaymentNews._fields])


def is_known(connection: sa.Connection, key: str) -> bool:
    return connection.scalar(sa.select(_ROW.key).where(_ROW.key == key)) is not None


def add(connection: sa.Connection, news: PaymentNews) -> None:
    connection.execute(processor_events.insert(), news._asdict() | {"received_at": wall_clock()})


def settle(connection: sa.Connection, key: str, seq: int) -> None:
    own = processor_events.update().where(_ROW.key == key)
    connection.execute(own, {"seq": seq, **dict.fromkeys(_IDS)})


def statuses(connection: sa.Connection, seq: int) -> set[str | None]:
    """What the events so far have said of a transaction's charges."""
    return set(connection.scalars(sa.select(_ROW.status).where(_ROW.seq == seq)))


def waiting_for(connection: sa.Connection, ids: Collection[str]) -> list[PaymentNews]:
    """Every turn of decisions asks this."""
    query = (
        f"SELECT {', '.join(PaymentNews._fields)} FROM processor_events "
        "WHERE attempt IN {0} OR reference IN {0} OR intent IN {0}"
    )
    marks = f"({', '.join('?' * len(ids))})"
    rows = select(connection, query.format(marks), [*ids] * len(_IDS)) if ids else []
    return sorted((PaymentNews(*row) for row in rows), key=lambda news: news.key)


def overlooked(connection: sa.Connection) -> list[PaymentNews]:
    """Some that wait although their transaction is here, as after loading a file of history."""
    known = (
        sa.exists().where(column == _ROW[name])
        for name in _IDS
        for column in (log.c.id, aliases.c.alias)
    )
    query = _NEWS.where(_ROW.seq.is_(None), sa.or_(*known)).limit(_AT_ONCE)
    return [PaymentNews(*row) for row in connection.execute(query)]


def drop_old_waiting(connection: sa.Connection) -> int:
    """A shop may send frauddesk only some of its payments, and the rest would pile up."""
    old = _ROW.seq.is_(None), _ROW.received_at < wall_clock() - LONGEST_WAIT
    some = sa.select(_ROW.key).where(*old).limit(_AT_ONCE)
    return connection.execute(processor_events.delete().where(_ROW.key.in_(some))).rowcount


def list_waiting(connection: sa.Connection, most: int) -> Sequence[Any]:
    """Disputes and frauds first, and then the latest."""
    query = processor_events.select().where(_ROW.seq.is_(None))
    routine = _ROW.status.is_not(None) | _ROW.challenge.is_not(None)
    query = query.order_by(routine, _ROW.received_at.desc(), _ROW.key)
    return connection.execute(query.limit(most)).all()


def count_waiting(connection: sa.Connection) -> Counter[str]:
    query = sa.select(_ROW.processor, sa.func.count()).where(_ROW.seq.is_(None))
    return Counter(dict(connection.execute(query.group_by(_ROW.processor)).all()))


def other_reasons(connection: sa.Connection, processors: Collection[str]) -> dict[str, int]:
    """The reasons of their disputes that gave no label, and how many each has."""
    row = disputes.c
    query = sa.select(row.reason, sa.func.count()).group_by(row.reason).order_by(row.reason)
    query = query.where(row.source.in_(processors), ~row.fraud, row.reason.is_not(None))
    return dict(connection.execute(query).all())


@dataclass
class Reception:
    """When a processor was last heard from, and how its events were handled on arrival."""

    last_at: int | None  # by the wall clock
    counts: Counter[Handling]


def reception(connection: sa.Connection, processor: str) -> Reception:
    stored = orjson.loads(fact(connection, f"heard from {processor}") or "{}")
    return Reception(stored.get("last_at"), Counter(stored.get("counts")))


def note_reception(connection: sa.Connection, processor: str, handled: list[Handling]) -> None:
    counts = reception(connection, processor).counts + Counter(handled)
    stored = orjson.dumps({"last_at": wall_clock(), "counts": counts})
    set_fact(connection, f"heard from {processor}", stored.decode())
