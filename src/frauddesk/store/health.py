"""The results of `frauddesk monitor`, which every replica of the service shows."""

from dataclasses import dataclass
from typing import Any

import orjson
import sqlalchemy as sa

from frauddesk.config.durations import DAY
from frauddesk.store import tables
from frauddesk.store.database import wall_clock
from frauddesk.store.log import OUTCOME
from frauddesk.store.matching import count_unmatched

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


@dataclass(frozen=True)
class Check:
    checked_at: int
    summary: dict[str, Any]


def save(connection: sa.Connection, summary: dict[str, Any]) -> None:
    now = wall_clock()
    connection.execute(checks.delete().where(checks.c.checked_at < now - _KEPT))
    row = {
        "checked_at": now,
        "model": summary["model"],
        "headline": summary["headline"],
        "unmatched": count_unmatched(connection),
        "summary": orjson.dumps(summary).decode(),
    }
    connection.execute(checks.insert(), row)


def latest(connection: sa.Connection, model: str) -> Check | None:
    query = sa.select(checks.c.checked_at, checks.c.summary).where(checks.c.model == model)
    row = connection.execute(query.order_by(_NEWEST_FIRST).limit(1)).first()
    return Check(row.checked_at, orjson.loads(row.summary)) if row else None


def recent(connection: sa.Connection, most: int) -> list[sa.Row[Any]]:
    query = sa.select(*checks.c["checked_at", "model", "headline"])
    return list(connection.execute(query.order_by(_NEWEST_FIRST).limit(most)))


def recent_outcomes(connection: sa.Connection) -> tuple[int, int]:
    """How many outcomes found their transaction, and how many did not: since the check of a week
    ago or, before there is one, since the first decision."""
    earlier = sa.select(checks.c.checked_at, checks.c.unmatched)
    earlier = earlier.where(checks.c.checked_at < wall_clock() - _RECENT).order_by(_NEWEST_FIRST)
    since, before = connection.execute(earlier.limit(1)).first() or (0, 0)
    entry = tables.log.c
    matched = sa.select(sa.func.count()).where(
        entry.kind == OUTCOME,
        entry.seq > sa.select(sa.func.min(tables.decisions.c.seq)).scalar_subquery(),
        entry.recorded_at > since,
    )
    return connection.execute(matched).scalar_one(), max(count_unmatched(connection) - before, 0)
