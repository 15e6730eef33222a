"""One service to a SQLite file, and any number to PostgreSQL. A lock ends with its process."""

import time

import sqlalchemy as sa
from filelock import FileLock, Timeout

from frauddesk.errors import InputError
from frauddesk.store.database import WRITE_LOCK, Database
from frauddesk.store.kept import KeptConnection

_SERVE_LOCK = WRITE_LOCK + 1
_PATIENCE = 2.0  # seconds for the database to notice that a process has just died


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
    """Its `connection` takes the lock, and is the one on which the service writes."""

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
