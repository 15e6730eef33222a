"""Cases and the audit log as tables for other programs."""

import polars as pl
import sqlalchemy as sa

from frauddesk.store.cards import STAND_IN_HASH
from frauddesk.store.chain.tables import chain_alerts
from frauddesk.store.desk_tables import alerts, audit, cases, notes
from frauddesk.store.sql import read_frame


def case_table(connection: sa.Connection) -> pl.DataFrame:
    """A row for each alert, with its case."""
    alert = alerts.c
    query = sa.select(
        cases.c.id.label("case"),
        cases.c.label.label("customer"),
        alert.id.label("transaction"),
        *alert["opened_at", "due_at", "amount", "probability", "at_risk", "reason"],
        *alert["action", "expired", "verdict", "analyst", "judged_at"],
        alert.reported.label("reported_fraud"),
        cases.c.closed_at,
    ).join(cases, cases.c.id == alert.case_id)
    written = sa.select(notes.c.case_id.label("case"), notes.c.author, notes.c.text)
    written = written.where(notes.c.text != "").order_by(notes.c.id)
    lines = pl.format("{}: {}", "author", "text").str.join("\n")
    by_case = read_frame(connection, written).group_by("case").agg(notes=lines)
    payments = read_frame(connection, query.order_by(cases.c.id, alert.seq))
    table = pl.concat([payments, _on_chain(connection)], how="diagonal")
    table = table.sort("case", maintain_order=True)
    table = table.join(by_case, on="case", how="left", maintain_order="left")
    return table.select(pl.exclude("chain_status"), "chain_status").with_columns(
        _date(pl.col("^.*_at$")), pl.col("transaction").str.replace(STAND_IN_HASH, "")
    )


def _on_chain(connection: sa.Connection) -> pl.DataFrame:
    query = sa.select(
        cases.c.id.label("case"),
        cases.c.label.label("customer"),
        chain_alerts.c.tx.label("transaction"),
        *cases.c["opened_at", "due_at", "reason", "closed_at", "chain_status"],
        *chain_alerts.c["verdict", "analyst", "judged_at"],
    )
    return read_frame(connection, query.join(chain_alerts, chain_alerts.c.case_id == cases.c.id))


def audit_table(connection: sa.Connection) -> pl.DataFrame:
    table = read_frame(connection, audit.select().order_by(audit.c.id))
    return table.drop("key").rename({"case_id": "case"}).with_columns(_date(pl.col("at")))


def _date(moment: pl.Expr) -> pl.Expr:
    return moment.cast(pl.Datetime("us", "UTC")).dt.to_string("%Y-%m-%dT%H:%M:%SZ")
