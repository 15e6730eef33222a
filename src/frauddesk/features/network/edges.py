"""Features of an edge list. A time step's own links are known to it, so they can't be live.

A step's graph has its own transactions, and a stand-in for each earlier one that they are linked
to. The steps lie side by side in one graph, so one pass measures all of them, and nothing can
reach a step from a later one.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from pydantic import Field

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.config.model import HUB
from frauddesk.features import words
from frauddesk.features.declaration import Feature, Values, Window, window_length
from frauddesk.features.network import graph_loops as loops
from frauddesk.features.network.snapshot import MOST_HOPS, Topology
from frauddesk.features.source import FeatureSource, remembered

Way = Literal["in", "out", "any"]
Statistic = Literal["mean", "min", "max", "sum"]
Measure = Literal[
    "degree_in", "degree_out", "page_rank", "page_rank_in", "page_rank_out", "coreness",
    "component_size", "community_size", "chain_in", "chain_out",
]  # fmt: skip

LONGEST_CHAIN = 100

_MEASURES: dict[Measure, str] = {
    "degree_in": "number of links in",
    "degree_out": "number of links out",
    "page_rank": "PageRank",
    "page_rank_in": "PageRank by links in",
    "page_rank_out": "PageRank by links out",
    "coreness": "coreness",
    "component_size": "size of the connected group",
    "community_size": "size of the community",
    "chain_in": "length of the longest chain in",
    "chain_out": "length of the longest chain out",
}
_STATISTICS = {"mean": "average", "min": "least", "max": "greatest", "sum": "total"}
_WAYS = {"in": "sources", "out": "targets", "any": "neighbours"}


class EdgeSteps:
    """An edge list as each time step knew it. Every result has a value for each transaction."""

    def __init__(self, source: FeatureSource, edges: Ints, window: int, hub: int) -> None:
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
        label_spans, offsets = self._source.outcomes.label_spans, self._source.belief_offsets
        earlier, marked = self._origin[self._rows :], np.zeros(len(self._origin), bool)
        counts = offsets[earlier + 1] - offsets[earlier]
        owner = np.repeat(np.arange(len(earlier)), counts)
        index = np.arange(len(owner)) + (offsets[earlier] - counts.cumsum() + counts)[owner]
        now = self._seen_at[owner]
        held = (
            label_spans.fraud[index]
            & (label_spans.start[index] < now)
            & (now <= label_spans.end[index])
        )
        marked[self._rows + owner[held]] = True
        return marked

    def _degree(self, way: Way) -> Ints:
        return np.diff(self._ways[way][0])

    def _page_rank(self, way: Way, other_way: Way) -> Floats:
        return loops.page_rank(*self._ways[way], self._degree(other_way)) / loops.RANK_UNIT


class EdgeFeature(Feature):
    """A feature of a transaction's place in an edge list.

    An edge is known from the time of its later end, if the other is within the window.
    """

    window: Window = "90d"
    hub: int = Field(HUB, ge=1)

    group = "edges"

    @abstractmethod
    def compute(self, steps: EdgeSteps) -> Values: ...

    @property
    def length(self) -> int:
        return window_length(self.window)


class _Along(EdgeFeature):
    along: tuple[Way, ...] = Field((), max_length=MOST_HOPS)
    statistic: Statistic = "mean"

    def _named(self, subject: str) -> str:
        path = ("along", *self.along, self.statistic) if self.along else ()
        return "_".join(("edges", subject, *path, self.window))

    def _labelled(self, subject: str) -> str:
        whose = "' ".join(_WAYS[way] for way in self.along)
        return f"{_STATISTICS[self.statistic]} {subject} of its {whose}" if whose else subject

    def _say_missing(self) -> str:
        return f"no linked transaction gives the {self.label}"


class EdgeMeasure(_Along):
    """A `measure` of the transaction in its edge list, or of its neighbours `along` a path."""

    kind: Literal["edge_measure"] = "edge_measure"
    measure: Measure

    def compute(self, steps: EdgeSteps) -> Values:
        return steps.summary(steps.measure(self.measure), self.along, self.statistic)

    @property
    def name(self) -> str:
        return self._named(self.measure)

    @property
    def label(self) -> str:
        return self._labelled(_MEASURES[self.measure])


class EdgeColumn(_Along):
    """A `column` of numbers, or else the amount, of the neighbours `along` a path."""

    kind: Literal["edge_column"] = "edge_column"
    along: tuple[Way, ...] = Field(("any",), min_length=1, max_length=MOST_HOPS)
    column: str | None = None

    def compute(self, steps: EdgeSteps) -> Values:
        return steps.summary(steps.values(self.column), self.along, self.statistic)

    @property
    def reads_amount(self) -> bool:  # type: ignore[override]
        return self.column is None

    @property
    def columns(self) -> tuple[str, ...]:
        return () if self.column is None else (self.column,)

    @property
    def name(self) -> str:
        return self._named(self.column or "amount")

    @property
    def label(self) -> str:
        return self._labelled(words.spoken(self.column or "amount"))


class EdgeFraudHops(EdgeFeature):
    """Links to the nearest earlier transaction that is known to be fraud, up to 6."""

    kind: Literal["edge_fraud_hops"] = "edge_fraud_hops"
    direction = -1
    reads_outcomes = True

    def compute(self, steps: EdgeSteps) -> Values:
        return steps.hops_to_fraud()

    @property
    def name(self) -> str:
        return f"edges_hops_to_fraud_{self.window}"

    @property
    def label(self) -> str:
        return "links to the nearest known fraud"

    def _say(self, value: float) -> str:
        return f"{words.counted(value, 'link')} from a known fraud"

    def _say_missing(self) -> str:
        return f"no known fraud within {MOST_HOPS} links"
