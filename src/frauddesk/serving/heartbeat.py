"""Tells the other replicas that this one is alive, and holds the lease on the jobs."""

import logging
import secrets
import threading
import time
from contextlib import suppress

import sqlalchemy as sa

from frauddesk.store import replicas
from frauddesk.store.database import Database
from frauddesk.store.lock import KeptConnection, ServeLock

log = logging.getLogger(__name__)

_BEAT = 0.5  # seconds
_SILENCE = replicas.SILENCE.total_seconds()


class Heartbeat:
    """Tells the other replicas that this one is alive, and holds the lease on background jobs.

    It has its own thread and connection, so a replica that is merely busy stays alive. With SQLite
    there are no others, and it does nothing.
    """

    def __init__(self, database: Database, lock: ServeLock) -> None:
        self.id = secrets.token_hex(4)
        self._lock, self._alone = lock, database.path is not None
        self._ready_for: str | None = None
        self._fit_until = self._leads_until = 0.0
        # Outside any transaction, a replica that freezes holds no lock on the lease.
        self._connection = KeptConnection(
            database.engine, lambda new: new.execution_options(isolation_level="AUTOCOMMIT")
        )
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True)

    @property
    def leading(self) -> bool:
        """Whether this is the replica that does the jobs."""
        return self._alone or time.monotonic() < self._leads_until

    def others(self, connection: sa.Connection) -> list[str | None]:
        """The model that each of the other replicas is ready for."""
        alive = {} if self._alone else replicas.alive(connection)
        return [model for id_, model in alive.items() if id_ != self.id]

    def report(self, ready_for: str) -> None:
        """Jobs need the writer, so a replica whose writer stops reporting gives them up."""
        self._ready_for, self._fit_until = ready_for, time.monotonic() + _SILENCE

    def start(self) -> None:
        if not self._alone:
            replicas.forget_the_dead(self._connection())
            self._beat()
            self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(_SILENCE)
        else:
            self._connection.drop()

    def _keep_beating(self) -> None:
        while not self._stopping.wait(_BEAT):
            try:
                self._beat()
            except sa.exc.SQLAlchemyError:
                self._connection.drop()  # the writer reports a database that is down
        with suppress(sa.exc.SQLAlchemyError):
            replicas.leave(self._connection(), self.id)
        self._connection.drop()

    def _beat(self) -> None:
        connection, began = self._connection(), time.monotonic()
        replicas.beat(connection, self.id, self._lock.backend, self._ready_for)
        if began < self._fit_until and replicas.lead(connection, self.id):
            if not self.leading:
                log.info("This replica does the jobs")
            # Stopping early leaves time for a delivery under way to end before another takes over.
            self._leads_until = began + _SILENCE / 2
        if replicas.end_stuck_writer(connection):
            log.warning("Ended the connection of a process that stalled while writing")
