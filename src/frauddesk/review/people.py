"""The desk's accounts, and who is signed in. Passwords and tokens are stored only as hashes."""

import re
import secrets
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import sqlalchemy as sa
from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from frauddesk.config.durations import HOUR, MINUTE
from frauddesk.data.clock import utc_datetime
from frauddesk.data.masking import mask_card_numbers, quoted
from frauddesk.errors import InputError
from frauddesk.store import audit, cases
from frauddesk.store.database import wall_clock
from frauddesk.store.desk_tables import sessions, sign_in_attempts, users
from frauddesk.store.keys import digest

LONGEST, LONGEST_IDLE = 12 * HOUR, 2 * HOUR
ATTEMPT_WINDOW = 15 * MINUTE
_MOST_FOR_BOTH, _MOST_FOR_NAME, _MOST_FOR_ADDRESS = 5, 25, 200
_SESSION, _ATTEMPT = sessions.c, sign_in_attempts.c

SUPPORT, ANALYST, ADMIN = ROLES = ("support", "analyst", "admin")  # each may do more
SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 256
_HASHER = PasswordHasher(parallelism=1)  # Argon2id on one core, which leaves the rest for scoring
_USER = users.c


def start(connection: sa.Connection, name: str) -> str:
    token, now = secrets.token_urlsafe(32), wall_clock()
    row = {"digest": digest(token.encode()), "name": name, "csrf": secrets.token_urlsafe(32)}
    connection.execute(sessions.insert(), row | {"started_at": now, "seen_at": now})
    connection.execute(users.update().where(users.c.name == name), {"signed_in_at": now})
    return token


def find(connection: sa.Connection, token: str) -> Any:
    """The session with its account's present role, or None."""
    query = sa.select(sessions, users.c.role).join(users, users.c.name == _SESSION.name)
    own = _SESSION.digest == digest(token.encode())
    return connection.execute(query.where(own, users.c.active, ~_has_expired())).first()


def touch(connection: sa.Connection, session: Any) -> None:
    own = sessions.update().where(_SESSION.digest == session.digest)
    connection.execute(own, {"seen_at": wall_clock()})


def end(connection: sa.Connection, session: Any) -> None:
    connection.execute(sessions.delete().where(_SESSION.digest == session.digest))


def end_all(connection: sa.Connection, name: str) -> None:
    connection.execute(sessions.delete().where(_SESSION.name == name))


def is_throttled(connection: sa.Connection, name: str, address: str) -> bool:
    """Names with no account count alike, so this does not say who has one."""
    named, there = _ATTEMPT.name_digest == digest(name.encode()), _ATTEMPT.address == address
    counts = sa.select(*(sa.func.count().filter(own) for own in (named & there, named, there)))
    recent = counts.where(_ATTEMPT.at > wall_clock() - ATTEMPT_WINDOW)
    limits = (_MOST_FOR_BOTH, _MOST_FOR_NAME, _MOST_FOR_ADDRESS)
    return any(n >= most for n, most in zip(connection.execute(recent).one(), limits, strict=True))


def attempt(connection: sa.Connection, name: str, address: str) -> bool:
    """Count an attempt before its password is checked, unless there have been too many."""
    if is_throttled(connection, name, address):
        return False
    row = {"name_digest": digest(name.encode()), "address": address, "at": wall_clock()}
    connection.execute(sign_in_attempts.insert(), row)
    return True


def forgive(connection: sa.Connection, name: str) -> None:
    own = _ATTEMPT.name_digest == digest(name.encode())
    connection.execute(sign_in_attempts.delete().where(own))


def drop_expired_sessions(connection: sa.Connection) -> None:
    connection.execute(sessions.delete().where(_has_expired()))
    old = _ATTEMPT.at <= wall_clock() - ATTEMPT_WINDOW
    connection.execute(sign_in_attempts.delete().where(old))


def _has_expired() -> sa.ColumnElement[bool]:
    now = wall_clock()
    return (_SESSION.started_at <= now - LONGEST) | (_SESSION.seen_at <= now - LONGEST_IDLE)


@dataclass(frozen=True)
class User:
    """An account at the desk."""

    name: str
    role: str
    active: bool
    created_at: datetime
    signed_in_at: datetime | None


def random_password() -> str:
    """About 99 bits, without the letters and digits that look alike."""
    letters = "abcdefghjkmnpqrstuvwxyz23456789"
    return "-".join("".join(secrets.choice(letters) for _ in range(5)) for _ in range(4))


def hashed(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise InputError(f"A password has {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters.")
    return _HASHER.hash(password)


def is_right(password_hash: str | None, password: str) -> bool:
    """It takes as long without an account, so that the wait does not say who has one."""
    decoy = _decoy()
    try:
        return _HASHER.verify(password_hash or decoy, password) and password_hash is not None
    except VerificationError:
        return False


def password_hash_of(connection: sa.Connection, name: str) -> str | None:
    """None unless the account can sign in."""
    query = sa.select(_USER.password_hash).where(_USER.name == name, _USER.active)
    found: str | None = connection.scalar(query)
    return found


def plain_name(name: str) -> str:
    return name.strip().lower()


def add(connection: sa.Connection, name: str, role: str, password_hash: str, by: str) -> None:
    name = plain_name(name)
    if not re.fullmatch(r"[a-z0-9][a-z0-9.@_-]{0,63}", name) or mask_card_numbers(name) != name:
        raise InputError("A name has up to 64 letters, digits and . @ - _, such as ana.silva.")
    _check_role(role)
    if any(user.name == name for user in list_users(connection)):
        raise InputError(f"There is already an account called {quoted(name)}.")
    row = {"name": name, "role": role, "password_hash": password_hash, "active": True}
    connection.execute(users.insert(), row | {"created_at": wall_clock()})
    audit.record(connection, by, "add account", f"{name}, as {role}")


def change(
    connection: sa.Connection,
    name: str,
    by: str,
    *,
    role: str | None = None,
    active: bool | None = None,
    password_hash: str | None = None,
) -> None:
    """A new password, or disabling the account, signs it out everywhere."""
    name, everyone = plain_name(name), list_users(connection)
    if name not in [user.name for user in everyone]:
        raise InputError(f"There is no account called {quoted(name)}.")
    if role is not None:
        _check_role(role)
    admins = [user.name for user in everyone if user.active and user.role == ADMIN]
    if admins == [name] and (role not in (None, ADMIN) or active is False):
        raise InputError(f"{name} is the only admin. Make another one first.")
    changes = {"role": role, "active": active, "password_hash": password_hash}
    if changes := {column: value for column, value in changes.items() if value is not None}:
        connection.execute(users.update().where(_USER.name == name), changes)
    if role is not None:
        audit.record(connection, by, "change role", f"{name}, to {role}")
    if active is not None:
        audit.record(connection, by, "enable account" if active else "disable account", name)
    if password_hash is not None:
        audit.record(connection, by, "change password", name)
        forgive(connection, name)
    if active is False or role == SUPPORT:
        cases.release(connection, name)
    if active is False or password_hash is not None:
        end_all(connection, name)


def list_users(connection: sa.Connection) -> list[User]:
    return [
        User(
            row.name,
            row.role,
            row.active,
            utc_datetime(row.created_at),
            row.signed_in_at and utc_datetime(row.signed_in_at),
        )
        for row in connection.execute(users.select().order_by(_USER.name))
    ]


def _check_role(role: str) -> None:
    if role not in ROLES:
        raise InputError(f"The role is {SUPPORT}, {ANALYST} or {ADMIN}, and not {quoted(role)}.")


@cache
def _decoy() -> str:
    return _HASHER.hash(secrets.token_hex())
