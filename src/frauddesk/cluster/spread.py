"""The few things that are asked of Spark."""

import gc
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, chain, groupby
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from frauddesk.errors import InputError

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext

Item = TypeVar("Item", covariant=True)
Result = TypeVar("Result")
Sent = Iterable[tuple[int, Result]]  # parcels, each with the number of the task that gets it

_REFUSAL = "frauddesk refuses "
_OUT_OF_MEMORY = "OutOfMemoryError|exit code 52|Python worker exited unexpectedly"
_LOAD = 32 * 2**20  # bytes, which a JVM of the default size holds several times over
_Crate = tuple[tuple[int, int], bytes]  # some of a task's items, labelled with it and a number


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
        """For large items: all are made at once, and then fetched a small load at a time."""
        with ExitStack() as stack:
            crates = Spread[_Crate](self.rdd.mapPartitionsWithIndex(_crated)).kept(stack)
            sizes = dict(crates.map(lambda crate: (crate[0], len(crate[1]))).collect(tasks))
            holder = {label: label[0] for label in sizes}
            if any(number for _, number in sizes):  # a task's results come all at once
                holder = {label: place for place, label in enumerate(sizes)}
                sent = crates.send(lambda _, c: [(holder[c[0]], c)] if c[0] in holder else [])
                crates = sent.deliver(len(holder)).map(lambda own: own[0])
            ends = dict(zip(holder.values(), accumulate(sizes.values()), strict=True))
            loads = (list(own) for _, own in groupby(ends, lambda task: ends[task] // _LOAD))
            fetched = chain.from_iterable(map(crates.collect, loads))
            for _, own in groupby(fetched, lambda crate: crate[0][0]):
                yield from pickle.loads(b"".join(content for _, content in own))


@dataclass(frozen=True)
class Post(Generic[Item]):
    """Parcels on their way to other tasks."""

    rdd: "RDD[tuple[int, Any]]"

    def deliver(self, tasks: int) -> Spread[list[Item]]:
        """Each task's parcels, in no particular order."""
        return Spread(self.rdd.partitionBy(tasks, int).mapPartitions(_opened))


def _crated(task: int, items: Iterable[Any]) -> Iterator[_Crate]:
    content = pickle.dumps(list(items), pickle.HIGHEST_PROTOCOL)
    for number, start in enumerate(range(0, len(content), _LOAD)):
        yield (task, number), content[start : start + _LOAD]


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
        if re.search(_OUT_OF_MEMORY, str(error)):
            raise InputError(
                "A Spark task kept dying, as tasks do that run out of memory. Give a smaller "
                "--task-rows, or Spark more memory."
            ) from error
        raise
