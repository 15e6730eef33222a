"""Takes each period's snapshot of the graph on another thread, before the period begins."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from frauddesk.arrays import Floats, Ints, Matrix
from frauddesk.data.events.reports import Belief
from frauddesk.data.outcomes import Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.features.live.activity import grouped
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.features.live.links import Block, Links, Measured, node_of, take_snapshot
from frauddesk.features.network.measures import GraphFeature
from frauddesk.features.source import Source

_PERIODS_HELD = 4
_QUICK_ROWS = 20_000  # a snapshot of so few takes some milliseconds
_BACKGROUND = ThreadPoolExecutor(1, "snapshots")


@dataclass
class _Period:
    measured: Measured | None = None  # once a transaction has used it
    coming: Future[Measured] | None = None
    outdated: bool = True  # by what has arrived since it was last begun


class LiveSnapshots:
    """A period's first answer waits for its snapshot. If something older than that arrives later,
    a small graph is measured again at once, and a large one while the old snapshot serves."""

    def __init__(self, members: Mapping[int, GraphFeature]) -> None:
        self._columns, self._features = list(members), list(members.values())
        self._series = series = self._features[0].series
        self._lines = np.array([series.among.index(feature.per) for feature in self._features])
        self._measured = list(dict.fromkeys(c for f in self._features for c in f.measured))
        self._reads_outcomes = any(feature.reads_outcomes for feature in self._features)
        self.links = Links(len(series.among), len(self._measured))
        self._periods: dict[int, _Period] = {}  # the one that was last used comes last

    def load(self, transactions: Transactions, outcomes: Outcomes | None) -> None:
        source, series = Source(transactions), self._series
        nodes = np.full((len(series.among), len(transactions)), -1)
        for line, key in zip(nodes, series.among, strict=True):
            rows, begins, names = grouped(source, key)
            numbers = np.array([node_of(series.namespace(key), name) for name in names], np.int64)
            line[rows] = numbers[begins.cumsum() - 1]
        self.links.load(Block(source.time, nodes, self._values(source)))
        if outcomes and self._reads_outcomes:
            held, _ = outcomes.for_arrivals
            own = nodes[:, held.position[held.fraud]]
            frauds = np.vstack([held.start[held.fraud], held.end[held.fraud], own])
            self.links.frauds.update(map(tuple, frauds.T.tolist()))
        self._periods.clear()
        latest = int(source.time[-1])
        self._snapshot(latest // series.every)
        self._prepare(latest)

    def observe(
        self,
        keyed: Arrivals,
        kept: Sequence[bool],
        beliefs: Sequence[Sequence[Belief]],
        horizon: int,
        block: Matrix,
    ) -> None:
        nodes, values = self._nodes(keyed), self._values(keyed)
        for row, time in enumerate(keyed.times):
            snapshot = self._snapshot(time // self._series.every)
            block[self._columns, row] = snapshot.of(nodes[self._lines, row])
            if kept[row]:
                self.links.add(time, nodes[:, row], values[:, row], horizon)
                self._outdate(time)
                self._prepare(time)
            self._believe(nodes[:, row], beliefs[row], 1)

    def revise(self, arrival: Arrivals, gone: set[Belief], new: set[Belief], horizon: int) -> None:
        nodes = self._nodes(arrival)[:, 0]
        self._believe(nodes, gone, -1)
        self._believe(nodes, (belief for belief in new if belief.start >= horizon), 1)

    def _nodes(self, arrivals: Arrivals) -> Ints:
        series = self._series
        lines = [
            [node_of(series.namespace(key), name) for name in arrivals.entities(key)]
            for key in series.among
        ]
        return np.array(lines, np.int64)

    def _values(self, fields: Source | Arrivals) -> Floats:
        lines = [fields.amount if c is None else fields.numbers(c) for c in self._measured]
        return np.array(lines, float).reshape(len(lines), len(fields.time))

    def _believe(self, nodes: Ints, beliefs: Iterable[Belief], change: int) -> None:
        for belief in beliefs:
            if belief.fraud and self._reads_outcomes:
                self.links.count_fraud((belief.start, belief.end, *nodes.tolist()), change)
                self._outdate(belief.start)

    def _outdate(self, moment: int) -> None:
        for number, period in self._periods.items():
            since, taken = self._series.span(number)
            period.outdated |= since <= moment < taken

    def _prepare(self, time: int) -> None:
        """Half of the lead is left for stragglers, and half for the work."""
        series = self._series
        number = (time + series.lead // 2) // series.every
        if number > time // series.every and not (period := self._period(number)).measured:
            self._begin(number, period)

    def _snapshot(self, number: int) -> Measured:
        period = self._period(number)
        if period.coming and (period.coming.done() or not (period.measured or period.outdated)):
            is_usable = period.measured or not period.outdated
            period.measured = period.coming.result() if is_usable else None
            period.coming = None
        if not period.measured or (period.outdated and period.measured.rows <= _QUICK_ROWS):
            period.measured, period.coming, period.outdated = self._task(number)(), None, False
        self._begin(number, period)
        return period.measured

    def _begin(self, number: int, period: _Period) -> None:
        if period.outdated and (period.coming is None or period.coming.done()):
            period.coming, period.outdated = _BACKGROUND.submit(self._task(number)), False

    def _task(self, number: int) -> Callable[[], Measured]:
        past = self.links.blocks(), list(self.links.frauds)
        return partial(take_snapshot, self._features, self._measured, self._series, number, *past)

    def _period(self, number: int) -> _Period:
        period = self._periods[number] = self._periods.pop(number, _Period())
        if len(self._periods) > _PERIODS_HELD:
            del self._periods[next(iter(self._periods))]
        return period
