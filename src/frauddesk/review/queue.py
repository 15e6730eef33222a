"""Reads cases for the queue and the case page, and says how the desk is doing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import sqlalchemy as sa

from frauddesk.config.durations import HOUR
from frauddesk.policy.capacity import Pool
from frauddesk.store.cases import BY_RISK, IS_OPEN, Verdict, is_free
from frauddesk.store.database import wall_clock
from frauddesk.store.desk_tables import alerts, cases, chain_alerts, notes
from frauddesk.store.tables import review_days

VIEWS = ("open", "unclaimed", "mine", "urgent", "closed")
ORDERS = {"risk": BY_RISK, "age": (cases.c.id,), "deadline": (cases.c.due_at, cases.c.id)}
SOON = HOUR

_ALERT = alerts.c
_DISAGREES = _ALERT.reported.is_not(None) & sa.or_(
    (_ALERT.verdict == Verdict.LEGITIMATE.value) & _ALERT.reported,
    (_ALERT.verdict == Verdict.FRAUD.value) & ~_ALERT.reported,
)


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
    own = (review_days.c.day == day) & review_days.c.pool.in_(get_args(Pool))
    taken = sa.select(sa.func.sum(review_days.c.taken)).where(own)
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


def cases_on_chain(connection: sa.Connection, text: str, most: int) -> Sequence[Any]:
    """Those whose hash, sender or other parties have this text."""
    query = cases.select().where(_on_chain_with(text)).order_by(cases.c.id.desc())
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
        ways.append(_on_chain_with(text))
    if wanted.seq is not None:
        case = connection.scalar(sa.select(alerts.c.case_id).where(alerts.c.seq == wanted.seq))
        ways.append(column.id == (case or 0))
    return sa.or_(*ways)


def _on_chain_with(text: str) -> sa.ColumnElement[bool]:
    # Digits of a hash that look like a card's number have been masked.
    part, alert = f"%{_escaped(text.lower()).replace('*', '_')}%", chain_alerts.c
    named = [one.like(part, escape="/") for one in (alert.tx, alert.sender, alert.parties)]
    return cases.c.id.in_(sa.select(alert.case_id).where(sa.or_(*named)))


def _escaped(text: str) -> str:
    return text.replace("/", "//").replace("%", "/%").replace("_", "/_")


def backlog_by_age(connection: sa.Connection, limits: Sequence[int]) -> list[tuple[int, float]]:
    """Open cases and their money at risk: under each limit of age, and over the last."""
    now = wall_clock()
    bands = [(cases.c.opened_at > now - limit, index) for index, limit in enumerate(limits)]
    aged = sa.select(sa.case(*bands, else_=len(limits)).label("band"), cases.c.at_risk)
    rows = aged.where(IS_OPEN).subquery()
    query = sa.select(rows.c.band, sa.func.count(), sa.func.sum(rows.c.at_risk))
    found = {band: (n, risk) for band, n, risk in connection.execute(query.group_by(rows.c.band))}
    return [found.get(band, (0, 0.0)) for band in range(len(limits) + 1)]


def results(connection: sa.Connection, since: int) -> Any:
    """What became of the alerts that arrived since a time. Those still waiting don't count."""
    count = sa.func.count()
    query = sa.select(
        count.label("resolved"),
        count.filter(_ALERT.verdict.is_not(None)).label("judged"),
        count.filter(_ALERT.verdict == Verdict.FRAUD.value).label("found"),
        count.filter(_ALERT.expired).label("expired"),
    )
    recent = query.where(_ALERT.opened_at >= since, _ALERT.action.is_not(None))
    return connection.execute(recent).one()


def by_analyst(connection: sa.Connection, since: int) -> Sequence[Any]:
    """The verdicts that stand, of those given since a time."""
    count, chain = sa.func.count(), chain_alerts.c
    payments = sa.select(_ALERT.analyst, _ALERT.verdict, _DISAGREES.label("disagrees"))
    on_chain = sa.select(chain.analyst, chain.verdict, sa.false()).where(chain.judged_at >= since)
    given = payments.where(_ALERT.judged_at >= since).union_all(on_chain).subquery().c
    query = sa.select(
        given.analyst,
        count.label("verdicts"),
        *(count.filter(given.verdict == one.value).label(one.value) for one in Verdict),
        count.filter(given.disagrees).label("disagreements"),
    )
    query = query.group_by(given.analyst).order_by(count.desc(), given.analyst)
    return connection.execute(query).all()


def on_chain(connection: sa.Connection, since: int) -> dict[str, Any]:
    """For each status, the on-chain alerts that arrived since a time, and what became of them."""
    count, status = sa.func.count(), chain_alerts.c.status
    query = sa.select(
        status,
        count.label("alerts"),
        count.filter(IS_OPEN).label("open"),
        count.filter(cases.c.verdict == Verdict.FRAUD.value).label("fraud"),
    ).join_from(chain_alerts, cases, cases.c.id == chain_alerts.c.case_id)
    rows = connection.execute(query.where(cases.c.opened_at >= since).group_by(status))
    return {row.status: row for row in rows}


def disagreements(connection: sa.Connection, start: int, most: int) -> tuple[int, Sequence[Any]]:
    """How many verdicts an outcome from outside contradicts, and some of them, latest first."""
    count = sa.select(sa.func.count()).select_from(alerts).where(_DISAGREES)
    rows = alerts.select().where(_DISAGREES).order_by(_ALERT.judged_at.desc(), _ALERT.seq)
    total = connection.execute(count).scalar_one()
    return total, connection.execute(rows.offset(start).limit(most)).all()
