"""From review decisions to cases, and from verdicts and deadlines back to the log and the caller.

All of it runs within a write, so a decision and its case are stored together or not at all.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import orjson
import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.chain.alerts import ChainCases, of_case
from frauddesk.config.durations import parse_duration
from frauddesk.config.serving import NO_CUSTOMER, Serving
from frauddesk.data.masking import mask_card_numbers, quoted
from frauddesk.data.schema import Schema
from frauddesk.engine.answer import NewDecision
from frauddesk.engine.intake import new_report, stamp_for
from frauddesk.errors import InputError
from frauddesk.policy.actions import DECISIONS, Prices
from frauddesk.store import audit, cases, deliveries, erasure, indexing, lists, retention
from frauddesk.store.cards import CardKey, shown
from frauddesk.store.cases import Verdict, VerdictChange
from frauddesk.store.database import wall_clock
from frauddesk.store.entities import (
    Entity,
    EntityKeys,
    add,
    add_after,
    is_stale,
    own_spelling,
    refresh,
    refresh_after,
    start_over,
    stored_customer,
)
from frauddesk.store.log import VERDICT_SOURCE, Log, LogSession, aliases_of, transaction_record
from frauddesk.store.sql import fact, set_fact

log = logging.getLogger(__name__)

_LINKED = "linked entities"
_UNEXPLAINED = "open the case for its reasons"  # until slow ones are stored
_EXPIRED_AT_ONCE = 10  # so that scoring never waits long


@dataclass(frozen=True)
class Casework:
    """Turns review decisions into cases, and verdicts and deadlines into outcomes."""

    cards: CardKey
    customer: Entity
    settings: Serving

    @classmethod
    def prepare(
        cls, book: Log, bundle: Bundle, cards: CardKey, settings: Serving, loaded_after: int
    ) -> Self:
        """Check the settings, and index the history that was loaded after an entry."""
        connection, stored = book.connection, stored_customer(book.connection)
        kept = parse_duration(settings.retention) if settings.retention else None
        retention.configure(connection, kept, parse_duration(settings.lateness))
        retention.check(connection, bundle)
        casework = cls(cards, chosen_customer(bundle.reading, settings.customer, stored), settings)
        naming, sighted, linked = casework.naming(bundle), loaded_after, loaded_after
        if casework.customer != stored or is_stale(connection):
            start_over(connection, casework.customer)
            indexing.forget_entities(connection)
            sighted = linked = 0
        if (entities := orjson.dumps(naming.entities).decode()) != fact(connection, _LINKED):
            set_fact(connection, _LINKED, entities)
            linked = 0
        add_after(book, naming, sighted)
        if again := erasure.erase_again(book, loaded_after):
            log.warning("Left out %d transactions of customers who were erased", again)
        if linked < book.head:
            refresh_after(book, naming, bundle.label_delay, linked)
        lists.note_case_sensitive(book, naming, loaded_after)
        indexing.catch_up(book, naming, bundle)
        return casework

    def naming(self, bundle: Bundle) -> EntityKeys:
        return EntityKeys(self.cards, bundle.reading, self.customer)

    def take_in(self, session: LogSession, decided: list[NewDecision]) -> None:
        bundle, connection = session.bundle, session.log.connection
        naming = self.naming(bundle)
        customers = naming.customers([one.event for one in decided])
        add(connection, [one.seq for one in decided], customers)
        for one, customer in zip(decided, customers, strict=True):
            if one.answer.decision == "review" and not one.answer.shadow:
                label = naming.customer_label(one.event)
                cases.add_alert(connection, customer, label, self._alert(bundle, one))
                if not bundle.reading.id_holds_cards:
                    deliveries.keep_id(
                        connection, self.cards, one.seq, one.given_id, one.event.values
                    )

    def take_in_outcomes(self, book: Log, bundle: Bundle) -> None:
        refresh(book, self.naming(bundle), bundle.label_delay, book.reported)

    def judge(
        self,
        session: LogSession,
        case: int,
        seqs: Sequence[int],
        verdict: Verdict,
        *,
        note: str,
        analyst: str,
        revision: int,
    ) -> bool:
        """Give or correct the verdict on some of a case's alerts, as they were at a `revision`.

        Returns whether the case is closed; an alert that came meanwhile keeps it open.
        """
        connection = session.log.connection
        if cases.for_work(connection, case, analyst).revision != revision:
            raise InputError("A verdict was given since you opened this case. Check it first.")
        if on_chain := of_case(connection, case):
            judged = ChainCases(connection, self.settings).judge(on_chain, verdict, analyst)
        else:
            judged = self._judge_payments(session, case, seqs, verdict, analyst)
        cases.record_verdict(connection, case, verdict, judged, note=note, analyst=analyst)
        return cases.find(connection, case).closed_at is not None

    def _judge_payments(
        self, session: LogSession, case: int, seqs: Sequence[int], verdict: Verdict, analyst: str
    ) -> list[VerdictChange]:
        connection = session.log.connection
        alerts = [alert for alert in cases.find_alerts(connection, seqs) if alert.case_id == case]
        if not alerts:
            raise InputError("Tick the transactions that the verdict is for.")
        changed = [alert for alert in alerts if alert.verdict != verdict]
        known = session.log.about([alert.id for alert in changed])
        for alert in changed:
            record = transaction_record(known[alert.id])
            now = stamp_for(session.now, record)
            others = [report for report in record.reports if report.source != VERDICT_SOURCE]
            report = new_report(bool(verdict.is_fraud), None, VERDICT_SOURCE, others, now)
            session.log.add_verdict(alert.id, verdict.is_fraud, report.known_at if report else now)
            self._tell(connection, cases.resolve(connection, alert, verdict, analyst))
        cases.sum_up(connection, case)
        session.follow()
        return [VerdictChange(shown(alert.id), alert.verdict) for alert in changed]

    def expire(self, session: LogSession) -> int:
        """Take the cheaper action on a few alerts whose deadline has passed."""
        connection = session.log.connection
        overdue = cases.overdue(connection, _EXPIRED_AT_ONCE)
        for alert in overdue:
            self._tell(connection, cases.resolve(connection, alert, None, None))
            detail = f"{shown(alert.id)}: {cases.unaided(alert)}"
            audit.record(connection, audit.SERVICE, "deadline", detail, alert.case_id)
        for case in sorted({alert.case_id for alert in overdue}):
            cases.sum_up(connection, case)
        return len(overdue)

    def _alert(self, bundle: Bundle, decided: NewDecision) -> cases.Alert:
        event, answer, now = decided.event, decided.answer, wall_clock()
        amount = None if bundle.reading.amount is None else np.array([event.amount], float)
        prices = Prices.of(amount, 1, bundle.policy.costs)
        # With no probability all of it is at risk, but unusual is not reason enough to decline.
        fallback, at_risk = "approve", prices.loss.item()
        if answer.probability is not None:
            probability, floor = np.array([answer.probability]), bundle.policy.decline_floor
            fallback = DECISIONS[prices.without_review(probability, floor)[0].item()]
            at_risk *= answer.probability
        # A review that is never done is as one that found the queue full.
        said = {reason.feature for reason in answer.reasons}
        hit = [rule for rule in bundle.policy.rules.rules if rule.reason.feature in said]
        asked = {r.when_full for r in hit if r.action == "review" or r.when_full == "decline"}
        if asked == {"approve"} or "decline" in asked:
            fallback = max(asked & {"approve", "decline"}, key=DECISIONS.index)
        return cases.Alert(
            seq=decided.seq,
            id=event.id or "",
            opened_at=now,
            due_at=now + parse_duration(self.settings.review_deadline),
            amount=event.amount,
            probability=answer.probability,
            at_risk=at_risk,
            reason=mask_card_numbers(answer.reasons[0].text) if answer.reasons else _UNEXPLAINED,
            fallback=fallback,
        )

    def _tell(self, connection: sa.Connection, alert: Any) -> None:
        if self.settings.webhook:
            ids = {"id": alert.id, "processor_ids": aliases_of(connection, alert.id)}
            deliveries.add(connection, alert.seq, ids | cases.review_fields(alert))


def chosen_customer(schema: Schema, named: str | None, stored: Entity | None) -> Entity:
    """By default the first entity; but a later model's order does not regroup the cases."""
    same = {own_spelling(schema, stored): stored} if stored else {}  # under any of its names
    choices = {"+".join(one): same.get(one, one) for one in schema.entities} | {NO_CUSTOMER: ()}
    if named is None:
        return stored if stored and stored in choices.values() else next(iter(choices.values()))
    if (own := "+".join(own_spelling(schema, tuple(named.split("+"))))) not in choices:
        raise InputError(
            f"--customer is {quoted(named)}, which is not an entity of the model. "
            f"Give one of: {', '.join(choices)}."
        )
    return choices[own]
