"""The flows of every account, for all the rows of a file at once."""

from functools import cached_property

import numpy as np
import polars as pl

from frauddesk.arrays import Floats, Ints
from frauddesk.features import loops
from frauddesk.features.lookback import in_pieces, units_in_one, whole_units
from frauddesk.features.network import flow_loops
from frauddesk.features.network.flows import MOST_ACCOUNTS, MOST_PAYMENTS, End, Way
from frauddesk.features.source import Source, codes_of


def account_codes(source: Source, sender: str, receiver: str) -> tuple[Ints, Ints]:
    """One numbering for the accounts in both columns, with -1 where one is missing."""
    codes = codes_of(pl.concat([source.column(sender), source.column(receiver)]))
    return codes[: len(source.time)], codes[len(source.time) :]


class Transfers:
    """Each answer is a few passes over the rows, however busy an account is."""

    def __init__(self, source: Source, sender: str, receiver: str) -> None:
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
        return flow_loops.distinct_within(
            self._time, self.accounts[end], self._owners[way], self._pairs, window, self._size
        )

    def known_frauds(self, end: End, way: Way, window: int) -> Ints:
        if self._source.outcomes is None:
            raise ValueError("features of outcomes need outcomes")
        beliefs = self._source.outcomes.beliefs
        owner, start = (
            self._owners[way][beliefs.position[beliefs.fraud]],
            beliefs.start[beliefs.fraud],
        )
        at = np.append(start, np.minimum(beliefs.end[beliefs.fraud], start + window))
        order = np.argsort(at)
        owner, change = np.tile(owner, 2)[order], np.repeat([1, -1], len(start))[order]
        return flow_loops.sum_before(
            self._time, self.accounts[end], at[order], owner, change, self._size
        )

    def since_last(self, end: End, way: Way, window: int, skipping: int) -> Floats:
        return flow_loops.since_last(
            self._time, self.accounts[end], self._owners[way], window, skipping, self._size
        )

    def cycle(self, window: int, hops: int, tolerance: float | None) -> Ints:
        return flow_loops.shortest_cycles(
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
        total = flow_loops.sum_before(self._time, *rest)
        total -= flow_loops.sum_before(self._time - window, *rest)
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
