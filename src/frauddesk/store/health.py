"""The results of `frauddesk monitor`, which every replica of the service shows."""

from dataclasses import dataclass
from typing import Any

import orjson
import sqlalchemy as sa

from frauddesk.config.durations import DAY
from frauddesk.store import tables
from frauddesk.store.database import wall_clock
from frauddesk.store.log import OUTCOME, TRANSACTION

_KEPT, _RECENT = 90 * DAY, 7 * DAY

checks = sa.Table(
    "health_checks",
    tables.metadata,
    sa.Column("checked_at", sa.BigInteger, primary_key=True, autoincrement=False),  # wall clock
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("headline", sa.Text, nullable=False),
    sa.Column("unmatched", sa.Integer, nullable=False),  # outcomes, in all, at that time
    sa.Column("summary", sa.Text, nullable=False),  # JSON
)
_NEWEST_FIRST = checks.c.checked_at.desc()
_FIRST_DECISION = sa.select(sa.func.min(tables.decisions.c.seq)).scalar_subquery()


@dataclass(frozen=True)
class HealthCheck:
    """One stored result of `frauddesk monitor`."""

    checked_at: int
    summary: dict[str, Any]


def save(connection: sa.Connection, summary: dict[str, Any]) -> None:
    now = wall_clock()
    connection.execute(checks.delete().where(checks.c.checked_at < now - _KEPT))
    row = {
        "checked_at": now,
        "model": summary["model"],
        "headline": summary["headline"],
        "unmatched": _strays(connection),
        "summary": orjson.dumps(summary).decode(),
    }
    connection.execute(checks.insert(), row)


def latest(connection: sa.Connection, model: str) -> HealthCheck | None:
    query = sa.select(checks.c.checked_at, checks.c.summary).where(checks.c.model == model)
    row = connection.execute(query.order_by(_NEWEST_FIRST).limit(1)).first()
    return HealthCheck(row.checked_at, orjson.loads(row.summary)) if row else None


def recent(connection: sa.Connection, most: int) -> list[sa.Row[Any]]:
    query = sa.select(*checks.c["checked_at", "model", "headline"])
    return list(connection.execute(query.order_by(_NEWEST_FIRST).limit(most)))


def silence(connection: sa.Connection) -> int:
    """The time since the service last decided a transaction, by the wall clock."""
    last = sa.select(sa.func.max(tables.decisions.c.seq)).scalar_subquery()
    query = sa.select(tables.log.c.recorded_at).where(tables.log.c.seq == last)
    recorded_at: int = connection.execute(query).scalar_one()
    return max(wall_clock() - recorded_at, 0)


def recent_outcomes(connection: sa.Connection) -> tuple[int, int]:
    """How many outcomes found their transaction, and how many did not: since the check of a week
    ago or, before there is one, since the first decision."""
    earlier = sa.select(checks.c.checked_at, checks.c.unmatched)
    earlier = earlier.where(checks.c.checked_at < wall_clock() - _RECENT).order_by(_NEWEST_FIRST)
    since, before = connection.execute(earlier.limit(1)).first() or (0, 0)
    entry = tables.log.c
    matched = sa.select(sa.func.count()).where(
        entry.kind == OUTCOME,
        entry.seq > _FIRST_DECISION,
        entry.recorded_at > since,
    )
    return connection.execute(matched).scalar_one(), max(_strays(connection) - before, 0)


def _strays(connection: sa.Connection) -> int:
    """A file of outcomes that was loaded with the history may cover other times too."""
    entry, known_at = tables.log.c, tables.unmatched.c.known_at
    first = sa.select(entry.time).where(entry.seq == _FIRST_DECISION).scalar_subquery()
    last = sa.select(sa.func.max(entry.time)).where(entry.kind == TRANSACTION).scalar_subquery()
    live = known_at.is_(None) | ((first <= known_at) & (known_at - last <= DAY))
    query = sa.select(sa.func.count()).select_from(tables.unmatched).where(live)
    return connection.execute(query).scalar_one()
