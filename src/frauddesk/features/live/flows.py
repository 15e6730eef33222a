"""The recent transfers of every account, and the answers that flow features ask of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from frauddesk.arrays import Floats, Matrix
from frauddesk.data.clock import Clock
from frauddesk.data.events import Event
from frauddesk.data.events.event import LabelSpan
from frauddesk.data.outcomes import Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.features.live.activity import (
    KINDS,
    Activity,
    EntityLedgers,
    RecentOutcomes,
    grouped,
    pair_key,
)
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.features.live.history import Answers, Question, QuestionRecorder
from frauddesk.features.live.ledger import before
from frauddesk.features.live.questions import NEVER
from frauddesk.features.network.flows import MOST_ACCOUNTS, MOST_PAYMENTS, End, FlowFeature, Way
from frauddesk.features.source import FeatureSource

_OWNER: dict[Way, End] = {"in": "receiver", "out": "sender"}
_OTHER: dict[Way, End] = {"in": "sender", "out": "receiver"}
_PAIR = pair_key(("sender",), ("receiver",))


def _number(account: str) -> int:
    """Ledgers hold only numbers. Among a million accounts, the odds that any two have the same
    64-bit hash are one in thirty million."""
    return hash(account)


class Payers:
    """Who paid each account lately.

    An account's ledger has the time, payer and amount of each transfer that it received.
    """

    def __init__(self) -> None:
        self.entities = EntityLedgers(3)

    def load(self, source: FeatureSource) -> None:
        """The source has the columns `sender` and `receiver`."""
        entries = np.column_stack([source.time, source.time, source.amount.view(np.int64)])
        rows, begins, names = grouped(source, ("sender",))
        entries[rows, 1] = np.array([_number(n or "") for n in names], np.int64)[
            begins.cumsum() - 1
        ]
        rows, begins, names = grouped(source, ("receiver",))
        has_payer = source.codes("sender")[rows] >= 0
        owner = (begins.cumsum() - 1)[has_payer]
        begins = np.diff(owner, prepend=-1) != 0
        numbers = [str(_number(names[one] or "")) for one in owner[begins].tolist()]
        self.entities.load(entries, rows[has_payer], begins, numbers)

    def visit(
        self,
        keyed: Arrivals,
        senders: Sequence[str | None],
        receivers: Sequence[str | None],
        kept: Sequence[bool],
        questions: Sequence[Question],
        horizon: int,
    ) -> Floats:
        """A line of answers for each question. Each transfer that is kept joins the past."""
        answers = np.zeros((len(questions), len(kept)))
        entries = np.column_stack([keyed.time, keyed.time, keyed.amount.view(np.int64)])
        for row, (sender, receiver) in enumerate(zip(senders, receivers, strict=True)):
            if sender is None or receiver is None or sender == receiver:
                continue
            transfer = keyed.times[row], _number(sender), _number(receiver), keyed.amount.item(row)
            answers[:, row] = [self._shortest(transfer, *question[1:]) for question in questions]
            if kept[row]:
                entries[row, 1] = _number(sender)
                self.entities.add(str(_number(receiver)), entries, row, horizon)
        return answers

    def _shortest(
        self, transfer: tuple[int, int, int, float], window: int, hops: int, tolerance: float | None
    ) -> int:
        time, sender, receiver, amount = transfer
        reached = {sender: time - 1}  # each account, and when it must have had the money
        for length in range(2, hops + 1):
            payers: dict[int, int] = {}
            for account, deadline in reached.items():
                for at, payer, paid in self._received(account, time - window, deadline):
                    if tolerance is None or abs(paid - amount) <= tolerance * abs(amount):
                        payers[payer] = max(at, payers.get(payer, at))
            if receiver in payers:
                return length
            if not 0 < len(payers) <= MOST_ACCOUNTS:
                break
            reached = payers
        return 0

    def _received(self, account: int, since: int, deadline: int) -> list[tuple[int, int, float]]:
        ledger = self.entities.ledgers.get(str(account), self.entities.empty)
        rows = ledger[before(ledger, since) + 1 : before(ledger, deadline + 1) + 1]
        if len(rows) > MOST_PAYMENTS:
            return []
        times, payers, amounts = rows[:, 0], rows[:, 1], rows.view(np.float64)[:, 2]
        return list(zip(times.tolist(), payers.tolist(), amounts.tolist(), strict=True))


class _Answered:
    """An answer is filed under an end, how long ago it is asked, a way and the question."""

    def __init__(self, amount: Floats, answers: Answers) -> None:
        self.amount, self._answers = amount, answers

    def count(self, end: End, way: Way, window: int) -> Floats:
        return self._answers[end, 0, way, ("count", window)]

    def total(self, end: End, way: Way, window: int) -> Floats:
        return self._answers[end, 0, way, ("total", window, "amount", "all")]

    def counterparties(self, end: End, way: Way, window: int) -> Floats:
        return self._answers[end, 0, way, ("distinct", window, (_OTHER[way],))]

    def known_frauds(self, end: End, way: Way, window: int) -> Floats:
        return self._answers[end, 0, way, ("known", window, True)]

    def since_last(self, end: End, way: Way, window: int, skipping: int) -> Floats:
        return self._answers[end, skipping, way, ("since last", window - skipping)] + skipping

    def cycle(self, window: int, hops: int, tolerance: float | None) -> Floats:
        return self._answers["cycle", window, hops, tolerance]


class LiveFlows:
    """The recent transfers of every account.

    Money in is kept as the receivers' activity, and money out as the senders'.

    A transfer visits both as a few rows in turn: one for each account and moment that is asked
    about, and last the one that is kept.
    """

    def __init__(self, members: Mapping[int, FlowFeature]) -> None:
        self._members = members
        first, asked = next(iter(members.values())), QuestionRecorder()
        self._columns: dict[End, str] = {"sender": first.sender, "receiver": first.receiver}
        for feature in members.values():
            feature.compute(_Answered(np.ones(1), asked))
        self._cycles = [question for question in asked if question[0] == "cycle"]
        self._asked = [question for question in asked if question[0] != "cycle"]
        self._probes: list[tuple[End, int]] = list(dict.fromkeys(q[:2] for q in self._asked))
        self._ago = np.array([*(ago for _, ago in self._probes), 0])

        slots = {_PAIR: 0, ("sender",): 1, ("receiver",): 2}
        self._activity: dict[Way, Activity] = {}
        self._verdicts: dict[Way, RecentOutcomes] = {}
        for way, owner in _OWNER.items():
            questions = list(dict.fromkeys(q[3] for q in self._asked if q[2] == way))
            if own := [q for q in questions if q[0] not in KINDS]:
                self._activity[way] = Activity((owner,), own, slots)
            if others := [q for q in questions if q not in own]:
                self._verdicts[way] = RecentOutcomes(others)
        counts_accounts = any(question[3][0] == "distinct" for question in self._asked)
        self._pairs = Activity(_PAIR, [], slots) if counts_accounts else None
        self._payments = Payers() if self._cycles else None
        kept = [*self._activity.values(), self._pairs, self._payments]
        self.shelves = [one.entities for one in kept if one]
        self.shelves += [entities for held in self._verdicts.values() for entities in held.shelves]

    def load(self, transactions: Transactions, outcomes: Outcomes | None) -> None:
        columns = {
            end: FeatureSource(transactions).column(name) for end, name in self._columns.items()
        }
        to_itself = (columns["sender"] == columns["receiver"]).fill_null(False)
        frame = pl.DataFrame({end: own.set(to_itself, None) for end, own in columns.items()})
        source = FeatureSource(replace(transactions, columns=frame))
        for activity in filter(None, [*self._activity.values(), self._pairs]):
            activity.load(source, *grouped(source, activity.key))
        for way, verdicts in self._verdicts.items():
            if outcomes:
                verdicts.load(outcomes, *grouped(source, (_OWNER[way],)))
        if self._payments:
            self._payments.load(source)

    def observe(
        self,
        keyed: Arrivals,
        kept: Sequence[bool],
        label_spans: Sequence[Sequence[LabelSpan]],
        horizon: int,
        block: Matrix,
    ) -> None:
        accounts = {end: keyed.entities((name,)) for end, name in self._columns.items()}
        moved = [one != other for one, other in zip(*accounts.values(), strict=True)]
        kept = [keep and moves for keep, moves in zip(kept, moved, strict=True)]
        lines = self._visit(keyed, accounts, kept, horizon)
        for way, verdicts in self._verdicts.items():
            new = [own if moves else () for own, moves in zip(label_spans, moved, strict=True)]
            times = (keyed.time[:, None] - self._ago).ravel().tolist()
            found = verdicts.visit(times, self._rows(accounts, way), self._last(new, ()), horizon)
            lines |= {(way, q): line for q, line in zip(verdicts.questions, found, strict=True)}

        answers: dict[Question, Floats] = {
            q: lines[q[2:]][self._probes.index(q[:2]) :: len(self._ago)] for q in self._asked
        }
        if self._payments:
            ends = accounts["sender"], accounts["receiver"]
            found = self._payments.visit(keyed, *ends, kept, self._cycles, horizon)
            answers.update(zip(self._cycles, found, strict=True))
        answered = _Answered(keyed.amount, answers)
        for column, feature in self._members.items():
            block[column] = feature.compute(answered)
            if None in accounts[feature.end]:
                block[column, [account is None for account in accounts[feature.end]]] = np.nan

    def revise(
        self, arrival: Arrivals, gone: set[LabelSpan], new: set[LabelSpan], horizon: int
    ) -> None:
        accounts = {end: arrival.entities((name,))[0] for end, name in self._columns.items()}
        for way, verdicts in self._verdicts.items():
            if (account := accounts[_OWNER[way]]) not in (None, accounts[_OTHER[way]]):
                verdicts.replace(account or "", gone, new, horizon)

    def _visit(
        self,
        keyed: Arrivals,
        accounts: Mapping[End, list[str | None]],
        kept: Sequence[bool],
        horizon: int,
    ) -> dict[Question, Floats]:
        events = [
            Event(None, event.time - ago, event.amount, {})
            for event in keyed.events
            for ago in self._ago.tolist()
        ]
        rows, keep = Arrivals(events, Clock()), self._last(kept, False)
        neighbours = np.full((3, len(events), 2), NEVER)
        lines: dict[Question, Floats] = {}
        units: dict[str, Floats] = {}
        if self._pairs:
            names = keyed.entities((self._columns["receiver"], self._columns["sender"]))  # as _PAIR
            pairs = self._last(names, None)
            self._pairs.visit(rows, pairs, keep, {}, neighbours, horizon, units)
        for way, activity in self._activity.items():
            found = activity.visit(
                rows, self._rows(accounts, way), keep, {}, neighbours, horizon, units
            )
            lines |= {(way, q): line for q, line in zip(activity.questions, found, strict=True)}
        return lines

    def _rows(self, accounts: Mapping[End, list[str | None]], way: Way) -> list[str | None]:
        ends = [*(end for end, _ in self._probes), _OWNER[way]]
        return [one for row in zip(*(accounts[end] for end in ends), strict=True) for one in row]

    def _last(self, values: Sequence[Any], otherwise: Any) -> list[Any]:
        """Each transfer's value in the last of its rows."""
        return [one for value in values for one in (*[otherwise] * len(self._probes), value)]
