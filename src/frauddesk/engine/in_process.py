"""Live decisions inside a Python process, with no HTTP and no database."""

import math
import threading
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any, Literal, get_args

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import DAY
from frauddesk.data.events import Event, FieldError
from frauddesk.data.events.event import OutcomeReport, TransactionRecord
from frauddesk.data.events.history import LoadedHistory
from frauddesk.data.events.reader import read_id
from frauddesk.data.masking import mask_card_numbers
from frauddesk.engine.answer import Answer, explained
from frauddesk.engine.intake import (
    admit,
    after_waiting,
    hear_challenge,
    new_report,
    refusal,
    stamp_for,
)
from frauddesk.engine.live import LiveEngine
from frauddesk.policy.capacity import MemoryLedger
from frauddesk.policy.challenges import ChallengeResult

_LONGEST_DISPUTE = 180 * DAY


class Decider:
    """Decides live inside a Python process.

    Keeps the history, the ids and the day's reviews in memory. Safe to share between threads.
    """

    def __init__(self, bundle: Bundle, loaded: LoadedHistory, lateness: int) -> None:
        self.bundle = bundle
        self._scorer = LiveEngine(bundle, lateness)
        self._ledger = MemoryLedger()
        self._lock = threading.Lock()
        self._loaded = loaded
        self._records: dict[str, TransactionRecord] = {}
        self._answers: dict[str, Answer] = {}
        self._declined: set[str] = set()  # by their status
        self._arrived: deque[str] = deque()
        self._assigned = 0
        self._positions: dict[str, int] = {}
        self._reports: dict[str, list[OutcomeReport]] = defaultdict(
            list
        )  # of those without a record
        for id_, *report in loaded.unmatched.iter_rows():
            self._reports[id_].append(OutcomeReport(*report))
        if (past := loaded.transactions) is not None:
            self._scorer.state.load(past, loaded.outcomes)
            if past.id is not None:
                self._positions = {id_: position for position, id_ in enumerate(past.id)}
                for position, *report in loaded.reports().iter_rows():
                    self._reports[past.id[position]].append(OutcomeReport(*report))
        self._scorer.warm_up()

    def decide(self, transaction: Mapping[str, Any], *, explain: bool = False) -> Answer:
        """Decide on one raw transaction, which then joins the history.

        A repeat of an id gets the first answer. `explain` lists every feature's contribution.
        """
        with self._lock:
            answer = self._answer(self._scorer.reader.read(transaction))
        return explained(self.bundle, answer) if explain else answer

    def report(self, id: str | int, *, fraud: bool, known_at: Any = None) -> bool:
        """Record an outcome, known from `known_at` or else from now. Returns whether its
        transaction has been seen; if not, it waits for it."""
        id_, state = read_id("id", id), self._scorer.state
        at = None if known_at is None else self._scorer.reader.report_time(str(known_at))
        with self._lock:
            record = self._record(id_)
            reports = record.reports if record else self._reports[id_]
            before = record.label_spans(self.bundle.label_delay) if record else []
            stamp = stamp_for(state.present.now, record)
            if report := new_report(bool(fraud), at, "api", reports, stamp):
                reports.append(report)
            if record:
                state.revise(record.event, before, record.label_spans(self.bundle.label_delay))
                if not fraud and (guarding := self.bundle.policy.guarding):
                    guarding.lift(self._ledger.declines, record.event, state.clock, at)
        return record is not None

    def amend(
        self,
        id: str | int,
        *,
        status: Literal["approved", "declined"] | None = None,
        challenge: ChallengeResult | None = None,
    ) -> bool:
        """Record the issuer's answer to a transaction, or the result of its challenge. Returns
        whether it has been decided.

        What we declined never reached the issuer, so it does not count as a refusal.
        """
        if status not in ("approved", "declined") and (status is not None or challenge is None):
            raise FieldError("status", "must be approved or declined.")
        if challenge not in (None, *get_args(ChallengeResult)):
            raise FieldError("challenge", "must be passed, failed or abandoned.")
        id_, delay = read_id("id", id), self.bundle.label_delay
        with self._lock:
            if (answer := self._answers.get(id_)) is None or not (record := self._record(id_)):
                return False
            if challenge and challenge != answer.challenge:
                answer.challenge = challenge
                hear_challenge(self.bundle, self._ledger, record.event, challenge)
            if status is None and id_ not in self._declined:
                return True
            (self._declined.discard if status == "approved" else self._declined.add)(id_)
            before, was, event = record.label_spans(delay), record.event.declined, record.event
            event.declined, event.refused_in_review = refusal(answer, declined=status != "approved")
            after = record.label_spans(delay)
            self._scorer.state.revise(record.event, before, after, was_declined=was)
        return True

    def _answer(self, event: Event) -> Answer:
        if event.id is None:
            self._assigned += 1
            event.id = f"tx-{self._assigned}"
        id_, label_spans = event.id, None
        known, waiting = self._record(id_), self._reports.pop(id_, [])
        if new := admit(event, known, waiting, self.bundle.reading.id):
            label_spans = self._remember(id_, new).label_spans(self.bundle.label_delay)
        elif id_ in self._answers:
            return self._answers[id_]
        (answer,) = self._scorer.decide(self._scorer.observe([event], [label_spans]), self._ledger)
        if self.bundle.reading.id_holds_cards:
            answer.id = mask_card_numbers(id_)
        self._answers[id_] = answer
        self._forget()
        return answer

    def _record(self, id_: str) -> TransactionRecord | None:
        past, outcomes = self._loaded.transactions, self._loaded.outcomes
        if past is None or (position := self._positions.pop(id_, None)) is None:
            return self._records.get(id_)
        amount = math.nan if past.amount is None else past.amount.item(position)
        values = past.columns.row(position, named=True) if past.columns.width else {}
        event = Event(id_, past.time.item(position), None if math.isnan(amount) else amount, values)
        event.declined = past.refused is not None and bool(past.refused[position])
        unknowable = bool(outcomes and outcomes.log.unknowable[position])
        reports = after_waiting(self._reports.pop(id_, []), event.time)
        return self._remember(id_, TransactionRecord(event, reports, unknowable))

    def _remember(self, id_: str, record: TransactionRecord) -> TransactionRecord:
        self._records[id_] = record
        self._arrived.append(id_)
        return record

    def _forget(self) -> None:
        """Look at the two oldest ids. One with a wrong clock must not hold up the rest."""
        horizon = self._scorer.state.horizon - max(self.bundle.label_delay or 0, _LONGEST_DISPUTE)
        for _ in range(min(2, len(self._arrived))):
            id_ = self._arrived.popleft()
            if self._records[id_].event.time >= horizon:
                self._arrived.append(id_)
            else:
                del self._records[id_]
                self._answers.pop(id_, None)
                self._declined.discard(id_)
