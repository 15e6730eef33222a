"""How the desk is doing, for its lead."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from frauddesk.store.cases import IS_OPEN, Verdict
from frauddesk.store.chain.tables import chain_alerts
from frauddesk.store.database import wall_clock
from frauddesk.store.desk_tables import alerts, cases

_ALERT = alerts.c
_DISAGREES = _ALERT.reported.is_not(None) & sa.or_(
    (_ALERT.verdict == Verdict.LEGITIMATE.value) & _ALERT.reported,
    (_ALERT.verdict == Verdict.FRAUD.value) & ~_ALERT.reported,
)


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
    count, fraud = sa.func.count(), _ALERT.fraud.is_(True)

    def money(condition: sa.ColumnElement[bool]) -> sa.ColumnElement[Any]:
        paid = sa.func.sum(_ALERT.amount).filter(condition, _ALERT.amount > 0)
        return sa.func.coalesce(paid, 0)

    query = sa.select(
        count.label("resolved"),
        count.filter(_ALERT.verdict.is_not(None)).label("judged"),
        count.filter(_ALERT.verdict == Verdict.FRAUD.value).label("found"),
        count.filter(_ALERT.expired).label("expired"),
        count.filter(fraud & _ALERT.stopped).label("stopped"),
        money(fraud & _ALERT.stopped).label("money_stopped"),
        count.filter(fraud & ~_ALERT.stopped).label("missed"),
        money(fraud & ~_ALERT.stopped).label("money_missed"),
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
