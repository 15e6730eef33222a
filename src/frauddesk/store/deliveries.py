"""Webhook messages. Each is stored with the change that it tells of, and kept until accepted."""

import secrets
from collections.abc import Iterable, Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from frauddesk.config.durations import HOUR, SECOND
from frauddesk.store.cards import CardKey, shown
from frauddesk.store.database import wall_clock
from frauddesk.store.desk_tables import alerts, deliveries, sealed_ids
from frauddesk.store.sql import upsert

CALLER, CHAT = "msg", "chat"  # how the ids of the messages for each begin
_LONGEST_WAIT = HOUR
_DELIVERY = deliveries.c


def add(connection: sa.Connection, seq: int, fields: dict[str, Any], to: str = CALLER) -> None:
    """`seq` is 0 for a message that is about no one transaction."""
    id_ = f"{to}_{secrets.token_urlsafe(16)}"
    body = orjson.dumps({"message": id_} | fields).decode()
    row = {"id": id_, "seq": seq, "body": body, "attempts": 0, "next_at": wall_clock()}
    connection.execute(deliveries.insert(), row)


def keep_id(
    connection: sa.Connection, cards: CardKey, seq: int, id_: str, values: dict[str, Any]
) -> None:
    """One long id in ten passes for a card number, so the log has only its stand-in. If its
    transaction has an alert, the caller will need it back, unless it is the payment's own card."""
    if (stand_in := cards.hide(id_)) == id_ or stand_in in values.values():
        return
    if connection.scalar(sa.select(alerts.c.seq).where(alerts.c.seq == seq)):
        row = {"seq": seq, "stand_in": stand_in, "sealed": cards.seal(id_.encode(), stand_in)}
        connection.execute(upsert(connection, sealed_ids).on_conflict_do_nothing(), row)


def message(connection: sa.Connection, cards: CardKey, delivery: Any) -> bytes:
    """The body to send, with a payment's ids as the caller gave them."""
    rows = connection.execute(sealed_ids.select().where(sealed_ids.c.seq == delivery.seq))
    given = {row.stand_in: cards.seal(row.sealed, row.stand_in).decode() for row in rows}
    fields = orjson.loads(delivery.body)
    if "processor_ids" in fields:
        stored = [fields["id"], *fields["processor_ids"]]
        fields["id"], *fields["processor_ids"] = [given.get(id_) or shown(id_) for id_ in stored]
    return orjson.dumps(fields)


def due(connection: sa.Connection, most: int, apart_from: Iterable[str], to: str) -> Sequence[Any]:
    query = deliveries.select().where(_DELIVERY.next_at <= wall_clock())
    query = query.where(_DELIVERY.id.not_in(list(apart_from)), _DELIVERY.id.startswith(to))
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
