"""The API keys, held in memory so that checking one needs no query."""

import os
import threading
import time
from contextlib import suppress

import sqlalchemy as sa

from frauddesk.config.serving import API_KEY_VARIABLE
from frauddesk.store import keys
from frauddesk.store.database import Database

_TRUSTED_FOR = 1.0  # seconds


class Keyring:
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
