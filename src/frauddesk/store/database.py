"""Opens and migrates a SQLite or PostgreSQL database."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from filelock import FileLock, Timeout

from frauddesk.errors import InputError
from frauddesk.extras import require

if TYPE_CHECKING:
    from alembic.config import Config

log = logging.getLogger(__name__)

WRITE_LOCK = 0x66726175_64000001  # the number of an advisory lock in PostgreSQL
_TO_CONNECT = 3  # seconds
_FOR_SQLITE = 30  # seconds; it keeps no queue, so a command may look often before it gets a turn
_STALL = "set_config('idle_in_transaction_session_timeout', '{}s', true)"
_SESSION = (
    # Without these, PostgreSQL takes two hours to notice that a client's machine has gone.
    "SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3; "
    # An answer promises that its decision is on disk. Stricter settings are left as they are.
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') = 'off'"
)
_PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "cache_size = -32000", "secure_delete = ON")


class Database:
    """A SQLite or PostgreSQL database."""

    def __init__(self, place: str | Path, *, create: bool = True) -> None:
        """`place` is a URL, or the path of a SQLite file."""
        url = _url(str(place))
        self.path = Path(url.database or "").resolve() if url.drivername == "sqlite" else None
        self.name = str(self.path or url.set(query={}))  # which hides the password
        self._file_lock = FileLock(f"{self.path}.write.lock") if self.path else None
        if self.path is None:
            self.engine = _postgres(url)
        elif create or self.path.exists():
            self.engine = _sqlite(self.path)
        else:
            raise InputError(f"There is no database {self.name}. Name the service's with --db.")

    @contextmanager
    def writing(self, connection: sa.Connection | None = None) -> Iterator[sa.Connection]:
        """A transaction, which is durable on leaving. Writers take turns, so each sees all that
        the others wrote and the log has no gaps. PostgreSQL ends the turn of one that sends
        nothing for a minute."""
        if connection is None:
            with self.engine.connect() as own, self.writing(own):
                yield own
            return
        with self._sqlite_turn(), connection.begin():
            turn = f"SELECT {_STALL.format(60)}, pg_advisory_xact_lock({WRITE_LOCK})"
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.path else turn)
            yield connection

    def allow_stall(self, connection: sa.Connection, seconds: int) -> None:
        """Let the rest of a write send nothing for longer than a minute."""
        if self.path is None:
            connection.exec_driver_sql(f"SELECT {_STALL.format(seconds)}")

    def reading(self) -> sa.Connection:
        return self.engine.connect()

    def empty_journal(self) -> None:
        """SQLite keeps what was overwritten until its journal is emptied. That needs a moment with
        no reader and holds up scoring, so it is tried briefly and often."""
        if self.path is None:
            return
        deadline = time.monotonic() + _FOR_SQLITE
        with self.reading() as connection:
            connection.detach()  # the pool must not hand on its impatience
            connection.exec_driver_sql("PRAGMA busy_timeout = 100")
            while True:
                with self._sqlite_turn():
                    if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
                        return
                if time.monotonic() > deadline:
                    log.warning("Old rows stay in %s-wal until the service stops.", self.name)
                    return
                time.sleep(0.2)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """For commands: a database that can't be used is wrong input, and no fault of ours."""
        try:
            yield
        except sa.exc.DBAPIError as error:
            why = cause(error).rstrip(".")
            raise InputError(f"Can't use the database {self.name}: {why}. Check --db.") from None

    def is_outdated(self) -> bool:
        """Whether an older frauddesk was the last to migrate it."""
        from alembic.migration import MigrationContext
        from alembic.script import ScriptDirectory

        _, *older = ScriptDirectory.from_config(_migrations()).walk_revisions()
        with self.reading() as connection:
            stored = MigrationContext.configure(connection).get_current_revision()
        return stored in {script.revision for script in older}

    def migrate(self) -> None:
        from alembic import command
        from alembic.util import CommandError

        config = _migrations()
        with self.blamed(), self.writing() as connection:
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError:
                raise InputError(
                    f"The database {self.name} was made by a newer frauddesk, or by another "
                    "program. Upgrade frauddesk, or name another --db."
                ) from None

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _sqlite_turn(self) -> Iterator[None]:
        """Keeps writes and checkpoints apart. Up to 3.51.2, SQLite can lose a commit that lands
        while another connection starts a checkpoint (sqlite.org/wal.html#walresetbug). Its own
        lock is not enough: any commit may go on to checkpoint after giving that up."""
        with ExitStack() as held:
            try:
                if self._file_lock is not None:
                    held.enter_context(self._file_lock.acquire(_FOR_SQLITE, poll_interval=0.002))
            except OSError as error:
                why = "database is locked" if isinstance(error, Timeout) else str(error)
                raise sa.exc.OperationalError(None, None, sqlite3.OperationalError(why)) from None
            yield


def cause(error: sa.exc.SQLAlchemyError) -> str:
    """The first line only: later ones may quote a row."""
    return str(getattr(error, "orig", None) or error).partition("\n")[0]


def wall_clock() -> int:
    return time.time_ns() // 1_000


def _migrations() -> "Config":
    # Alembic is slow to import, and a backtest opens no database.
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", "frauddesk.store:migrations")
    config.set_main_option("path_separator", "os")
    return config


def _url(place: str) -> sa.URL:
    if "://" not in place:
        place = sa.URL.create("sqlite", database=place).render_as_string()
    with suppress(sa.exc.ArgumentError, ValueError):
        url = sa.make_url(place)
        if url.get_backend_name() in ("postgresql", "postgres"):
            return url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return url.set(drivername="sqlite")
    raise InputError("--db takes a SQLite file, or a URL such as postgresql://USER@HOST/NAME.")


def _sqlite(path: Path) -> sa.Engine:
    try:
        if not path.exists():
            path.touch(0o600)
    except OSError as error:
        raise InputError(f"Can't make the database {path}: {error.strerror}.") from None

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            path, timeout=_FOR_SQLITE, isolation_level=None, check_same_thread=False
        )
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        return connection

    return sa.create_engine(
        "sqlite://", creator=connect, poolclass=sa.QueuePool, hide_parameters=True
    )


def _postgres(url: sa.URL) -> sa.Engine:
    require("psycopg", "postgres")
    limits = {
        "connect_timeout": _TO_CONNECT,
        "tcp_user_timeout": 10_000,
        "client_encoding": "utf8",
    }
    options = {name: value for name, value in limits.items() if name not in url.query}
    engine = sa.create_engine(
        url,
        connect_args=options,
        # A stricter default would have a writer see the log as it was before its turn came.
        isolation_level="READ COMMITTED",
        pool_pre_ping=True,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def set_up(connection: Any, _: Any) -> None:
        connection.execute(_SESSION)
        connection.commit()

    return engine
