"""What a running service holds: its database, its keys and the model that serves."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import parse_duration
from frauddesk.config.serving import API_KEY_VARIABLE
from frauddesk.data.events.present import TrafficClock
from frauddesk.engine.answer import NewDecision
from frauddesk.review.casework import Casework
from frauddesk.serving.heartbeat import Heartbeat
from frauddesk.serving.live_cache import LiveCache, ModelCaches
from frauddesk.serving.metrics import Metrics
from frauddesk.serving.session import WriteSession
from frauddesk.store import keys, models, replicas
from frauddesk.store.database import Database, wall_clock
from frauddesk.store.declines import lift_cleared
from frauddesk.store.lock import ServeLock
from frauddesk.store.log import Log
from frauddesk.store.replicas import SharedState
from frauddesk.store.sql import set_fact
from frauddesk.store.traffic import last_arrivals

log = logging.getLogger(__name__)

_TRUSTED_FOR = 1.0  # seconds

_WAIT_FOR_OTHERS = 60.0  # seconds, after which a switch goes ahead without them


class ApiKeys:
    """The API keys, held in memory so that checking one needs no query."""

    def __init__(self, database: Database) -> None:
        self._database = database
        given = os.environ.get(API_KEY_VARIABLE, "").strip()
        self._given = [keys.digest(os.fsencode(given))] if given else []
        self._stored: list[str] = []
        self._read_at = self._trusted_until = 0.0
        self._refreshing = threading.Lock()

    @property
    def stale(self) -> bool:
        """As after a pause of the process, during which a key may have been revoked."""
        return time.monotonic() > self._trusted_until

    def admits(self, key: bytes) -> bool:
        return keys.is_among(key, self._given + self._stored)

    def read(self, connection: sa.Connection) -> None:
        began = time.monotonic()
        stored = keys.active_digests(connection)
        if began > self._read_at:  # a slower reading from before a revocation must not win
            self._stored, self._read_at, self._trusted_until = stored, began, began + _TRUSTED_FOR

    def refresh(self) -> None:
        """While the database is down the keys stay as they were, so that metrics can be read."""
        with self._refreshing:
            if self.stale:
                with suppress(sa.exc.SQLAlchemyError), self._database.reading() as connection:
                    self.read(connection)
                    return
                self._trusted_until = time.monotonic() + _TRUSTED_FOR


class Runtime:
    """What a running service holds: its database, its keys and the model that serves.

    Only the writer's thread calls `session`, `recall` and `look_round`. Any may read the rest.
    """

    def __init__(
        self,
        database: Database,
        lock: ServeLock,
        heartbeat: Heartbeat,
        casework: Casework,
        bundle: Bundle,
    ) -> None:
        self.database, self.lock, self.heartbeat, self.casework = (
            database,
            lock,
            heartbeat,
            casework,
        )
        self.cards, self.settings = casework.cards, casework.settings
        self.now: int | None = None  # going by the transactions
        self.metrics, self.keys = Metrics(), ApiKeys(database)
        # Each is called with the new decisions, within the transaction that stores them.
        self.listeners: list[Callable[[WriteSession, list[NewDecision]], None]] = [casework.take_in]
        self.bundle_of = lru_cache(4)(self._read_bundle)
        self._shared = self.settings.shared(casework.customer)
        self._caches = ModelCaches(database, bundle, parse_duration(self.settings.lateness))
        self._present = 0, TrafficClock()  # up to an entry
        self._last_seen: tuple[int, int] | None = None
        self._ready_since: float | None = None

    @property
    def bundle(self) -> Bundle:
        return self._caches.bundle

    @property
    def model(self) -> str:
        return self._caches.model

    @property
    def policy(self) -> int:
        """The version that decides here."""
        return self._caches.version

    def now_in(self, book: Log) -> int | None:
        """Like `now`, but with what other replicas have stored in the last moment."""
        seq, noted = self._present
        present = noted.copy()
        present.add(last_arrivals(book, after=seq))
        return present.now

    @property
    def recalling(self) -> bool:
        return self._caches.recalling

    def recall(self, session: WriteSession, moment: int) -> bool:
        """See `ModelCaches.recall`."""
        return self._caches.recall(session.cache, moment)

    @contextmanager
    def session(self) -> Iterator[WriteSession]:
        """One transaction. If it fails once the state has run ahead of the log, the state goes."""
        committed = None
        try:
            with self._turn() as (book, cache, agreed):
                committed, leaps = book.head, cache.scorer.leaps
                leaps.leap = agreed.leap
                yield WriteSession(book, cache, self.cards, self.settings.shadow, self.listeners)
                if book.cleared:
                    lift_cleared(book, cache.bundle)
                if book.reported:
                    self.casework.take_in_outcomes(book, cache.bundle)
                if leaps.leap != agreed.leap:
                    replicas.set_leap(book.connection, leaps.leap)
                book.flush()
        except BaseException:
            if committed is not None and cache.seq != committed:
                self._caches.drop_current()
            raise
        self._note(book, cache)

    def look_round(self, *, probe: bool = False) -> None:
        """Take in what commands and other replicas have changed. `probe`, for after a failure,
        also tries whether a write succeeds and whether the database has gone back in time."""
        connection = self.lock.connection()
        if probe:
            with self.database.writing(connection):
                set_fact(connection, "last probe", str(wall_clock()))
                if self._last_seen and not Log(connection).has(*self._last_seen):
                    self._caches.drop_all()
        with connection.begin():
            self.keys.read(connection)
            agreed, book = self._shared_state(connection), Log(connection)
            cache = self._caches.caught_up(book, agreed.model)
            self._caches.follow_policy(agreed.policy)
            self._note(book, cache)
            self._caches.prepare(book, cache)
            self.heartbeat.report(self._caches.ready_for)
            due = self._switch_is_due(connection)
        if due:
            with self.database.writing(connection):
                if models.succession(Log(connection))[-1] == self._caches.ready_for:
                    replicas.set_model(connection, self._caches.ready_for)

    def close(self) -> None:
        self.heartbeat.stop()
        self._caches.close()
        self.lock.release()
        self.database.close()

    @contextmanager
    def _turn(self) -> Iterator[tuple[Log, LiveCache, SharedState]]:
        """Hold the write lock, with all that any replica has stored and the model that they all
        use. Long catching up is done without the lock, so that the others go on answering."""
        connection = self.lock.connection()
        while True:
            with self.database.writing(connection):
                agreed, book = self._shared_state(connection), Log(connection)
                if (cache := self._caches.at_hand(book, agreed.model)) is not None:
                    self._caches.follow_policy(agreed.policy)
                    yield book, cache, agreed
                    return
            with connection.begin():
                self._caches.caught_up(Log(connection), agreed.model)

    def _shared_state(self, connection: sa.Connection) -> SharedState:
        """The settings differ only if others were started while this replica seemed dead."""
        agreed = SharedState.read(connection)
        agreed.check(self._shared)
        return agreed

    def _note(self, book: Log, cache: LiveCache) -> None:
        present = cache.scorer.state.present
        self.now, self._present = present.now, (cache.seq, present.copy())
        self._last_seen = book.head, book.head_recorded_at

    def _switch_is_due(self, connection: sa.Connection) -> bool:
        if (wanted := self._caches.ready_for) == self.model:
            self._ready_since = None
            return False
        self._ready_since = self._ready_since or time.monotonic()
        if not (unready := sum(model != wanted for model in self.heartbeat.others(connection))):
            return True
        if overdue := time.monotonic() - self._ready_since > _WAIT_FOR_OTHERS:
            facts = {"model": wanted, "replicas": unready}
            log.warning("Switching without replicas that are not ready", extra={"facts": facts})
        return overdue

    def _read_bundle(self, model: str) -> Bundle:
        if model == (bundle := self.bundle).id:
            return bundle
        with self.database.reading() as connection:
            return models.read_model(connection, model)
