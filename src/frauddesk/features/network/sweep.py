"""Computes the features that read other entities' rows, for a whole file."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import pairwise
from typing import TypeVar, cast

import numpy as np

from frauddesk.arrays import Floats, Ints, Matrix
from frauddesk.errors import InputError
from frauddesk.features import loops
from frauddesk.features.declaration import LARGEST, Feature, Values
from frauddesk.features.network.edges import EdgeFeature, EdgeSteps
from frauddesk.features.network.flows import FlowFeature
from frauddesk.features.network.measures import GraphFeature, measure
from frauddesk.features.network.snapshot import Snapshot, SnapshotSchedule
from frauddesk.features.network.transfers import SweepFlows, account_codes
from frauddesk.features.source import FeatureSource
from frauddesk.parallel import in_parallel

Kind = TypeVar("Kind", bound=Feature)
Shared = TypeVar("Shared", bound=Hashable)


def sharing(
    features: Sequence[Feature], kind: Callable[..., Kind], what: Callable[[Kind], Shared]
) -> dict[Shared, dict[int, Kind]]:
    """The features of a kind under their columns, in groups that have something in common."""
    groups: dict[Shared, dict[int, Kind]] = defaultdict(dict)
    for column, feature in enumerate(features):
        if isinstance(feature, cast(type[Kind], kind)):
            groups[what(feature)][column] = feature
    return groups


def fill(
    matrix: Matrix, features: Sequence[Feature], source: FeatureSource, edges: Ints | None
) -> None:
    for ends, flows in sharing(features, FlowFeature, lambda f: (f.sender, f.receiver)).items():
        _fill_flows(matrix, flows, SweepFlows(source, *ends))
    for series, measures in sharing(features, GraphFeature, lambda f: f.series).items():
        _fill_snapshots(matrix, measures, source, series)
    for reach, linked in sharing(features, EdgeFeature, lambda f: (f.length, f.hub)).items():
        if edges is None:
            name = next(iter(linked.values())).name
            raise InputError(f"The feature {name} reads an edge list. Give it with --edges.")
        steps = EdgeSteps(source, edges, *reach)
        for column, feature in linked.items():
            matrix[:, column] = _bounded(feature.compute(steps))


def _bounded(values: Values) -> Floats:
    return np.asarray(values, float).clip(-LARGEST, LARGEST)


def _fill_flows(matrix: Matrix, members: Mapping[int, FlowFeature], transfers: SweepFlows) -> None:
    def fill_one(column: int) -> None:
        feature = members[column]
        with np.errstate(divide="ignore", invalid="ignore"):
            matrix[:, column] = _bounded(feature.compute(transfers))
        matrix[transfers.accounts[feature.end] < 0, column] = np.nan

    in_parallel(fill_one, members)


def _fill_snapshots(
    matrix: Matrix,
    members: Mapping[int, GraphFeature],
    source: FeatureSource,
    series: SnapshotSchedule,
) -> None:
    features, time = list(members.values()), source.time
    nodes, columns = _nodes(source, series), np.array(list(members))
    lines = np.array([series.among.index(feature.per) for feature in features])
    values = {c: source.measured(c) for feature in features for c in feature.measured}
    start = end = position = np.empty(0, np.int64)
    if source.outcomes and any(feature.reads_outcomes for feature in features):
        held = source.outcomes.label_spans
        start, end, position = (one[held.fraud] for one in (held.start, held.end, held.position))
    entities = int(nodes.max(initial=-1)) + 1

    def fill_period(bounds: tuple[int, int]) -> None:
        since, taken = series.span(int(time[bounds[0]]) // series.every)
        past = slice(*time.searchsorted([since, taken]))
        present = np.zeros(entities + 1, bool)
        present[nodes[:, past]] = True
        present[-1] = False  # which stands for a missing entity
        number = np.where(present, present.cumsum() - 1, -1)
        frauds = number[nodes[:, position[(since <= start) & (start < taken) & (taken <= end)]]]
        own = {column: numbers[past] for column, numbers in values.items()}
        size = int(present.sum())
        graph = Snapshot(size, number[nodes[:, past]], own, frauds[frauds >= 0], series.hub)
        asked = number[nodes[:, slice(*bounds)]]
        table = measure(features, graph)
        block = np.array([of[asked[line]] for of, line in zip(table, lines, strict=True)])
        loops.scatter(block, np.arange(*bounds), columns, matrix)

    firsts = np.unique(time // series.every, return_index=True)[1]
    in_parallel(fill_period, pairwise([*firsts.tolist(), len(time)]))


def _nodes(source: FeatureSource, series: SnapshotSchedule) -> Ints:
    """A line for each key, with a number for each row's entity and -1 where it has none."""
    nodes, used = np.full((len(series.among), len(source.time)), -1), 0
    accounts: dict[tuple[str, ...], Ints] = {}
    if series.accounts:
        codes = account_codes(source, *series.accounts)
        accounts = {(name,): own for name, own in zip(series.accounts, codes, strict=True)}
        used = max(int(own.max(initial=-1)) for own in codes) + 1
    for line, key in zip(nodes, series.among, strict=True):
        if key in accounts:
            line[:] = accounts[key]
        else:
            rows, begins = source.grouped(key)
            line[rows] = used + begins.cumsum() - 1
            used += int(begins.sum())
    return nodes
