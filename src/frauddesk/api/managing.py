"""Changes to a service, made through its database, so they work whether it runs or not."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from frauddesk.api.bundles import find_bundle
from frauddesk.bundle.bundle import Bundle
from frauddesk.config.serving import DEFAULT_DATABASE
from frauddesk.store import challengers, keys, models, retention
from frauddesk.store.compatibility import ColumnChanges
from frauddesk.store.database import Database
from frauddesk.store.lock import migrate_for_command
from frauddesk.store.log import Log


def promote(
    bundle: Bundle | str | Path,
    *,
    db: str | Path = DEFAULT_DATABASE,
    renamed: Mapping[str, str] | None = None,
    added: Collection[str] = (),
) -> str:
    """Make a bundle the one that serves, and return its model id.

    `renamed` maps columns' old names to the bundle's. `added` are columns that callers now send.
    """
    found = find_bundle(bundle)
    found.policy.rules.check()
    with writing_to(db) as connection:
        return switch_to(Log(connection), found, ColumnChanges(renamed or {}, added))


def switch_to(log: Log, bundle: Bundle, changes: ColumnChanges) -> str:
    retention.check(log.connection, bundle)
    model, challenge = models.promote(log, bundle, changes), challengers.current(log.connection)
    if challenge and challenge.model == model:
        challengers.stop(log)
    return model


def rollback(
    *,
    db: str | Path = DEFAULT_DATABASE,
    renamed: Mapping[str, str] | None = None,
    added: Collection[str] = (),
) -> str:
    """Return to the model that served before this one, and return its id."""
    with writing_to(db) as connection:
        return models.roll_back(Log(connection), ColumnChanges(renamed or {}, added))


def add_key(name: str, *, db: str | Path = DEFAULT_DATABASE) -> str:
    """Make an API key. Only its hash is stored, so it can't be read again."""
    with writing_to(db, create=True) as connection:
        return keys.add_key(connection, name)


def revoke_key(name: str, *, db: str | Path = DEFAULT_DATABASE) -> None:
    """Stop an API key from working, within a second."""
    with writing_to(db) as connection:
        keys.revoke_key(connection, name)


def list_keys(*, db: str | Path = DEFAULT_DATABASE) -> list[keys.KeyRecord]:
    """List the API keys, with their names and dates."""
    with writing_to(db) as connection:
        return keys.list_keys(connection)


@contextmanager
def opened(db: str | Path, *, create: bool = False) -> Iterator[Database]:
    with closing(Database(db, create=create)) as database, database.blamed():
        migrate_for_command(database)
        yield database


@contextmanager
def writing_to(db: str | Path, *, create: bool = False) -> Iterator[sa.Connection]:
    with opened(db, create=create) as database, database.writing() as connection:
        yield connection
