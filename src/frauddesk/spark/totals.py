"""Features of very hot entities, such as a country, from running totals.

Months of such an entity's rows don't fit in a task. But where a feature only adds up whole
numbers, each event is a step up when it enters the window and a step down when it leaves. A
partition then needs only the steps of its own stretch of time, and the totals that it starts from.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from frauddesk.arrays import Floats, Ints, compiled
from frauddesk.features.declaration import Feature, HistoryFeature
from frauddesk.features.lookback import LIMB, Lookback, Past, Quantity, units_in_one, whole_units
from frauddesk.features.source import FeatureSource
from frauddesk.spark.partitions import Partition, by_task

EVERYONE = -1  # in place of a route: all the transactions, as one entity
_LIMBS = {None: 1, "has amount": 1, "amount": 3, "amount squared": 5}


class TotalStream(NamedTuple):
    """The events of one route that are added up over one window."""

    route: int
    events: Past | Literal["frauds", "legitimate"]
    window: int


Question = tuple[TotalStream, Quantity | None]  # without a quantity, it counts the events
Totals = dict[Question, Ints]  # a line for each limb, and a column for each entity or row


@dataclass(frozen=True)
class TotalChanges:
    """The moments at which a running total rises or falls."""

    stream: TotalStream
    sign: int
    at: Ints  # rows that are strictly later see the step
    entity: NDArray[np.int32]
    amount: Floats | None


class _NotAdditiveError(Exception):
    pass


class RunningTotals(Lookback):
    """Answers a feature's questions about some rows, as long as they are sums."""

    def __init__(
        self, route: int, amount: Floats, ask: Callable[[Question], Ints], past: Past = "all"
    ) -> None:
        self._route, self._amount, self._ask, self._past = route, amount, ask, past

    @property
    def amount(self) -> Floats:
        return self._amount

    @property
    def outcomes(self) -> "_Outcomes":
        return _Outcomes(self._route, self._ask)

    def among(self, past: Past) -> "RunningTotals":
        return RunningTotals(self._route, self._amount, self._ask, past)

    def count(self, window: int) -> Ints:
        return _count(self._ask, TotalStream(self._route, self._past, window))

    def traffic(self, window: int) -> Ints:
        return _count(self._ask, TotalStream(EVERYONE, "all", window))

    def total(self, quantity: Quantity, window: int) -> Floats:
        if quantity not in _LIMBS:
            raise _NotAdditiveError
        total = np.zeros(len(self._amount))
        for power, limb in enumerate(
            self._ask((TotalStream(self._route, self._past, window), quantity))
        ):
            total += limb * LIMB**power
        return total / units_in_one(quantity)

    def _refuse(self, *_: Any) -> NoReturn:
        raise _NotAdditiveError

    hour_angle = property(_refuse)
    numbers = maximum = distinct = since_last = small_run = last_place = _refuse


@dataclass(frozen=True)
class _Outcomes:
    route: int
    ask: Callable[[Question], Ints]

    def count(self, fraud: bool, window: int) -> Ints:
        return _count(
            self.ask, TotalStream(self.route, "frauds" if fraud else "legitimate", window)
        )

    def since_latest(self, *_: Any) -> NoReturn:
        raise _NotAdditiveError

    since_earliest = since_latest


def _count(ask: Callable[[Question], Ints], stream: TotalStream) -> Ints:
    counts: Ints = ask((stream, None))[0]
    return counts


def questions_of(feature: HistoryFeature, route: int) -> set[Question]:
    """Found by computing the feature for no rows."""
    asked = set()

    def note(question: Question) -> Ints:
        asked.add(question)
        return np.zeros((1, 0), np.int64)

    feature.compute(RunningTotals(route, np.empty(0), note))
    return asked


def is_additive(feature: Feature) -> bool:
    if not isinstance(feature, HistoryFeature):
        return False
    try:
        questions_of(feature, 0)
    except _NotAdditiveError:
        return False
    return True


def steps_of(
    partition: Partition, stream: TotalStream, entity: Ints, cuts: Ints, *, with_amount: bool
) -> Iterator[tuple[int, TotalChanges]]:
    """A partition's steps, for those in whose time they fall. Rows of no `entity` have -1."""
    amount = partition.transactions.amount
    for adds, rows, enters, leaves in _stays(partition, stream):
        codes, counts = entity[rows].astype(np.int32), (entity[rows] >= 0) & (enters < leaves)
        for sign, at in ((adds, enters), (-adds, leaves)):
            for task, own in by_task(np.where(counts, cuts.searchsorted(at, side="right"), -1)):
                amounts = amount[rows[own]] if with_amount and amount is not None else None
                yield task, TotalChanges(stream, sign, at[own], codes[own], amounts)


def _stays(partition: Partition, stream: TotalStream) -> Iterator[tuple[int, Ints, Ints, Ints]]:
    """Whether some rows add to the total or take from it, those rows, and from when to when."""
    time, window = partition.time, stream.window
    if stream.events in ("frauds", "legitimate"):
        if partition.outcomes is None:
            raise ValueError("features of outcomes need outcomes")
        held = partition.outcomes.label_spans
        kept = held.fraud == (stream.events == "frauds")
        start = held.start[kept]
        yield 1, held.position[kept], start, np.minimum(held.end[kept], start + window)
        return
    source = FeatureSource(partition.transactions, partition.outcomes)
    rows = np.flatnonzero(~source.refused | (stream.events == "all"))
    yield 1, rows, time[rows], time[rows] + window
    if stream.events == "good":
        held = source.paid_frauds
        yield -1, held.position, held.start, np.minimum(held.end, time[held.position] + window)


def no_totals(questions: set[Question], entities: Callable[[int], int]) -> Totals:
    """`entities` says how many a route has."""
    return {
        (stream, quantity): np.zeros((_LIMBS[quantity], entities(stream.route)), np.int64)
        for stream, quantity in questions
    }


def advance(
    totals: Totals, steps: Sequence[TotalChanges], time: Ints, entity: dict[int, Ints]
) -> Totals:
    """Take a partition's steps, which changes `totals`, and give the totals that its rows saw.

    `entity` has each row's for each route.
    """
    seen = {}
    for stream in {stream for stream, _ in totals}:
        own, nothing = [part for part in steps if part.stream == stream], np.arange(0)
        at = np.concatenate([nothing, *(part.at for part in own)])
        order = np.argsort(at, kind="stable")
        at, code = at[order], np.concatenate([nothing, *(part.entity for part in own)])[order]
        sign = np.concatenate([nothing, *(np.full(len(p.at), p.sign) for p in own)])[order]
        amount = np.concatenate([np.empty(0), *(p.amount for p in own if p.amount is not None)])
        for quantity in [quantity for asked, quantity in totals if asked == stream]:
            rest = sign * (1.0 if quantity is None else whole_units(quantity, amount[order]))
            limbs = []
            for held in totals[stream, quantity]:
                higher = np.trunc(rest / LIMB)
                value, rest = (rest - higher * LIMB).astype(np.int64), higher
                limbs.append(_running(at, code, value, time, entity[stream.route], held))
            seen[stream, quantity] = np.array(limbs)
    return seen


@compiled
def _running(at: Ints, code: Ints, value: Ints, time: Ints, entity: Ints, held: Ints) -> Ints:
    seen = np.zeros(len(time), np.int64)
    row = 0
    for step in range(len(at) + 1):
        while row < len(time) and (step == len(at) or time[row] <= at[step]):
            if entity[row] >= 0:
                seen[row] = held[entity[row]]
            row += 1
        if step < len(at):
            held[code[step]] += value[step]
    return seen
