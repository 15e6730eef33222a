"""Keeps a replica's live engine on the latest version of the policy."""

import logging
from concurrent.futures import Executor, Future, wait

import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.engine.live import LiveEngine
from frauddesk.errors import InputError
from frauddesk.store import policies
from frauddesk.store.database import Database
from frauddesk.store.log import Log

log = logging.getLogger(__name__)

_QUICK_TO_COMPILE = 0.05  # seconds, for which a decision waits once


class LivePolicy:
    """The version that a model decides under. The next is compiled on another thread."""

    def __init__(self, trained: Bundle, book: Log) -> None:
        self._trained = trained
        self._seen = policies.count(book.connection)
        self.version, self.bundle = _in_force(book, trained)
        self.lacks_state = False  # for the latest version, which must wait until that is built
        self._compiling: tuple[int, Future[tuple[int, Bundle]]] | None = None

    def follow(self, latest: int, engine: LiveEngine, database: Database, pool: Executor) -> bool:
        """Returns whether a new version has been looked at."""
        if latest == self._seen:
            return False
        if self._compiling is None or self._compiling[0] != latest:
            self._compiling = latest, pool.submit(self._compile, database)
            wait([self._compiling[1]], _QUICK_TO_COMPILE)
        if not (compiled := self._compiling[1]).done():
            return False
        self._compiling = None
        try:
            version, bundle = compiled.result()
        except sa.exc.SQLAlchemyError:
            return False  # the next look starts it again
        except InputError as error:
            facts = {"policy": latest, "cause": str(error)}
            log.error("Can't switch policies", extra={"facts": facts})
        else:
            self.lacks_state = not engine.adopt(bundle)
            if not self.lacks_state:
                self.version, self.bundle = version, bundle
                log.info("Switched policies", extra={"facts": {"policy": version}})
        self._seen = latest
        return True

    def again(self) -> "LivePolicy":
        """For a state that is built anew. If the latest version can't run here, this one stays."""
        self._seen, self._compiling, self.lacks_state = 0, None, False
        return self

    def _compile(self, database: Database) -> tuple[int, Bundle]:
        with database.reading() as connection:
            return _in_force(Log(connection), self._trained)


def _in_force(book: Log, trained: Bundle) -> tuple[int, Bundle]:
    version = policies.version_for(book, trained.id)
    bundle = policies.applied(trained, version)
    bundle.policy.rules.check()
    return version.number, bundle
