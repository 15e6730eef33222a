"""Incidents, and which transactions are theirs.

No value of a transaction is kept here: what an incident's transactions share is read from the log
when it is asked for, so it goes when they are erased.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from frauddesk.engine.incidents import GUARD_REASON, Incident
from frauddesk.store import tables
from frauddesk.store.database import wall_clock
from frauddesk.store.log import TRANSACTION
from frauddesk.store.sql import fact, in_parts, set_fact, upsert

_PROGRESS = "incidents"

incidents = sa.Table(
    "incidents",
    tables.metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("began", sa.BigInteger, nullable=False),
    sa.Column("opened", sa.BigInteger, nullable=False),
    sa.Column("last", sa.BigInteger, nullable=False),
    sa.Column("look_back", sa.BigInteger, nullable=False),
    sa.Column("guards", sa.Text, nullable=False),  # JSON
    sa.Column("attempts", sa.BigInteger, nullable=False),
    # These are by the wall clock.
    sa.Column("opened_at", sa.BigInteger, nullable=False),
    sa.Column("grew_at", sa.BigInteger, nullable=False),
    sa.Column("closed_at", sa.BigInteger),
)
attempts = sa.Table(
    "incident_attempts",
    tables.metadata,
    sa.Column("seq", tables.Sequence, primary_key=True, autoincrement=False),  # of its transaction
    sa.Column("incident", sa.BigInteger, nullable=False, index=True),
)
_INCIDENT, _ATTEMPT = incidents.c, attempts.c
_ENTRY, _DECISION = tables.log.c, tables.decisions.c


class Progress(NamedTuple):
    """How far the decisions have been searched for guards' hits."""

    seq: int = 0
    next_id: int = 1


def progress(connection: sa.Connection) -> Progress:
    return Progress(*map(int, (fact(connection, _PROGRESS) or "").split()))


def set_progress(connection: sa.Connection, reached: Progress) -> None:
    set_fact(connection, _PROGRESS, f"{reached.seq} {reached.next_id}")


def next_decided(connection: sa.Connection, after: int) -> int | None:
    query = sa.select(sa.func.min(_DECISION.seq)).where(_DECISION.seq > after)
    first: int | None = connection.scalar(query)
    return first


def guarded(connection: sa.Connection, after: int, until: int) -> Sequence[Any]:
    """The decisions that a guard may have tripped on: `seq`, `reasons`, and any `incident`."""
    query = (
        sa.select(_DECISION.seq, _DECISION.reasons, _ATTEMPT.incident)
        .outerjoin(attempts, _ATTEMPT.seq == _DECISION.seq)
        .where(_DECISION.seq > after, _DECISION.seq <= until)
        .where(_DECISION.reasons.contains(GUARD_REASON))
    )
    return connection.execute(query.order_by(_DECISION.seq)).all()


def as_incident(row: Any) -> Incident:
    guards = orjson.loads(row.guards)
    return Incident(row.id, row.began, row.opened, row.last, row.attempts, guards, row.look_back)


def grow(connection: sa.Connection, incident: Incident, seqs: Collection[int]) -> None:
    """Store a new or changed incident, with those of its new transactions that still exist."""
    added = 0
    for part in in_parts(list(seqs)):
        own = sa.select(_DECISION.seq, sa.literal(incident.id)).where(_DECISION.seq.in_(part))
        insert = upsert(connection, attempts).from_select(["seq", "incident"], own)
        added += len(
            connection.execute(insert.on_conflict_do_nothing().returning(_ATTEMPT.seq)).all()
        )
    changed = {
        "began": incident.began,
        "last": incident.last,
        "look_back": incident.window,
        "guards": orjson.dumps(incident.guards).decode(),
        "grew_at": wall_clock(),
    }
    new = {"id": incident.id, "opened": incident.opened, "opened_at": wall_clock()}
    insert = upsert(connection, incidents).values(new | changed | {"attempts": added})
    more = changed | {"attempts": _INCIDENT.attempts + added}
    connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=more))


def close(connection: sa.Connection, id_: int) -> None:
    connection.execute(incidents.update().where(_INCIDENT.id == id_), {"closed_at": wall_clock()})


def remove(connection: sa.Connection, seqs: Sequence[int]) -> None:
    """Take out transactions that are being deleted. An incident goes with its last one."""
    gone = attempts.delete().where(_ATTEMPT.seq.in_(seqs)).returning(_ATTEMPT.incident)
    for id_, count in Counter(connection.scalars(gone).all()).items():
        own = _INCIDENT.id == id_
        connection.execute(
            incidents.update().where(own).values(attempts=_INCIDENT.attempts - count)
        )
        connection.execute(incidents.delete().where(own, _INCIDENT.attempts <= 0))


def find(connection: sa.Connection, id_: int) -> Any:
    return connection.execute(incidents.select().where(_INCIDENT.id == id_)).first()


def ongoing(connection: sa.Connection) -> Sequence[Any]:
    query = incidents.select().where(_INCIDENT.closed_at.is_(None))
    return connection.execute(query.order_by(_INCIDENT.id)).all()


def latest(connection: sa.Connection, most: int, before: int | None = None) -> Sequence[Any]:
    query = (
        incidents.select() if before is None else incidents.select().where(_INCIDENT.id < before)
    )
    return connection.execute(query.order_by(_INCIDENT.id.desc()).limit(most)).all()


def sample(connection: sa.Connection, incident: Any, most: int) -> Sequence[int]:
    """Some of an incident's transactions, from all through it."""
    query = sa.select(_ATTEMPT.seq).where(_ATTEMPT.incident == incident.id)
    # A scrambled order, since every nth would follow the beat of an attacker's devices.
    return connection.scalars(query.order_by(_ATTEMPT.seq * 40_503 % 65_521).limit(most)).all()


def ordinary(connection: sa.Connection, before: int, most: int) -> Sequence[int]:
    """The last transactions before a time that are in no incident."""
    query = sa.select(_ENTRY.seq).where(_ENTRY.kind == TRANSACTION, _ENTRY.time < before)
    query = query.where(~sa.exists().where(_ATTEMPT.seq == _ENTRY.seq))
    return connection.scalars(query.order_by(_ENTRY.time.desc()).limit(most)).all()


def traffic(connection: sa.Connection, start: int, end: int, most: int) -> Sequence[Any]:
    """What was decided from one time up to another: `seq`, `decision`, `shadow`, and any
    `challenge` and `incident`."""
    query = (
        sa.select(_ENTRY.seq, *_DECISION["decision", "shadow", "challenge"], _ATTEMPT.incident)
        .join(tables.decisions, _DECISION.seq == _ENTRY.seq)
        .outerjoin(attempts, _ATTEMPT.seq == _ENTRY.seq)
        .where(_ENTRY.kind == TRANSACTION, _ENTRY.time.between(start, end))
    )
    return connection.execute(query.order_by(_ENTRY.time).limit(most)).all()
