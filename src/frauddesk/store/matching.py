"""Other systems' ids for transactions, and outcomes that match none so far."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from frauddesk.data.events.reports import Report
from frauddesk.data.outcomes import UNDATED
from frauddesk.store.log import Entry, Log
from frauddesk.store.sql import select_among
from frauddesk.store.tables import aliases, unmatched

_WAITING = "SELECT id, fraud, known_at, source, stamped FROM unmatched WHERE id IN"


def find(log: Log, either_id: str) -> list[Entry] | None:
    """The entries of the transaction that has this id, or else this alias."""
    if entries := log.about([either_id]).get(either_id):
        return entries
    id_ = log.connection.scalar(sa.select(aliases.c.id).where(aliases.c.alias == either_id))
    return log.about([id_])[id_] if id_ else None


def aliases_of(connection: sa.Connection, id_: str) -> list[str]:
    return sorted(connection.scalars(sa.select(aliases.c.alias).where(aliases.c.id == id_)))


def add_alias(connection: sa.Connection, alias: str, id_: str) -> None:
    connection.execute(aliases.insert(), {"alias": alias, "id": id_})


def waiting(connection: sa.Connection, ids: Collection[str]) -> dict[str, list[Report]]:
    found = defaultdict(list)
    for id_, fraud, known_at, source, stamped in select_among(connection, _WAITING, ids):
        moment = UNDATED if known_at is None else known_at
        found[id_].append(Report(bool(fraud), moment, source, bool(stamped)))
    return {id_: sorted(reports) for id_, reports in found.items()}


def take_waiting(connection: sa.Connection, ids: Collection[str]) -> dict[str, list[Report]]:
    if found := waiting(connection, ids):
        connection.execute(unmatched.delete().where(unmatched.c.id.in_(found)))
    return found


def add_waiting(connection: sa.Connection, id_: str, report: Report) -> None:
    known_at = None if report.known_at == UNDATED else report.known_at
    connection.execute(unmatched.insert(), {"id": id_} | report._asdict() | {"known_at": known_at})


def count_unmatched(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(unmatched)).scalar_one()
