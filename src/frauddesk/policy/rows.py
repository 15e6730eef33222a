"""The transactions that a policy is asked about, from a file or as they arrive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.data.events.event import Value
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.features.live.arrivals import Arrivals, entity_names
from frauddesk.features.source import FeatureSource, Key


@dataclass(frozen=True)
class PolicyRows:
    """What a policy reads of some transactions, in order of arrival."""

    time: Ints
    day: Ints  # whose capacity a review would take
    amount: Floats | None
    column: Callable[[str], pl.Series | list[Value]]
    ids: Callable[[Ints], Sequence[str | None]] | None  # of some rows; None if the data has none
    # The name of each of some rows' entity, or None where it lacks the key.
    entities: Callable[[Key, Ints], Sequence[str | None]] = lambda _, some: [None] * len(some)
    # Its payer's recent challenges that were not passed. Only a caller can tell, so no file has it.
    failures: Ints | None = None
    passed: Bools | None = None  # in a replay of stored traffic: it passed a challenge

    @classmethod
    def of(cls, transactions: Transactions, rows: Ints | slice = slice(None)) -> Self:
        time, amount, ids = transactions.time[rows], transactions.amount, transactions.id

        def entities(key: Key, some: Ints) -> list[str | None]:
            source = FeatureSource(transactions)
            parts = [source.column(part)[rows].gather(some).to_list() for part in key]
            return entity_names(parts, len(some))

        return cls(
            time,
            transactions.clock.day(time),
            None if amount is None else amount[rows],
            lambda name: transactions.columns[name][rows],
            None if ids is None else lambda some: ids[rows].gather(some).to_list(),
            entities,
        )

    @classmethod
    def live(cls, arrivals: Arrivals, schema: Schema, keyed: Arrivals | None = None) -> Self:
        """`keyed` has the same transactions with stand-ins for values that must not be kept."""
        events = arrivals.events

        def entities(key: Key, some: Ints) -> list[str | None]:
            names = (keyed or arrivals).entities(key)
            return [names[row] for row in some]

        return cls(
            arrivals.time,
            arrivals.day,
            None if schema.amount is None else arrivals.amount,
            lambda name: [event.values.get(name) for event in events],
            None if schema.id is None else lambda some: [events[row].id for row in some],
            entities,
        )

    def __len__(self) -> int:
        return len(self.time)
