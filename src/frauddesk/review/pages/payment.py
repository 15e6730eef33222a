"""The page of one payment, and reporting it as a fraud."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import orjson
import sqlalchemy as sa
from starlette.responses import Response

from frauddesk.engine.intake import new_report, stamp_for
from frauddesk.errors import InputError
from frauddesk.review import lookup, payments
from frauddesk.review.pages.evidence import compare, explain
from frauddesk.review.pages.request import LONGEST_NOTE, PageError, PageRequest
from frauddesk.review.payments import Payment, PaymentFilter
from frauddesk.store import audit, desk_tables, disputes, lists, tables
from frauddesk.store.cards import shown
from frauddesk.store.entities import EntityKeys, reported_by_now
from frauddesk.store.log import (
    OUTCOME,
    STATUS,
    TRANSACTION,
    VERDICT,
    Log,
    LogSession,
    aliases_of,
    transaction_record,
)

REPORT_SOURCE = "desk:report"  # the API refuses a source with a colon
_ACTIONS = {True: "report fraud", False: "withdraw report"}
_DONE = {
    "reported": "It is recorded as fraud, and counts from the next payment on.",
    "withdrawn": "The report is withdrawn, and the payment counts as legitimate.",
}


@dataclass(frozen=True)
class Step:
    """One thing that happened to a payment."""

    at: int  # by the wall clock
    kind: str
    word: str | None = None  # the decision, its challenge's result, the status, verdict or outcome
    by: str = ""
    dated: int | None = None  # a report's own date
    note: str = ""


def show(visit: PageRequest, problem: str | None = None) -> Response:
    visit.follow_log()
    naming = visit.naming
    with visit.runtime.database.reading() as connection:
        payment = _payment(visit, log := Log(connection))
        (names,) = lookup.names_in(naming, [payment.event])
        steps = sorted(_steps(log, naming, payment, visit.runtime.now), key=lambda step: step.at)
        aliases = aliases_of(connection, payment.event.id or "")
        disputed = disputes.about(connection, [payment.event.id or ""])
        listed = lists.among(connection, [one.key for one in names.values()])
        may_withdraw = bool(payment.fraud) and _only_desk_says_fraud(log, payment)
    answer, fields = payment.answer, compare(naming, payment.event, [])
    if answer and not visit.is_analyst:
        told = [payments.without_condition(reason) for reason in answer.reasons]
        answer = replace(answer, reasons=told, shadow_hits=[])
    return visit.page(
        "payment.html",
        problem=problem,
        done=_DONE.get(visit.secret("done")),
        payment=payment,
        answer=answer,
        evidence=answer and explain(visit.runtime, answer),
        names=names,
        listed={entry.key: entry for entry in listed},
        fields=[one for one in fields if one.column and (one.column,) not in names],
        aliases=aliases,
        disputes=disputed,
        steps=steps,
        may_withdraw=may_withdraw and visit.is_analyst,
        longest_note=LONGEST_NOTE,
    )


def report(visit: PageRequest) -> Response:
    return _report(visit, fraud=True)


def withdraw(visit: PageRequest) -> Response:
    return _report(visit, fraud=False)


def _report(visit: PageRequest, *, fraud: bool) -> Response:
    """Sent twice, it is recorded once."""

    def record(session: LogSession) -> None:
        log = session.log
        payment = _payment(visit, log, InputError("This payment is no longer stored."))
        id_ = payment.event.id or ""
        known = transaction_record(log.about([id_])[id_])
        if bool(reported_by_now(known, session.bundle.label_delay, session.now)) == fraud:
            return
        if fraud and payment.was_stopped:
            raise InputError("This payment was declined, so nobody was charged for it.")
        if not fraud and not _only_desk_says_fraud(log, payment):
            raise InputError("A chargeback or a verdict also says fraud, so that stands.")
        stamp = stamp_for(session.now, known)
        if said := new_report(fraud, None, REPORT_SOURCE, known.reports, stamp):
            log.add_outcome(id_, said)
            (customer,) = naming.customers([payment.event])
            detail = f"{shown(id_)}: {note}"
            audit.record(log.connection, visit.name, _ACTIONS[fraud], detail, key=customer)
            session.follow()

    naming = visit.naming
    visit.follow_log()
    try:
        if not (note := visit.note("why")):
            raise InputError("Say how you know, for whoever reads this later.")
        visit.write(record)
    except InputError as error:
        return show(visit, str(error))
    done = "reported" if fraud else "withdrawn"
    return visit.go_to(f"/payments/{visit.number('payment')}", done=done)


def _payment(visit: PageRequest, log: Log, missing: Exception | None = None) -> Payment:
    row = payments.row_of(log, visit.number("payment") or 0, visit.runtime.now)
    for payment in payments.read(log, [row] if row else []):
        return payment
    advice = "Search for its id. Erasure and retention remove payments for good."
    raise missing or PageError(404, "There is no such payment", advice)


def _only_desk_says_fraud(log: Log, payment: Payment) -> bool:
    reports = (
        report
        for own in log.about([payment.event.id or ""]).values()
        for report in transaction_record(own).reports
    )
    return {report.source for report in reports if report.fraud} == {REPORT_SOURCE}


def _steps(log: Log, naming: EntityKeys, payment: Payment, now: int | None) -> Iterator[Step]:
    connection, entry, made = log.connection, tables.log.c, tables.decisions.c
    alert, known_by = payment.alert, PaymentFilter(now).known_by
    query = tables.log.select().where(entry.id == payment.event.id).order_by(entry.seq)
    entries = connection.execute(query).all()
    times = sa.select(made.decided_at, made.challenge_at).where(made.seq == payment.seq)
    decided_at, challenge_at = connection.execute(times).first() or (None, None)
    if payment.answer and decided_at:
        yield Step(decided_at, "decision", payment.answer.decision)
    if payment.answer and challenge_at:
        yield Step(challenge_at, "challenge", payment.answer.challenge)
    if alert and alert.expired:
        yield Step(alert.due_at, "deadline", "decline" if alert.stopped else "approve")
    lines = _desk_reports(connection, naming, payment)
    forgotten = sum(one.kind == OUTCOME and REPORT_SOURCE in one.body for one in entries) - len(
        lines
    )
    reports = iter([("", "")] * forgotten + lines)
    last_verdict = max((one.seq for one in entries if one.kind == VERDICT), default=None)
    for one in entries:
        said = orjson.loads(one.body)
        word = {True: "fraud", False: "legitimate"}.get(said.get("fraud"), "inconclusive")
        is_due = payment.fraud is not None if one.time is None else one.time <= known_by
        if one.kind == TRANSACTION and not payment.answer:
            yield Step(one.recorded_at, "loaded")
        elif one.kind == STATUS and (said["status"] or said["declined"]):
            yield Step(one.recorded_at, STATUS, said["status"] or "declined")
        elif one.kind == VERDICT:
            by = alert.analyst if alert and one.seq == last_verdict else ""
            yield Step(one.recorded_at, VERDICT, word, by)
        elif one.kind == OUTCOME and said["source"] == REPORT_SOURCE:
            by, note = next(reports, ("", ""))
            yield Step(one.recorded_at, "report", word, by, note=note)
        elif one.kind == OUTCOME and said.get("stamped"):
            yield Step(one.recorded_at, OUTCOME, word, said["source"])
        elif one.kind == OUTCOME and is_due:
            yield Step(one.recorded_at, OUTCOME, word, said["source"], one.time)


def _desk_reports(connection: sa.Connection, naming: EntityKeys, payment: Payment) -> list[Any]:
    """Who made each and what they wrote, as long as the audit log has it."""
    line, about = desk_tables.audit.c, f"{shown(payment.event.id or '')}: "
    query = sa.select(line.actor, line.detail).order_by(line.id)
    own = line.key == naming.customers([payment.event])[0]
    lines = connection.execute(query.where(own, line.action.in_(_ACTIONS.values())))
    return [(by, text.removeprefix(about)) for by, text in lines if text.startswith(about)]
