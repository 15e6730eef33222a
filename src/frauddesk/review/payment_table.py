"""Stored transactions as rows of an export, each with its decision and its outcome."""

from collections.abc import Sequence
from typing import Any

import polars as pl
import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.data.masking import mask_series
from frauddesk.engine.deciders import DECIDERS
from frauddesk.policy.rules import SHADOW
from frauddesk.store import tables
from frauddesk.store.cards import STAND_IN_HASH
from frauddesk.store.desk_tables import alerts, payments
from frauddesk.store.disputes import COUNTED
from frauddesk.store.log import OUTCOME, STATUS, VERDICT, Log
from frauddesk.store.sql import read_frame
from frauddesk.store.traffic import decode_values

_ENTRY, _MADE = tables.log.c, tables.decisions.c
_REASONS = pl.List(pl.Struct({"feature": pl.String, "value": pl.String, "text": pl.String}))
_SAID = pl.Struct(
    {"fraud": pl.Boolean, "source": pl.String, "status": pl.String}
    | dict.fromkeys(("declined", "unknowable"), pl.Boolean)
)
_COLUMNS = (
    "id", "time", "amount", "decision", "probability", "score", "rules", "shadow_rules", "reasons",
    "model", "policy", "shadow", "explored", "let_through_chance", "decided_at", "processor_ids",
    "status", "case", "review_action", "verdict", "outcome", "outcome_source", "outcome_known_at",
    "label", "decided_by", "challenge", "disputes",
)  # fmt: skip


def payment_table(log: Log, bundle: Bundle, rows: Sequence[Any], now: int) -> pl.DataFrame:
    """For rows of `payments.find`. The stored columns come last, with card numbers masked."""
    connection, schema = log.connection, bundle.reading
    listed = pl.DataFrame(
        [(row.seq, row.fraud) for row in rows], {"seq": pl.Int64, "fraud": pl.Boolean}, orient="row"
    )
    own = _ENTRY.seq.in_(listed["seq"].to_list())
    query = sa.select(
        *_ENTRY["seq", "id", "time", "amount", "body"],
        *_MADE["decision", "probability", "score", "reasons", "model", "policy", "shadow"],
        *_MADE["explored", "let_through_chance", "decided_at", "challenge"],
        payments.c.decided_by,
        alerts.c.case_id.label("case"),
        alerts.c.action.label("review_action"),
        alerts.c.verdict,
    ).outerjoin_from(tables.log, tables.decisions, _MADE.seq == _ENTRY.seq)
    query = query.outerjoin(payments, payments.c.seq == _ENTRY.seq)
    stored = read_frame(connection, query.outerjoin(alerts, alerts.c.seq == _ENTRY.seq).where(own))
    table = listed.join(stored, on="seq", maintain_order="left")
    related = _aliases(connection, own), _disputes(connection, own)
    for more in (*related, *_heard(connection, own, listed, now)):
        table = table.join(more, on="seq", how="left", maintain_order="left")
    clock = schema.clock
    known_at = clock.series(table["known_at"].fill_null(0).to_numpy())
    table = table.with_columns(
        **_reasons(),
        id=_shown(table["id"]),
        time=clock.series(table["time"].to_numpy()),
        decided_at=pl.col("decided_at").cast(pl.Datetime("us", "UTC")),
        decided_by=pl.when(pl.col("decision").is_not_null()).then(
            pl.col("decided_by").fill_null(DECIDERS[0])
        ),
        outcome=_word(pl.col("fraud")),
        outcome_known_at=pl.when(pl.col("known_at").is_not_null()).then(known_at),
        label=_word(_label(bundle.label_delay, now)),
    )
    values = decode_values(table["body"], schema, schema.stored)
    extra = []
    for column in values:
        name, column = column.name, column.alias("value")
        if schema.columns[name].kind == "date":
            dates = clock.series(column.fill_null(0).cast(pl.Int64).to_numpy())
            column = dates.set(column.is_null(), None)
        column = _shown(column) if column.dtype == pl.String else column
        extra.append(column.alias(f"payment_{name}" if name in _COLUMNS else name))
    return table.select(_COLUMNS).hstack(extra)


def _shown(stored: pl.Series) -> pl.Series:
    return mask_series(stored.str.replace(STAND_IN_HASH, ""))


def _word(fraud: pl.Expr) -> pl.Expr:
    return pl.when(fraud).then(pl.lit("fraud")).when(~fraud).then(pl.lit("legitimate"))


def _reasons() -> dict[str, pl.Expr]:
    feature, value, text = (pl.element().struct.field(n) for n in ("feature", "value", "text"))
    is_rule, name = feature.str.starts_with("rule:"), feature.str.strip_prefix("rule:")
    wanted = {
        "rules": name.filter(is_rule & (value != SHADOW)),
        "shadow_rules": name.filter(is_rule & (value == SHADOW)),
        "reasons": text.filter(~is_rule),
    }
    stored = pl.col("reasons").str.json_decode(_REASONS)
    return {n: stored.list.eval(own).list.join("; ").replace("", None) for n, own in wanted.items()}


def _label(delay: int | None, now: int) -> pl.Expr:
    """As the API gives it: silence means legitimate after the delay, if it went through."""
    if delay is None:
        return pl.col("fraud")
    status, declined = pl.col("status"), (pl.col("decision") == "decline") & ~pl.col("shadow")
    result, challenged = pl.col("challenge"), pl.col("decision") == "challenge"
    unanswered = challenged & ~pl.col("shadow") & result.is_null()
    ours = status.is_null() & (declined | unanswered | (pl.col("review_action") == "decline"))
    refused = (status == "declined") | (result != "passed")
    silent = pl.any_horizontal(ours, refused, "declined", "unknowable")
    matured = ~silent.fill_null(False) & (pl.col("time") + delay <= now)
    return pl.col("fraud").fill_null(pl.when(matured).then(False))


def _aliases(connection: sa.Connection, own: sa.ColumnElement[bool]) -> pl.DataFrame:
    alias = tables.aliases.c
    query = sa.select(_ENTRY.seq, alias.alias).join(tables.aliases, alias.id == _ENTRY.id)
    found = read_frame(connection, query.where(own))
    found = found.with_columns(_shown(found["alias"]))
    return found.group_by("seq").agg(processor_ids=pl.col("alias").sort().str.join("; "))


def _disputes(connection: sa.Connection, own: sa.ColumnElement[bool]) -> pl.DataFrame:
    """As `warning; dispute 10.4 lost`."""
    dispute = tables.disputes.c
    query = sa.select(_ENTRY.seq, *dispute["kind", "reason", "result"])
    query = query.join(tables.disputes, dispute.id == _ENTRY.id).where(own, COUNTED)
    found = read_frame(connection, query.order_by(*dispute["opened_at", "kind", "reference"]))
    told = pl.concat_str("kind", "reason", "result", separator=" ", ignore_nulls=True)
    return found.group_by("seq").agg(disputes=told.str.join("; "))


def _heard(
    connection: sa.Connection, own: sa.ColumnElement[bool], listed: pl.DataFrame, now: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each one's latest status, and the latest report that says what stands."""
    later = tables.log.alias()
    query = sa.select(_ENTRY.seq, later.c.seq.label("said"), *later.c["kind", "time", "body"])
    query = query.join_from(tables.log, later, later.c.id == _ENTRY.id)
    query = query.where(own, later.c.kind.concat("").in_([STATUS, OUTCOME, VERDICT]))
    said = read_frame(connection, query).sort("said")
    said = said.with_columns(pl.col("body").str.json_decode(_SAID)).unnest("body")
    statuses = said.filter(kind=STATUS).unique("seq", keep="last")
    reports = said.join(listed, on=["seq", "fraud"], how="semi", maintain_order="left")
    is_due = (pl.col("time") <= now).fill_null(True)
    reports = reports.sort(is_due, maintain_order=True).unique("seq", keep="last")
    return (
        statuses.select("seq", "status", "declined", "unknowable"),
        reports.select("seq", outcome_source="source", known_at="time"),
    )
