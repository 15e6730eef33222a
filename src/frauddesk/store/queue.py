"""Reads cases for the queue and the case page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from frauddesk.config.durations import HOUR
from frauddesk.store.cases import BY_RISK, IS_OPEN, is_free
from frauddesk.store.chain.tables import chain_alerts
from frauddesk.store.database import wall_clock
from frauddesk.store.desk_tables import alerts, cases, notes
from frauddesk.store.tables import review_days

VIEWS = ("open", "unclaimed", "mine", "urgent", "closed")
ORDERS = {"risk": BY_RISK, "age": (cases.c.id,), "deadline": (cases.c.due_at, cases.c.id)}
SOON = HOUR


@dataclass(frozen=True)
class Search:
    """A case is found by part of its `text`, by its `customer`, or by a transaction's `seq`."""

    view: str = "open"
    order: str = "risk"
    text: str = ""
    customer: int | None = None
    seq: int | None = None
    least_amount: float | None = None


def search(
    connection: sa.Connection, wanted: Search, name: str, start: int, most: int
) -> tuple[int, Sequence[Any]]:
    """How many cases match, and some of them."""
    column = cases.c
    views: dict[str, list[sa.ColumnElement[bool]]] = {
        "open": [IS_OPEN],
        "unclaimed": [IS_OPEN, is_free()],
        "mine": [column.claimed_by == name, ~is_free()],
        "urgent": [IS_OPEN, column.due_at < wall_clock() + SOON],
        "closed": [~IS_OPEN],
    }
    conditions = views[wanted.view]
    if wanted.least_amount is not None:
        conditions.append(column.amount >= wanted.least_amount)
    if wanted.text:
        conditions.append(_matching(connection, wanted))
    order = (column.closed_at.desc(),) if wanted.view == "closed" else ORDERS[wanted.order]
    count = sa.select(sa.func.count()).select_from(cases).where(*conditions)
    rows = cases.select().where(*conditions).order_by(*order).offset(start).limit(most)
    return connection.execute(count).scalar_one(), connection.execute(rows).all()


def backlog(connection: sa.Connection) -> Any:
    column = cases.c
    query = sa.select(
        sa.func.count().label("cases"),
        sa.func.coalesce(sa.func.sum(column.at_risk), 0).label("at_risk"),
        sa.func.count().filter(column.urgency > 0).label("on_chain"),
        sa.func.min(column.opened_at).label("oldest"),
        sa.func.count().filter(column.due_at < wall_clock() + SOON).label("urgent"),
    )
    return connection.execute(query.where(IS_OPEN)).one()


def reviews_on(connection: sa.Connection, day: int) -> int:
    taken = sa.select(sa.func.sum(review_days.c.taken)).where(review_days.c.day == day)
    return connection.scalar(taken) or 0


def alerts_of(connection: sa.Connection, case: int, most: int) -> Sequence[Any]:
    """The waiting ones first."""
    order = (alerts.c.action.is_not(None), alerts.c.at_risk.desc(), alerts.c.seq)
    query = alerts.select().where(alerts.c.case_id == case).order_by(*order)
    return connection.execute(query.limit(most)).all()


def cases_of(connection: sa.Connection, customer: int, most: int) -> Sequence[Any]:
    query = cases.select().where(cases.c.customer == customer).order_by(cases.c.id.desc())
    return connection.execute(query.limit(most)).all()


def cases_sent_by(connection: sa.Connection, sender: str, most: int) -> Sequence[Any]:
    query = cases.select().join(chain_alerts, chain_alerts.c.case_id == cases.c.id)
    query = query.where(chain_alerts.c.sender == sender).order_by(cases.c.id.desc())
    return connection.execute(query.limit(most)).all()


def notes_on(connection: sa.Connection, ids: Sequence[int], most: int) -> Sequence[Any]:
    query = notes.select().where(notes.c.case_id.in_(ids)).order_by(notes.c.id.desc())
    return connection.execute(query.limit(most)).all()


def _matching(connection: sa.Connection, wanted: Search) -> sa.ColumnElement[bool]:
    column, text = cases.c, wanted.text
    ways = [sa.func.lower(column.label).contains(sa.func.lower(_escaped(text)), escape="/")]
    ways.append(sa.func.lower(column.reason).contains(sa.func.lower(_escaped(text)), escape="/"))
    if wanted.customer is not None:
        # A whole card number means that card, and not others with its last four digits.
        ways = [column.customer == wanted.customer, *([] if "****" in text else ways)]
    if (number := text.removeprefix("#")).isdecimal() and len(number) < 10:
        ways.append(column.id == int(number))
    if text.lower().startswith("0x"):
        # Digits of a hash that look like a card's number have been masked.
        part, alert = f"%{_escaped(text.lower()).replace('*', '_')}%", chain_alerts.c
        named = [one.like(part, escape="/") for one in (alert.tx, alert.sender, alert.parties)]
        ways.append(column.id.in_(sa.select(alert.case_id).where(sa.or_(*named))))
    if wanted.seq is not None:
        case = connection.scalar(sa.select(alerts.c.case_id).where(alerts.c.seq == wanted.seq))
        ways.append(column.id == (case or 0))
    return sa.or_(*ways)


def _escaped(text: str) -> str:
    return text.replace("/", "//").replace("%", "/%").replace("_", "/_")
