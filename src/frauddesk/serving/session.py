"""What can be done within one write to the database: decide, and hear what happened."""

import math
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from frauddesk.bundle.bundle import Bundle
from frauddesk.data.events import Event, FieldError
from frauddesk.data.events.event import ConflictError, LabelSpan, TransactionRecord
from frauddesk.data.events.fields import Cell
from frauddesk.data.events.reader import read_id
from frauddesk.data.joining.reasons import means_fraud
from frauddesk.data.masking import mask_card_numbers
from frauddesk.data.schema import Labelling
from frauddesk.engine.answer import Answer, NewDecision
from frauddesk.engine.intake import (
    admit,
    after_waiting,
    hear_challenge,
    new_report,
    refusal,
    stamp_for,
)
from frauddesk.policy.challenges import ChallengeResult
from frauddesk.serving.live_cache import LiveCache
from frauddesk.store import deliveries, disputes, indexing
from frauddesk.store.cards import CardKey
from frauddesk.store.decisions import StoredLedger, read_answers, save_answers, save_challenge
from frauddesk.store.entities import EntityKeys
from frauddesk.store.log import (
    TRANSACTION,
    Log,
    LogEntry,
    add_alias,
    add_waiting,
    find_transaction,
    status_of,
    take_waiting,
    transaction_record,
    waiting_outcomes,
)

Status = Literal["approved", "declined"]


class NotFoundError(FieldError):
    """No decision has this id."""

    def __init__(self) -> None:
        super().__init__("id", "belongs to no transaction that was decided here.")


@dataclass(slots=True)
class DecisionRequest:
    """A request for a decision. `key` is its id if the bundle has no id column."""

    raw: Mapping[str, Any]
    key: str | None = None


@dataclass(slots=True)
class Deferred:
    """In place of the answer for a transaction that must be sent again in a later turn."""

    time: int


@dataclass(slots=True)
class _Turn:
    """A transaction that has no answer yet."""

    seq: int
    event: Event
    hidden: Event
    label_spans: list[LabelSpan] | None  # None for one that was loaded as history


@dataclass(frozen=True)
class WriteSession:
    """What can be done within one write to the database: decide, and record outcomes.

    A method that raises `FieldError` has written nothing, so the other work can go on.
    """

    log: Log
    cache: LiveCache
    cards: CardKey
    shadow: bool
    listeners: Sequence[Callable[["WriteSession", list[NewDecision]], None]]

    @property
    def bundle(self) -> Bundle:
        return self.cache.bundle

    @property
    def now(self) -> int | None:
        return self.cache.scorer.state.present.now

    def follow(self) -> None:
        self.cache.follow(self.log)

    def decide(
        self,
        asks: Sequence[DecisionRequest],
        patience: float = math.inf,
        put_off: Callable[[int], bool] = lambda _: False,
    ) -> list[Answer | FieldError | Deferred]:
        """For `patience`, see `LiveScorer.decide`. Nothing is stored of a transaction without an
        answer whose time is one to `put_off`."""
        self.follow()
        schema = self.bundle.reading
        read: list[tuple[Event, Event] | FieldError | Deferred] = [*map(self._read, asks)]
        ids = {pair[1].id or "" for pair in read if isinstance(pair, tuple)}
        known = self.log.about(ids)
        stored = read_answers(self.log.connection, [entries[0].seq for entries in known.values()])
        answers = {
            i: stored[entries[0].seq] for i, entries in known.items() if entries[0].seq in stored
        }
        seen = {id_: transaction_record(entries) for id_, entries in known.items()}
        for index, pair in enumerate(read):
            if isinstance(pair, tuple) and pair[1].id not in answers and put_off(pair[1].time):
                read[index] = Deferred(pair[1].time)
        ids = {pair[1].id or "" for pair in read if isinstance(pair, tuple)}
        waiting = take_waiting(self.log.connection, ids - known.keys())

        turns: dict[str, _Turn] = {}
        for index, pair in enumerate(read):
            if not isinstance(pair, tuple):
                continue
            event, hidden = pair
            id_ = hidden.id or ""
            try:
                new = admit(hidden, seen.get(id_), waiting.get(id_, []), schema.id)
            except ConflictError as conflict:
                read[index] = conflict
                continue
            if new:
                seen[id_], label_spans = new, new.label_spans(self.bundle.label_delay)
                turns[id_] = _Turn(self._append(id_, new), event, hidden, label_spans)
            elif id_ not in answers and id_ not in turns:
                turns[id_] = _Turn(known[id_][0].seq, event, hidden, None)
        if turns:
            answers.update(zip(turns, self._answer(list(turns.values()), patience), strict=True))
        return [
            self._addressed(answers[pair[1].id or ""], pair[0]) if isinstance(pair, tuple) else pair
            for pair in read
        ]

    def record_outcome(
        self,
        either_id: str,
        fraud: bool,
        known_at: Cell | None = None,
        source: str = "api",
        *,
        heard: bool = False,
    ) -> bool:
        """Returns whether the transaction is known; if not, the outcome waits for it.

        Without `known_at`, the outcome counts for every later arrival. So does one that was
        `heard` as it happened, whose date may be after the latest transaction's.
        """
        id_, connection = self.cards.hide(either_id), self.log.connection
        moment = None if known_at is None else self.cache.scorer.reader.report_time(known_at)
        entries = find_transaction(self.log, id_)
        record = transaction_record(entries) if entries else None
        earlier = record.reports if record else waiting_outcomes(connection, [id_]).get(id_, [])
        stamp = stamp_for(self.now, record)
        report = new_report(fraud, moment, mask_card_numbers(source), earlier, stamp)
        if report and heard and not report.stamped:
            report = None if (live := report._replace(stamped=True)) in earlier else live
        if report and entries:
            self.log.add_outcome(entries[0].id, report)
            self.follow()
        elif report:
            add_waiting(connection, id_, report)
        return entries is not None

    def record_dispute(
        self,
        either_id: str,
        kind: disputes.Kind,
        *,
        reason: str | None = None,
        fraud: bool | None = None,
        known_at: Cell | None = None,
        source: str = "api",
        reference: str = "",
        result: disputes.Result | None = None,
        heard: bool = False,
    ) -> bool:
        """Store a dispute or an early fraud warning, or news of the one with this `reference`.

        One about fraud is an outcome too, even if it is won, and any other is never a label.
        Returns whether the transaction is known; if not, it waits as an outcome does.
        """
        said: bool | None = True
        if kind == "dispute":
            labelling = self.bundle.reading.labelling or Labelling()
            said = means_fraud(reason, labelling) if reason else None
        if said is None and fraud is None and result is None:
            raise FieldError("fraud", "is missing, and the dispute has no reason that tells.")
        about_fraud = bool(fraud or said) and False not in (fraud, said)
        moment = None if known_at is None else self.cache.scorer.reader.report_time(known_at)
        entries = find_transaction(self.log, hidden := self.cards.hide(either_id))
        at = self.now if moment is None else moment
        news = disputes.Dispute(
            id=entries[0].id if entries else hidden,
            kind=kind,
            reference=self.cards.hide(reference),
            fraud=about_fraud,
            reason=reason and mask_card_numbers(reason),
            opened_at=at,
            source=mask_card_numbers(source),
            result=result,
            result_at=at if result else None,
        )
        was = news.among(disputes.about(self.log.connection, [news.id]))
        for new in disputes.record(self.log.connection, [news]):
            # News of a dispute is no second report, which would undo a correction.
            if new.fraud and not (was and was.fraud and was.opened_at == new.opened_at):
                self.record_outcome(either_id, True, known_at, source, heard=heard)
        return entries is not None

    def amend(self, either_id: str, status: Status | None, alias: str | None) -> None:
        """Say what really happened to a transaction, or give it another system's id."""
        entries, answer = self._decided(either_id)
        if alias is not None:
            self.attach(alias, entries)
        if status is not None and status != status_of(entries):
            self._add_status(entries[0].id, answer, status)
        self.follow()

    def record_challenge(self, either_id: str, result: ChallengeResult) -> None:
        """The latest result stands. Any decision may get one, since issuers challenge too."""
        entries, answer = self._decided(either_id)
        if result == answer.challenge:
            return
        before, answer.challenge = refusal(answer, declined=True), result
        save_challenge(self.log.connection, answer)
        event = transaction_record(entries).event.spelled_for(self.bundle.reading)
        hear_challenge(self.bundle, StoredLedger(self.log.connection), event, result)
        if status_of(entries) == "declined" and refusal(answer, declined=True) != before:
            self._add_status(entries[0].id, answer, "declined")
            self.follow()

    def attach(self, other_id: str, entries: list[LogEntry]) -> None:
        """Give a transaction another system's id, and with it all that waited for that id."""
        connection, own, alias = self.log.connection, entries[0], self.cards.hide(other_id)
        if (taken := find_transaction(self.log, alias)) is None:
            add_alias(connection, alias, own.id)
            disputes.move(connection, alias, own.id)
            earlier = transaction_record(entries).reports
            waiting = take_waiting(connection, [alias]).get(alias, ())
            for report in after_waiting(waiting, own.time or 0):
                if report not in earlier:
                    self.log.add_outcome(own.id, report)
        elif taken[0].id != own.id:
            raise ConflictError("processor_id", "belongs to another transaction.")
        if not self.bundle.reading.id_holds_cards:
            deliveries.keep_id(connection, self.cards, own.seq, other_id, own.body)

    def _decided(self, either_id: str) -> tuple[list[LogEntry], Answer]:
        entries = find_transaction(self.log, self.cards.hide(either_id))
        if not entries or not (answers := read_answers(self.log.connection, [entries[0].seq])):
            raise NotFoundError
        return entries, answers[entries[0].seq]

    def _add_status(self, id_: str, answer: Answer, status: Status) -> None:
        declined, in_review = refusal(answer, declined=status == "declined")
        self.log.add_status(id_, status, declined=declined, in_review=in_review)

    def _read(self, ask: DecisionRequest) -> tuple[Event, Event] | FieldError:
        try:
            event = self.cache.scorer.reader.read(ask.raw)
            if event.id is None:
                given = ask.key and read_id("Idempotency-Key", ask.key)
                event.id = given or f"tx-{secrets.token_urlsafe(12)}"
        except FieldError as error:
            return error
        return event, self.cards.hide_event(event, self.bundle.reading)

    def _append(self, id_: str, record: TransactionRecord) -> int:
        event = record.event
        seq = self.log.append(TRANSACTION, id_, event.values, event.time, event.amount)
        if event.declined:
            self.log.add_status(id_, "declined", declined=True)
        for report in record.reports:
            self.log.add_outcome(id_, report)
        return seq

    def _answer(self, turns: list[_Turn], patience: float) -> list[Answer]:
        self.log.flush()
        followed, self.cache.seq = self.cache.seq, self.log.head
        scorer, hidden = self.cache.scorer, [turn.hidden for turn in turns]
        observed = scorer.observe([t.event for t in turns], [t.label_spans for t in turns], hidden)
        self.cache.recall(self.log, observed, hidden, [turn.seq for turn in turns], followed)
        naming = EntityKeys(self.cards, scorer.bundle.reading)
        listed = self.cache.lists.matching(naming, hidden, [turn.event for turn in turns])
        answers = scorer.decide(observed, StoredLedger(self.log.connection), listed, patience)
        decided = []
        for turn, answer in zip(turns, answers, strict=True):
            answer.id, answer.seq, answer.shadow = turn.hidden.id or "", turn.seq, self.shadow
            answer.policy = self.cache.version
            decided.append(NewDecision(turn.seq, turn.hidden, answer, turn.event.id or ""))
        save_answers(self.log.connection, answers)
        indexing.add_decisions(self.log.connection, [t.seq for t in turns if t.label_spans is None])
        for listener in self.listeners:
            listener(self, decided)
        return answers

    def _addressed(self, answer: Answer, event: Event) -> Answer:
        """The answer under the id that the caller knows."""
        id_ = event.id or ""
        id_ = mask_card_numbers(id_) if self.bundle.reading.id_holds_cards else id_
        return answer if answer.id == id_ else replace(answer, id=id_)
