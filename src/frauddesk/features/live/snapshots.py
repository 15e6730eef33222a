"""Takes each period's snapshot of the graph on another thread, before the period begins."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from frauddesk.arrays import Floats, Ints, Matrix
from frauddesk.data.events.event import LabelSpan
from frauddesk.data.outcomes import Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.features.live.activity import grouped
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.features.network.measures import GraphFeature, measure
from frauddesk.features.network.snapshot import Snapshot, SnapshotSchedule
from frauddesk.features.source import FeatureSource, Key

Fraud = tuple[int, ...]  # from when and until when it is believed, and then its entities

_ROWS_IN_A_BLOCK = 16_384

_PERIODS_HELD = 4
_QUICK_ROWS = 20_000  # a snapshot of so few takes some milliseconds
_BACKGROUND = ThreadPoolExecutor(1, "snapshots")


def node_of(namespace: Key, name: str | None) -> int:
    """A 64-bit hash, which Python never makes -1. No measure depends on its value."""
    return -1 if name is None else hash((namespace, name))


@dataclass(frozen=True)
class LinkBlock:
    """Some transactions, each a column. It never changes, so another thread may read it."""

    time: Ints
    nodes: Ints
    values: Floats

    def where(self, kept: slice | Ints) -> "LinkBlock":
        return LinkBlock(self.time[kept], self.nodes[:, kept], self.values[:, kept])

    def between(self, since: int, until: int) -> "LinkBlock":
        return self.where(slice(*self.time.searchsorted([since, until])))


@dataclass(frozen=True)
class GraphMeasures:
    """The measures of each node in one snapshot."""

    nodes: Ints  # ascending
    table: Matrix
    rows: int

    def of(self, nodes: Ints) -> Matrix:
        """Each feature's value, given the entity that it is about."""
        return self.table[np.arange(len(nodes)), _places(self.nodes, nodes)]


class Links:
    """The recent transactions that snapshots of the graph are made from."""

    def __init__(self, keys: int, values: int) -> None:
        self.frauds: Counter[Fraud] = Counter()
        self._blocks: list[LinkBlock] = []  # each in order of time
        shape = _ROWS_IN_A_BLOCK
        self._open = LinkBlock(
            np.empty(shape, np.int64), np.empty((keys, shape), np.int64), np.empty((values, shape))
        )
        self._filled = 0

    @property
    def nbytes(self) -> int:
        return sum(b.time.nbytes + b.nodes.nbytes + b.values.nbytes for b in self._blocks)

    def load(self, block: LinkBlock) -> None:
        starts = range(0, len(block.time), _ROWS_IN_A_BLOCK)
        rows = np.arange(len(block.time))  # a copy of each part can be freed by itself
        self._blocks = [block.where(rows[start : start + _ROWS_IN_A_BLOCK]) for start in starts]

    def add(self, time: int, nodes: Ints, values: Floats, horizon: int) -> None:
        block, place = self._open, self._filled
        block.time[place], block.nodes[:, place], block.values[:, place] = time, nodes, values
        self._filled += 1
        if self._filled == len(block.time):
            self._blocks = [_from(one, horizon) for one in self.blocks() if one.time[-1] >= horizon]
            self._filled = 0
            self.frauds = Counter({f: n for f, n in self.frauds.items() if f[0] >= horizon})

    def count_fraud(self, fraud: Fraud, change: int) -> None:
        self.frauds[fraud] += change
        if self.frauds[fraud] <= 0:
            del self.frauds[fraud]

    def blocks(self) -> list[LinkBlock]:
        return [*self._blocks, self._open.where(np.argsort(self._open.time[: self._filled]))]


def _from(block: LinkBlock, horizon: int) -> LinkBlock:
    """A wrong clock in a block must not keep the rest of it for ever."""
    return block if block.time[0] >= horizon else block.where(np.flatnonzero(block.time >= horizon))


def _places(known: Ints, nodes: Ints) -> Ints:
    """Where each node is among the known ones, or -1."""
    if not len(known):
        return np.full(nodes.shape, -1)
    place = known.searchsorted(nodes).clip(max=len(known) - 1)
    return np.where(known[place] == nodes, place, -1)


def take_snapshot(
    features: Sequence[GraphFeature],
    columns: Sequence[str | None],
    series: SnapshotSchedule,
    period: int,
    blocks: Sequence[LinkBlock],
    frauds: Sequence[Fraud],
) -> GraphMeasures:
    since, taken = series.span(period)
    past = [block.between(since, taken) for block in blocks]
    nodes = np.concatenate([block.nodes for block in past], axis=1)
    values = np.concatenate([block.values for block in past], axis=1)
    present, numbers = nodes != -1, np.full(nodes.shape, -1)
    known, numbers[present] = np.unique(nodes[present], return_inverse=True)
    held = [node for start, end, *own in frauds if since <= start < taken <= end for node in own]
    marked = _places(known, np.array(held, np.int64))
    by_column = dict(zip(columns, values, strict=True))
    graph = Snapshot(len(known), numbers, by_column, marked[marked >= 0], series.hub)
    return GraphMeasures(known, measure(features, graph), nodes.shape[1])


@dataclass
class _Period:
    measured: GraphMeasures | None = None  # once a transaction has used it
    coming: Future[GraphMeasures] | None = None
    outdated: bool = True  # by what has arrived since it was last begun


class LiveSnapshots:
    """Each period's snapshot of the graph, taken on another thread.

    A period's first answer waits for its snapshot. If something older than that arrives later, a
    small graph is measured again at once, and a large one while the old snapshot serves.
    """

    def __init__(self, members: Mapping[int, GraphFeature]) -> None:
        self._columns, self._features = list(members), list(members.values())
        self._series = series = self._features[0].series
        self._lines = np.array([series.among.index(feature.per) for feature in self._features])
        self._measured = list(dict.fromkeys(c for f in self._features for c in f.measured))
        self._reads_outcomes = any(feature.reads_outcomes for feature in self._features)
        self.links = Links(len(series.among), len(self._measured))
        self._periods: dict[int, _Period] = {}  # the one that was last used comes last

    def load(self, transactions: Transactions, outcomes: Outcomes | None) -> None:
        source, series = FeatureSource(transactions), self._series
        nodes = np.full((len(series.among), len(transactions)), -1)
        for line, key in zip(nodes, series.among, strict=True):
            rows, begins, names = grouped(source, key)
            numbers = np.array([node_of(series.namespace(key), name) for name in names], np.int64)
            line[rows] = numbers[begins.cumsum() - 1]
        self.links.load(LinkBlock(source.time, nodes, self._values(source)))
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
        label_spans: Sequence[Sequence[LabelSpan]],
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
            self._believe(nodes[:, row], label_spans[row], 1)

    def revise(
        self, arrival: Arrivals, gone: set[LabelSpan], new: set[LabelSpan], horizon: int
    ) -> None:
        nodes = self._nodes(arrival)[:, 0]
        self._believe(nodes, gone, -1)
        self._believe(nodes, (span for span in new if span.start >= horizon), 1)

    def _nodes(self, arrivals: Arrivals) -> Ints:
        series = self._series
        lines = [
            [node_of(series.namespace(key), name) for name in arrivals.entities(key)]
            for key in series.among
        ]
        return np.array(lines, np.int64)

    def _values(self, fields: FeatureSource | Arrivals) -> Floats:
        lines = [fields.amount if c is None else fields.numbers(c) for c in self._measured]
        return np.array(lines, float).reshape(len(lines), len(fields.time))

    def _believe(self, nodes: Ints, label_spans: Iterable[LabelSpan], change: int) -> None:
        for span in label_spans:
            if span.fraud and self._reads_outcomes:
                self.links.count_fraud((span.start, span.end, *nodes.tolist()), change)
                self._outdate(span.start)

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

    def _snapshot(self, number: int) -> GraphMeasures:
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

    def _task(self, number: int) -> Callable[[], GraphMeasures]:
        past = self.links.blocks(), list(self.links.frauds)
        return partial(take_snapshot, self._features, self._measured, self._series, number, *past)

    def _period(self, number: int) -> _Period:
        period = self._periods[number] = self._periods.pop(number, _Period())
        if len(self._periods) > _PERIODS_HELD:
            del self._periods[next(iter(self._periods))]
        return period
