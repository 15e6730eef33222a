"""Runs a stretch of real traffic, with planted payments among it, through the live engine."""

import hashlib
import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal

import numpy as np

from frauddesk.config import Costs
from frauddesk.config.durations import DAY
from frauddesk.data.events import Event
from frauddesk.data.events.event import LabelSpan
from frauddesk.data.outcomes import Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.drills.planting import History, Planted
from frauddesk.drills.scenarios import Attacker, Plot
from frauddesk.engine.incidents import HitFinder, Incident, IncidentTracker, is_guards
from frauddesk.engine.intake import hear_challenge, refusal
from frauddesk.engine.live import LiveEngine
from frauddesk.features.live.branches import Branches
from frauddesk.policy.actions import Action
from frauddesk.policy.capacity import LeapCheck, MemoryLedger
from frauddesk.policy.challenges import ChallengeResult

Role = Literal["attack", "prelude", "honest", "real", "real fraud"]

_AT_ONCE = 64
_PER_ROW = ("row", "id", "time", "amount", "columns", "refused")


@dataclass(slots=True)
class Payment:
    """One payment of a replay, and what became of it."""

    event: Event
    role: Role
    refused: bool  # by the issuer, if it gets that far
    label_spans: list[LabelSpan] = field(default_factory=list)
    attacker: Attacker | None = None  # who waits for the answer
    action: Action = Action.APPROVE
    by_guard: bool = False
    stopped: bool = False  # declined, or challenged and did not pass


@dataclass(frozen=True)
class Replayed:
    """The payments of one replay in order of arrival, and the incidents that they opened."""

    payments: list[Payment]
    incidents: list[Incident]


class Stretch:
    """The engine as it stood at one moment of the history, and the traffic that came next.

    The past is loaded once, and each replay starts from it afresh.
    """

    def __init__(
        self, engine: LiveEngine, history: History, outcomes: Outcomes | None, start: int
    ) -> None:
        self._history, self._outcomes = history, outcomes
        self._engine, self._finder = engine, HitFinder(engine.bundle.policy.rules)
        state, transactions = engine.new_state(), history.transactions
        self._next = end = transactions.count_before(start)
        first = transactions.count_before(start - state.longest - DAY)
        known = outcomes and _before(outcomes, end).starting_at(first)
        state.load(_between(transactions, first, end), known)
        self._states = Branches(state)

    def replay(self, plot: Plot, until: int = 0) -> Replayed:
        """Real traffic goes on up to the last planted payment, or `until` if that is later."""
        engine, ledger, tracker = copy(self._engine), MemoryLedger(), IncidentTracker()
        engine.state, engine.leaps = self._states.new(), LeapCheck()
        arrivals, done = _Arrivals(plot, self._real(), until), list[Payment]()
        costs = engine.bundle.policy.costs
        while batch := arrivals.next_batch():
            events, spans = [one.event for one in batch], [one.label_spans for one in batch]
            answers = engine.decide(engine.observe(events, spans), ledger, patience=0)
            for payment, answer in zip(batch, answers, strict=True):
                payment.action = Action.named(answer.decision)
                payment.stopped = payment.action == Action.DECLINE
                if payment.action == Action.CHALLENGE:
                    payment.stopped = not _passes(payment, costs)
                    result: ChallengeResult = "failed" if payment.stopped else "passed"
                    answer.challenge = result
                    hear_challenge(engine.bundle, ledger, payment.event, result)
                guarded = any(is_guards(reason.feature) for reason in answer.reasons)
                payment.by_guard = payment.stopped and guarded
                if payment.refused and not payment.stopped:  # as the service hears it
                    declined, in_review = refusal(answer, declined=True)
                    refused = replace(payment.event, declined=declined, refused_in_review=in_review)
                    left = [] if declined else payment.label_spans
                    engine.state.revise(refused, payment.label_spans, left, was_declined=False)
                if payment.attacker:
                    arrivals.go_on(payment.attacker, payment.stopped)
                reasons = [reason.feature for reason in (*answer.reasons, *answer.shadow_hits)]
                tracker.add(self._finder.hits(len(done), payment.event, reasons))
                done.append(payment)
        return Replayed(done, list(tracker.open.values()))

    def _real(self) -> Iterator[Payment]:
        history, transactions = self._history, self._history.transactions
        for first in range(self._next, len(transactions), 16 * _AT_ONCE):
            part = _between(transactions, first, min(first + 16 * _AT_ONCE, len(transactions)))
            rows = part.columns.to_dicts() if part.columns.width else [{}] * len(part)
            spans = self._label_spans(first, first + len(part))
            for row, values in enumerate(rows, first):
                amount = math.nan if part.amount is None else part.amount.item(row - first)
                time = transactions.time.item(row)
                event = Event(f"real {row}", time, None if math.isnan(amount) else amount, values)
                role: Role = "real fraud" if history.fraud[row] else "real"
                yield Payment(event, role, bool(history.refused[row]), spans[row])

    def _label_spans(self, first: int, end: int) -> dict[int, list[LabelSpan]]:
        found = defaultdict(list)
        if self._outcomes:
            held = self._outcomes.label_spans
            own = slice(*held.position.searchsorted(np.array([first, end])))
            columns = (held.position, held.start, held.end, held.fraud)
            for row, *span in zip(*(column[own].tolist() for column in columns), strict=True):
                found[row].append(LabelSpan(*span))
        return found


def _passes(payment: Payment, costs: Costs) -> bool:
    """Drawn at the policy's assumed rates, and the same for a payment in every replay."""
    digest = hashlib.blake2b(f"{payment.event.id} {payment.event.time}".encode(), digest_size=8)
    is_fraud = payment.role in ("attack", "real fraud")
    lost = costs.challenge_stop_rate if is_fraud else costs.challenge_abandon_rate
    return int.from_bytes(digest.digest()) >= lost * 2**64


def _between(transactions: Transactions, first: int, end: int) -> Transactions:
    whole = {name: getattr(transactions, name) for name in _PER_ROW}
    own = {name: values[first:end] for name, values in whole.items() if values is not None}
    return replace(transactions, **own)


def _before(outcomes: Outcomes, end: int) -> Outcomes:
    log = outcomes.log.keeping(outcomes.log.position < end)
    log = replace(log, unknowable=log.unknowable[:end], weight=None)
    return Outcomes(log, outcomes.time[:end], outcomes.delay)


class _Arrivals:
    """Real and planted payments in order of time, as far ahead as can be known."""

    def __init__(self, plot: Plot, real: Iterator[Payment], until: int) -> None:
        self._real, self._until, self._numbers = real, until, count()
        self._coming = next(real, None)
        self._planted: list[tuple[int, int, Payment]] = []
        self._plant(plot.honest, "honest")  # first, so that their ids are the same in every replay
        self._plant(plot.attempts, "attack")
        for attacker in plot.attackers:
            self._plant([next(attacker)], "attack", attacker)

    def go_on(self, attacker: Attacker, declined: bool) -> None:
        try:
            self._plant([attacker.send(declined)], "attack", attacker)
        except StopIteration:
            return

    def next_batch(self) -> list[Payment]:
        """It ends with a planted payment whose answer changes what follows."""
        batch: list[Payment] = []
        while len(batch) < _AT_ONCE:
            due = self._planted[0][0] if self._planted else self._until
            if self._coming and self._coming.event.time < due:
                batch.append(self._coming)
                self._coming = next(self._real, None)
            elif self._planted:
                batch.append(payment := heapq.heappop(self._planted)[2])
                if payment.refused or payment.attacker:
                    break
            else:
                break
        return batch

    def _plant(
        self, planted: Iterable[Planted], role: Role, attacker: Attacker | None = None
    ) -> None:
        for one in planted:
            number = next(self._numbers)
            event = Event(f"planted {number}", one.time, one.amount, one.values)
            payment = Payment(event, role if one.counted else "prelude", one.refused)
            heapq.heappush(self._planted, (one.time, number, replace(payment, attacker=attacker)))
