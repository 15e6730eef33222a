"""Reads the database for results, without reading every payment.

Most payments were approved and never heard of again, so the database adds those up by day. Only
the notable ones come as rows: held, let through, refused by somebody else, fraud or disputed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl
import sqlalchemy as sa

from frauddesk.config.durations import DAY
from frauddesk.results.calendar import Calendar
from frauddesk.store import tables
from frauddesk.store.desk_tables import NOT_APPROVED, alerts, fraud_links, payments
from frauddesk.store.disputes import COUNTED, without_transaction
from frauddesk.store.indexing import standing_outcome
from frauddesk.store.log import OUTCOME, STATUS, TRANSACTION, VERDICT
from frauddesk.store.sql import read_frame

Value = sa.ColumnElement[Any]  # of a payment, to group by
Days = dict[int, tuple[dict[str, int], tuple[Any, ...]]]  # each one's ends, and a mark of its rows

_PAYMENT, _ENTRY, _MADE = payments.c, tables.log.c, tables.decisions.c
_DISPUTE = tables.disputes.c
_SAID = pl.Struct(
    {"fraud": pl.Boolean, "source": pl.String, "status": pl.String}
    | dict.fromkeys(("declined", "unknowable"), pl.Boolean)
)
_TOTALS = pl.Schema(
    dict.fromkeys(("value", "decision", "decided_by"), pl.String())
    | {"payments": pl.Int64(), "sales": pl.Int64(), "amount": pl.Float64(), "day": pl.Int64()}
)
_MOST_KEPT = 500_000  # rows of totals
_ON_DAY = (_PAYMENT.time >= sa.bindparam("start")) & (_PAYMENT.time < sa.bindparam("end"))


@dataclass
class DailyTotals:
    """Keeps each day's totals for as long as the day holds the same payments and decisions."""

    _kept: dict[tuple[str, int], tuple[Any, list[tuple[Any, ...]]]] = field(default_factory=dict)

    def read(
        self, connection: sa.Connection, days: Days, by: str = "", value: Value | None = None
    ) -> pl.DataFrame:
        """By day, decision, what decided, and a `value` called `by`. Refunds are no sales."""
        is_sale = sa.func.coalesce(_PAYMENT.amount, 0) >= 0
        shown = sa.null() if value is None else value
        each = sa.select(shown.label("value"), *_PAYMENT["decision", "decided_by", "amount"])
        each = each.add_columns(is_sale.label("sale")).where(_ON_DAY)
        if tables.log in each.get_final_froms():
            each = each.join_from(payments, tables.log, _ENTRY.seq == _PAYMENT.seq)
        own = each.subquery().c
        keys = own["value", "decision", "decided_by"]
        sums = sa.func.count().filter(own.sale), sa.func.sum(own.amount).filter(own.sale)
        query = sa.select(*keys, sa.func.count(), *sums).group_by(*keys)
        if sum(len(rows) for _, rows in list(self._kept.values())) > _MOST_KEPT:
            self._kept.clear()
        found: list[tuple[Any, ...]] = []
        for day, (ends, mark) in days.items():
            if (kept := self._kept.get((by, day))) is None or kept[0] != mark:
                rows = [(*row, day) for row in connection.execute(query, ends)]
                kept = self._kept[by, day] = mark, rows
            found += kept[1]
        table = pl.DataFrame(found, _TOTALS, orient="row")
        return table.with_columns(pl.col("amount").fill_null(0))


def days_with_payments(connection: sa.Connection, calendar: Calendar, first: int) -> Days:
    """From `first` up to today."""
    marks = sa.func.count(), sa.func.count(_PAYMENT.decision), sa.func.max(_PAYMENT.seq)
    query, days = sa.select(*marks).where(_ON_DAY), Days()
    earliest = connection.scalar(sa.select(sa.func.min(_PAYMENT.time)))
    for day in range(max(first, calendar.day_of(earliest or 0)), calendar.today + 1):
        ends = {"start": calendar.start_of(day), "end": calendar.start_of(day + 1)}
        if (mark := connection.execute(query, ends).one())[0]:
            days[day] = ends, (*mark, ends["start"])
    return days


def notable_payments(
    connection: sa.Connection,
    calendar: Calendar,
    delay: int | None,
    wanted: sa.ColumnElement[bool],
    values: Mapping[str, Value] = {},
) -> pl.DataFrame:
    """Those that are `wanted`, with these `values`, and what became of each.

    One that we `stopped` never went `through`, nor did one that waits for its review or its
    challenge, or that somebody else refused. `reported_at` is when its fraud was first known, and
    `charged_back_at` when it was first reported from outside, by a source that did not say what the
    report was. A webhook and some files store their disputes as such, and their other frauds are
    refunds, cancellations and inquiries.
    """
    said, own = tables.log.alias(), _PAYMENT.seq.in_(_notable()) & wanted
    joined = payments.join(tables.log, _ENTRY.seq == _PAYMENT.seq).outerjoin(
        tables.decisions, _MADE.seq == _PAYMENT.seq
    )
    customer = sa.select(sa.func.min(fraud_links.c.customer)).where(fraud_links.c.seq == _ENTRY.seq)
    query = sa.select(
        *_PAYMENT["seq", "time", "amount", "decision", "decided_by"],
        standing_outcome(calendar.known_by).label("fraud"),
        *_MADE["probability", "shadow", "challenge"],
        _MADE.let_through_chance.label("chance"),
        *alerts.c["action", "stopped", "verdict"],
        sa.func.coalesce(customer.scalar_subquery(), _PAYMENT.seq).label("customer"),
        *(value.label(name) for name, value in values.items()),
    ).select_from(joined.outerjoin(alerts, alerts.c.seq == _PAYMENT.seq))
    rows = read_frame(connection, query.where(own)).sort("seq")
    later = sa.select(_PAYMENT.seq, said.c.seq.label("said"), *said.c["kind", "time", "body"])
    later = later.select_from(joined.join(said, said.c.id == _ENTRY.id))
    later = later.where(own, said.c.kind.concat("").in_([STATUS, OUTCOME, VERDICT]))
    heard = read_frame(connection, later).sort("said")
    heard = heard.with_columns(pl.col("body").str.json_decode(_SAID)).unnest("body")
    event = tables.processor_events.c
    hooked = sa.select(event.seq, event.processor.label("source")).distinct()
    hooked = hooked.join_from(joined, tables.processor_events, event.seq == _PAYMENT.seq)
    frauds = _PAYMENT.seq.in_(_held_or_fraud()[1]) & wanted
    hooked = hooked.where(frauds, event.status.is_(None), event.challenge.is_(None))
    filed = sa.select(_PAYMENT.seq, _DISPUTE.source).where(frauds, ~COUNTED)
    filed = filed.join_from(joined, tables.disputes, _DISPUTE.id == _ENTRY.id)
    with_kinds = pl.concat([read_frame(connection, one) for one in (hooked, filed)]).unique()
    heard = heard.join(
        with_kinds.with_columns(has_kinds=True),
        on=["seq", "source"],
        how="left",
        maintain_order="left",
    )
    statuses = heard.filter(kind=STATUS).unique("seq", keep="last")
    rows = rows.join(
        statuses.select("seq", "status", "declined", "unknowable"), on="seq", how="left"
    ).join(_first_reports(heard, rows, delay), on="seq", how="left")
    rows = rows.sort("seq")
    return _with_fates(rows).with_columns(
        sale=pl.col("amount").fill_null(0) >= 0,
        decided_by=pl.col("decided_by").fill_null("model"),
        day=pl.Series(calendar.clock.day(rows["time"].to_numpy())),
        age=((calendar.now - pl.col("time")) / DAY).clip(lower_bound=0),
    )


def _held_or_fraud() -> "list[sa.Select[Any]]":
    payment = payments.alias().c
    return [
        sa.select(payment.seq).where(NOT_APPROVED),
        sa.select(payment.seq).where(payment.fraud.is_not(None), payment.fraud | payment.former),
    ]


def _notable() -> "sa.CompoundSelect[Any]":
    said, own, made = tables.log.alias().c, tables.log.alias().c, tables.decisions.alias().c
    refused = sa.select(said.id).where(
        said.kind == STATUS, ~said.body.contains('"status":"approved"')
    )
    return sa.union(
        *_held_or_fraud(),
        sa.select(made.seq).where(made.let_through_chance.is_not(None)),
        sa.select(made.seq).where(made.challenge.is_not(None), made.challenge != "passed"),
        sa.select(own.seq).where(own.id.in_(refused)),
        sa.select(own.seq).where(own.id.in_(sa.select(_DISPUTE.id))),
    )


def _first_reports(heard: pl.DataFrame, rows: pl.DataFrame, delay: int | None) -> pl.DataFrame:
    frauds = heard.filter("fraud").join(rows.select("seq", paid="time"), on="seq")
    at = pl.max_horizontal(pl.col("time").fill_null(pl.col("paid") + (delay or 0)), "paid")
    outside = ~pl.col("source").str.starts_with("desk:") & pl.col("has_kinds").is_null()
    return frauds.group_by("seq").agg(
        reported_at=at.min(), charged_back_at=at.filter(outside).min()
    )


def _with_fates(rows: pl.DataFrame) -> pl.DataFrame:
    status, decision, action = pl.col("status"), pl.col("decision"), pl.col("action")
    acted = (~pl.col("shadow")).fill_null(False)
    held = _any(decision == "decline", pl.col("stopped"), action == "decline")
    failed, challenged = _any(pl.col("challenge") != "passed"), _any(decision == "challenge")
    held |= challenged & failed
    waiting = ((decision == "review") & action.is_null()) | (
        challenged & pl.col("challenge").is_null()
    )
    paid = status.eq_missing("approved") & ~failed
    refused = _any(status == "declined", pl.col("declined"), failed)
    # History does not say which of its unknowable rows were declined.
    refused |= _any(pl.col("unknowable")) & ~_any(pl.col("fraud"))
    through = paid | ~(refused | (acted & _any(held, waiting)))
    judged = _any(pl.col("verdict").is_in(["fraud", "legitimate"]))
    return rows.with_columns(
        acted=acted,
        stopped=acted & held & ~paid,
        through=through,
        judged=judged,
        through_or_judged=through | judged,
    )


def _any(*conditions: pl.Expr) -> pl.Expr:
    return pl.any_horizontal(conditions).fill_null(False)


def read_reports(
    connection: sa.Connection, notable: pl.DataFrame, delay: int | None
) -> pl.DataFrame:
    """The disputes and warnings about these payments: `seq`, `kind`, and `at` what time each came.

    A fraud that was reported from outside without a kind counts as one dispute.
    """
    own = sa.select(_ENTRY.seq).where(
        _ENTRY.id == _DISPUTE.id,
        _ENTRY.kind.concat("") == TRANSACTION,  # so that it goes by the id
    )
    query = sa.select(own.scalar_subquery().label("seq"), *_DISPUTE["kind", "fraud", "opened_at"])
    stored = read_frame(connection, query.where(COUNTED))
    stored = stored.join(notable.select("seq", "time"), on="seq")
    at = pl.col("opened_at").fill_null(pl.col("time") + (delay or 0))
    plain = notable.filter("fraud", pl.col("charged_back_at").is_not_null())
    plain = plain.join(stored.filter("fraud"), on="seq", how="anti")
    return pl.concat(
        [
            stored.select("seq", "kind", at=pl.max_horizontal(at, "time")),
            plain.select("seq", kind=pl.lit("dispute"), at="charged_back_at"),
        ]
    )


def money_since(connection: sa.Connection, calendar: Calendar, since: int) -> dict[str, Any]:
    """What was stopped and the fraud that was not, of all decided since a wall-clock time."""
    said = tables.log.alias().c
    status = sa.select(said.body).where(said.id == _ENTRY.id, said.kind.concat("") == STATUS)
    each = sa.select(
        *_PAYMENT["amount", "decision"],
        standing_outcome(calendar.known_by).label("fraud"),
        *_MADE["shadow", "challenge"],
        *alerts.c["action", "stopped", "verdict"],
        status.order_by(said.seq.desc()).limit(1).scalar_subquery().label("said"),
    ).select_from(
        payments.join(tables.decisions, _MADE.seq == _PAYMENT.seq)
        .join(tables.log, _ENTRY.seq == _PAYMENT.seq)
        .outerjoin(alerts, alerts.c.seq == _PAYMENT.seq)
    )
    wanted = _PAYMENT.seq.in_(sa.union_all(*_held_or_fraud())), _MADE.decided_at >= since
    amount, *alike = each.where(*wanted).subquery().c
    # The database adds up those that fared alike, so only a few rows come.
    sums = sa.func.count().label("payments"), sa.func.sum(amount).filter(amount > 0).label("sum")
    rows = read_frame(connection, sa.select(*alike, *sums).group_by(*alike))
    told = pl.col("said").str.json_decode(_SAID).struct.field("status", "declined", "unknowable")
    rows = _with_fates(rows.with_columns(told))
    stopped = rows.filter("stopped", pl.col("fraud").ne_missing(False))
    missed = rows.filter("through", "fraud")
    return {
        "stopped": stopped["payments"].sum(),
        "stopped_on_review": stopped.filter(decision="review")["payments"].sum(),
        "money_stopped": stopped["sum"].sum(),
        "missed": missed["payments"].sum(),
        "money_missed": missed["sum"].sum(),
    }


def count_waiting(connection: sa.Connection) -> int:
    """The disputes and warnings whose payment is not known."""
    query = sa.select(sa.func.count()).select_from(tables.disputes)
    return connection.execute(query.where(COUNTED, without_transaction())).scalar_one()
