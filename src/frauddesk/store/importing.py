"""Adds files of past transactions and outcomes to the log. What is there already stays once."""

import numpy as np
import polars as pl
import sqlalchemy as sa

from frauddesk.data.events.history import LoadedHistory
from frauddesk.data.masking import quoted
from frauddesk.data.outcomes import UNDATED
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.errors import InputError
from frauddesk.store import disputes, tables
from frauddesk.store.cards import CardKey, hide_amounts, shown
from frauddesk.store.database import wall_clock
from frauddesk.store.log import OUTCOME, STATUS, TRANSACTION, Log
from frauddesk.store.sql import read_frame, write_frame
from frauddesk.store.traffic import decode_values

_UNKNOWABLE = '{"status":null,"declined":false,"unknowable":true}'
_REFUSED = '{"status":null,"declined":true,"unknowable":false}'
_SAME_REPORT = ["id", "fraud", "known_at"]
_ENTRY = tables.log.c


def import_history(
    log: Log, loaded: LoadedHistory, schema: Schema, cards: CardKey
) -> dict[str, int]:
    """Returns how many transactions and outcomes were new."""
    wanted = [_ENTRY.id, _ENTRY.time, _ENTRY.amount, *[_ENTRY.body] * (schema.id is None)]
    stored = read_frame(log.connection, sa.select(*wanted).where(_ENTRY.kind == TRANSACTION))
    ids, added = stored["id"], 0
    reports = loaded.unmatched.with_columns(cards.hide_series(loaded.unmatched["id"]))
    if loaded.transactions is not None:
        rows = _rows(loaded.transactions, schema, cards)
        rows = _by_id(rows, stored) if schema.id else _by_content(rows, stored, schema, log.head)
        new = rows.filter("new")
        _append(log, TRANSACTION, new.drop("new"))
        ids, added = pl.concat([ids, new["id"]]), len(new)
        refused = loaded.transactions.refused
        is_refused = pl.lit(value=False) if refused is None else pl.Series(refused)
        _append(log, STATUS, rows.filter("new", is_refused).select("id", body=pl.lit(_REFUSED)))
        if loaded.outcomes is not None:
            silent = rows.filter("new", ~is_refused, pl.Series(loaded.outcomes.log.unknowable))
            _append(log, STATUS, silent.select("id", body=pl.lit(_UNKNOWABLE)))
        own = loaded.reports()
        own = own.drop("position").insert_column(0, rows["id"].gather(own["position"]))
        reports = pl.concat([own, reports])
    counts = {"transactions": added, "outcomes": _add_reports(log, reports, ids)}
    disputed = loaded.disputes.with_columns(cards.hide_series(loaded.disputes["id"]))
    heard = _under_own_ids(log.connection, disputed, ids).iter_rows(named=True)
    disputes.record(log.connection, (disputes.Dispute(reference="", **row) for row in heard))
    if log.connection.dialect.name == "postgresql":
        # Until it has counted the rows, it would read them all to look up a batch of ids.
        log.connection.exec_driver_sql("ANALYZE log")
    return counts


def _rows(transactions: Transactions, schema: Schema, cards: CardKey) -> pl.DataFrame:
    stored = (values for values in transactions.columns if values.name not in schema.unstored)
    columns = [cards.hide_column(values, schema) for values in stored]
    amount = (
        np.full(len(transactions), np.nan) if transactions.amount is None else transactions.amount
    )
    rows = pl.DataFrame(
        {
            "time": transactions.time,
            "amount": hide_amounts(pl.Series(amount, nan_to_null=True), schema),
            "body": _encoded(pl.DataFrame(columns), len(transactions)),
        }
    )
    ids = transactions.id
    return rows if ids is None else rows.with_columns(id=cards.hide_series(ids))


def _encoded(values: pl.DataFrame, rows: int) -> pl.Series:
    if not values.width:
        return pl.repeat("{}", rows, eager=True)
    return values.to_struct().struct.json_encode()


def _by_id(rows: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    both = rows.join(stored, on="id", how="left", suffix="_stored", maintain_order="left")
    new = both["time_stored"].is_null()
    differs = (both["time"] != both["time_stored"]) | both["amount"].ne_missing(
        both["amount_stored"]
    )
    for id_ in both["id"].filter(~new & differs):
        raise InputError(
            f"The history has the id {quoted(shown(id_))}, which the database has with another "
            "time or amount. Remove the row, or use another --db."
        )
    return rows.with_columns(new=new)


def _by_content(
    rows: pl.DataFrame, stored: pl.DataFrame, schema: Schema, head: int
) -> pl.DataFrame:
    """Without ids, the second of some identical rows is the second of those in the database."""
    content = ["time", "amount", "body"]
    copy = pl.int_range(pl.len()).over(content)
    stored = stored.join(rows, on="time", how="semi").sort(pl.col("id").str.len_bytes(), "id")
    bodies = _encoded(decode_values(stored["body"], schema, schema.stored), len(stored))
    stored = stored.with_columns(body=bodies).with_columns(copy=copy)
    rows = rows.with_columns(copy=copy).join(
        stored, on=[*content, "copy"], how="left", nulls_equal=True, maintain_order="left"
    )
    new = pl.col("id").is_null()
    assigned = pl.format("tx-{}", new.cum_sum().cast(pl.Int64) + head)
    return rows.drop("copy").with_columns(pl.col("id").fill_null(assigned), new=new)


def _add_reports(log: Log, reports: pl.DataFrame, ids: pl.Series) -> int:
    """Match these and the waiting outcomes to transactions, and leave the rest waiting."""
    connection = log.connection
    waiting = read_frame(connection, tables.unmatched.select())
    reports = reports.with_columns(pl.col("known_at").replace(UNDATED, None))
    reports = pl.concat([waiting, reports], how="diagonal")
    reports = _under_own_ids(connection, reports, ids)
    query = sa.select(_ENTRY.id, _ENTRY.time.label("known_at"), _ENTRY.body)
    stored = read_frame(connection, query.where(_ENTRY.kind == OUTCOME))
    stored = stored.with_columns(fraud=pl.col("body").str.json_path_match("$.fraud") == "true")
    reports = reports.unique(_SAME_REPORT, keep="first", maintain_order=True).join(
        stored, on=_SAME_REPORT, how="anti", nulls_equal=True, maintain_order="left"
    )
    matched = pl.col("id").is_in(ids.implode())
    body = pl.struct("fraud", "source", "stamped").struct.json_encode()
    _append(log, OUTCOME, reports.filter(matched).select("id", time="known_at", body=body))
    connection.execute(tables.unmatched.delete())
    write_frame(connection, tables.unmatched, reports.filter(~matched))
    return max(len(reports) - len(waiting), 0)


def _under_own_ids(connection: sa.Connection, rows: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    if not len(rows):
        return rows
    aliases = read_frame(connection, tables.aliases.select())
    aliases = aliases.filter(~pl.col("alias").is_in(ids.implode()))
    return rows.with_columns(pl.col("id").replace(aliases["alias"], aliases["id"]))


def _append(log: Log, kind: str, rows: pl.DataFrame) -> None:
    seq = pl.int_range(pl.len()) + log.head + 1
    rows = rows.with_columns(seq=seq, kind=pl.lit(kind), recorded_at=pl.lit(wall_clock()))
    write_frame(log.connection, tables.log, rows)
    log.head += len(rows)
