"""Starts Spark or borrows the running session, and the few things that are asked of it."""

import gc
import os
import pickle
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from frauddesk.errors import InputError
from frauddesk.extras import require

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext

# Entities are routed by Polars' hash, which may differ from one version to the next.
_MUST_AGREE = ("frauddesk", "polars")
_LOOPBACK = "127.0.0.1"

Item = TypeVar("Item", covariant=True)
Result = TypeVar("Result")
Sent = Iterable[tuple[int, Result]]  # parcels, each with the number of the task that gets it

_REFUSAL = "frauddesk refuses "
_OUT_OF_MEMORY = "OutOfMemoryError|exit code 52|Python worker exited unexpectedly"
_LOAD = 32 * 2**20  # bytes, which a JVM of the default size holds several times over
_Crate = tuple[tuple[int, int], bytes]  # some of a task's items, labelled with it and a number


def is_spark_frame(source: Any) -> bool:
    return type(source).__module__.startswith("pyspark.sql") and hasattr(source, "mapInArrow")


@contextmanager
def spark_session(master: str | None, sources: list[Any]) -> Iterator["SparkSession"]:
    """The session of a frame among the sources, or the active one, or else a new one."""
    sql = require("pyspark.sql", "spark")
    frames = [source for source in sources if is_spark_frame(source)]
    session = frames[0].sparkSession if frames else sql.SparkSession.getActiveSession()
    if "connect" in type(session).__module__ or (master or "").startswith("sc://"):
        raise InputError("Spark Connect can't run frauddesk's tasks. Use a classic session.")
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # unused
        if session is None:
            session = _started(sql, master or "", stack)
        elif master and not frames and master != session.sparkContext.master:
            raise InputError(
                f"--spark is {master}, but a session on {session.sparkContext.master} is running. "
                "Name that master, or stop the session first."
            )
        # Spark runs a task on each core already.
        _set_defaults(session.sparkContext.environment, {"POLARS_MAX_THREADS": "1"}, stack)
        _check_executors(session)
        yield session


def _started(sql: Any, master: str, stack: ExitStack) -> Any:
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise InputError("Spark needs Java 17 or later. Install it, or set JAVA_HOME.")
    builder = sql.SparkSession.builder.master(master).appName("frauddesk")
    # A failed task is reported once, as an error of ours, and not also in Spark's log.
    builder.config("spark.log.level", "OFF").config("spark.ui.showConsoleProgress", "false")
    if master.startswith("local-cluster"):
        _set_defaults(os.environ, _own_home(stack), stack)
    if master.startswith("local"):
        _set_defaults(
            os.environ, {"SPARK_LOCAL_IP": _LOOPBACK, "PYSPARK_PYTHON": sys.executable}, stack
        )
        builder.config("spark.ui.enabled", "false")
    try:
        session = builder.getOrCreate()
    except Exception as error:  # Py4J and PySpark have no common base for these
        cause = str(getattr(error, "java_exception", error)).partition("\n")[0]
        raise InputError(
            f"Can't start Spark on {master} ({cause}). Give a master such as local[4], "
            "spark://HOST:7077 or yarn, and check that Java is 17 or later."
        ) from None
    stack.callback(session.stop)
    return session


def _set_defaults(
    environment: MutableMapping[str, str], defaults: dict[str, str], until: ExitStack
) -> None:
    for name in defaults.keys() - environment.keys():
        environment[name] = defaults[name]
        until.callback(environment.pop, name, "")


def _own_home(until: ExitStack) -> dict[str, str]:
    """What a Spark that came with pip needs to start executors of its own."""
    # Local executors write under Spark's home, which must not be the installed package.
    home = Path(until.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(require("pyspark", "spark").__path__[0]) / part)
    (home / "RELEASE").touch()
    return {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13"}


def _check_executors(session: "SparkSession") -> None:
    # Defined here, so that it is sent whole and runs where frauddesk is missing.
    def installed(_: object) -> dict[str, str]:
        from importlib.metadata import distributions

        return {name: found.version for name in names for found in distributions(name=name)}

    names = _MUST_AGREE
    (theirs,) = session.sparkContext.parallelize([0], 1).map(installed).collect()
    for name in names:
        if theirs.get(name) != version(name):
            raise InputError(
                f"The executors have {name} {theirs.get(name, 'missing')}, and the driver has "
                f"{version(name)}. Install the same on both, and name that Python in "
                "PYSPARK_PYTHON."
            )


@dataclass(frozen=True)
class Distributed(Generic[Item]):
    """One large item for each task. Nothing runs until a result is asked for, and Spark makes a
    lost item again, so work must give the same result every time."""

    rdd: "RDD[Any]"

    @staticmethod
    def of(context: "SparkContext", items: Sequence[Result]) -> "Distributed[Result]":
        return Distributed(context.parallelize(items, len(items)))

    @property
    def tasks(self) -> int:
        return self.rdd.getNumPartitions()

    def map(self, work: Callable[[Item], Result]) -> "Distributed[Result]":
        return self.numbered(lambda _, item: work(item))

    def numbered(self, work: Callable[[int, Item], Result]) -> "Distributed[Result]":
        """`work` is also given the task's number."""
        single = partial(_run, lambda task, item: [work(task, item)])
        return Distributed(self.rdd.mapPartitionsWithIndex(single))

    def beside(self, other: "Distributed[Result]") -> "Distributed[Item | Result]":
        return Distributed(self.rdd.union(other.rdd))

    def send(self, work: Callable[[int, Item], Sent[Result]]) -> "Shuffle[Result]":
        return Shuffle(self.rdd.mapPartitionsWithIndex(partial(_run, work)))

    def kept(self, until: ExitStack) -> "Distributed[Item]":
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
            crates = Distributed[_Crate](self.rdd.mapPartitionsWithIndex(_crated)).kept(stack)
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
class Shuffle(Generic[Item]):
    """Parcels on their way to other tasks."""

    rdd: "RDD[tuple[int, Any]]"

    def deliver(self, tasks: int) -> Distributed[list[Item]]:
        """Each task's parcels, in no particular order."""
        return Distributed(self.rdd.partitionBy(tasks, int).mapPartitions(_opened))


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
