"""Finds stored transactions by their decision, rule, outcome, time, amount, entity or case."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from frauddesk.config.durations import SECOND
from frauddesk.data.events import Event
from frauddesk.engine.answer import Answer
from frauddesk.models.scorer import Reason
from frauddesk.policy.actions import DECISIONS
from frauddesk.store import cases
from frauddesk.store.decisions import read_answers
from frauddesk.store.desk_tables import (
    NOT_APPROVED,
    alerts,
    appearances,
    payments,
    rule_hits,
    sightings,
)
from frauddesk.store.entities import BLOCK
from frauddesk.store.indexing import standing_outcome
from frauddesk.store.log import Log, status_of, transaction_record

ANY_DECISION, NO_DECISION = "any", "none"
OUTCOMES = {"fraud": True, "legitimate": False, "unknown": None}
_PAYMENT = payments.c


@dataclass(frozen=True)
class PaymentFilter:
    """Which transactions to list or export. Outcomes count as they are known at `now`."""

    now: int | None
    decision: str = ""  # one of `DECISIONS`, `ANY_DECISION`, or `NO_DECISION` for loaded history
    rule: str = ""
    outcome: str = ""  # one of `OUTCOMES`
    since: int | None = None
    until: int | None = None  # and not at it
    least: float | None = None
    most: float | None = None
    entity: int | None = None  # its key
    is_customer: bool = False  # whether that entity is
    case: int | None = None

    @property
    def known_by(self) -> int:
        """Reports made since the last transaction are dated microseconds after it."""
        return (self.now or 0) + SECOND - 1


@dataclass(frozen=True)
class Payment:
    """A stored transaction, with what was decided and what became of it."""

    seq: int
    event: Event
    answer: Answer | None  # None for one that was loaded as history
    alert: Any
    status: str | None  # what the caller last said had happened
    fraud: bool | None

    @property
    def was_stopped(self) -> bool:
        if self.answer and self.answer.challenge not in (None, "passed"):
            return True
        if self.status is not None or self.event.declined:
            return self.status != "approved"
        if self.alert is not None:
            return bool(self.alert.action == "decline")
        return bool(self.answer and self.answer.decision == "decline" and not self.answer.shadow)


def find(log: Log, wanted: PaymentFilter, most: int, after: Any = None) -> Sequence[Any]:
    """Rows of `seq`, `time`, `amount`, `decision` and `fraud`, latest first, that follow the row
    `after`. An entity's go by their arrival, which is the order of its index."""
    query = _matching(wanted)
    order: tuple[Any, ...] = _PAYMENT.time, _PAYMENT.seq
    if wanted.entity is not None:
        table, key = (sightings, "customer") if wanted.is_customer else (appearances, "key")
        first = log.connection.scalar(sa.select(sa.func.min(table.c.block))) or 0
        blocks = range(first, (after.seq if after else log.head) // BLOCK + 1)
        query = query.join_from(table, payments, _PAYMENT.seq == table.c.seq)
        query = query.where(table.c[key] == wanted.entity, table.c.block.in_(blocks))
        if wanted.rule:
            query = query.where(sa.exists().where(_hit(wanted.rule)))
        order = table.c.block, table.c.seq
        query = query.where(table.c.seq < after.seq) if after else query
    else:
        if wanted.rule:
            query = query.join_from(rule_hits, payments, _hit(wanted.rule))
            order = rule_hits.c.time, rule_hits.c.seq
        query = query.where(sa.tuple_(*order) < (after.time, after.seq)) if after else query
    query = query.order_by(*(column.desc() for column in order)).limit(most)
    return log.connection.execute(query).all()


def row_of(log: Log, seq: int, now: int | None) -> Any:
    """One row as `find` gives it, if there is such a transaction."""
    return log.connection.execute(_matching(PaymentFilter(now)).where(_PAYMENT.seq == seq)).first()


def read(log: Log, rows: Sequence[Any]) -> list[Payment]:
    """The whole of a page of rows, latest first."""
    seqs = [row.seq for row in rows]
    events, answers = log.transactions(seqs), read_answers(log.connection, seqs)
    reviewed = {alert.seq: alert for alert in cases.find_alerts(log.connection, seqs)}
    known = {own[0].seq: own for own in log.about([e.id or "" for e in events.values()]).values()}
    return [
        Payment(
            row.seq,
            transaction_record(known[row.seq]).event,
            answers.get(row.seq),
            reviewed.get(row.seq),
            status_of(known[row.seq]),
            row.fraud,
        )
        for row in sorted(rows, key=lambda row: (-row.time, -row.seq))
        if row.seq in known  # or it has just been erased
    ]


def rules_hit(connection: sa.Connection) -> list[str]:
    """Every rule that a stored decision hit. It steps through the index, a name at a time."""
    names, first = list[str](), sa.select(sa.func.min(rule_hits.c.rule))
    while name := connection.scalar(first.where(rule_hits.c.rule > (names[-1] if names else ""))):
        names.append(name)
    return names


def without_condition(reason: Reason) -> Reason:
    """A rule's name and what it says, for those who must not learn how to stay under it."""
    if not reason.feature.startswith("rule:") or not reason.text.startswith("rule “"):
        return reason
    named = f"rule “{reason.feature.removeprefix('rule:')}”"
    rest = reason.text.removeprefix(named) if reason.text.startswith(named) else ""
    return replace(reason, text=named + rest.partition(":")[0])


def _hit(rule: str) -> sa.ColumnElement[bool]:
    hit = rule_hits.c
    return (hit.rule == rule) & (hit.time == _PAYMENT.time) & (hit.seq == _PAYMENT.seq)


def _matching(wanted: PaymentFilter) -> "sa.Select[*tuple[Any, ...]]":
    fraud = standing_outcome(wanted.known_by)
    query = sa.select(*_PAYMENT["seq", "time", "amount", "decision"], fraud.label("fraud"))
    if wanted.decision in DECISIONS:
        query = query.where(_PAYMENT.decision == wanted.decision)
        query = query if wanted.decision == "approve" else query.where(NOT_APPROVED)
    elif wanted.decision:
        undecided = _PAYMENT.decision.is_(None)
        query = query.where(undecided if wanted.decision == NO_DECISION else ~undecided)
    if wanted.outcome:
        query = query.where(fraud.is_(OUTCOMES[wanted.outcome]))
        if OUTCOMES[wanted.outcome] is not None:
            query = query.where(_PAYMENT.fraud.is_not(None))  # which has an index
    if wanted.since is not None:
        query = query.where(_PAYMENT.time >= wanted.since)
    if wanted.until is not None:
        query = query.where(_PAYMENT.time < wanted.until)
    if wanted.least is not None:
        query = query.where(_PAYMENT.amount >= wanted.least)
    if wanted.most is not None:
        query = query.where(_PAYMENT.amount <= wanted.most)
    if wanted.case is not None:
        own = sa.select(alerts.c.seq).where(alerts.c.case_id == wanted.case)
        query = query.where(_PAYMENT.seq.in_(own))
    return query
