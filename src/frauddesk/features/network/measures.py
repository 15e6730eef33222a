"""Features of an entity's place in the whole graph, as the latest snapshot has it."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from frauddesk.arrays import Matrix
from frauddesk.config.model import HUB, check_snapshots
from frauddesk.features import words
from frauddesk.features.declaration import (
    Feature,
    KeyField,
    Values,
    Window,
    key_columns,
    window_length,
)
from frauddesk.features.network.snapshot import MOST_HOPS, Snapshot, SnapshotSchedule

MOST_KEYS = 6  # a transaction makes a link for every two


class GraphFeature(Feature):
    """A feature of an entity's place in the latest snapshot of the graph.

    It is missing for an entity that the snapshot does not have.
    """

    per: KeyField
    among: tuple[KeyField, ...] = Field(min_length=2, max_length=MOST_KEYS)
    accounts: tuple[str, str] | None = None  # the sender and the receiver, which are one set
    window: Window = "30d"
    every: Window = "1d"
    hub: int = Field(HUB, ge=1)

    group = "graph"
    statistic: ClassVar[str]
    wording: ClassVar[str]

    @abstractmethod
    def compute(self, graph: Snapshot) -> Values: ...

    @model_validator(mode="after")
    def _is_in_its_graph(self) -> Self:
        if self.per not in self.among:
            raise ValueError("per must be one of the keys in among")
        check_snapshots(self.every, self.window)
        return self

    @property
    def series(self) -> SnapshotSchedule:
        window, every = window_length(self.window), window_length(self.every)
        return SnapshotSchedule(self.among, self.accounts, window, every, self.hub)

    @property
    def length(self) -> int:
        series = self.series
        return series.window + series.every + series.lead

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column for key in self.among for column in key_columns(key))

    @property
    def measured(self) -> tuple[str | None, ...]:
        """The columns of numbers that the snapshot must hold for it; None is the amount."""
        return ()

    @property
    def name(self) -> str:
        graph = "_".join("+".join(key) for key in self.among)
        return f"{'+'.join(self.per)}_{self._statistic}_among_{graph}_{self.window}"

    @property
    def label(self) -> str:
        return f"{self.wording.format(self._entity)} {self._graph}"

    @property
    def _statistic(self) -> str:
        return self.statistic

    @property
    def _entity(self) -> str:
        return f"this {words.noun(self.per)}"

    @property
    def _graph(self) -> str:
        return f"in the {'-'.join(map(words.noun, self.among))} graph"

    def _say_missing(self) -> str:
        return f"{self._entity} is new {self._graph}"


def measure(features: Sequence[GraphFeature], graph: Snapshot) -> Matrix:
    """A line for each feature and a column for each entity, and last one of NaN for any other."""
    table = np.full((len(features), graph.size + 1), np.nan, np.float32)
    with np.errstate(divide="ignore", invalid="ignore"):
        for line, feature in zip(table, features, strict=True):
            line[:-1] = feature.compute(graph)
    return table


class Neighbours(GraphFeature):
    """The number of entities that it is linked to."""

    kind: Literal["neighbours"] = "neighbours"
    statistic, wording = "neighbours", "number of neighbours of {}"

    def compute(self, graph: Snapshot) -> Values:
        return graph.degree


class PageRank(GraphFeature):
    """PageRank after 20 rounds with damping 0.85, scaled so that 1 is average."""

    kind: Literal["page_rank"] = "page_rank"
    statistic, wording = "page_rank", "PageRank of {}"

    def compute(self, graph: Snapshot) -> Values:
        return graph.page_rank


class Coreness(GraphFeature):
    """The largest k for which it is in a group whose members all have k neighbours."""

    kind: Literal["coreness"] = "coreness"
    statistic, wording = "coreness", "coreness of {}"

    def compute(self, graph: Snapshot) -> Values:
        return graph.coreness


class ComponentSize(GraphFeature):
    """The number of entities that it is connected to, itself included."""

    kind: Literal["component_size"] = "component_size"
    statistic, wording = "component_size", "size of {}'s connected group"

    def compute(self, graph: Snapshot) -> Values:
        return graph.members(graph.component)


class CommunitySize(GraphFeature):
    """The number of entities in its community."""

    kind: Literal["community_size"] = "community_size"
    statistic, wording = "community_size", "size of {}'s community"

    def compute(self, graph: Snapshot) -> Values:
        return graph.members(graph.community)


class CircleSize(GraphFeature):
    """Entities of its own kind that it is connected to by links that two or more transactions made.

    A ring comes back to what it shares. A thief's device joins its victims only once.
    """

    kind: Literal["circle_size"] = "circle_size"
    statistic, wording = "circle_size", "size of {}'s circle of repeated links"

    def compute(self, graph: Snapshot) -> Values:
        sets = list(map(self.series.namespace, self.among))
        own = self.series.namespace(self.per)
        return graph.circle_sizes([line for line, one in enumerate(sets) if one == own])


class FraudShare(GraphFeature):
    """The share of its component that took part in a known fraud."""

    kind: Literal["fraud_share"] = "fraud_share"
    direction = 1
    statistic, wording = "fraud_share", "share with known fraud of {}'s connected group"
    reads_outcomes = True

    def compute(self, graph: Snapshot) -> Values:
        return graph.members(graph.component, graph.had_fraud) / graph.members(graph.component)

    def _say(self, value: float) -> str:
        return f"{value:.0%} of {self._entity}'s connected group {self._graph} had known fraud"


class FraudHops(GraphFeature):
    """Links to the nearest entity of a known fraud, up to 6."""

    kind: Literal["fraud_hops"] = "fraud_hops"
    direction = -1
    statistic, wording = "hops_to_fraud", "links from {} to known fraud"
    reads_outcomes = True

    def compute(self, graph: Snapshot) -> Values:
        return graph.hops_to(graph.had_fraud)

    def _say(self, value: float) -> str:
        if not value:
            return f"{self._entity} took part in a known fraud"
        return f"{self._entity} is {words.counted(value, 'link')} from known fraud {self._graph}"

    def _say_missing(self) -> str:
        return f"no known fraud within {MOST_HOPS} links of {self._entity} {self._graph}"


class NeighbourMean(GraphFeature):
    """The mean of `column`, or else of the amount, in its neighbours' transactions."""

    kind: Literal["neighbour_mean"] = "neighbour_mean"
    column: str | None = None

    def compute(self, graph: Snapshot) -> Values:
        return graph.neighbours_mean(self.column)

    @property
    def reads_amount(self) -> bool:  # type: ignore[override]
        return self.column is None

    @property
    def measured(self) -> tuple[str | None, ...]:
        return (self.column,)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*super().columns, *filter(None, self.measured))

    @property
    def label(self) -> str:
        subject = words.spoken(self.column or "amount")
        return f"average {subject} of {self._entity}'s neighbours {self._graph}"

    @property
    def _statistic(self) -> str:
        return f"neighbours_{self.column or 'amount'}_mean"

    def _say_missing(self) -> str:
        return f"{self._entity} has no neighbours to go by {self._graph}"
