"""Starts Spark, connects to it or borrows the running session, and keeps frames on it."""

import logging
import os
import re
import shutil
import socket
import sys
import tempfile
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from frauddesk.config.runs import Spark
from frauddesk.errors import InputError
from frauddesk.extras import require
from frauddesk.spark.tasks import cause_of, refusing

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

log = logging.getLogger(__name__)

ACTIVE = "active"  # in place of a master: the session that is running
_LOOPBACK = "127.0.0.1"
_CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
_CONNECT_URL = (
    r"sc://(?:\[(?P<ip>[\w:]+)]|(?P<host>[\w.-]+))(?::(?P<port>\d{1,5}))?/?(?P<more>;.*)?"
)
_CONNECT_PORT = 15002
_PATIENCE = 20  # seconds


@dataclass(frozen=True)
class Cluster:
    """A session, for the length of one run."""

    session: "SparkSession"
    until: ExitStack  # closes when the run ends
    scratch: str | None = None  # the schema for tables that stand in for Spark's cache

    def keep(self, frame: "DataFrame", until: ExitStack) -> "DataFrame":
        """The frame, made only once: on the executors' disks, or in a scratch table."""
        name = f"frauddesk_{uuid.uuid4().hex}"
        if self.scratch:
            name = f"{self.scratch}.{name}"
            until.callback(_drop, name, lambda: self.session.sql(f"DROP TABLE IF EXISTS {name}"))
            with refusing():
                frame.write.saveAsTable(name)
            return self.session.table(name)
        from pyspark import StorageLevel

        # Spark Connect would otherwise send and plan every step so far with each later query.
        frame.createTempView(name)
        until.callback(_drop, name, lambda: self.session.sql(f"DROP VIEW IF EXISTS {name}"))
        kept = self.session.table(name)
        try:
            kept.persist(StorageLevel.DISK_ONLY)
        except Exception as error:  # Py4J and PySpark have no common base for these
            raise InputError(
                f"This Spark can't cache ({cause_of(error)}). Give --spark-scratch, with a schema "
                "in which frauddesk may make tables until the run ends."
            ) from None
        until.callback(_drop, name, kept.unpersist)
        return kept


def _drop(name: str, drop: Callable[[], object]) -> None:
    """A failure here must not hide the run's result, or its own error."""
    try:
        drop()
    except Exception as error:
        log.warning("Spark still holds %s, which can be dropped: %s", name, cause_of(error))


def is_spark_frame(source: Any) -> bool:
    return type(source).__module__.startswith("pyspark.sql") and hasattr(source, "mapInArrow")


@contextmanager
def open_cluster(settings: Spark, sources: list[Any]) -> Iterator[Cluster]:
    """On the session of a frame among the sources, or else the one that the settings name."""
    master = settings.spark or ACTIVE
    server = _server_of(master) if master.startswith("sc:") else None
    with ExitStack() as until:
        until.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # unused
        if frames := [source for source in sources if is_spark_frame(source)]:
            session = frames[0].sparkSession
        elif server:
            _require_server(*server)
            session = _connected(master, until)
        else:
            session = _running(master, until) or _started(master, until)
        if settings.spark_scratch:
            _require_schema(session, settings.spark_scratch)
        yield Cluster(session, until, settings.spark_scratch)


def _running(master: str, until: ExitStack) -> Any:
    session = require("pyspark.sql", "spark").SparkSession.getActiveSession()
    if master == ACTIVE and session is None:
        if url := os.environ.get("SPARK_REMOTE"):
            return _connected(url, until)
        raise InputError(
            f"--spark is {ACTIVE}, but no Spark session is running. Start one first, set "
            "SPARK_REMOTE, or name a master such as local[4]."
        )
    if session and master != ACTIVE and master != session.conf.get("spark.master", None):
        raise InputError(
            f"--spark is {master}, but another Spark session is running. Give --spark {ACTIVE} to "
            "use that one, or stop it first."
        )
    return session


def _server_of(url: str) -> tuple[str, int]:
    found = re.fullmatch(_CONNECT_URL, url)
    if not found or (port := int(found["port"] or _CONNECT_PORT)) >= 2**16:
        raise InputError("--spark is not a Spark Connect URL. Write it as sc://HOST:15002.")
    if not re.fullmatch(r"(;(use_ssl|user_id|user_agent)=[^;]*)*;?", found["more"] or ""):
        raise InputError(
            "--spark is written into the run's record, so it can't hold a token or a header. Put "
            f"the URL in SPARK_REMOTE, and give --spark {ACTIVE}."
        )
    return found["ip"] or found["host"], port


def _require_server(host: str, port: int) -> None:
    """PySpark would go on trying for ten minutes, without a word."""
    try:
        socket.create_connection((host, port), _PATIENCE).close()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"No Spark Connect server answers at {host}:{port} ({error}). Check --spark."
        ) from None


def _connected(url: str, until: ExitStack) -> Any:
    builder = require("pyspark.sql", "spark").SparkSession.builder
    require("grpc", "spark")
    # PySpark would set this for good, and then start no classic session in this process.
    _set_defaults({_CONNECT_MODE: "1"}, until)
    try:
        session = builder.remote(url).create()
        until.callback(session.stop)
        log.debug("Connected to Spark %s", session.version)
    except Exception as error:
        cause = re.sub(r"sc://\S+", "the URL", cause_of(error))  # which may hold a token
        raise InputError(f"Can't connect to Spark ({cause}). Check the URL.") from None
    return session


def _started(master: str, until: ExitStack) -> Any:
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise InputError("Spark needs Java 17 or later. Install it, or set JAVA_HOME.")
    builder = require("pyspark.sql", "spark").SparkSession.builder
    builder.master(master).appName("frauddesk")
    # A failed task is reported once, as an error of ours, and not also in Spark's log.
    builder.config("spark.log.level", "OFF").config("spark.ui.showConsoleProgress", "false")
    # Every task is sized already, so planning again after each stage would only take time.
    builder.config("spark.sql.adaptive.enabled", "false")
    if master.startswith("local"):
        _set_defaults(local_environment(master, until), until)
        builder.config("spark.ui.enabled", "false")
    try:
        session = builder.getOrCreate()
    except Exception as error:
        raise InputError(
            f"Can't start Spark on {master} ({cause_of(error)}). Give a master such as local[4], "
            "spark://HOST:7077, yarn or sc://HOST:15002, and check that Java is 17 or later."
        ) from None
    until.callback(session.stop)
    return session


def _set_defaults(variables: dict[str, str], until: ExitStack) -> None:
    for name in variables.keys() - os.environ.keys():
        os.environ[name] = variables[name]
        until.callback(os.environ.pop, name, "")


def local_environment(master: str, until: ExitStack) -> dict[str, str]:
    """What a Spark that came with pip needs to run on this machine alone."""
    variables = {"SPARK_LOCAL_IP": _LOOPBACK, "PYSPARK_PYTHON": sys.executable}
    if not master.startswith("local-cluster"):
        return variables
    # Local executors write under Spark's home, which must not be the installed package.
    home = Path(until.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(require("pyspark", "spark").__path__[0]) / part)
    (home / "RELEASE").touch()
    scala = "2.12" if any(home.glob("jars/spark-core_2.12-*")) else "2.13"
    return variables | {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": scala}


def _require_schema(session: "SparkSession", schema: str) -> None:
    try:
        session.sql(f"DESCRIBE SCHEMA {schema}").collect()
    except Exception as error:
        raise InputError(
            f"Spark can't use {schema} ({cause_of(error)}). For --spark-scratch, name a schema in "
            "which you may make tables."
        ) from None
