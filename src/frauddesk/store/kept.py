"""A connection that one thread keeps for itself."""

from collections.abc import Callable

import sqlalchemy as sa


class KeptConnection:
    """It is opened when it is next needed, as after a restart of the database."""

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
