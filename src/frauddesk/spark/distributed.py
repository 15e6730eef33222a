"""Work on one large item in each task, as steps of a Spark DataFrame."""

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from frauddesk.arrays import Ints
from frauddesk.spark import parcels
from frauddesk.spark.parcels import COLUMNS, ROW_BYTES, Batches, Numbered
from frauddesk.spark.session import Cluster
from frauddesk.spark.tasks import as_task, refusing

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, Row

Item = TypeVar("Item", covariant=True)
Result = TypeVar("Result")
Sent = Iterable[tuple[int, Result]]  # parcels, each with the number of the task that gets it

_LOAD = 64 * 2**20  # bytes, which a JVM of the default size holds several times over
_MOST_PASSES = 16  # over one kept frame, each to fetch a part of it
_Place = tuple[int, int]  # a task, and a byte of its item


@dataclass(frozen=True)
class Distributed(Generic[Item]):
    """One large item for each task. Nothing runs until a result is asked for, and Spark makes a
    lost item again, so work must give the same result every time.

    Every result starts afresh from what was last `kept`, so keep what is used twice. The steps
    between two shuffles run as one Python function.
    """

    cluster: Cluster
    frame: "DataFrame"
    items: Callable[[Batches], Numbered]  # from the rows of one of the frame's partitions
    tasks: int  # 0 where they are not numbered in a row
    scattered: bool = False  # whether a task's rows are still to be brought together

    @staticmethod
    def numbers(cluster: Cluster, tasks: int) -> "Distributed[int]":
        """Each task's item is its own number."""
        frame = cluster.session.range(0, tasks, 1, tasks).toDF("task")
        return Distributed(cluster, frame, _own_numbers, tasks)

    @staticmethod
    def of(cluster: Cluster, items: Sequence[Result]) -> "Distributed[Result]":
        keys = parcels.shuffle_keys(len(items))
        rows = [
            row
            for task, item in enumerate(items)
            for batch in parcels.packed(item, task, keys[task], task, 0)
            for row in zip(*batch.to_pydict().values(), strict=True)
        ]
        frame = cluster.session.createDataFrame(rows, COLUMNS)
        return Distributed(cluster, frame, parcels.unpacked, len(items), scattered=True)

    def map(self, work: Callable[[Item], Result]) -> "Distributed[Result]":
        return self.numbered(lambda _, item: work(item))

    def numbered(self, work: Callable[[int, Item], Result]) -> "Distributed[Result]":
        """`work` is also given the task's number."""
        items = partial(_mapped, self.items, work)
        return Distributed(self.cluster, self.frame, items, self.tasks, self.scattered)

    def send(self, work: Callable[[int, Item], Sent[Result]]) -> "Shuffle[Result]":
        return Shuffle([self.numbered(work)])

    def kept(self) -> "Distributed[Item]":
        """Stored once it has been made, until the run ends."""
        cluster, own = self.cluster, self if self.items is parcels.gathered else self._packed()
        if cluster.scratch:  # a table remembers no partitions
            return replace(own, frame=cluster.keep(own.frame, cluster.until), scattered=True)
        return replace(own, frame=cluster.keep(own._together(), cluster.until), scattered=False)

    def collect(self, tasks: range | None = None) -> list[Item]:
        """For small items: all of them, or those of some tasks."""
        return list(_opened(_rows(self._among(tasks)._packed().frame)))

    def each(self, tasks: range | None = None) -> Iterator[Item]:
        """For large items: all are made at once, and then fetched a small load at a time."""
        with self.cluster.until.enter_context(ExitStack()) as until:
            frame = self.cluster.keep(self._among(tasks)._packed().frame, until)
            with refusing():
                sizes = frame.filter("start = 0").select("task", "size").collect()
            bounds = _loads(sorted((task, size) for task, size in sizes))
            yield from _opened(chain.from_iterable(_fetched(self.cluster, frame, bounds)))

    def _among(self, tasks: range | None) -> "Distributed[Item]":
        if tasks is None:
            return self
        chosen = f"task >= {tasks.start} AND task < {tasks.stop}"
        return replace(self, frame=self.frame.filter(chosen))

    def _packed(self) -> "Distributed[Item]":
        """With the items themselves in the frame."""
        if self.items is parcels.unpacked:
            return self
        frame = self.numbered(lambda task, item: [(task, item)])._posted(self.tasks)
        return Distributed(self.cluster, frame, parcels.unpacked, self.tasks)

    def _posted(self, tasks: int, side: int = 0, sides: int = 1) -> "DataFrame":
        """The rows of the parcels that each item sends to some of so many tasks."""
        keys = parcels.shuffle_keys(tasks) if tasks else None
        work = partial(_posted, self.items, keys, side, sides)
        return self._together().mapInArrow(as_task(work), COLUMNS)

    def _together(self) -> "DataFrame":
        if not self.scattered:
            return self.frame
        # `shuffle_keys` foresees the hash of an int, which is not that of a long.
        key = self.frame["key"].cast("int")
        if self.tasks:
            return self.frame.repartition(self.tasks, key)
        # Several tasks may share a partition, and then take turns.
        return self.frame.repartition(key).sortWithinPartitions("task")


@dataclass(frozen=True)
class Shuffle(Generic[Item]):
    """Parcels on their way to other tasks."""

    senders: Sequence[Distributed[Sent[Item]]]

    def beside(self, other: "Shuffle[Result]") -> "Shuffle[Item | Result]":
        return Shuffle([*self.senders, *other.senders])

    def deliver(self, tasks: int) -> Distributed[list[Item]]:
        """Each task's parcels, in no particular order. A task that gets none has no item."""
        sides = len(self.senders)
        frames = [one._posted(tasks, side, sides) for side, one in enumerate(self.senders)]
        frame = reduce(lambda first, second: first.union(second), frames)
        return Distributed(self.senders[0].cluster, frame, parcels.gathered, tasks, scattered=True)


def _own_numbers(batches: Batches) -> Numbered:
    return ((task, task) for batch in batches for task in batch["task"].to_pylist())


def _mapped(
    items: Callable[[Batches], Numbered], work: Callable[[int, Any], Any], batches: Batches
) -> Numbered:
    # Unlike a loop, `map` lets go of each item before the next step starts on its result.
    return map(lambda own: (own[0], work(*own)), items(batches))  # noqa: C417


def _posted(
    items: Callable[[Batches], Numbered], keys: Ints | None, side: int, sides: int, batches: Batches
) -> Batches:
    for sender, sent in items(batches):
        for number, (task, parcel) in enumerate(sent):
            key = task % (2**31 - 1) if keys is None else keys[task]
            yield from parcels.packed(parcel, task, key, sender * sides + side, number)


def _rows(frame: "DataFrame") -> list["Row"]:
    with refusing():
        return sorted(frame.select("task", "start", "data").collect(), key=lambda row: row[:2])


def _opened(rows: Iterable["Row"]) -> Iterator[Any]:
    for _, own in groupby(rows, lambda row: row[0]):
        yield pickle.loads(b"".join(row[2] for row in own))


def _loads(sizes: list[tuple[int, int]]) -> list[_Place]:
    """Where each load begins, and then where the last ends, given the size of each task's item."""
    bounds: list[_Place] = []
    room = 0  # in the last load
    for task, size in sizes:
        bounds += [(task, start) for start in range(room, size, _LOAD)]
        room = (room - math.ceil(size / ROW_BYTES) * ROW_BYTES) % _LOAD
    return bounds + sizes[-1:]


def _fetched(cluster: Cluster, frame: "DataFrame", bounds: list[_Place]) -> Iterator[list["Row"]]:
    """Spark reads all of a kept frame to find some of its rows, so a large one is kept in parts."""
    step = max(math.ceil((len(bounds) - 1) / _MOST_PASSES), 1)
    for first in range(0, len(bounds) - 1, step):
        own = bounds[first : first + step + 1]
        (low, start), (high, end) = own[0], own[-1]
        part = frame.filter(
            f"task BETWEEN {low} AND {high} AND (task > {low} OR start >= {start}) "
            f"AND (task < {high} OR start < {end})"
        )
        if len(own) == 2:
            yield _rows(part)
        else:
            with cluster.until.enter_context(ExitStack()) as until:
                yield from _fetched(cluster, cluster.keep(part, until), own)
