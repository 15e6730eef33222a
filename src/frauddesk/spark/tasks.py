"""How work starts on an executor, and how its failure reaches the user."""

import gc
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import version

from frauddesk.errors import InputError
from frauddesk.spark.parcels import Batches

# Entities are routed by Polars' hash, which may differ from one version to the next.
_MUST_AGREE = ("frauddesk", "polars")

_REFUSAL = "frauddesk refuses "
_OUT_OF_MEMORY = "OutOfMemoryError|exit code 52|Python worker exited unexpectedly"
_OTHER_PYTHON = r"PYTHON_VERSION_MISMATCH|No module named '\w+'|Cannot run program \S+"
_SAME_PYTHON = "Install the same on both, and name that Python in PYSPARK_PYTHON."


def as_task(work: Callable[[Batches], Batches]) -> Callable[[Batches], Batches]:
    """A function for `mapInArrow`, which first checks the executor's libraries."""
    from pyspark import cloudpickle

    sealed = cloudpickle.dumps(partial(_run, work))  # type: ignore[no-untyped-call]
    versions, refusal, advice = _versions(), _REFUSAL, _SAME_PYTHON

    # Defined here, so that it is sent whole and runs where frauddesk is missing.
    def task(batches: Batches) -> Batches:
        import os
        import pickle
        from importlib.metadata import distributions

        for name, ours in versions.items():
            theirs = next((found.version for found in distributions(name=name)), "missing")
            if theirs != ours:
                problem = f"The executors have {name} {theirs}, and the driver has {ours}. {advice}"
                raise RuntimeError(refusal + problem.encode().hex())
        os.environ.setdefault("POLARS_MAX_THREADS", "1")  # Spark runs a task on each core already
        yield from pickle.loads(sealed)(batches)

    return task


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _MUST_AGREE}


def _run(work: Callable[[Batches], Batches], batches: Batches) -> Batches:
    _spare_modules(len(sys.modules))
    try:
        yield from work(batches)
    except InputError as error:
        # Only text comes back from a failed task, in the middle of a stack trace.
        raise RuntimeError(_REFUSAL + str(error).encode().hex()) from None


@cache
def _spare_modules(_imported: int) -> None:
    """Spark collects garbage after each task, and would go through every library each time."""
    gc.freeze()


@contextmanager
def refusing() -> Iterator[None]:
    """Around whatever makes Spark run tasks."""
    try:
        yield
    except Exception as error:
        if found := re.search(f"{_REFUSAL}((?:[0-9a-f]{{2}})+)", str(error)):
            raise InputError(bytes.fromhex(found[1]).decode(errors="ignore")) from None
        if found := re.search(_OTHER_PYTHON, str(error)):
            raise InputError(
                f"The executors' Python is not the driver's ({found[0]}). {_SAME_PYTHON}"
            ) from None
        if re.search(_OUT_OF_MEMORY, str(error)):
            raise InputError(
                "A Spark task kept dying, as tasks do that run out of memory. Give a smaller "
                "--task-rows, or Spark more memory."
            ) from error
        raise


def cause_of(error: Exception) -> str:
    """One line of an error from Spark, without the stack traces of Py4J or the JVM."""
    lines = (line.strip(": ") for line in str(error).splitlines())
    said = (line for line in lines if line and not line.startswith("An error occurred while call"))
    return next(said, type(error).__name__)[:300]
