"""Starts Spark, or borrows the session that is running."""

import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator, MutableMapping
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from frauddesk.errors import InputError
from frauddesk.extras import require

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Entities are routed by Polars' hash, which may differ from one version to the next.
_MUST_AGREE = ("frauddesk", "polars")
_LOOPBACK = "127.0.0.1"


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
