"""Who did what, and when. Triggers in the database refuse any change to it, unless erasure or
retention has unlocked it. Even they can't touch the record of an erasure."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from frauddesk.data.masking import mask_card_numbers
from frauddesk.store.database import wall_clock
from frauddesk.store.desk_tables import audit
from frauddesk.store.sql import fact, set_fact
from frauddesk.store.tables import facts

# No account can have these names.
COMMAND_LINE, SERVICE, UNKNOWN = "(command line)", "(frauddesk)", "(unknown)"
ERASE = "erase"
_UNLOCKED = "audit unlocked"


def record(
    connection: sa.Connection,
    actor: str,
    action: str,
    detail: str = "",
    case: int | None = None,
    *,
    key: int | None = None,
) -> None:
    record_each(connection, actor, action, [(key, detail)], case)


def record_each(
    connection: sa.Connection,
    actor: str,
    action: str,
    details: Iterable[tuple[int | None, str]],
    case: int | None = None,
) -> None:
    """A line for each key and its detail."""
    row = {"at": wall_clock(), "actor": actor, "action": action, "case_id": case}
    lines = [row | {"key": key, "detail": mask_card_numbers(text)} for key, text in details]
    connection.execute(audit.insert(), lines)


def latest(
    connection: sa.Connection, most: int, *, before: int | None, actor: str, case: int | None
) -> Sequence[Any]:
    query = audit.select().order_by(audit.c.id.desc()).limit(most)
    if before:
        query = query.where(audit.c.id < before)
    if actor:
        query = query.where(audit.c.actor == actor)
    if case:
        query = query.where(audit.c.case_id == case)
    return connection.execute(query).all()


def note_former_key(connection: sa.Connection, key: int, former: int) -> None:
    """An entity's hash has changed, and its lines can't."""
    if connection.scalar(sa.select(audit.c.id).where(audit.c.key == former).limit(1)):
        set_fact(connection, f"former key of {key}", str(former))


def is_about(connection: sa.Connection, key: int) -> sa.ColumnElement[bool]:
    return audit.c.key.in_([key, int(fact(connection, f"former key of {key}") or key)])


@contextmanager
def unlocked(connection: sa.Connection) -> Iterator[None]:
    """The mark is never committed, so no other transaction sees it."""
    set_fact(connection, _UNLOCKED, "yes")
    yield
    connection.execute(facts.delete().where(facts.c.name == _UNLOCKED))
