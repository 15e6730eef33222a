"""The transactions that a policy is asked about, from a file or as they arrive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from frauddesk.arrays import Floats, Ints
from frauddesk.data.events.event import Value
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.features.live.arrivals import Arrivals


@dataclass(frozen=True)
class PolicyRows:
    """What a policy reads of some transactions, in order of arrival."""

    time: Ints
    day: Ints  # whose capacity a review would take
    amount: Floats | None
    column: Callable[[str], pl.Series | list[Value]]
    ids: Callable[[Ints], Sequence[str | None]] | None  # of some rows; None if the data has none

    @classmethod
    def of(cls, transactions: Transactions, rows: Ints | slice = slice(None)) -> Self:
        time, amount, ids = transactions.time[rows], transactions.amount, transactions.id
        return cls(
            time,
            transactions.clock.day(time),
            None if amount is None else amount[rows],
            lambda name: transactions.columns[name][rows],
            None if ids is None else lambda some: ids[rows].gather(some).to_list(),
        )

    @classmethod
    def live(cls, arrivals: Arrivals, schema: Schema) -> Self:
        events = arrivals.events
        return cls(
            arrivals.time,
            arrivals.day,
            None if schema.amount is None else arrivals.amount,
            lambda name: [event.values.get(name) for event in events],
            None if schema.id is None else lambda some: [events[row].id for row in some],
        )

    def __len__(self) -> int:
        return len(self.time)
