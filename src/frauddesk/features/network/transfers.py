"""The flows of every account, for all the rows of a file at once."""

from functools import cached_property

import numpy as np
import polars as pl

from frauddesk.arrays import Floats, Ints, compiled
from frauddesk.features import loops
from frauddesk.features.lookback import in_pieces, units_in_one, whole_units
from frauddesk.features.network.flows import MOST_ACCOUNTS, MOST_PAYMENTS, End, Way
from frauddesk.features.source import FeatureSource, codes_of


@compiled
def sum_before(moment: Ints, asked: Ints, at: Ints, owner: Ints, value: Ints, size: int) -> Ints:
    """For each moment, the sum of the asked account's values from strictly earlier."""
    result, held, added = np.empty(len(moment), np.int64), np.zeros(size + 1, np.int64), 0
    for row in range(len(moment)):
        while added < len(at) and at[added] < moment[row]:
            held[owner[added]] += value[added]
            added += 1
        result[row] = held[asked[row]]
    return result


@compiled
def distinct_within(
    time: Ints, asked: Ints, owner: Ints, pair: Ints, window: int, size: int
) -> Ints:
    """`pair` numbers the pairs of accounts from 0, and is negative where one is missing."""
    result, distinct = np.empty(len(time), np.int64), np.zeros(size + 1, np.int64)
    held, added, dropped = np.zeros(len(time), np.int32), 0, 0
    for row in range(len(time)):
        while time[added] < time[row]:
            if pair[added] >= 0:
                held[pair[added]] += 1
                distinct[owner[added]] += held[pair[added]] == 1
            added += 1
        while time[dropped] < time[row] - window:
            if pair[dropped] >= 0:
                held[pair[dropped]] -= 1
                distinct[owner[dropped]] -= held[pair[dropped]] == 0
            dropped += 1
        result[row] = distinct[asked[row]]
    return result


@compiled
def since_last(
    time: Ints, asked: Ints, owner: Ints, window: int, skipping: int, size: int
) -> Floats:
    result, latest, added = np.full(len(time), np.nan), np.full(size + 1, -(2**62)), 0
    for row in range(len(time)):
        while time[added] < time[row] - skipping:
            latest[owner[added]] = time[added]
            added += 1
        if latest[asked[row]] >= time[row] - window:
            result[row] = time[row] - latest[asked[row]]
    return result


@compiled
def _first_from(times: Ints, low: int, high: int, moment: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if times[middle] < moment:
            low = middle + 1
        else:
            high = middle
    return low


@compiled
def shortest_cycles(
    transfers: tuple[Ints, Ints, Ints, Floats],
    payments: tuple[Ints, Ints, Ints, Floats],
    window: int,
    hops: int,
    tolerance: float,
    most_payments: int,
    most_accounts: int,
) -> Ints:
    """`transfers` are times, senders, receivers and amounts. `payments` are where each account's
    receipts start, and their times, payers and amounts. A negative tolerance is none."""
    time, sender, receiver, amount = transfers
    starts, paid_at, payer, paid = payments
    result = np.zeros(len(time), np.int64)
    # The accounts reached by this step and the next, and when each must have had the money.
    reached = np.empty((2, most_accounts + 1), np.int64)
    deadline = np.empty_like(reached)
    for row in range(len(time)):
        if sender[row] < 0 or receiver[row] < 0:
            continue
        reached[0, 0], deadline[0, 0], count = sender[row], time[row] - 1, 1
        slack = tolerance * abs(amount[row])
        for step in range(hops - 1):
            this, following, found = step % 2, 1 - step % 2, 0
            for place in range(count):
                low, high = starts[reached[this, place]], starts[reached[this, place] + 1]
                low = _first_from(paid_at, low, high, time[row] - window)
                high = _first_from(paid_at, low, high, deadline[this, place] + 1)
                for payment in range(low, high if high - low <= most_payments else low):
                    if tolerance >= 0 and not abs(paid[payment] - amount[row]) <= slack:
                        continue
                    if payer[payment] == receiver[row]:
                        result[row] = step + 2
                    if found > most_accounts:
                        continue
                    slot = 0
                    while slot < found and reached[following, slot] != payer[payment]:
                        slot += 1
                    if slot == found or paid_at[payment] > deadline[following, slot]:
                        reached[following, slot] = payer[payment]
                        deadline[following, slot] = paid_at[payment]
                    found = max(found, slot + 1)
            count = found
            if result[row] or not 0 < count <= most_accounts:
                break
    return result


def account_codes(source: FeatureSource, sender: str, receiver: str) -> tuple[Ints, Ints]:
    """One numbering for the accounts in both columns, with -1 where one is missing."""
    codes = codes_of(pl.concat([source.column(sender), source.column(receiver)]))
    return codes[: len(source.time)], codes[len(source.time) :]


class SweepFlows:
    """The flows of every account, for all the rows of a file at once.

    Each answer is a few passes over the rows, however busy an account is.
    """

    def __init__(self, source: FeatureSource, sender: str, receiver: str) -> None:
        self._source, self._time, self.amount = source, source.time, source.amount
        first, second = account_codes(source, sender, receiver)
        self._size = int(max(first.max(initial=-1), second.max(initial=-1))) + 1
        self.accounts: dict[End, Ints] = {"sender": first, "receiver": second}
        moved = first != second
        self._owners = {"out": np.where(moved, first, -1), "in": np.where(moved, second, -1)}

    def count(self, end: End, way: Way, window: int) -> Ints:
        return self._sum(end, way, window, np.ones(len(self._time), np.int64))

    def total(self, end: End, way: Way, window: int) -> Floats:
        total = np.zeros(len(self._time))
        for worth, piece in self._pieces:
            total += self._sum(end, way, window, piece) * worth
        return total / units_in_one("amount")

    def counterparties(self, end: End, way: Way, window: int) -> Ints:
        return distinct_within(
            self._time, self.accounts[end], self._owners[way], self._pairs, window, self._size
        )

    def known_frauds(self, end: End, way: Way, window: int) -> Ints:
        if self._source.outcomes is None:
            raise ValueError("features of outcomes need outcomes")
        label_spans = self._source.outcomes.label_spans
        owner, start = (
            self._owners[way][label_spans.position[label_spans.fraud]],
            label_spans.start[label_spans.fraud],
        )
        at = np.append(start, np.minimum(label_spans.end[label_spans.fraud], start + window))
        order = np.argsort(at)
        owner, change = np.tile(owner, 2)[order], np.repeat([1, -1], len(start))[order]
        return sum_before(self._time, self.accounts[end], at[order], owner, change, self._size)

    def since_last(self, end: End, way: Way, window: int, skipping: int) -> Floats:
        return since_last(
            self._time, self.accounts[end], self._owners[way], window, skipping, self._size
        )

    def cycle(self, window: int, hops: int, tolerance: float | None) -> Ints:
        return shortest_cycles(
            (self._time, self._owners["out"], self._owners["in"], self.amount),
            self._payments,
            window,
            hops,
            -1.0 if tolerance is None else tolerance,
            MOST_PAYMENTS,
            MOST_ACCOUNTS,
        )

    def _sum(self, end: End, way: Way, window: int, values: Ints) -> Ints:
        rest = self.accounts[end], self._time, self._owners[way], values, self._size
        total = sum_before(self._time, *rest)
        total -= sum_before(self._time - window, *rest)
        return total

    @cached_property
    def _pieces(self) -> list[tuple[float, Ints]]:
        return list(in_pieces(whole_units("amount", self.amount)))

    @cached_property
    def _payment_rows(self) -> Ints:
        """The transfers between two known accounts, by receiver and then time."""
        rows = np.flatnonzero(self._owners["out"] >= 0)
        return rows[loops.sort_by_code(self._owners["in"][rows])[0]]

    @cached_property
    def _payments(self) -> tuple[Ints, Ints, Ints, Floats]:
        rows = self._payment_rows
        starts = self._owners["in"][rows].searchsorted(np.arange(self._size + 1))
        return starts, self._time[rows], self._owners["out"][rows], self.amount[rows]

    @cached_property
    def _pairs(self) -> Ints:
        rows = self._payment_rows
        rows = rows[loops.sort_by_code(self._owners["out"][rows])[0]]
        changes = np.zeros(len(rows), bool)
        for owner in self._owners.values():
            changes[1:] |= np.diff(owner[rows]) != 0
        pairs = np.full(len(self._time), -1)
        pairs[rows] = changes.cumsum()
        return pairs
