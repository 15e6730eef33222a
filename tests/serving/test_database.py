"""SQLite's writes and checkpoints must never overlap."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from frauddesk.store import database
from frauddesk.store.database import Database


def write(db):
    with db.writing() as connection:
        connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS t (a)")


@pytest.mark.parametrize("first", [write, Database.empty_journal])
@pytest.mark.parametrize("second", [write, Database.empty_journal])
def test_nothing_writes_or_checkpoints_while_another_may_checkpoint(
    sqlite_db, monkeypatch, first, second
):
    """The second comes when SQLite's own locks would let it in: just after a commit, where the
    automatic checkpoint runs, or just before a checkpoint that was asked for."""
    monkeypatch.setattr(database, "_FOR_SQLITE", 0.05)
    failures = []
    with closing(Database(sqlite_db)) as one, closing(Database(sqlite_db)) as other:

        def intrude():
            with ThreadPoolExecutor(1) as pool:
                failures.append(pool.submit(second, other).exception())

        @sa.event.listens_for(one.engine, "commit")
        def after_commit(connection):
            connection.connection.driver_connection.commit()
            intrude()

        @sa.event.listens_for(one.engine, "before_cursor_execute")
        def before_checkpoint(_connection, _cursor, statement, *_):
            if "wal_checkpoint" in statement:
                intrude()

        first(one)
        second(other)
    assert [database.cause(failure) for failure in failures] == ["database is locked"]
