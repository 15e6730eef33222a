"""The network's features that a run gets by default, from the shape of its input."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from frauddesk.config import Settings
from frauddesk.config.durations import parse_duration
from frauddesk.data.dataset import Dataset
from frauddesk.errors import InputError
from frauddesk.features.declaration import Feature
from frauddesk.features.defaults import ColumnSurvey
from frauddesk.features.network import flows, measures
from frauddesk.features.network.edges import (
    EdgeColumn,
    EdgeFraudHops,
    EdgeMeasure,
    Measure,
    Statistic,
    Way,
)
from frauddesk.features.rows import Mismatch
from frauddesk.features.source import Key
from frauddesk.features.sweep import compute

_MOST_GRAPH_COLUMNS = 3
_MOST_EDGE_COLUMNS = 20
_FEW_CUSTOMERS = 5
_DIRECTIONS: tuple[Way, ...] = ("in", "out")
_DEGREES: tuple[Measure, ...] = ("degree_in", "degree_out")
# The length of a long chain singles out one actor, and misleads in later steps.
_PLACES: tuple[Measure, ...] = (
    "page_rank", "page_rank_in", "page_rank_out", "coreness", "community_size",
)  # fmt: skip
_LONGEST_PATH = 4


def network_features(
    dataset: Dataset, survey: ColumnSurvey, settings: Settings
) -> Iterator[Feature]:
    if transfer := dataset.schema.transfer:
        yield from _of_transfers(*transfer, survey)
    if dataset.transactions.edges is not None:
        yield from _of_edges(dataset, survey, settings.hub)
    if settings.graph and len(survey.entities) > 1:
        yield from _of_the_graph(transfer, survey, settings)
    elif settings.graph and dataset.transactions.edges is None:
        raise InputError(
            "--graph links the entities that share a transaction, so it needs two: give --entity "
            "twice, or --sender and --receiver."
        )


def _of_transfers(sender: str, receiver: str, survey: ColumnSurvey) -> Iterator[Feature]:
    """What an account does in its own column is among its features as an entity already."""
    ends: dict[str, Any] = {"sender": sender, "receiver": receiver}
    crossed: list[dict[str, Any]] = [
        ends | {"end": "sender", "way": "in"},
        ends | {"end": "receiver", "way": "out"},
    ]
    yield Mismatch(column=sender, other=receiver)
    for side in crossed:
        for window in ("1d", "30d"):
            # Over a window much longer than the data, counts only tell the date.
            if window == "1d" or parse_duration(window) <= survey.span / 2:
                yield flows.Degree(**side, window=window)
            yield flows.Fan(**side, window=window)
        yield flows.SinceTransfer(**side, window="30d")
        yield flows.FlowFrauds(**side, window="90d")
        yield flows.Dormancy(**ends, end=side["end"], window="180d")
    yield flows.Flow(**ends, way="in", window="1d")
    for window in ("1h", "1d", "7d"):
        yield flows.PassThrough(**ends, window=window)
    yield flows.Cycle(**ends, window="7d", hops=4)
    yield flows.Cycle(**ends, window="30d", hops=6, tolerance=0.2)


def _of_the_graph(
    accounts: tuple[str, str] | None, survey: ColumnSurvey, settings: Settings
) -> Iterator[Feature]:
    """Shops link strangers, even small ones. So there is a second graph without such entities."""
    customer, *others = keys = survey.entities[: measures.MOST_KEYS]
    close = [
        key for key in others if key[0] in (accounts or ()) or _is_personal(survey, key, customer)
    ]
    columns = [None, *survey.inputs("number")[:_MOST_GRAPH_COLUMNS]]
    for among in dict.fromkeys([keys, (customer, *close) if close else keys]):
        graph: dict[str, Any] = {
            "among": among,
            "accounts": accounts,
            "window": settings.graph_window,
            "every": settings.graph_every,
            "hub": settings.hub,
        }
        for per in among:
            yield measures.PageRank(per=per, **graph)
            yield measures.Coreness(per=per, **graph)
            yield measures.ComponentSize(per=per, **graph)
            yield measures.CommunitySize(per=per, **graph)
            yield measures.FraudHops(per=per, **graph)
        yield measures.Neighbours(per=customer, **graph)
        yield measures.FraudShare(per=customer, **graph)
        if among == (customer, *close) and not accounts:
            yield measures.CircleSize(per=customer, **graph)
        for column in columns:
            yield measures.NeighbourMean(per=customer, column=column, **graph)


def _is_personal(survey: ColumnSurvey, key: Key, customer: Key) -> bool:
    """Whether most rows have a value of the key that only a few customers use."""
    source = survey.source
    rows, begins = source.grouped(key)
    value = np.full(len(source.time), -1)
    value[rows] = begins.cumsum() - 1
    uses, first_use = source.grouped(key + customer)
    customers = np.bincount(value[uses[first_use]])[value[uses]]
    return bool(2 * (customers <= _FEW_CUSTOMERS).sum() > len(uses))


def _of_edges(dataset: Dataset, survey: ColumnSurvey, hub: int) -> Iterator[Feature]:
    def linked(measure: Measure, *along: Way, statistic: Statistic = "mean") -> Feature:
        return EdgeMeasure(measure=measure, along=along, statistic=statistic, hub=hub)

    for measure in (*_DEGREES, *_PLACES):
        yield from (linked(measure, *along) for along in ((), ("in",), ("out",)))
    if not _is_the_step(size := linked("component_size"), dataset, hub):
        yield size
    for measure in (*_DEGREES, "page_rank", "coreness"):
        yield from (linked(measure, "any"), linked(measure, "any", "any"))
    for measure, way in product(_DEGREES, _DIRECTIONS):
        yield linked(measure, way, statistic="min")
        yield linked(measure, way, statistic="max")
        yield from (linked(measure, way, then, statistic="max") for then in _DIRECTIONS)
    # With every turn of direction kept apart, these spell out the shape around a transaction.
    for measure, links in product(_DEGREES, range(2, _LONGEST_PATH + 1)):
        yield from (linked(measure, *along) for along in product(_DIRECTIONS, repeat=links))
    for column, way in product([None, *survey.inputs("number")[:_MOST_EDGE_COLUMNS]], _DIRECTIONS):
        yield EdgeColumn(column=column, along=(way,), hub=hub)
    yield EdgeFraudHops(hub=hub)


def _is_the_step(size: Feature, dataset: Dataset, hub: int) -> bool:
    """Whether most rows are connected to most of a large step, whose size only tells the date."""
    transactions = dataset.transactions
    time = transactions.time[: transactions.count_before(dataset.timeline.cutoff)]
    step = time.searchsorted(time, "right") - time.searchsorted(time)
    sizes = compute([size], transactions)[: len(time), 0]
    return bool(((2 * sizes > step) & (step > hub)).mean() > 0.5)
