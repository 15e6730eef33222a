"""Which task computes which entity's features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Ints
from frauddesk.errors import InputError
from frauddesk.features import Feature, Frequency
from frauddesk.features.attempts import AttemptFeature, payers_of
from frauddesk.features.declaration import HistoryFeature
from frauddesk.features.source import FeatureSource, Key
from frauddesk.spark.partitions import Partition, by_task, expanded
from frauddesk.spark.totals import is_additive

SEEN_PER_TASK = 200  # rows, in the sample from which routes are planned
_MOST_OVERLAP = 4  # times the rows of a task

Keyed = HistoryFeature | AttemptFeature


@dataclass(frozen=True)
class Route:
    """Features that share a key, or keys that contain it. Entities go to tasks by their hash.

    A hot entity would fill half a task. It is cut into stretches of time, each of which is sent
    with its look-back. If all the features are sums, it is `tallied` and not sent at all.
    """

    key: Key
    features: dict[int, Keyed]  # by their column in the matrix
    hot: Ints  # hashes, ascending
    tallied: bool
    shared: int  # the number of tasks for the other entities
    cuts: tuple[Ints, ...] = ()  # for each hot entity

    @cached_property
    def _firsts(self) -> Ints:
        """Each hot entity's first task, and then the number of tasks."""
        return np.cumsum([self.shared, *(len(cuts) + 1 for cuts in self.cuts)])

    @property
    def tasks(self) -> int:
        return int(self._firsts[-1])

    @property
    def tallied_features(self) -> dict[int, HistoryFeature]:
        own = self.features if self.tallied else {}
        return {column: one for column, one in own.items() if isinstance(one, HistoryFeature)}

    def place(self, partition: Partition) -> tuple[Ints, Ints]:
        """Each row's shared task, and its entity's place among the hot ones; -1 for neither."""
        entity, keyed = _entities(partition, self.key)
        place = self.hot.searchsorted(entity)
        is_hot = keyed & (np.append(self.hot, 0)[place] == entity) & (place < len(self.hot))
        return np.where(keyed & ~is_hot, entity % self.shared, -1), np.where(is_hot, place, -1)

    def parcels(
        self, partition: Partition, task: Ints, hot: Ints
    ) -> Iterator[tuple[int, Partition]]:
        features = self.features.values()
        partition = partition.narrowed(
            {column for feature in features for column in feature.columns}
            | {payers.column for payers in payers_of(list(features))},
            outcomes=any(feature.uses_outcomes for feature in features),
        )
        yield from ((to, partition.take(rows)) for to, rows in by_task(task))
        if self.tallied or not (hot >= 0).any():
            return
        last_seen = _last_seen(partition, list(features))
        for entity, rows in by_task(hot):
            cuts = self.cuts[entity]
            own, last = (
                cuts.searchsorted(t[rows], side="right") for t in (partition.time, last_seen)
            )
            which, stretches = expanded(own, last + 1)
            for stretch, sent in by_task(stretches):
                part = partition.take(rows[which[sent]])
                wanted = part.wanted & (own[which[sent]] == stretch)
                yield int(self._firsts[entity]) + stretch, replace(part, wanted=wanted)


def refuse_unsplittable(features: Sequence[Feature]) -> None:
    for feature in features:
        if feature.partition is None:
            raise InputError(
                f"The feature {feature.name} can't run on Spark, because it reads other entities' "
                f"rows. Leave out --spark, or do without the group {feature.group}."
            )


def plan_routes(
    features: Sequence[Feature], sample: Partition, share: float, size: int
) -> list[Route]:
    """`sample` has this `share` of the rows, and a task should have about `size` of them."""
    # Attempts are never tallied, so they must not share a route with what could be.
    kinds = (HistoryFeature, AttemptFeature)
    own = ({c: f for c, f in enumerate(features) if isinstance(f, kind)} for kind in kinds)
    return [route for some in own for route in _routes(some, sample, share, size)]


def _routes(features: dict[int, Any], sample: Partition, share: float, size: int) -> list[Route]:
    by_key: dict[Key, dict[int, Keyed]] = {}
    for column, feature in features.items():
        by_key.setdefault(tuple(sorted(set(feature.key))), {})[column] = feature
    seen = size * share  # of a task's rows
    alone = {key: _route(key, own, sample, seen) for key, own in by_key.items()}
    routes: list[Route] = []
    for key in sorted(alone, key=len):
        route = alone[key]
        # A card's payments at one merchant are among that card's payments, so they share a route.
        hosts = [
            host
            for host in routes
            if set(host.key) < set(key) and not (host.tallied and len(host.hot))
        ]
        # A frequency is swept as a count, which is exact only for an entity that is not hot.
        counted = [c for c, feature in route.features.items() if isinstance(feature, Frequency)]
        if counted and len(route.hot) and not route.tallied:
            routes.append(_route(key, {c: route.features.pop(c) for c in counted}, sample, seen))
        if hosts and not counted:
            host = min(hosts, key=lambda host: len(host.hot))
            host.features.update(route.features)
        else:
            routes.append(route)
    return [_with_cuts(route, sample, share, size) for route in routes]


def _route(key: Key, features: dict[int, Keyed], sample: Partition, seen: float) -> Route:
    entity, keyed = _entities(sample, key)
    values, rows = np.unique(entity[keyed], return_counts=True)
    is_hot = rows > seen / 2
    tallied = bool(is_hot.any()) and all(map(is_additive, features.values()))
    return Route(key, features, values[is_hot], tallied, int(rows[~is_hot].sum() / seen) + 1)


def _with_cuts(route: Route, sample: Partition, share: float, size: int) -> Route:
    if route.tallied:
        return route
    last_seen, cuts = _last_seen(sample, list(route.features.values())), []
    for _, rows in by_task(route.place(sample)[1]):
        time = sample.time[rows]
        cuts.append(own := np.unique(time[:: max(int(size * share), 1)])[1:])
        if any(isinstance(feature, AttemptFeature) for feature in route.features.values()):
            continue  # nobody chose these, so they must not stop a run; their rows are narrow
        earlier = time.searchsorted(own) - np.sort(last_seen[rows]).searchsorted(own)
        if (overlap := earlier.max(initial=0) / share) > _MOST_OVERLAP * size:
            longest = max(route.features.values(), key=lambda f: (not is_additive(f), f.length))
            raise InputError(
                f"The feature {longest.name} can't run on Spark in tasks of {size:,} rows: one "
                f"{'+'.join(route.key)} has about {float(f'{overlap:.2g}'):,.0f} transactions in "
                f"its look-back. Give --task-rows {float(f'{overlap / 3:.2g}'):.0f} and the "
                "executors more memory, or make that column a --category and not an --entity."
            )
    return replace(route, cuts=tuple(cuts))


def _entities(partition: Partition, key: Key) -> tuple[Ints, Bools]:
    """The hash of each row's key, and whether it has a whole one."""
    source = FeatureSource(partition.transactions)
    parts = pl.DataFrame({str(place): source.column(part) for place, part in enumerate(key)})
    keyed = np.all([part.is_not_null().to_numpy() for part in parts], axis=0)
    return parts.hash_rows().to_numpy().view(np.int64), keyed


def _last_seen(partition: Partition, features: list[Keyed]) -> Ints:
    """Until when each row counts in a feature. A late report keeps an old row alive."""
    last = partition.time + max(feature.length for feature in features)
    windows = [feature.length for feature in features if feature.reads_outcomes]
    if windows and partition.outcomes:
        label_spans = partition.outcomes.label_spans
        np.maximum.at(last, label_spans.position, label_spans.start + max(windows))
    return last
