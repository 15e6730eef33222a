"""The graph of entities at one moment of the past, and its measures."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.features.declaration import LARGEST
from frauddesk.features.lookback import in_pieces, units_in_one, whole_units
from frauddesk.features.network import graph_loops as loops
from frauddesk.features.source import Key

MOST_HOPS = 6
_COMMUNITY_ROUNDS = 4

_LEADS_IN_A_PERIOD = 24


class Topology:
    """The measures of an undirected graph, each worked out when first asked for.

    A node with more than `hub` neighbours has a degree and a PageRank, but joins nothing.
    """

    def __init__(self, size: int, first: Ints, second: Ints, hub: int) -> None:
        self.size = size
        self.whole = loops.adjacency(size, first, second, True)
        self.degree = np.diff(self.whole[0])
        self.joined = loops.without(*self.whole, self.degree > hub)

    @property
    def page_rank(self) -> Floats:
        return self._rank / loops.RANK_UNIT

    @cached_property
    def coreness(self) -> Ints:
        return loops.coreness(*self.joined)

    @cached_property
    def component(self) -> Ints:
        return loops.components(*self.joined)

    @cached_property
    def community(self) -> Ints:
        group = np.arange(self.size)
        for _ in range(_COMMUNITY_ROUNDS):
            group = loops.merged(*self.joined, group, self._rank)
        return group

    def members(self, group: Ints, among: Bools | None = None) -> Ints:
        """The size of each node's group, or how many of those that are marked it has."""
        counted = np.ones(self.size, np.int64) if among is None else among.astype(np.int64)
        return loops.sums_by(group, counted, self.size)[group]

    def hops_to(self, marked: Bools) -> Floats:
        return loops.hops_from(*self.joined, marked, MOST_HOPS)

    @cached_property
    def _rank(self) -> Ints:
        return loops.page_rank(*self.whole, self.degree)


@dataclass(frozen=True)
class SnapshotSchedule:
    """Which snapshots are taken. Periods count from 1970 in UTC, and each has one snapshot."""

    among: tuple[Key, ...]
    accounts: tuple[str, str] | None  # the columns whose values are one set of accounts
    window: int
    every: int
    hub: int

    @property
    def lead(self) -> int:
        """A snapshot is taken this long before its period, so that the service has it ready."""
        return self.every // _LEADS_IN_A_PERIOD

    def span(self, period: int) -> tuple[int, int]:
        """From when, and up to but not including when, a period's snapshot has the past."""
        taken = period * self.every - self.lead
        return taken - self.window, taken

    def namespace(self, key: Key) -> Key:
        accounts = self.accounts or ()
        return accounts if len(key) == 1 and key[0] in accounts else key


class Snapshot(Topology):
    """The graph of entities at one moment of the past.

    Each transaction links every two of its entities. Results have a value for each entity.

    `nodes` has a line for each key and a column for each transaction. It numbers the entities from
    0, with -1 for a missing one. `frauds` are the entities of known frauds.
    """

    def __init__(
        self, size: int, nodes: Ints, values: Mapping[str | None, Floats], frauds: Ints, hub: int
    ) -> None:
        super().__init__(size, *_links(nodes), hub)
        self._nodes, self._values, self._hub = nodes, values, hub
        self.had_fraud = np.zeros(size, bool)
        self.had_fraud[frauds] = True

    def circle_sizes(self, lines: list[int]) -> Ints:
        """How many entities of these lines are connected by links that were made again."""
        low, high = np.sort(_links(self._nodes), axis=0)
        links, uses = np.unique((low * self.size + high)[low >= 0], return_counts=True)
        repeated = loops.adjacency(self.size, *np.divmod(links[uses > 1], self.size), True)
        circle = loops.components(*loops.without(*repeated, self.degree > self._hub))
        counted = np.zeros(self.size + 1, bool)  # the last stands for a missing entity
        counted[self._nodes[lines]] = True
        return self.members(circle, counted[:-1])

    def neighbours_mean(self, column: str | None) -> Floats:
        """Of a column, or else the amount, over the transactions of an entity's neighbours."""
        values = self._values[column].clip(-LARGEST, LARGEST)
        if column is not None:  # the service keeps no more of a number that may be a card's
            values = values.astype(np.float32).astype(float)
        total = np.zeros(self.size)
        for worth, piece in in_pieces(whole_units("amount", values)):
            total += self._of_neighbours(piece) * worth
        count = self._of_neighbours((~np.isnan(values)).astype(np.int64))
        return total / units_in_one("amount") / count

    def _of_neighbours(self, values: Ints) -> Ints:
        own = np.zeros(self.size, np.int64)
        for line in self._nodes:
            own += loops.sums_by(line, values, self.size)
        return loops.sums(*self.joined, own)


def _links(nodes: Ints) -> tuple[Ints, Ints]:
    first, second = map(list, zip(*combinations(range(len(nodes)), 2), strict=True))
    return nodes[first].ravel(), nodes[second].ravel()
