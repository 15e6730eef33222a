"""The measures of an undirected graph, each worked out once and only if it is asked for."""

from functools import cached_property

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.features.network import graph_loops as loops

MOST_HOPS = 6
_COMMUNITY_ROUNDS = 4


class Topology:
    """A node with more than `hub` neighbours has a degree and a PageRank, but joins nothing."""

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
