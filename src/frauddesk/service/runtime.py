"""What a running service holds: its database, its keys and the model that serves."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import parse_duration
from frauddesk.data.events.present import Present
from frauddesk.service.casework import Casework
from frauddesk.service.desk import Decided, Desk
from frauddesk.service.keyring import Keyring
from frauddesk.service.metrics import Metrics
from frauddesk.service.mirror import Mirror
from frauddesk.service.mirrors import Mirrors
from frauddesk.service.pulse import Pulse
from frauddesk.store import accord, models, past
from frauddesk.store.accord import Accord
from frauddesk.store.database import Database, wall_clock
from frauddesk.store.lock import ServeLock
from frauddesk.store.log import Log
from frauddesk.store.sql import set_fact

log = logging.getLogger(__name__)

_WAIT_FOR_OTHERS = 60.0  # seconds, after which a switch goes ahead without them


class Runtime:
    """Only the writer's thread calls `desk`, `recall` and `look_round`. Any may read the rest."""

    def __init__(
        self, database: Database, lock: ServeLock, pulse: Pulse, casework: Casework, bundle: Bundle
    ) -> None:
        self.database, self.lock, self.pulse, self.casework = database, lock, pulse, casework
        self.cards, self.settings = casework.cards, casework.settings
        self.now: int | None = None  # going by the transactions
        self.metrics, self.keys = Metrics(), Keyring(database)
        # Each is called with the new decisions, within the transaction that stores them.
        self.listeners: list[Callable[[Desk, list[Decided]], None]] = [casework.take_in]
        self.bundle_of = lru_cache(4)(self._read_bundle)
        self._shared = self.settings.shared(casework.customer)
        self._mirrors = Mirrors(database, bundle, parse_duration(self.settings.lateness))
        self._present = 0, Present()  # up to an entry
        self._last_seen: tuple[int, int] | None = None
        self._ready_since: float | None = None

    @property
    def bundle(self) -> Bundle:
        return self._mirrors.bundle

    @property
    def model(self) -> str:
        return self._mirrors.model

    def now_in(self, book: Log) -> int | None:
        """Like `now`, but with what other replicas have stored in the last moment."""
        seq, noted = self._present
        present = noted.copy()
        present.add(past.last_arrivals(book, after=seq))
        return present.now

    @property
    def recalling(self) -> bool:
        return self._mirrors.recalling

    def recall(self, desk: Desk, moment: int) -> bool:
        """See `Mirrors.recall`."""
        return self._mirrors.recall(desk.mirror, moment)

    @contextmanager
    def desk(self) -> Iterator[Desk]:
        """One transaction. If it fails once the state has run ahead of the log, the state goes."""
        committed = None
        try:
            with self._turn() as (book, mirror, agreed):
                committed, leaps = book.head, mirror.scorer.leaps
                leaps.leap = agreed.leap
                yield Desk(book, mirror, self.cards, self.settings.shadow, self.listeners)
                if book.reported:
                    self.casework.take_in_outcomes(book, mirror.bundle)
                if leaps.leap != agreed.leap:
                    accord.set_leap(book.connection, leaps.leap)
                book.flush()
        except BaseException:
            if committed is not None and mirror.seq != committed:
                self._mirrors.drop_current()
            raise
        self._note(book, mirror)

    def look_round(self, *, probe: bool = False) -> None:
        """Take in what commands and other replicas have changed. `probe`, for after a failure,
        also tries whether a write succeeds and whether the database has gone back in time."""
        connection = self.lock.connection()
        if probe:
            with self.database.writing(connection):
                set_fact(connection, "last probe", str(wall_clock()))
                if self._last_seen and not Log(connection).has(*self._last_seen):
                    self._mirrors.drop_all()
        with connection.begin():
            self.keys.read(connection)
            model, book = self._accord(connection).model, Log(connection)
            mirror = self._mirrors.caught_up(book, model)
            self._note(book, mirror)
            self._mirrors.prepare(book, mirror)
            self.pulse.report(self._mirrors.ready_for)
            due = self._switch_is_due(connection)
        if due:
            with self.database.writing(connection):
                if models.succession(Log(connection))[-1] == self._mirrors.ready_for:
                    accord.set_model(connection, self._mirrors.ready_for)

    def close(self) -> None:
        self.pulse.stop()
        self._mirrors.close()
        self.lock.release()
        self.database.close()

    @contextmanager
    def _turn(self) -> Iterator[tuple[Log, Mirror, Accord]]:
        """Hold the write lock, with all that any replica has stored and the model that they all
        use. Long catching up is done without the lock, so that the others go on answering."""
        connection = self.lock.connection()
        while True:
            with self.database.writing(connection):
                agreed, book = self._accord(connection), Log(connection)
                if (mirror := self._mirrors.at_hand(book, agreed.model)) is not None:
                    yield book, mirror, agreed
                    return
            with connection.begin():
                self._mirrors.caught_up(Log(connection), agreed.model)

    def _accord(self, connection: sa.Connection) -> Accord:
        """The settings differ only if others were started while this replica seemed dead."""
        agreed = Accord.read(connection)
        agreed.check(self._shared)
        return agreed

    def _note(self, book: Log, mirror: Mirror) -> None:
        present = mirror.scorer.state.present
        self.now, self._present = present.now, (mirror.seq, present.copy())
        self._last_seen = book.head, book.head_recorded_at

    def _switch_is_due(self, connection: sa.Connection) -> bool:
        if (wanted := self._mirrors.ready_for) == self.model:
            self._ready_since = None
            return False
        self._ready_since = self._ready_since or time.monotonic()
        if not (unready := sum(model != wanted for model in self.pulse.others(connection))):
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
