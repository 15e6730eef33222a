"""Webhook messages. Each is stored with the change that it tells of, and kept until accepted."""

import secrets
from collections.abc import Iterable, Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from frauddesk.config.durations import HOUR, SECOND
from frauddesk.store.database import wall_clock
from frauddesk.store.desk_tables import deliveries

_LONGEST_WAIT = HOUR
_DELIVERY = deliveries.c


def add(connection: sa.Connection, seq: int, fields: dict[str, Any]) -> None:
    id_ = f"msg_{secrets.token_urlsafe(16)}"
    body = orjson.dumps({"message": id_} | fields).decode()
    row = {"id": id_, "seq": seq, "body": body, "attempts": 0, "next_at": wall_clock()}
    connection.execute(deliveries.insert(), row)


def due(connection: sa.Connection, most: int, apart_from: Iterable[str]) -> Sequence[Any]:
    query = deliveries.select().where(_DELIVERY.next_at <= wall_clock())
    query = query.where(_DELIVERY.id.not_in(list(apart_from)))
    return connection.execute(query.order_by(_DELIVERY.next_at).limit(most)).all()


def wait_after(attempts: int) -> int:
    return min(SECOND << min(attempts - 1, 20), _LONGEST_WAIT)


def settle(connection: sa.Connection, delivery: Any, problem: str | None) -> None:
    own, attempts = _DELIVERY.id == delivery.id, delivery.attempts + 1
    if problem is None:
        connection.execute(deliveries.delete().where(own))
        return
    again = {"attempts": attempts, "next_at": wall_clock() + wait_after(attempts)}
    connection.execute(deliveries.update().where(own), again | {"problem": problem})


def failing(connection: sa.Connection) -> tuple[int, str | None]:
    """How many messages have been refused so far, and one of the causes."""
    query = sa.select(sa.func.count(_DELIVERY.problem), sa.func.max(_DELIVERY.problem))
    count, problem = connection.execute(query).one()
    return count, problem
