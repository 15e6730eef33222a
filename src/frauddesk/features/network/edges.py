"""Features of an edge list. A time step's own links are known to it, so they can't be live."""

from abc import abstractmethod
from typing import Literal

from pydantic import Field

from frauddesk.config.network import HUB
from frauddesk.features import words
from frauddesk.features.declaration import Feature, Values, Window, window_length
from frauddesk.features.network.steps import Measure, Statistic, Steps, Way
from frauddesk.features.network.topology import MOST_HOPS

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


class EdgeFeature(Feature):
    """An edge is known from the time of its later end, if the other is within the window."""

    window: Window = "90d"
    hub: int = Field(HUB, ge=1)

    group = "edges"

    @abstractmethod
    def compute(self, steps: Steps) -> Values: ...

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

    def compute(self, steps: Steps) -> Values:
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

    def compute(self, steps: Steps) -> Values:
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
    reads_outcomes = True

    def compute(self, steps: Steps) -> Values:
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
