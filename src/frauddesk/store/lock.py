"""One service to a SQLite file and any number to PostgreSQL, and opening either for a command."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from frauddesk.errors import InputError
from frauddesk.store.database import WRITE_LOCK, Database

_SERVE_LOCK = WRITE_LOCK + 1
_PATIENCE = 2.0  # seconds for the database to notice that a process has just died


class KeptConnection:
    """A connection that one thread keeps for itself.

    It is opened when it is next needed, as after a restart of the database.
    """

    def __init__(self, engine: sa.Engine, set_up: Callable[[sa.Connection], object]) -> None:
        self._engine, self._set_up = engine, set_up
        self._connection: sa.Connection | None = None

    def __call__(self) -> sa.Connection:
        if self._connection is None:
            self._connection = self._engine.connect()
            try:
                self._set_up(self._connection)
            except BaseException:
                self.drop()
                raise
        return self._connection

    def drop(self) -> None:
        """Its locks and settings must not go back to the pool."""
        if self._connection is not None:
            self._connection.invalidate()
            self._connection.close()
            self._connection = None


def migrate_for_command(database: Database) -> None:
    """Never under an older service, which could neither read a new model nor start again."""
    lock = ServeLock(database)
    try:
        if database.is_outdated():
            lock.connection()
    except InputError:
        if database.is_outdated():  # or else a service of this version has just started
            raise InputError(
                f"An older frauddesk is serving from the database {database.name}. Run this "
                "command with that version, or stop the service and start it with this one."
            ) from None
    else:
        database.migrate()
    finally:
        lock.release()


class ServeLock:
    """Keeps a second service off a SQLite file.

    Its `connection` takes the lock, and is the one on which the service writes.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._file = (
            FileLock(f"{database.path}.lock", thread_local=False) if database.path else None
        )
        self.connection = KeptConnection(database.engine, self._acquire)
        self.backend: int | None = None  # PostgreSQL's process for that connection

    def release(self) -> None:
        self.connection.drop()
        if self._file is not None:
            self._file.release(force=True)

    def _acquire(self, connection: sa.Connection) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not self._try(connection):
            if time.monotonic() > deadline:
                why = "Replicas need PostgreSQL" if self._file else "It is too old to share it"
                raise InputError(
                    f"Another frauddesk serve is using the database {self._database.name}. "
                    f"{why}, so stop it, or name another --db. "
                    "To change its model, run frauddesk promote."
                )
            time.sleep(0.1)

    def _try(self, connection: sa.Connection) -> bool:
        if self._file is None:
            # Version 0.1 takes this lock for itself, and would switch models on its own.
            shared = sa.select(sa.func.pg_try_advisory_lock_shared(_SERVE_LOCK))
            with connection.begin():
                self.backend = connection.scalar(sa.select(sa.func.pg_backend_pid()))
                return bool(connection.scalar(shared))
        try:
            self._file.acquire(timeout=0)
        except Timeout:
            return False
        return True


@contextmanager
def opened(db: str | Path, *, create: bool = False) -> Iterator[Database]:
    with closing(Database(db, create=create)) as database, database.blamed():
        migrate_for_command(database)
        yield database


@contextmanager
def writing_to(db: str | Path, *, create: bool = False) -> Iterator[sa.Connection]:
    with opened(db, create=create) as database, database.writing() as connection:
        yield connection
