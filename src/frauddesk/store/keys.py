"""API keys. They are long and random, so a plain hash is as hard to reverse as a slow one."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from frauddesk.data.clock import utc_datetime
from frauddesk.data.masking import quoted
from frauddesk.errors import InputError
from frauddesk.store.database import wall_clock
from frauddesk.store.tables import api_keys

KEY_PATTERN = r"fd_[\w-]{43}"


@dataclass(frozen=True)
class KeyRecord:
    """An API key's name and dates."""

    name: str
    created_at: datetime
    revoked_at: datetime | None


def digest(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


def is_among(key: bytes, digests: Iterable[str]) -> bool:
    given = digest(key)
    return sum(hmac.compare_digest(given, known) for known in digests) > 0


def add_key(connection: sa.Connection, name: str) -> str:
    """Make a key. It can't be read again."""
    if not re.fullmatch(r"[\w .@-]{1,64}", name):
        raise InputError("A key's name has 1 to 64 letters, digits, spaces and . @ - _")
    if any(record.name == name for record in list_keys(connection)):
        raise InputError(f"There is or was a key called {quoted(name)}. Choose another name.")
    key = f"fd_{secrets.token_urlsafe(32)}"
    row = {"name": name, "digest": digest(key.encode()), "created_at": wall_clock()}
    connection.execute(api_keys.insert(), row)
    return key


def revoke_key(connection: sa.Connection, name: str) -> None:
    active = (api_keys.c.name == name) & api_keys.c.revoked_at.is_(None)
    if not connection.execute(
        api_keys.update().where(active).values(revoked_at=wall_clock())
    ).rowcount:
        raise InputError("There is no active key of that name. See frauddesk keys list.")


def list_keys(connection: sa.Connection) -> list[KeyRecord]:
    return [
        KeyRecord(
            row.name, utc_datetime(row.created_at), row.revoked_at and utc_datetime(row.revoked_at)
        )
        for row in connection.execute(api_keys.select().order_by(api_keys.c.created_at))
    ]


def active_digests(connection: sa.Connection) -> list[str]:
    query = sa.select(api_keys.c.digest).where(api_keys.c.revoked_at.is_(None))
    return list(connection.scalars(query))
