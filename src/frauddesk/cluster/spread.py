"""The few things that are asked of Spark."""

import gc
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from frauddesk.errors import InputError

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext

Item = TypeVar("Item", covariant=True)
Result = TypeVar("Result")
Sent = Iterable[tuple[int, Result]]  # parcels, each with the number of the task that gets it

_REFUSAL = "frauddesk refuses "
_AT_ONCE = 2


@dataclass(frozen=True)
class Spread(Generic[Item]):
    """One large item for each task. Nothing runs until a result is asked for, and Spark makes a
    lost item again, so work must give the same result every time."""

    rdd: "RDD[Any]"

    @staticmethod
    def of(context: "SparkContext", items: Sequence[Result]) -> "Spread[Result]":
        return Spread(context.parallelize(items, len(items)))

    @property
    def tasks(self) -> int:
        return self.rdd.getNumPartitions()

    def map(self, work: Callable[[Item], Result]) -> "Spread[Result]":
        return self.numbered(lambda _, item: work(item))

    def numbered(self, work: Callable[[int, Item], Result]) -> "Spread[Result]":
        """`work` is also given the task's number."""
        single = partial(_run, lambda task, item: [work(task, item)])
        return Spread(self.rdd.mapPartitionsWithIndex(single))

    def beside(self, other: "Spread[Result]") -> "Spread[Item | Result]":
        return Spread(self.rdd.union(other.rdd))

    def send(self, work: Callable[[int, Item], Sent[Result]]) -> "Post[Result]":
        return Post(self.rdd.mapPartitionsWithIndex(partial(_run, work)))

    def kept(self, until: ExitStack) -> "Spread[Item]":
        """Stored on the executors' disks once it has been made."""
        from pyspark import StorageLevel

        until.callback(self.rdd.persist(StorageLevel.DISK_ONLY).unpersist)
        return self

    def collect(self, tasks: Sequence[int] | None = None) -> list[Item]:
        """For small items: all of them, or those of some tasks."""
        with _refusing():
            return self.rdd.context.runJob(self.rdd, iter, tasks)

    def each(self, tasks: Sequence[int] | None = None) -> Iterator[Item]:
        """For large items: all are made at once, and then fetched a few at a time."""
        tasks = range(self.tasks) if tasks is None else tasks
        with ExitStack() as stack:
            if len(tasks) > _AT_ONCE:
                self.kept(stack).map(lambda _: None).collect(tasks)
            for start in range(0, len(tasks), _AT_ONCE):
                yield from self.collect(tasks[start : start + _AT_ONCE])


@dataclass(frozen=True)
class Post(Generic[Item]):
    """Parcels on their way to other tasks."""

    rdd: "RDD[tuple[int, Any]]"

    def deliver(self, tasks: int) -> Spread[list[Item]]:
        """Each task's parcels, in no particular order."""
        return Spread(self.rdd.partitionBy(tasks, int).mapPartitions(_opened))


def _opened(parcels: Iterable[tuple[int, Result]]) -> list[list[Result]]:
    return [[parcel for _, parcel in parcels]]


def _run(work: Callable[[int, Any], Iterable[Any]], task: int, items: Iterable[Any]) -> Any:
    _spare_modules(len(sys.modules))
    try:
        for item in items:
            yield from work(task, item)
    except InputError as error:
        # Only text comes back from a failed task, in the middle of a stack trace.
        raise RuntimeError(_REFUSAL + str(error).encode().hex()) from None


@cache
def _spare_modules(_imported: int) -> None:
    """Spark collects garbage after each task, and would go through every library each time."""
    gc.freeze()


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if found := re.search(f"{_REFUSAL}([0-9a-f]+)", str(error)):
            raise InputError(bytes.fromhex(found[1]).decode()) from None
        raise
