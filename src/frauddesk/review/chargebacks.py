"""Holds a file's chargebacks for their preview, records them, and keeps those that must wait."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import orjson
import sqlalchemy as sa

from frauddesk.config.durations import HOUR
from frauddesk.data.events.event import OutcomeReport
from frauddesk.engine.intake import new_report, stamp_for
from frauddesk.errors import InputError
from frauddesk.store import audit, disputes, tables
from frauddesk.store.cards import shown
from frauddesk.store.database import wall_clock
from frauddesk.store.desk_tables import uploads
from frauddesk.store.disputes import Dispute
from frauddesk.store.log import (
    VERDICT,
    VERDICT_SOURCE,
    Log,
    LogEntry,
    LogSession,
    add_waiting,
    transaction_record,
    waiting_outcomes,
)
from frauddesk.store.sql import in_parts
from frauddesk.store.tables import aliases, unmatched

SOURCE = "upload"

Effect = Literal["disagrees", "corrected", "new", "unmatched", "repeat"]


class Chargeback(NamedTuple):
    """One row of an uploaded file."""

    id: str  # as the log holds ids
    fraud: bool
    known_at: int | None


def encoded(reports: Sequence[Chargeback], disputed: Sequence[Dispute]) -> str:
    return orjson.dumps({"reports": reports, "disputes": disputed}, default=tuple).decode()


def hold(connection: sa.Connection, name: str, reports: str) -> str:
    row = {"id": secrets.token_urlsafe(16), "name": name, "reports": reports}
    connection.execute(uploads.insert(), row | {"expires_at": wall_clock() + HOUR})
    return row["id"]


def held(connection: sa.Connection, id_: str) -> tuple[str, list[Chargeback], list[Dispute]]:
    query = uploads.select().where(uploads.c.id == id_, uploads.c.expires_at > wall_clock())
    row = connection.execute(query).first()
    if row is None or not isinstance(file := orjson.loads(row.reports), dict):
        raise InputError("That preview has been recorded or has expired. Choose the file again.")
    reports = [Chargeback(*one) for one in file["reports"]]
    return row.name, reports, [Dispute(*one) for one in file["disputes"]]


def drop(connection: sa.Connection, id_: str) -> None:
    connection.execute(uploads.delete().where(uploads.c.id == id_))


def drop_expired_uploads(connection: sa.Connection) -> None:
    connection.execute(uploads.delete().where(uploads.c.expires_at <= wall_clock()))


@dataclass(frozen=True)
class ChargebackMatch:
    """One transaction's last word in a file, and what recording its rows would change."""

    chargeback: Chargeback
    effect: Effect
    transaction: LogEntry | None
    reports: list[OutcomeReport]  # to add


def by_transaction(chargebacks: Sequence[Chargeback]) -> list[list[Chargeback]]:
    """Each transaction's rows in order of time, with the undated last. Of rows that share a time
    a fraud stands, as it does with `--labels`, so the file's order never matters."""
    said: dict[str, dict[int | None, bool]] = defaultdict(dict)
    for id_, fraud, known_at in chargebacks:
        said[id_][known_at] = fraud or said[id_].get(known_at, False)
    return [
        [Chargeback(id_, own[at], at) for at in sorted(own, key=lambda at: (at is None, at))]
        for id_, own in said.items()
    ]


def match(
    log: Log, groups: Sequence[Sequence[Chargeback]], now: int | None, *, overrule: bool = False
) -> Iterator[ChargebackMatch]:
    """What recording each transaction's rows would do. One without a date counts from `now`.

    If that says what was said before and corrected since, it is most likely the same row again,
    so it counts only if it is to `overrule` the correction.
    """
    for part in in_parts(groups):
        known = entries_of(log, ids := {rows[0].id for rows in part})
        waiting = waiting_outcomes(log.connection, ids - known.keys())
        for rows in part:
            last, entries = rows[-1], known.get(rows[0].id, [])
            record = transaction_record(entries) if entries else None
            earlier = record.reports if record else waiting.get(last.id, [])
            added, stamp, corrected = list[OutcomeReport](), stamp_for(now, record), False
            for one in rows:
                if _repeats(one, [*earlier, *added]):
                    continue
                if one.known_at is None and not overrule and _was_said(one, earlier):
                    corrected = True
                elif new := new_report(one.fraud, one.known_at, SOURCE, [*earlier, *added], stamp):
                    added.append(new)
            verdicts = [entry.body["fraud"] for entry in entries if entry.kind == VERDICT]
            effect: Effect = "disagrees" if verdicts[-1:] == [not last.fraud] else "new"
            if not added:
                effect = "corrected" if corrected else "repeat"
            elif not entries:
                effect = "unmatched"
            yield ChargebackMatch(last, effect, entries[0] if entries else None, added)


def record(
    session: LogSession, groups: Sequence[Sequence[Chargeback]], *, overrule: bool
) -> Counter[Effect]:
    """Recording them again changes nothing."""
    matches = list(match(session.log, groups, session.now, overrule=overrule))
    for one in matches:
        for report in one.reports:
            if one.transaction:
                session.log.add_outcome(one.transaction.id, report)
            else:
                add_waiting(session.log.connection, one.chargeback.id, report)
    session.follow()
    return Counter(one.effect for one in matches)


def as_of_now(log: Log, disputed: Sequence[Dispute], now: int | None) -> Iterator[Dispute]:
    """Each under its transaction's own id, and opened `now` if the file gave no date."""
    for part in in_parts(disputed):
        known = entries_of(log, {one.id for one in part})
        for one in part:
            id_ = known[one.id][0].id if one.id in known else one.id
            yield one._replace(id=id_, opened_at=now if one.opened_at is None else one.opened_at)


def record_disputes(session: LogSession, disputed: Sequence[Dispute]) -> int:
    """Returns how many were new. Those about fraud are among the file's outcomes too."""
    heard = as_of_now(session.log, disputed, session.now)
    return len(disputes.counted(disputes.record(session.log.connection, heard)))


def list_waiting(connection: sa.Connection, start: int, most: int) -> Sequence[Any]:
    """Outcomes that match no transaction so far, latest first."""
    order = unmatched.c.known_at.desc().nulls_last(), unmatched.c.id
    return connection.execute(unmatched.select().order_by(*order).offset(start).limit(most)).all()


def remove_waiting(connection: sa.Connection, id_: str | None, by: str) -> int:
    """Remove the outcomes that wait for one id or, with none, all that came by upload. Their
    disputes go too."""
    own = unmatched.c.source == SOURCE if id_ is None else unmatched.c.id == id_
    stored = tables.disputes.c
    theirs = stored.source == SOURCE if id_ is None else stored.id == id_
    connection.execute(tables.disputes.delete().where(theirs, disputes.without_transaction()))
    if removed := connection.execute(unmatched.delete().where(own)).rowcount:
        detail = f"{removed:,} from uploads" if id_ is None else shown(id_)
        audit.record(connection, by, "remove waiting outcomes", detail)
    return removed


def _repeats(chargeback: Chargeback, earlier: Sequence[OutcomeReport]) -> bool:
    outside = [report for report in earlier if report.source != VERDICT_SOURCE]
    if chargeback.known_at is None:
        outside = sorted(outside, key=lambda report: (report.known_at, report.fraud))[-1:]
        return any(report.fraud == chargeback.fraud for report in outside)
    return any(report[:2] == chargeback[1:] for report in outside)


def _was_said(chargeback: Chargeback, earlier: Sequence[OutcomeReport]) -> bool:
    return any(one.fraud == chargeback.fraud and one.source != VERDICT_SOURCE for one in earlier)


def entries_of(log: Log, ids: Collection[str]) -> dict[str, list[LogEntry]]:
    """By a transaction's own id, or else by another system's."""
    known = log.about(ids)
    others = aliases.select().where(aliases.c.alias.in_(set(ids) - known.keys()))
    own = {row.alias: row.id for row in log.connection.execute(others)}
    aliased = log.about(set(own.values()))
    return known | {alias: aliased[id_] for alias, id_ in own.items()}
