"""Keeps the desk's copies of what stands about each transaction in step with the log."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from frauddesk.data.events.reports import Belief, Dossier
from frauddesk.data.outcomes import UNDATED
from frauddesk.store.desk_tables import alerts, fraud_links
from frauddesk.store.entities import Naming
from frauddesk.store.log import OUTCOME, VERDICT, VERDICT_SOURCE, Log, dossier_of
from frauddesk.store.sql import in_parts, insert_rows, read_frame
from frauddesk.store.tables import log as entries

_MARK = alerts.update().where(alerts.c.seq == sa.bindparam("own"))


def reported_by_now(dossier: Dossier, delay: int | None, now: int | None) -> bool | None:
    """Whether the reports and the verdict that are known by `now` say fraud. Silence is None."""
    # Reports made since the last transaction are dated microseconds after it, to keep their order.
    moment = max(now or 0, dossier.event.time) + len(dossier.reports) + 1
    return next((b.fraud for b in reversed(_beliefs(dossier, delay)) if b.known_by(moment)), None)


def outside_report(dossier: Dossier, delay: int | None) -> bool | None:
    """Whether the outcomes from outside the desk come to fraud, if there are any."""
    outside = [report for report in dossier.reports if report.source != VERDICT_SOURCE]
    beliefs = _beliefs(Dossier(dossier.event, outside), delay)
    return beliefs[-1].fraud if beliefs else None


def refresh(log: Log, naming: Naming, delay: int | None, ids: Collection[str]) -> None:
    connection = log.connection
    for part in in_parts(sorted(ids)):
        dossiers = {own[0].seq: dossier_of(own) for own in log.about(part).values()}
        last = {seq: _beliefs(dossier, delay)[-1:] for seq, dossier in dossiers.items()}
        frauds = [seq for seq, held in last.items() if held and held[0].fraud]
        events = [dossiers[seq].event for seq in frauds]
        customers = naming.customers(events)
        links = [
            (naming.key(entity, text), seq, customer, _shown_from(dossiers[seq], last[seq][0]))
            for entity in naming.entities
            for seq, customer, text in zip(
                frauds, customers, naming.texts(entity, events), strict=True
            )
            if text is not None
        ]
        connection.execute(fraud_links.delete().where(fraud_links.c.seq.in_(dossiers)))
        insert_rows(connection, fraud_links, links)
        marks = [
            {
                "own": seq,
                "reported": outside_report(dossiers[seq], delay),
                "fraud": last[seq][0].fraud if last[seq] else None,
            }
            for seq in connection.scalars(sa.select(alerts.c.seq).where(alerts.c.seq.in_(dossiers)))
        ]
        if marks:
            connection.execute(_MARK, marks)


def refresh_after(log: Log, naming: Naming, delay: int | None, seq: int) -> None:
    """Take in the outcomes that follow an entry, passing over those that change nothing here."""
    column = entries.c
    query = sa.select(column.seq, column.id, column.body).where(column.kind.in_([OUTCOME, VERDICT]))
    said = read_frame(log.connection, query)
    wanted = set(said["id"].filter(said["body"].str.json_path_match("$.fraud") == "true"))
    wanted.update(log.connection.scalars(sa.select(alerts.c.id)))
    refresh(log, naming, delay, wanted.intersection(said["id"].filter(said["seq"] > seq)))


def shared_with_fraud(
    connection: sa.Connection, keys: Collection[int], customer: int, now: int
) -> Sequence[Any]:
    """For each of these entities, how many known frauds and other customers have it."""
    link = fraud_links.c
    query = sa.select(
        link.key,
        sa.func.count().label("frauds"),
        sa.func.count(link.customer.distinct()).label("customers"),
    ).where(link.key.in_(keys), link.customer != customer, link.known_at <= now)
    return connection.execute(query.group_by(link.key)).all()


def _shown_from(dossier: Dossier, belief: Belief) -> int:
    """A report is hidden until its date, but one that came with none is known as it is given."""
    judged = any(report.fraud and report.source == VERDICT_SOURCE for report in dossier.reports)
    return UNDATED if judged or belief.stamped else belief.start


def _beliefs(dossier: Dossier, delay: int | None) -> list[Belief]:
    """Without the one that silence gives."""
    return Dossier(dossier.event, dossier.reports, True).beliefs(delay) if dossier.reports else []
