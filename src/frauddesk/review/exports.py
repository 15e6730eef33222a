"""Decisions, cases, transfers and the audit log as tables for other programs, in pages."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.chain.alerts import transfers
from frauddesk.data.output import write_table
from frauddesk.review.payment_table import payment_table
from frauddesk.review.payments import ANY_DECISION, PaymentFilter, find
from frauddesk.store import models
from frauddesk.store.cards import STAND_IN_HASH
from frauddesk.store.desk_tables import alerts, audit, cases, chain_alerts, notes
from frauddesk.store.log import Log
from frauddesk.store.sql import read_frame
from frauddesk.store.traffic import read_present

_PAGE = 5_000  # cases, payments or lines

Pages = Callable[[sa.Connection], Iterable[pl.DataFrame]]


def payment_pages(log: Log, bundle: Bundle, wanted: PaymentFilter) -> Iterator[pl.DataFrame]:
    """A row for each transaction that matches, latest first."""
    rows = find(log, wanted, _PAGE)
    yield payment_table(log, bundle, rows, wanted.known_by)
    while len(rows) == _PAGE and (rows := find(log, wanted, _PAGE, rows[-1])):
        yield payment_table(log, bundle, rows, wanted.known_by)


def decision_pages(connection: sa.Connection) -> Iterator[pl.DataFrame]:
    log = Log(connection)
    wanted = PaymentFilter(read_present(log).now, decision=ANY_DECISION)
    return payment_pages(log, models.serving(log), wanted)


def case_pages(connection: sa.Connection) -> Iterator[pl.DataFrame]:
    """A row for each alert, with its case."""
    return (_cases(connection, *ends) for ends in _ranges(connection, cases))


def audit_pages(connection: sa.Connection) -> Iterator[pl.DataFrame]:
    for ends in _ranges(connection, audit):
        query = audit.select().where(audit.c.id.between(*ends)).order_by(audit.c.id)
        page = read_frame(connection, query).drop("key").rename({"case_id": "case"})
        yield page.with_columns(_date(pl.col("at")))


def _ranges(connection: sa.Connection, table: sa.Table) -> list[tuple[int, int]]:
    """The first and last id of each page. An empty table has one, for its columns."""
    least, most = (connection.scalar(end(table.c.id)) or 0 for end in (sa.func.min, sa.func.max))
    return [(first, first + _PAGE - 1) for first in range(least, most + 1, _PAGE)]


def _cases(connection: sa.Connection, first: int, last: int) -> pl.DataFrame:
    alert, own = alerts.c, cases.c.id.between(first, last)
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
    written = written.where(notes.c.text != "", notes.c.case_id.between(first, last))
    lines = pl.format("{}: {}", "author", "text").str.join("\n")
    by_case = read_frame(connection, written.order_by(notes.c.id)).group_by("case").agg(notes=lines)
    payments = read_frame(connection, query.where(own).order_by(cases.c.id, alert.seq))
    table = pl.concat([payments, _on_chain(connection, own)], how="diagonal")
    table = table.sort("case", maintain_order=True)
    table = table.join(by_case, on="case", how="left", maintain_order="left")
    return table.select(pl.exclude("chain_status"), "chain_status").with_columns(
        _date(pl.col("^.*_at$")), pl.col("transaction").str.replace(STAND_IN_HASH, "")
    )


def _on_chain(connection: sa.Connection, own: sa.ColumnElement[bool]) -> pl.DataFrame:
    query = sa.select(
        cases.c.id.label("case"),
        cases.c.label.label("customer"),
        chain_alerts.c.tx.label("transaction"),
        *cases.c["opened_at", "due_at", "reason", "closed_at", "chain_status"],
        *chain_alerts.c["verdict", "analyst", "judged_at"],
    ).where(own)
    return read_frame(connection, query.join(chain_alerts, chain_alerts.c.case_id == cases.c.id))


def _date(moment: pl.Expr) -> pl.Expr:
    return moment.cast(pl.Datetime("us", "UTC")).dt.to_string("%Y-%m-%dT%H:%M:%SZ")


TABLES: dict[str, Pages] = {
    "decisions": decision_pages,
    "cases": case_pages,
    "audit": audit_pages,
    "transfers": lambda connection: [transfers(connection)],
}


def write_export(pages: Iterable[pl.DataFrame], out: Path, *, for_excel: bool = False) -> int:
    """Returns the number of rows. The pages wait on disk, so memory never holds them all."""
    files, rows = list[Path](), 0
    with TemporaryDirectory() as folder:
        for number, page in enumerate(pages):
            files.append(Path(folder, f"{number}.parquet"))
            write_table(page, files[-1])
            rows += len(page)
        write_table(pl.scan_parquet(files, glob=False), out, for_excel=for_excel)
    return rows
