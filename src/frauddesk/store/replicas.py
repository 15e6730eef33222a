"""The processes that serve from one database, and what they must all agree on."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from frauddesk.errors import InputError
from frauddesk.policy.capacity import Leap
from frauddesk.store.database import WRITE_LOCK
from frauddesk.store.sql import select_among, set_fact
from frauddesk.store.tables import metadata

_MODEL, _POLICY, _SETTINGS, _LEAP = _NAMES = ("serving", "policy", "shared settings", "leap")
_FACTS = "SELECT name, value FROM facts WHERE name IN"

SILENCE = timedelta(seconds=10)  # after which a replica counts as dead, and its lease ends
_FROZEN = SILENCE / 2  # so that the requests which wait at other replicas are still answered
_FORGOTTEN = timedelta(hours=1)
_CHORES = "jobs"

replicas = sa.Table(
    "replicas",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("backend", sa.Integer, nullable=False),  # the server process that it beats through
    sa.Column("writer", sa.Integer),  # and the one that it writes through
    sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("ready_for", sa.Text),  # the newest model whose state it has built
)

leases = sa.Table(
    "leases",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text, nullable=False),
    sa.Column("ends_at", sa.DateTime(timezone=True), nullable=False),
)

_NOW = sa.func.clock_timestamp()
_BACKENDS = sa.select(sa.column("pid", sa.Integer)).select_from(sa.table("pg_stat_activity"))
_END_STUCK_WRITER = sa.text("""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = :lock
    AND datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
    AND (
        state = 'active' AND query_start < now() - :silence
        OR state_change < now() - :frozen AND EXISTS (
            SELECT FROM replicas
            WHERE writer = pid AND seen_at BETWEEN backend_start AND now() - :frozen
        )
    )
""")


@dataclass(frozen=True)
class SharedState:
    """The model, policy, settings and review places that all replicas must agree on."""

    model: str  # that decides now, which lags a promotion until the replicas are ready
    policy: int  # the latest version
    settings: dict[str, str]  # see `Serving.shared`
    leap: Leap | None  # the review place that the next transaction may give back

    @classmethod
    def read(cls, connection: sa.Connection) -> Self:
        facts = dict(select_among(connection, _FACTS, _NAMES))
        settings, leap = orjson.loads(facts.get(_SETTINGS, "{}")), facts.get(_LEAP)
        model, policy = facts.get(_MODEL, ""), int(facts.get(_POLICY, 1))
        return cls(model, policy, settings, Leap(*orjson.loads(leap)) if leap else None)

    def check(self, settings: dict[str, str]) -> None:
        for name, own in settings.items():
            if (theirs := self.settings.get(name, own)) != own:
                raise InputError(
                    f"The other replicas run with {theirs}, and this one with {own}. "
                    "Give it the same, or stop them all to change that."
                )


def set_model(connection: sa.Connection, model: str) -> None:
    set_fact(connection, _MODEL, model)


def set_policy(connection: sa.Connection, version: int) -> None:
    set_fact(connection, _POLICY, str(version))


def set_settings(connection: sa.Connection, settings: dict[str, str]) -> None:
    set_fact(connection, _SETTINGS, orjson.dumps(settings).decode())


def set_leap(connection: sa.Connection, leap: Leap | None) -> None:
    set_fact(connection, _LEAP, orjson.dumps(list(leap)).decode() if leap else "")


def beat(connection: sa.Connection, id_: str, writer: int | None, ready_for: str | None) -> None:
    own = {"backend": sa.func.pg_backend_pid(), "writer": writer}
    signs = own | {"seen_at": _NOW, "ready_for": ready_for}
    new = insert(replicas).values(id=id_, **signs)
    connection.execute(new.on_conflict_do_update(index_elements=["id"], set_=signs))


def alive(connection: sa.Connection) -> dict[str, str | None]:
    """The model that each is ready for. One that was killed has lost its connection at once, and
    one that is frozen or cut off falls silent."""
    column = replicas.c
    query = sa.select(column.id, column.ready_for).where(column.seen_at > _NOW - SILENCE)
    rows = connection.execute(query.where(column.backend.in_(_BACKENDS)))
    return {row.id: row.ready_for for row in rows}


def lead(connection: sa.Connection, id_: str) -> bool:
    """Renew the lease on the jobs, or take it if it has ended."""
    held = {"holder": id_, "ends_at": _NOW + SILENCE}
    free = (leases.c.holder == id_) | (leases.c.ends_at < _NOW)
    claim = insert(leases).values(name=_CHORES, **held)
    claim = claim.on_conflict_do_update(index_elements=["name"], set_=held, where=free)
    return connection.scalar(claim.returning(leases.c.holder)) is not None


def leave(connection: sa.Connection, id_: str) -> None:
    connection.execute(leases.delete().where(leases.c.holder == id_))
    connection.execute(replicas.delete().where(replicas.c.id == id_))


def forget_the_dead(connection: sa.Connection) -> None:
    connection.execute(replicas.delete().where(replicas.c.seen_at < _NOW - _FORGOTTEN))


def end_stuck_writer(connection: sa.Connection) -> bool:
    """End the turn of a replica that has fallen silent; one that is only slow still beats.

    Also of any process that stalls within a statement, where PostgreSQL's time limit is off.
    """
    limits = {"lock": WRITE_LOCK, "silence": SILENCE, "frozen": _FROZEN}
    return bool(connection.scalar(_END_STUCK_WRITER, limits))
