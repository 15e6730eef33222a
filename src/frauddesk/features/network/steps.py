"""An edge list as each time step knew it.

A step's graph has its own transactions, and a stand-in for each earlier one that they are linked
to. The steps lie side by side in one graph, so one pass measures all of them, and nothing can
reach a step from a later one.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.features.network import graph_loops as loops
from frauddesk.features.network.topology import Topology
from frauddesk.features.source import Source, remembered

Way = Literal["in", "out", "any"]
Statistic = Literal["mean", "min", "max", "sum"]
Measure = Literal[
    "degree_in", "degree_out", "page_rank", "page_rank_in", "page_rank_out", "coreness",
    "component_size", "community_size", "chain_in", "chain_out",
]  # fmt: skip

LONGEST_CHAIN = 100


class Steps:
    """Every result has a value for each transaction."""

    def __init__(self, source: Source, edges: Ints, window: int, hub: int) -> None:
        self._source, self._rows = source, len(source.time)
        times = source.time[edges]
        step = times.max(axis=1, keepdims=True)
        kept = (step - times <= window).all(axis=1)
        edges, is_earlier = edges[kept], (times < step)[kept]
        first_of_step = source.time.searchsorted(
            np.broadcast_to(step[kept], edges.shape)[is_earlier]
        )
        stand_ins, edges[is_earlier] = np.unique(
            first_of_step * self._rows + edges[is_earlier], return_inverse=True
        )
        edges[is_earlier] += self._rows
        seen_from, earlier = np.divmod(stand_ins, self._rows)
        self._origin = np.append(np.arange(self._rows), earlier)
        self._seen_at = source.time[seen_from]

        size, (first, second) = len(self._origin), np.ascontiguousarray(edges.T)
        self._graph = Topology(size, first, second, hub)
        self._ways = {
            "in": loops.adjacency(size, second, first, False),
            "out": loops.adjacency(size, first, second, False),
            "any": self._graph.whole,
        }

    @remembered
    def measure(self, measure: Measure) -> Floats:
        graph = self._graph
        measures: dict[Measure, Callable[[], Floats | Ints]] = {
            "degree_in": lambda: self._degree("in"),
            "degree_out": lambda: self._degree("out"),
            "page_rank": lambda: graph.page_rank,
            "page_rank_in": lambda: self._page_rank("in", "out"),
            "page_rank_out": lambda: self._page_rank("out", "in"),
            "coreness": lambda: graph.coreness,
            "component_size": lambda: graph.members(graph.component),
            "community_size": lambda: graph.members(graph.community),
            "chain_in": lambda: loops.longest_walks(*self._ways["in"], LONGEST_CHAIN),
            "chain_out": lambda: loops.longest_walks(*self._ways["out"], LONGEST_CHAIN),
        }
        return measures[measure]()[: self._rows].astype(float)

    def values(self, column: str | None) -> Floats:
        return self._source.measured(column)

    def summary(self, values: Floats, along: tuple[Way, ...], statistic: Statistic) -> Floats:
        """The statistic over the neighbours one way, of that over theirs the next, and so on.
        An earlier transaction has the value that it had in its own step."""
        for way in reversed(along):
            lines = loops.summaries(*self._ways[way], values[self._origin])
            values = lines[get_args(Statistic).index(statistic), : self._rows]
        return values

    def hops_to_fraud(self) -> Floats:
        return self._graph.hops_to(self._known_fraud)[: self._rows]

    @cached_property
    def _known_fraud(self) -> Bools:
        """Only a stand-in can be one: no label of a step is known within it."""
        if self._source.outcomes is None:
            raise ValueError("features of outcomes need outcomes")
        beliefs, offsets = self._source.outcomes.beliefs, self._source.belief_offsets
        earlier, marked = self._origin[self._rows :], np.zeros(len(self._origin), bool)
        counts = offsets[earlier + 1] - offsets[earlier]
        owner = np.repeat(np.arange(len(earlier)), counts)
        index = np.arange(len(owner)) + (offsets[earlier] - counts.cumsum() + counts)[owner]
        now = self._seen_at[owner]
        held = beliefs.fraud[index] & (beliefs.start[index] < now) & (now <= beliefs.end[index])
        marked[self._rows + owner[held]] = True
        return marked

    def _degree(self, way: Way) -> Ints:
        return np.diff(self._ways[way][0])

    def _page_rank(self, way: Way, other_way: Way) -> Floats:
        return loops.page_rank(*self._ways[way], self._degree(other_way)) / loops.RANK_UNIT
