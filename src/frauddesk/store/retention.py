"""Deletes what is older than the retention period, but nothing that features still read."""

from collections.abc import Sequence

import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import DAY, describe_duration
from frauddesk.data.events.present import LONGEST_PAUSE, WITNESSES, TrafficClock
from frauddesk.errors import InputError
from frauddesk.store import audit, disputes, tables
from frauddesk.store import desk_tables as desk
from frauddesk.store.database import wall_clock
from frauddesk.store.erasure import remove_transactions
from frauddesk.store.log import OUTCOME, TRANSACTION, VERDICT, Log
from frauddesk.store.sql import fact, set_fact

_SETTING, _DELETED_BEFORE = "retention", "deleted before"
_AT_ONCE = 100  # rows, so that scoring never waits long


def needed(bundle: Bundle, lateness: int) -> int:
    """How far back a bundle reads, and outcomes still arrive."""
    lengths = [f.length for f in bundle.all_features.values()]
    return max(lengths, default=0) + (bundle.label_delay or 0) + lateness


def configure(connection: sa.Connection, retention: int | None, lateness: int) -> None:
    set_fact(connection, _SETTING, "" if retention is None else f"{retention} {lateness}")


def check(connection: sa.Connection, bundle: Bundle) -> None:
    """Refuse a bundle that reads further back than the service keeps transactions."""
    if setting := fact(connection, _SETTING):
        retention, lateness = map(int, setting.split())
        if (least := needed(bundle, lateness)) > retention:
            raise InputError(
                f"--retention keeps {describe_duration(retention)}, which would cut history that "
                "the model reads: its longest window, the label delay and --lateness. "
                f"Serve with --retention {-(-least // DAY)}d or more."
            )


def deleted_before(connection: sa.Connection) -> int | None:
    moment = fact(connection, _DELETED_BEFORE)
    return None if moment is None else int(moment)


def safe_now(connection: sa.Connection, present: TrafficClock) -> int | None:
    """The present as it is safe to delete by: the settled one, and never past most arrivals.

    Thin traffic might take years to settle after a pause. So what came since counts too, once it
    has been stored for some days and the present has not gone back.
    """
    if (settled := present.settled) is None:
        return None
    entry = tables.log.c
    stood = sa.select(entry.time).where(
        entry.kind == TRANSACTION,
        entry.time.between(settled, present.median),
        entry.recorded_at < wall_clock() - LONGEST_PAUSE,
    )
    since = connection.scalar(stood.order_by(entry.time.desc()).offset(WITNESSES - 1).limit(1))
    return min(settled, present.median) if since is None else int(since)


def old_transactions(connection: sa.Connection, before: int, reported_before: int) -> Sequence[int]:
    """Some that are due. One stays while an outcome of it is recent, or the desk still has it."""
    entry, said, alert = tables.log.c, tables.log.alias().c, desk.alerts.c
    recent: sa.ColumnElement[bool] = sa.exists().where(
        said.id == entry.id,
        said.kind.concat("").in_([OUTCOME, VERDICT]),  # so that it goes by the id
        said.time >= reported_before,
    )
    dispute = tables.disputes.c
    recent |= sa.exists().where(dispute.id == entry.id, dispute.opened_at >= reported_before)
    waiting = sa.exists().where(alert.seq == entry.seq, alert.action.is_(None))
    unsent = sa.exists().where(desk.deliveries.c.seq == entry.seq)
    last = sa.select(sa.func.max(tables.log.alias().c.seq)).scalar_subquery()
    # The log's last entry stays, so that its numbers never go back.
    at_end = sa.exists().where(said.id == entry.id, said.seq == last)
    query = sa.select(entry.seq).where(entry.kind == TRANSACTION, entry.time < before)
    query = query.where(~recent, ~waiting, ~unsent, ~at_end).order_by(entry.time)
    return connection.scalars(query.limit(_AT_ONCE)).all()


def delete_transactions(log: Log, before: int, reported_before: int) -> int:
    """Delete a few, and return how many."""
    log.flush()
    connection = log.connection
    if seqs := old_transactions(connection, before, reported_before):
        with audit.unlocked(connection):
            remove_transactions(log, seqs)
        set_fact(
            connection, _DELETED_BEFORE, str(max(before, deleted_before(connection) or before))
        )
    else:
        connection.execute(tables.unmatched.delete().where(tables.unmatched.c.known_at < before))
        old = sa.func.coalesce(tables.disputes.c.opened_at, 0) < before
        connection.execute(tables.disputes.delete().where(old, disputes.without_transaction()))
        days = tables.let_through_days
        connection.execute(days.delete().where(days.c.day < before // DAY))
    return len(seqs)


def delete_records(connection: sa.Connection, before: int) -> int:
    """Delete a few lines of the audit log, and list entries that ended, by the wall clock."""
    line, entry = desk.audit.c, desk.list_entries.c
    connection.execute(desk.list_entries.delete().where(entry.expires_at < before))
    old = sa.select(line.id).where(line.at < before, line.action != audit.ERASE).limit(_AT_ONCE)
    with audit.unlocked(connection):
        return connection.execute(desk.audit.delete().where(line.id.in_(old))).rowcount
