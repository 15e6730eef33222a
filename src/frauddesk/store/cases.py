"""Opens, claims and resolves cases. Call these within `Database.writing`.

A function that raises `InputError` has written nothing.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from frauddesk.data.clock import utc_datetime
from frauddesk.errors import InputError
from frauddesk.store import audit
from frauddesk.store.database import wall_clock
from frauddesk.store.desk_tables import alerts, cases, notes

IS_OPEN = cases.c.closed_at.is_(None)
BY_RISK = (cases.c.urgency.desc(), cases.c.at_risk.desc(), cases.c.id)
UNCLAIMED = {"claimed_by": None, "claimed_until": None}


class Verdict(StrEnum):
    """An analyst's finding on an alert."""

    FRAUD = "fraud"
    LEGITIMATE = "legitimate"
    INCONCLUSIVE = "inconclusive"

    @property
    def is_fraud(self) -> bool | None:
        return None if self is Verdict.INCONCLUSIVE else self is Verdict.FRAUD


@dataclass(frozen=True)
class Alert:
    """A transaction that waits for review."""

    seq: int
    id: str
    opened_at: int
    due_at: int
    amount: float | None
    probability: float | None
    at_risk: float
    reason: str
    fallback: str


@dataclass(frozen=True)
class VerdictChange:
    """An alert whose verdict changed."""

    name: str | None  # None if its case can have no other
    was: str | None


def add_alert(connection: sa.Connection, customer: int, label: str, alert: Alert) -> None:
    """Put an alert in its customer's open case, opening one if there is none."""
    case = connection.scalar(sa.select(cases.c.id).where(cases.c.customer == customer, IS_OPEN))
    row, is_new = asdict(alert), case is None
    if is_new:
        same = {name: row[name] for name in ("opened_at", "due_at", "amount", "at_risk", "reason")}
        new = same | {"customer": customer, "label": label, "alerts": 1, "revision": 0}
        case = connection.scalar(cases.insert().returning(cases.c.id), new)
    connection.execute(alerts.insert(), row | {"case_id": case, "revision": 0})
    if case and not is_new:
        sum_up(connection, case)


def sum_up(connection: sa.Connection, case: int) -> None:
    """Bring a case in line with its alerts. It closes once none of them waits."""
    column, own = alerts.c, alerts.c.case_id == case
    changes: dict[str, Any] = {}
    if connection.scalar(sa.select(column.seq).where(own, column.action.is_(None)).limit(1)):
        own &= column.action.is_(None)
    else:
        given = set(connection.scalars(sa.select(column.verdict).where(own).distinct()))
        changes = UNCLAIMED | {
            "verdict": next((verdict.value for verdict in Verdict if verdict in given), None),
            "closed_at": sa.func.coalesce(cases.c.closed_at, wall_clock()),
        }
    totals = sa.select(
        sa.func.count().label("alerts"),
        sa.func.sum(column.amount).label("amount"),
        sa.func.sum(column.at_risk).label("at_risk"),
        sa.func.min(column.due_at).label("due_at"),
    )
    changes |= connection.execute(totals.where(own)).one()._asdict()
    riskiest = sa.select(column.reason).where(own).order_by(column.at_risk.desc(), column.seq)
    changes["reason"] = connection.scalar(riskiest.limit(1))
    connection.execute(cases.update().where(cases.c.id == case).values(changes))


def holder(case: Any) -> str | None:
    """Who has a claim that has not lapsed."""
    return case.claimed_by if (case.claimed_until or 0) > wall_clock() else None


def is_free() -> sa.ColumnElement[bool]:
    return sa.func.coalesce(cases.c.claimed_until, 0) <= wall_clock()


def find(connection: sa.Connection, id_: int) -> Any:
    return connection.execute(cases.select().where(cases.c.id == id_)).first()


def for_work(connection: sa.Connection, id_: int, name: str | None) -> Any:
    """The case, unless somebody other than `name` is working on it. With no name, anybody may."""
    if (case := find(connection, id_)) is None:
        raise InputError(f"Case {id_} no longer exists.")
    if name and (other := holder(case)) not in (None, name):
        raise InputError(f"{other} is working on this case, so nothing was changed.")
    return case


def claim_next(connection: sa.Connection, name: str, lapse: int, skip: int | None) -> int | None:
    """The case that the analyst holds already, or else the first free one in the queue.

    After a case to `skip` comes the one below it, so that skipping walks down the queue.
    """
    column = cases.c
    others = sa.select(column.id).where(IS_OPEN, column.id != (skip or 0))
    choices = [others.where(column.claimed_by == name, ~is_free()), others.where(is_free())]
    if skip and (skipped := find(connection, skip)):
        rank = sa.tuple_(column.urgency, column.at_risk, -column.id)
        choices.insert(1, choices[1].where(rank < (skipped.urgency, skipped.at_risk, -skip)))
    for choice in choices:
        if id_ := connection.scalar(choice.order_by(*BY_RISK).limit(1)):
            claim(connection, id_, name, lapse)
            return int(id_)
    release(connection, name)
    return None


def claim(
    connection: sa.Connection, id_: int, name: str, lapse: int, *, take_over: bool = False
) -> None:
    """An analyst holds one case at a time."""
    case = for_work(connection, id_, None if take_over else name)
    if case.closed_at is not None:
        raise InputError("This case has been closed.")
    if (before := holder(case)) != name:
        release(connection, name)
        audit.record(connection, name, "claim", f"taken from {before}" if before else "", id_)
    held = {"claimed_by": name, "claimed_until": wall_clock() + lapse}
    connection.execute(cases.update().where(cases.c.id == id_), held)


def renew(connection: sa.Connection, id_: int, name: str, lapse: int) -> bool:
    """Extend a claim, unless another analyst has had the case since."""
    own = cases.update().where(cases.c.id == id_, cases.c.claimed_by == name)
    return bool(connection.execute(own, {"claimed_until": wall_clock() + lapse}).rowcount)


def release(connection: sa.Connection, name: str) -> None:
    own = cases.c.claimed_by == name
    for id_ in connection.scalars(sa.select(cases.c.id).where(own, ~is_free())).all():
        audit.record(connection, name, "release", case=id_)
    connection.execute(cases.update().where(own), UNCLAIMED)


def unaided(alert: Any) -> str:
    """What is done with an alert that gets no clear verdict."""
    return "decline" if alert.reported else str(alert.fallback)


def resolve(
    connection: sa.Connection, alert: Any, verdict: Verdict | None, analyst: str | None
) -> Any:
    """Give an alert a verdict or, with none, the action for its deadline. Returns the new row."""
    fraud = None if verdict is None else verdict.is_fraud
    action = unaided(alert) if fraud is None else "decline" if fraud else "approve"
    changes = {"action": action, "revision": alert.revision + 1}
    if alert.action is None:
        changes |= {"stopped": action == "decline", "expired": verdict is None}
    if verdict is not None:
        changes |= {"verdict": verdict.value, "analyst": analyst, "judged_at": wall_clock()}
    update = alerts.update().where(alerts.c.seq == alert.seq).returning(alerts)
    return connection.execute(update, changes).one()


def record_verdict(
    connection: sa.Connection,
    case: int,
    verdict: Verdict,
    judged: Sequence[VerdictChange],
    *,
    note: str,
    analyst: str,
) -> None:
    """Enter it in the audit log and the case's notes, and count the case's revision."""
    for one in judged:
        action, was = ("correct", f", was {one.was}") if one.was else ("judge", "")
        subject = "" if one.name is None else f"{one.name}: "
        audit.record(connection, analyst, action, f"{subject}{verdict}{was}", case)
    if judged or note:
        add_note(connection, case, analyst, note, verdict if judged else None)
        own = cases.update().where(cases.c.id == case)
        connection.execute(own.values(revision=cases.c.revision + 1))
    if note:
        audit.record(connection, analyst, "note", note, case)


def add_note(
    connection: sa.Connection, case: int, author: str, text: str, verdict: Verdict | None = None
) -> None:
    row = {"case_id": case, "at": wall_clock(), "author": author, "text": text}
    connection.execute(notes.insert(), row | {"verdict": verdict and verdict.value})


def find_alerts(connection: sa.Connection, seqs: Sequence[int]) -> Sequence[Any]:
    query = alerts.select().where(alerts.c.seq.in_(seqs))
    return connection.execute(query.order_by(alerts.c.seq)).all()


def overdue(connection: sa.Connection, most: int) -> Sequence[Any]:
    query = alerts.select().where(alerts.c.action.is_(None), alerts.c.due_at <= wall_clock())
    return connection.execute(query.order_by(alerts.c.due_at).limit(most)).all()


def review_fields(alert: Any) -> dict[str, Any]:
    """What the caller is told of an alert: the `verdict` and `review` of a `messages.Record`."""
    review = {
        "case": alert.case_id,
        "action": alert.action,
        "by": "analyst" if alert.verdict else "deadline" if alert.action else None,
        "deadline": utc_datetime(alert.due_at).isoformat(),
        "revision": alert.revision,
    }
    return {"verdict": alert.verdict, "review": review}
