"""Retries, outcomes that come before their transaction, and what came of a decision.

The service and the in-process decider keep their records in different places, and both follow
these rules.
"""

from collections.abc import Sequence

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import SECOND
from frauddesk.data.events.event import ConflictError, Event, OutcomeReport, TransactionRecord
from frauddesk.engine.answer import Answer
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.policy.actions import Action
from frauddesk.policy.capacity import CapacityLedger
from frauddesk.policy.challenges import ChallengeResult
from frauddesk.policy.rows import PolicyRows


def admit(
    event: Event,
    known: TransactionRecord | None,
    waiting: Sequence[OutcomeReport],
    id_field: str | None,
) -> TransactionRecord | None:
    """A new transaction's record, with the outcomes that were `waiting` for it.

    None means that it is a retry of the `known` one, and keeps its first answer.
    """
    if known is None:
        return TransactionRecord(event, after_waiting(waiting, event.time))
    if not known.event.agrees_with(event):
        problem = "was sent before with other content. Send the same transaction, or use a new id."
        raise ConflictError(id_field or "Idempotency-Key", problem)
    return None


def stamp_for(now: int | None, record: TransactionRecord | None) -> int:
    """The time of a report that has no date: now, but never before its transaction."""
    times = [now, record.event.time if record else None]
    return max((time for time in times if time is not None), default=0)


def new_report(
    fraud: bool, known_at: int | None, source: str, earlier: Sequence[OutcomeReport], stamp: int
) -> OutcomeReport | None:
    """The report to add, or None if it repeats an earlier one. Without a time it gets the
    `stamp`, or one after any other that is known already, so that a correction stands."""
    if known_at is not None:
        report = OutcomeReport(fraud, known_at, source)
        return None if report in earlier else report
    past = [one for one in earlier if one.stamped or one.known_at <= stamp + SECOND]
    if standing := max(past, key=lambda report: (report.known_at, report.fraud), default=None):
        if standing.stamped and (standing.fraud, standing.source) == (fraud, source):
            return None
        stamp = max(stamp, standing.known_at + 1)
    return OutcomeReport(fraud, stamp, source, stamped=True)


def after_waiting(reports: Sequence[OutcomeReport], time: int) -> list[OutcomeReport]:
    """Reports that came before their transaction, with stamps from its `time` on and still in
    their order. At one moment a fraud would stand over its own correction."""
    moved: list[OutcomeReport] = []
    for report in sorted(reports, key=lambda report: report.known_at):
        if report.stamped:
            time = max(time + bool(moved), report.known_at)
        moved.append(report._replace(known_at=time) if report.stamped else report)
    return moved


def refusal(answer: Answer, *, declined: bool) -> tuple[bool, bool]:
    """Whether a payment's status is a refusal for the model's features, and else for the guards.

    Features must not depend on our own decisions, or they would drift from the backtest. After a
    challenge that was passed, only the issuer can have refused.
    """
    made = Action.APPROVE if answer.shadow else Action.named(answer.decision)
    ours = made.is_alert and not (made is Action.CHALLENGE and answer.challenge == "passed")
    return declined and not ours, declined and ours and made is not Action.DECLINE


def hear_challenge(
    bundle: Bundle, ledger: CapacityLedger, event: Event, result: ChallengeResult
) -> None:
    """Tell the policy's memory. A pass lifts a remembered decline, though it is no outcome."""
    policy, schema = bundle.policy, bundle.reading
    if policy.challenging:
        row = PolicyRows.live(Arrivals([event], schema.clock), schema)
        policy.challenging.note(ledger.failures, row, event.id or "", result)
    if policy.guarding and result == "passed":
        policy.guarding.lift(ledger.declines, event, schema.clock, None)
