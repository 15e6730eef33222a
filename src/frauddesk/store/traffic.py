"""The service's database as transactions, their outcomes, and what was decided on each."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import SECOND
from frauddesk.data.hidden import after_declines
from frauddesk.data.outcomes import UNDATED, OutcomeLog, Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.errors import InputError
from frauddesk.store import past, tables
from frauddesk.store.desk_tables import alerts
from frauddesk.store.log import STATUS, TRANSACTION, Log
from frauddesk.store.sql import read_frame

_DAWN = -(2**62)  # before any transaction, and safe to subtract from
_ENTRY = tables.log.c


@dataclass(frozen=True)
class Traffic:
    transactions: Transactions  # `row` is the number in the log, and cards are stand-ins
    outcomes: Outcomes  # to learn from and to count: our own declines are unknown
    for_features: Outcomes  # as live features read them, which no decision of ours changes
    # A row per transaction, all null but `seq` for loaded history: model, decision, probability,
    # score, explored, shadow, let_through_chance, and the alert's action, stopped and verdict.
    decisions: pl.DataFrame
    as_of: int  # the last moment that counts


def present(log: Log) -> int:
    """Now, as the service has it."""
    if (now := past.read_present(log).now) is None:
        raise InputError("The database has no transactions. Serve with --history, or send some.")
    return now


def read_traffic(
    log: Log,
    bundle: Bundle,
    *,
    since: int | None = None,
    look_back: int = 0,
    as_of: int | None = None,
) -> Traffic:
    """The transactions from `since` on, typed as `bundle` reads them, with its label delay.

    Before them come all that features with a window of `look_back` need. `as_of` is by default
    the present.
    """
    # Reports made since the last transaction are dated microseconds after it.
    up_to_now = as_of is None
    as_of = present(log) + SECOND - 1 if as_of is None else as_of
    schema, delay = bundle.reading, bundle.label_delay
    start = _DAWN if since is None else since - look_back
    transactions, reported = past.read_past(
        log, schema, schema.columns, start, as_of + 1, delay or 0
    )
    if reported is None:
        raise InputError(f"The database has no transactions up to {schema.clock.show(as_of)}.")
    said = _stamped_by(reported.log, as_of) if up_to_now else reported.log
    for_features = replace(reported, log=said, delay=delay)
    decisions = _decisions(log, transactions)
    outcomes = _labels(for_features, decisions.with_columns(_statuses(log, transactions)))
    return Traffic(transactions, outcomes, for_features, decisions, as_of)


def _stamped_by(said: OutcomeLog, now: int) -> OutcomeLog:
    """A report that was stamped while wrong clocks had the majority is known all the same."""
    if said.stamped is None or not (ahead := said.stamped & (said.known_at > now)).any():
        return said
    latest = np.full(len(said.unknowable), UNDATED)
    np.maximum.at(latest, said.position[ahead], said.known_at[ahead])
    stands = ~ahead | (said.known_at == latest[said.position])
    return replace(said, known_at=np.where(ahead, now, said.known_at)).keeping(stands)


def _decisions(log: Log, transactions: Transactions) -> pl.DataFrame:
    made = tables.decisions.c
    query = sa.select(
        *made["seq", "model", "decision", "probability", "score", "explored", "shadow"],
        made.let_through_chance,
        *alerts.c["action", "stopped", "verdict"],
    ).outerjoin_from(tables.decisions, alerts, alerts.c.seq == made.seq)
    wanted = made.seq.between(int(transactions.row.min()), log.head)
    stored = read_frame(log.connection, query.where(wanted))
    rows = pl.DataFrame({"seq": transactions.row})
    return rows.join(stored, on="seq", how="left", maintain_order="left")


def _statuses(log: Log, transactions: Transactions) -> pl.Series:
    """What the caller last said had happened to each transaction, if anything."""
    own = tables.log.alias().c
    query = sa.select(own.seq, _ENTRY.seq.label("said"), _ENTRY.body).where(
        _ENTRY.kind == STATUS,
        (_ENTRY.seq + 0).between(int(transactions.row.min()), log.head),
        own.id == _ENTRY.id,
        own.kind.concat("") == TRANSACTION,  # so that it goes by the id
    )
    said = read_frame(log.connection, query).sort("said").unique("seq", keep="last")
    said = said.select("seq", status=pl.col("body").str.json_path_match("$.status"))
    rows = pl.DataFrame({"seq": transactions.row})
    return rows.join(said, on="seq", how="left", maintain_order="left")["status"]


def _labels(reported: Outcomes, decisions: pl.DataFrame) -> Outcomes:
    acted_on, status = ~pl.col("shadow"), pl.col("status")
    declined = acted_on & (pl.col("decision") == "decline")
    ours = declined | pl.col("stopped") | (pl.col("action") == "decline")
    stopped = pl.when(status.is_null()).then(ours).otherwise(status == "declined")
    if not reported.timed:  # with no label delay, silence about a live row never means anything
        stopped |= pl.col("decision").is_not_null()
    chance = pl.when(acted_on).then("let_through_chance").fill_null(0)
    found = decisions.select(
        stopped=stopped.fill_null(False),
        chance=chance,
        # Those that were let through stand for it already, so a report on it would count twice.
        heard=~(declined & (chance > 0)),
    )
    silenced, chances, heard = (np.asarray(column) for column in found)
    return after_declines(reported, silenced | ~heard, chances, heard=heard)
