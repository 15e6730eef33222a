"""The recent transfers of every account, and the answers that flow features ask of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from frauddesk.arrays import Floats, Matrix
from frauddesk.data.clock import Clock
from frauddesk.data.events import Event
from frauddesk.data.events.reports import Belief
from frauddesk.data.outcomes import Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.features.live import outcomes as of_outcomes
from frauddesk.features.live.activity import Activity, grouped, pair_key
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.features.live.cycles import Payments
from frauddesk.features.live.history import Answers, Question, Rehearsal
from frauddesk.features.live.questions import NEVER
from frauddesk.features.network.flows import End, FlowFeature, Way
from frauddesk.features.source import Source

_OWNER: dict[Way, End] = {"in": "receiver", "out": "sender"}
_OTHER: dict[Way, End] = {"in": "sender", "out": "receiver"}
_PAIR = pair_key(("sender",), ("receiver",))


class _Answered:
    """An answer is filed under an end, how long ago it is asked, a way and the question."""

    def __init__(self, amount: Floats, answers: Answers) -> None:
        self.amount, self._answers = amount, answers

    def count(self, end: End, way: Way, window: int) -> Floats:
        return self._answers[end, 0, way, ("count", window)]

    def total(self, end: End, way: Way, window: int) -> Floats:
        return self._answers[end, 0, way, ("total", window, "amount")]

    def counterparties(self, end: End, way: Way, window: int) -> Floats:
        return self._answers[end, 0, way, ("distinct", window, (_OTHER[way],))]

    def known_frauds(self, end: End, way: Way, window: int) -> Floats:
        return self._answers[end, 0, way, ("known", window, True)]

    def since_last(self, end: End, way: Way, window: int, skipping: int) -> Floats:
        return self._answers[end, skipping, way, ("since last", window - skipping)] + skipping

    def cycle(self, window: int, hops: int, tolerance: float | None) -> Floats:
        return self._answers["cycle", window, hops, tolerance]


class LiveFlows:
    """Money in is kept as the receivers' activity, and money out as the senders'.

    A transfer visits both as a few rows in turn: one for each account and moment that is asked
    about, and last the one that is kept.
    """

    def __init__(self, members: Mapping[int, FlowFeature]) -> None:
        self._members = members
        first, asked = next(iter(members.values())), Rehearsal()
        self._columns: dict[End, str] = {"sender": first.sender, "receiver": first.receiver}
        for feature in members.values():
            feature.compute(_Answered(np.ones(1), asked))
        self._cycles = [question for question in asked if question[0] == "cycle"]
        self._asked = [question for question in asked if question[0] != "cycle"]
        self._probes: list[tuple[End, int]] = list(dict.fromkeys(q[:2] for q in self._asked))
        self._ago = np.array([*(ago for _, ago in self._probes), 0])

        slots = {_PAIR: 0, ("sender",): 1, ("receiver",): 2}
        self._activity: dict[Way, Activity] = {}
        self._verdicts: dict[Way, of_outcomes.Verdicts] = {}
        for way, owner in _OWNER.items():
            questions = list(dict.fromkeys(q[3] for q in self._asked if q[2] == way))
            if own := [q for q in questions if q[0] not in of_outcomes.KINDS]:
                self._activity[way] = Activity((owner,), own, slots)
            if others := [q for q in questions if q not in own]:
                self._verdicts[way] = of_outcomes.Verdicts(others)
        counts_accounts = any(question[3][0] == "distinct" for question in self._asked)
        self._pairs = Activity(_PAIR, [], slots) if counts_accounts else None
        self._payments = Payments() if self._cycles else None
        kept = [*self._activity.values(), self._pairs, self._payments]
        self.shelves = [one.shelf for one in kept if one]
        self.shelves += [shelf for held in self._verdicts.values() for shelf in held.shelves]

    def load(self, transactions: Transactions, outcomes: Outcomes | None) -> None:
        columns = {end: Source(transactions).column(name) for end, name in self._columns.items()}
        to_itself = (columns["sender"] == columns["receiver"]).fill_null(False)
        frame = pl.DataFrame({end: own.set(to_itself, None) for end, own in columns.items()})
        source = Source(replace(transactions, columns=frame))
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
        beliefs: Sequence[Sequence[Belief]],
        horizon: int,
        block: Matrix,
    ) -> None:
        accounts = {end: keyed.entities((name,)) for end, name in self._columns.items()}
        moved = [one != other for one, other in zip(*accounts.values(), strict=True)]
        kept = [keep and moves for keep, moves in zip(kept, moved, strict=True)]
        lines = self._visit(keyed, accounts, kept, horizon)
        for way, verdicts in self._verdicts.items():
            new = [own if moves else () for own, moves in zip(beliefs, moved, strict=True)]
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

    def revise(self, arrival: Arrivals, gone: set[Belief], new: set[Belief], horizon: int) -> None:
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
            self._pairs.visit(rows, pairs, keep, neighbours, horizon, units)
        for way, activity in self._activity.items():
            found = activity.visit(
                rows, self._rows(accounts, way), keep, neighbours, horizon, units
            )
            lines |= {(way, q): line for q, line in zip(activity.questions, found, strict=True)}
        return lines

    def _rows(self, accounts: Mapping[End, list[str | None]], way: Way) -> list[str | None]:
        ends = [*(end for end, _ in self._probes), _OWNER[way]]
        return [one for row in zip(*(accounts[end] for end in ends), strict=True) for one in row]

    def _last(self, values: Sequence[Any], otherwise: Any) -> list[Any]:
        """Each transfer's value in the last of its rows."""
        return [one for value in values for one in (*[otherwise] * len(self._probes), value)]
