"""The recent transactions that snapshots of the graph are made from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from frauddesk.arrays import Floats, Ints, Matrix
from frauddesk.features.network.measures import GraphFeature, measure
from frauddesk.features.network.snapshot import Series, Snapshot
from frauddesk.features.source import Key

Fraud = tuple[int, ...]  # from when and until when it is believed, and then its entities

_ROWS_IN_A_BLOCK = 16_384


def node_of(namespace: Key, name: str | None) -> int:
    """A 64-bit hash, which Python never makes -1. No measure depends on its value."""
    return -1 if name is None else hash((namespace, name))


@dataclass(frozen=True)
class Block:
    """Some transactions, each a column. It never changes, so another thread may read it."""

    time: Ints
    nodes: Ints
    values: Floats

    def where(self, kept: slice | Ints) -> "Block":
        return Block(self.time[kept], self.nodes[:, kept], self.values[:, kept])

    def between(self, since: int, until: int) -> "Block":
        return self.where(slice(*self.time.searchsorted([since, until])))


@dataclass(frozen=True)
class Measured:
    nodes: Ints  # ascending
    table: Matrix
    rows: int

    def of(self, nodes: Ints) -> Matrix:
        """Each feature's value, given the entity that it is about."""
        return self.table[np.arange(len(nodes)), _places(self.nodes, nodes)]


class Links:
    def __init__(self, keys: int, values: int) -> None:
        self.frauds: Counter[Fraud] = Counter()
        self._blocks: list[Block] = []  # each in order of time
        shape = _ROWS_IN_A_BLOCK
        self._open = Block(
            np.empty(shape, np.int64), np.empty((keys, shape), np.int64), np.empty((values, shape))
        )
        self._filled = 0

    @property
    def nbytes(self) -> int:
        return sum(b.time.nbytes + b.nodes.nbytes + b.values.nbytes for b in self._blocks)

    def load(self, block: Block) -> None:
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

    def blocks(self) -> list[Block]:
        return [*self._blocks, self._open.where(np.argsort(self._open.time[: self._filled]))]


def _from(block: Block, horizon: int) -> Block:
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
    series: Series,
    period: int,
    blocks: Sequence[Block],
    frauds: Sequence[Fraud],
) -> Measured:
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
    return Measured(known, measure(features, graph), nodes.shape[1])
