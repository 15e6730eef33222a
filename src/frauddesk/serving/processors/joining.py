"""Records processors' events against their transactions, or keeps them until those arrive.

Events come to the same in any order and any number of times. All of this runs within one write.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime

from frauddesk.data.events import FieldError
from frauddesk.data.joining.reasons import deciding_reason
from frauddesk.data.schema import Labelling
from frauddesk.engine.answer import Answer, NewDecision
from frauddesk.serving.processors.events import Complaint, ProcessorEvent
from frauddesk.serving.session import WriteSession
from frauddesk.store import processor_events as stored
from frauddesk.store.decisions import read_answers
from frauddesk.store.log import LogEntry, find_transaction, status_of
from frauddesk.store.processor_events import Handling, PaymentNews

# Tries at one payment may end differently, and the first of these that any of them had stands.
_STATUSES = ("approved", "declined")
_CHALLENGES = ("passed", "failed", "abandoned")


def record(
    session: WriteSession, processor: str, events: Sequence[ProcessorEvent], *, take_tests: bool
) -> list[Handling]:
    handled: list[Handling] = [
        _record(session, event) if event.live or take_tests else "test" for event in events
    ]
    stored.note_reception(session.log.connection, processor, handled)
    return handled


def after_decisions(session: WriteSession, decided: list[NewDecision]) -> None:
    join_waiting(session, [one.answer.id for one in decided])


def join_waiting(session: WriteSession, hidden_ids: Collection[str]) -> None:
    """Call this once these ids belong to transactions."""
    _join(session, stored.waiting_for(session.log.connection, hidden_ids))


def tidy(session: WriteSession) -> int:
    """Join or drop a few of the waiting events, and return how many."""
    connection = session.log.connection
    return len(_join(session, stored.overlooked(connection))) or stored.drop_old_waiting(connection)


def _record(session: WriteSession, event: ProcessorEvent) -> Handling:
    if event.news is None:
        return "ignored"
    connection, cards = session.log.connection, session.cards
    news = event.news._replace(key=f"{event.news.processor} {cards.number(event.news.key):x}")
    if stored.is_known(connection, news.key):
        return "repeat"
    attempt, reference, intent = (
        id_ and cards.hide(id_) for id_ in (news.attempt, news.reference, news.intent)
    )
    stored.add(connection, news._replace(attempt=attempt, reference=reference, intent=intent))
    joined = news.key in _join(session, [news])
    if event.complaint:
        # If this id is not known yet, what waits under it follows when the event is joined.
        id_ = news.attempt or news.intent or news.ids[0]
        _complain(session, id_, news.processor, event.complaint)
    return "recorded" if joined else "waiting"


def _join(session: WriteSession, events: Iterable[PaymentNews]) -> set[str]:
    """Returns the keys of those that found their transaction. An event's other ids become the
    transaction's too, and more events may have been waiting for those."""
    connection, hide = session.log.connection, session.cards.hide
    due, joined = list(events), set[str]()
    while due:
        news = due.pop(0)
        found = (find_transaction(session.log, hide(id_)) for id_ in news.ids)
        if news.key in joined or not (entries := next(filter(None, found), None)):
            continue
        # After a refusal, the purchase may be tried again as another transaction.
        own = (news.attempt,) if news.status == "declined" else (news.attempt, news.intent)
        for id_ in filter(None, own):
            if find_transaction(session.log, hide(id_)) is None:
                session.attach(id_, entries)
                due += stored.waiting_for(connection, [hide(id_)])
        for answer in read_answers(connection, [entries[0].seq]).values():  # history has none
            _amend(session, entries, answer, news)
        stored.settle(connection, news.key, entries[0].seq)
        joined.add(news.key)
    if joined:
        session.follow()
    return joined


def _amend(
    session: WriteSession, entries: list[LogEntry], answer: Answer, news: PaymentNews
) -> None:
    id_, statuses = entries[0].id, stored.statuses(session.log.connection, entries[0].seq)
    acted_on = None if answer.shadow else answer.decision
    # A payment in review is only held, so an approval must not speak for the analyst.
    held = acted_on == "review" and news.status == "approved" and "declined" not in statuses
    if not held and _outranks(news.status, statuses, _STATUSES):
        session.amend(id_, news.status, None)
    # An offer that lapsed was a challenge only if we asked for one.
    if news.status is None and (acted_on != "challenge" or status_of(entries) == "approved"):
        return
    if news.challenge and _outranks(news.challenge, {answer.challenge}, _CHALLENGES):
        session.record_challenge(id_, news.challenge)


def _outranks(new: str | None, earlier: Collection[str | None], ranked: Sequence[str]) -> bool:
    return new is not None and not any(one in earlier for one in ranked[: ranked.index(new) + 1])


def _complain(session: WriteSession, id_: str, source: str, complaint: Complaint) -> None:
    at, kind, reference = _known_at(session, complaint.at), complaint.kind, complaint.reference
    labelling = session.bundle.reading.labelling or Labelling()
    reason, fraud = deciding_reason(complaint.reasons or (), labelling)
    if kind == "report" or kind == "inquiry":
        if fraud:
            session.record_outcome(id_, True, at, source, heard=True)
        return
    if complaint.reasons is not None:
        # An unknown reason would stop a file. A webhook can't ask, so the desk lists it.
        fraud = kind == "warning" or bool(fraud)
        session.record_dispute(
            id_,
            kind,
            reason=reason,
            fraud=fraud,
            known_at=at,
            source=source,
            reference=reference,
            heard=True,
        )
    if result := complaint.result:
        at = _known_at(session, complaint.result_at)
        session.record_dispute(
            id_, kind, known_at=at, source=source, reference=reference, result=result, heard=True
        )


def _known_at(session: WriteSession, at: datetime | None) -> str | None:
    """None, which means now, where the date can't be true or the traffic's times are no dates."""
    if at and not session.bundle.reading.clock.counts:
        with suppress(FieldError):
            session.cache.scorer.reader.report_time(text := at.isoformat())
            return text
    return None
