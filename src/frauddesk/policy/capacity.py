"""The second step of a decision: what a day has only so much of is allocated in order of arrival.

That is the analysts' reviews, the model's declines and challenges, and the money for the declines
that are let through.
"""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from frauddesk.arrays import Bools, Floats, Labels
from frauddesk.config.durations import DAY
from frauddesk.policy.actions import APPROVE, CHALLENGE, DECLINE, REVIEW, Action
from frauddesk.policy.challenges import FailuresInMemory, MemoryOfFailures
from frauddesk.policy.memory import DeclinesInMemory, MemoryOfDeclines, Recall
from frauddesk.policy.policy import HUNDREDTHS, LetThrough, Policy, Proposal
from frauddesk.policy.week import weekday_of

Pool = Literal["main", "reserved"]
Tally = Literal["transactions", "declines", "challenges"]
_LEAP = 7 * DAY
LIMIT_DAYS = 30  # over which the share of declines, or of challenges, is taken


class CapacityLedger(Protocol):
    """What each day has used of its reviews, and of its money for letting declines through."""

    @property
    def declines(self) -> MemoryOfDeclines: ...

    @property
    def failures(self) -> MemoryOfFailures: ...

    def claim(self, day: int, pool: Pool, limit: int) -> bool:
        """Take one of a day's places, unless `limit` of them are taken."""

    def release(self, day: int, pool: Pool) -> None: ...

    def staked(self, day: int) -> int:
        """The hundredths that the day's declines which were let through may lose."""

    def stake(self, day: int, hundredths: int) -> None: ...

    def tally(self, day: int, what: Tally, more: int) -> None:
        """Count transactions, or the model's declines or challenges, towards a limit."""

    def tallied(self, days: range, what: Tally) -> int: ...


class MemoryLedger:
    """A capacity ledger that lasts as long as its process."""

    def __init__(self) -> None:
        self.taken: Counter[tuple[int, Pool]] = Counter()
        self.declines = DeclinesInMemory()
        self.failures = FailuresInMemory()
        self._staked: Counter[int] = Counter()
        self._tallies: Counter[tuple[int, Tally]] = Counter()

    def claim(self, day: int, pool: Pool, limit: int) -> bool:
        free = self.taken[day, pool] < limit
        self.taken[day, pool] += free
        return free

    def release(self, day: int, pool: Pool) -> None:
        self.taken[day, pool] -= 1

    def staked(self, day: int) -> int:
        return self._staked[day]

    def stake(self, day: int, hundredths: int) -> None:
        self._staked[day] += hundredths

    def tally(self, day: int, what: Tally, more: int) -> None:
        self._tallies[day, what] += more

    def tallied(self, days: range, what: Tally) -> int:
        return sum(self._tallies[day, what] for day in days)


class _Limits:
    """Holds the model's declines and challenges to their shares of the transactions so far.

    It starts with a usual day's share in hand, or a new limit would stop every decline at first.
    """

    def __init__(self, policy: Policy, proposal: Proposal, ledger: CapacityLedger) -> None:
        self._rates = {"declines": policy.max_decline_rate, "challenges": policy.max_challenge_rate}
        self._usual_day = policy.usual_day
        self._proposal, self._ledger = proposal, ledger
        self._counted = 0  # rows

    def covers(self, row: int) -> bool:
        return self._proposal.limited is not None and self._proposal.limited.item(row)

    def may_review(self, row: int) -> bool:
        return self._proposal.reviewable is not None and self._proposal.reviewable.item(row)

    def decision(self, row: int) -> int:
        """The fallback or, where its limit is reached, the next best action that has room."""
        proposal = self._proposal
        wanted: int = proposal.fallback.item(row)
        instead = wanted if proposal.over_cap is None else proposal.over_cap.item(row)
        if wanted != instead and self._takes_challenge(row):
            return wanted
        if not self.covers(row) or self._has_room(row, "declines"):
            return instead
        can = proposal.challengeable is not None and proposal.challengeable[row]
        return CHALLENGE if can and self._takes_challenge(row) else APPROVE

    def _takes_challenge(self, row: int) -> bool:
        if self._rates["challenges"] is None:
            return True
        if room := self._has_room(row, "challenges"):
            self._ledger.tally(self._proposal.day.item(row), "challenges", 1)
        return room

    def _has_room(self, row: int, what: Tally) -> bool:
        self.count(row + 1)
        day = self._proposal.day.item(row)
        days = range(day - LIMIT_DAYS + 1, day + 1)
        arrived = self._ledger.tallied(days, "transactions")
        allowed = round((self._rates[what] or 0) * max(arrived, self._usual_day), 6)
        return self._ledger.tallied(days, what) + 1 <= allowed

    def count(self, end: int) -> None:
        """Enter the rows before `end` in the ledger."""
        arrivals, rows = self._proposal.arrivals, slice(self._counted, end)
        if arrivals is not None:
            days, of_day = np.unique(self._proposal.day[rows], return_inverse=True)
            for day, more in zip(days.tolist(), np.bincount(of_day, arrivals[rows]), strict=True):
                self._ledger.tally(day, "transactions", int(more))
        self._counted = end


class Leap(NamedTuple):
    """A review place that was taken by a transaction dated far ahead of the traffic."""

    start: int
    end: int
    day: int
    pool: Pool


class LeapCheck:
    """Gives back the review place of a live transaction whose clock was wrong.

    One that leaps ahead may also follow a pause in the traffic. Only the next one can tell.
    """

    def __init__(self) -> None:
        self.now: int | None = None  # before the rows arrived
        self.leap: Leap | None = None

    def arrived(self, time: int, ledger: CapacityLedger) -> None:
        if (leap := self.leap) and leap.start - _LEAP <= time < leap.end - _LEAP:
            ledger.release(leap.day, leap.pool)
        self.leap = None

    def reviewed(self, time: int, day: int, pool: Pool) -> None:
        if self.now is not None and time > self.now + _LEAP:
            self.leap = Leap(self.now, time, day, pool)


@dataclass(frozen=True)
class Allocation:
    """The decision on each of some transactions."""

    decision: Labels
    explored: Bools  # reviewed only for being unusual
    # Where the policy lets declines through: NaN outside the draw, and 0 where a limit stopped it.
    let_through_chance: Floats | None
    remembered: Bools  # declined or challenged for an earlier confident decline
    stood_down: Bools  # a guard hit a returning customer, and was not obeyed


def allocate(
    policy: Policy,
    proposal: Proposal,
    ledger: CapacityLedger | None = None,
    leaps: LeapCheck | None = None,
) -> Allocation:
    """First come, first served. Without a `ledger`, every day starts with nothing used."""
    ledger, terms, size = ledger or MemoryLedger(), policy.let_through, len(proposal.day)
    decision, explored = proposal.fallback.copy(), np.zeros(size, bool)
    chance = None if terms is None else np.full(size, np.nan)
    rows = range(size) if leaps else np.flatnonzero(proposal.claims).tolist()
    main, reserved = (week.tolist() for week in policy.pools())
    limit = _Limits(policy, proposal, ledger)
    recall = Recall(policy.guarding, proposal.marks, proposal.time, ledger.declines)
    for row in rows:
        time, day = proposal.time.item(row), proposal.day.item(row)
        if leaps:
            leaps.arrived(time, ledger)
        can = proposal.challengeable is not None and proposal.challengeable.item(row)
        if action := recall.overrules(row, may_challenge=can and decision.item(row) != DECLINE):
            decision[row] = action
            recall.stopped(row, challenged=action is Action.CHALLENGE)
            continue
        pool: Pool
        places = main[weekday_of(day)] - (0 if proposal.held is None else proposal.held.item(row))
        if proposal.review[row] and ledger.claim(day, "main", places):
            pool = "main"
        elif proposal.explore[row] and ledger.claim(day, "reserved", reserved[weekday_of(day)]):
            pool = "reserved"
        elif (unaided := limit.decision(row)) == APPROVE and limit.covers(row):
            decision[row] = APPROVE
            if not limit.may_review(row) or not ledger.claim(day, "main", places):
                continue
            pool = "main"
        else:
            decision[row] = unaided
            if terms and chance is not None and unaided == DECLINE:
                chance[row], let = _let_through(terms, proposal, row, ledger, places)
                decision[row] = Action.named(terms.to) if let else decision[row]
            if limit.covers(row) and decision[row] == DECLINE:
                ledger.tally(day, "declines", 1)
            if decision[row] in (DECLINE, CHALLENGE):
                recall.stopped(row, challenged=decision.item(row) == CHALLENGE)
            continue
        decision[row], explored[row] = REVIEW, pool == "reserved"
        if leaps:
            leaps.reviewed(time, day, pool)
    limit.count(size)
    return Allocation(decision, explored, chance, recall.remembered, recall.stood_down)


def _let_through(
    terms: LetThrough, proposal: Proposal, row: int, ledger: CapacityLedger, places: int
) -> tuple[float, bool]:
    """The row's chance of being let through, and whether it is."""
    if proposal.stake is None or proposal.drawn is None or math.isnan(proposal.stake[row]):
        return math.nan, False
    stake, day, to_review = proposal.stake.item(row), proposal.day.item(row), terms.to == "review"
    if math.isinf(stake) or ledger.staked(day) + stake > terms.daily * HUNDREDTHS:
        return 0, False
    if to_review and not ledger.claim(day, "main", places):
        return 0, False
    if proposal.drawn[row]:
        ledger.stake(day, int(stake))
    elif to_review:
        ledger.release(day, "main")
    return terms.share, bool(proposal.drawn[row])
