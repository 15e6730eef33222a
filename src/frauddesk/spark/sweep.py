"""Computes features across the cluster, in two shuffles: out to the entities' tasks, and back."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from frauddesk.arrays import Ints, Matrix
from frauddesk.features import Count, Feature, Frequency, compute, loops
from frauddesk.features.attempts import AttemptFeature, Payers, inputs_of, payers_of
from frauddesk.features.declaration import LARGEST, RowFeature, key_columns
from frauddesk.features.source import FeatureSource
from frauddesk.spark.distributed import Distributed
from frauddesk.spark.partitions import Partition, Partitions, by_task, drawn, merged
from frauddesk.spark.routes import SEEN_PER_TASK, Keyed, Route, plan_routes, refuse_unsplittable
from frauddesk.spark.totals import (
    EVERYONE,
    Question,
    RunningTotals,
    TotalChanges,
    Totals,
    TotalStream,
    advance,
    no_totals,
    questions_of,
    steps_of,
)

_WANTED = " wanted"  # no user's column starts with a space


@dataclass(frozen=True)
class PartitionFeatures:
    """The wanted rows of a partition."""

    partition: Partition
    x: Matrix


@dataclass(frozen=True)
class _Block:
    position: Ints
    columns: list[int]
    x: Matrix


@dataclass(frozen=True)
class _Home:
    """A partition's wanted rows, and what running totals say about them."""

    partition: Partition
    tallied: list[_Block]
    traffic: dict[int, Ints]  # by window


def sweep(
    partitions: Partitions, features: Sequence[Feature], size: int
) -> Distributed[PartitionFeatures]:
    """Every bit equals that of `compute` on all the rows. A task has about `size` of them."""
    refuse_unsplittable(features)
    if payers := payers_of(features):
        partitions = _with_picked(partitions, payers, size)
    share = min(SEEN_PER_TASK / size, 1)
    keys = {c for f in features if isinstance(f, Keyed) for c in key_columns(f.key)}

    def some(partition: Partition) -> Partition:
        return partition.narrowed(keys, outcomes=True).where(
            drawn(partition.position, share, seed=0)
        )

    routes = plan_routes(features, merged(partitions.spread.map(some).collect()), share, size)
    plan = Sweep(tuple(features), routes, partitions.cuts, partitions.firsts)
    parcels = partitions.spread.send(plan.out).deliver(int(plan.first_tasks[-1]))
    changes = []
    if plan.questions:
        parcels = parcels.kept()
        changes = parcels.map(plan.change).collect(range(len(partitions)))
    starts = plan.starts(changes)
    back = parcels.send(lambda task, own: plan.back(task, own, starts))
    return back.deliver(len(partitions)).map(plan.assembled)


def _with_picked(partitions: Partitions, payers: Sequence[Payers], size: int) -> Partitions:
    """A segment's task can't tell a new payer from a returning one, so a sweep of its own adds
    that to every row."""
    inputs = inputs_of(payers)

    def all_wanted(partition: Partition) -> Partition:
        columns = partition.transactions.columns.hstack([pl.Series(_WANTED, partition.wanted)])
        transactions = replace(partition.transactions, columns=columns)
        return replace(partition, transactions=transactions, wanted=np.ones(len(partition), bool))

    def picked(part: PartitionFeatures) -> Partition:
        own, values = part.partition.transactions, dict(zip(inputs, part.x.T, strict=True))
        marks = [
            pl.Series(one.column, one.picks([values[f] for f in one.inputs])) for one in payers
        ]
        transactions = replace(own, columns=own.columns.drop(_WANTED).hstack(marks))
        wanted = own.columns.get_column(_WANTED).to_numpy()
        return replace(part.partition, transactions=transactions, wanted=wanted)

    everyone = replace(partitions, spread=partitions.spread.map(all_wanted))
    return replace(partitions, spread=sweep(everyone, inputs, size).map(picked).kept())


@dataclass(frozen=True)
class Sweep:
    """The work of each task. The first tasks are the partitions' own, then come each route's."""

    features: tuple[Feature, ...]
    routes: list[Route]
    cuts: Ints
    firsts: Ints

    @cached_property
    def first_tasks(self) -> Ints:
        return np.cumsum([len(self.cuts) + 1, *(route.tasks for route in self.routes)])

    @cached_property
    def questions(self) -> set[Question]:
        asked: set[Question] = {
            (TotalStream(EVERYONE, "all", feature.length), None)
            for feature in self.features
            if isinstance(feature, Frequency)
        }
        for number, route in enumerate(self.routes):
            for feature in route.tallied_features.values():
                asked |= questions_of(feature, number)
        return asked

    def out(
        self, task: int, partition: Partition
    ) -> Iterator[tuple[int, Partition | TotalChanges]]:
        yield task, partition.where(partition.wanted)
        entities = {EVERYONE: np.zeros(len(partition), np.int64)}
        for number, route in enumerate(self.routes):
            shared, entities[number] = route.place(partition)
            for to, part in route.parcels(partition, shared, entities[number]):
                yield int(self.first_tasks[number]) + to, part
        for stream in {stream for stream, _ in self.questions}:
            sums = any(quantity for asked, quantity in self.questions if asked == stream)
            entity = entities[stream.route]
            yield from steps_of(partition, stream, entity, self.cuts, with_amount=sums)

    def change(self, parcels: list[Partition | TotalChanges]) -> Totals:
        """By how much the running totals change within a partition."""
        totals, nothing = self._no_totals(), np.arange(0)
        no_rows = {stream.route: nothing for stream, _ in totals}
        advance(totals, [one for one in parcels if isinstance(one, TotalChanges)], nothing, no_rows)
        return totals

    def starts(self, changes: list[Totals]) -> list[Totals]:
        """The running totals at the start of each partition."""
        starts = [self._no_totals()]
        for change in changes or [{}] * len(self.cuts):
            starts.append({asked: starts[-1][asked] + change[asked] for asked in change})
        return starts

    def back(
        self, task: int, parcels: list[Partition | TotalChanges], starts: list[Totals]
    ) -> Iterator[tuple[int, _Home | _Block]]:
        parts = [parcel for parcel in parcels if isinstance(parcel, Partition)]
        if task < self.first_tasks[0]:
            steps = [parcel for parcel in parcels if isinstance(parcel, TotalChanges)]
            yield task, self._home(parts[0], steps, deepcopy(starts[task]))
        elif any(part.wanted.any() for part in parts):
            route = self.routes[self.first_tasks.searchsorted(task, side="right") - 1]
            # One entity's task can't know the whole traffic, so that division comes later.
            features = [
                Count(per=feature.per, window=feature.window)
                if isinstance(feature, Frequency)
                else feature
                for feature in route.features.values()
            ]
            partition = merged(parts)
            x, wanted = (
                compute(features, partition.transactions, partition.outcomes),
                partition.wanted,
            )
            home = np.where(
                wanted, self.firsts.searchsorted(partition.position, side="right") - 1, -1
            )
            for to, rows in by_task(home):
                yield to, _Block(partition.position[rows], list(route.features), x[rows])

    def assembled(self, parcels: list[_Home | _Block]) -> PartitionFeatures:
        (home,) = (parcel for parcel in parcels if isinstance(parcel, _Home))
        partition = home.partition
        x = np.full((len(partition), len(self.features)), np.nan, np.float32)
        if not len(partition):
            return PartitionFeatures(partition, x)

        def fill(block: _Block) -> None:
            rows = partition.position.searchsorted(block.position)
            loops.scatter(block.x.T, rows, np.array(block.columns), x)

        if own := {c: f for c, f in enumerate(self.features) if isinstance(f, RowFeature)}:
            fill(
                _Block(
                    partition.position,
                    list(own),
                    compute(list(own.values()), partition.transactions),
                )
            )
        x[:, [isinstance(feature, AttemptFeature) for feature in self.features]] = 0
        for block in parcels:
            if isinstance(block, _Block):
                fill(block)
        for column, feature in enumerate(self.features):
            if isinstance(feature, Frequency):
                with np.errstate(divide="ignore", invalid="ignore"):
                    x[:, column] = x[:, column].astype(float) / home.traffic[feature.length]
        for block in home.tallied:
            fill(block)
        return PartitionFeatures(partition, x)

    def _no_totals(self) -> Totals:
        return no_totals(
            self.questions, lambda route: 1 if route == EVERYONE else len(self.routes[route].hot)
        )

    def _home(self, partition: Partition, steps: list[TotalChanges], totals: Totals) -> _Home:
        if not len(partition):
            return _Home(partition, [], {})
        hot = {n: route.place(partition)[1] for n, route in enumerate(self.routes) if route.tallied}
        everyone = {EVERYONE: np.zeros(len(partition), np.int64)}
        seen = advance(totals, steps, partition.time, hot | everyone)
        blocks = []
        for number, entity in hot.items():
            features = self.routes[number].tallied_features
            history = RunningTotals(
                number, FeatureSource(partition.transactions).amount, seen.__getitem__
            )
            with np.errstate(all="ignore"):
                x = np.array(
                    [feature.compute(history) for feature in features.values()], np.float32
                )
            x = x.clip(-LARGEST, LARGEST).T[entity >= 0]
            blocks.append(_Block(partition.position[entity >= 0], list(features), x))
        traffic = {s.window: counts[0] for (s, _), counts in seen.items() if s.route == EVERYONE}
        return _Home(partition, blocks, traffic)
