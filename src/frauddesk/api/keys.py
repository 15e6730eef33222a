"""`frauddesk keys`."""

from pathlib import Path

from frauddesk.config.serving import DEFAULT_DATABASE
from frauddesk.store import keys
from frauddesk.store.lock import writing_to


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
