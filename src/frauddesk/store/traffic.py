"""Stretches of the log as transactions, outcomes and decisions, in the shapes that a file gives."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl
import sqlalchemy as sa

from frauddesk.arrays import Bools
from frauddesk.bundle.bundle import Bundle
from frauddesk.config import Costs
from frauddesk.config.durations import SECOND
from frauddesk.data.events.present import LONGEST_PAUSE, WITNESSES, TrafficClock, TrafficRun
from frauddesk.data.joining.log import with_unknowns
from frauddesk.data.outcomes import UNDATED, OutcomeLog, Outcomes, after_challenges, after_declines
from frauddesk.data.rows.columns import empty_column
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.errors import InputError
from frauddesk.store import tables
from frauddesk.store.desk_tables import alerts
from frauddesk.store.log import OUTCOME, STATUS, TRANSACTION, VERDICT, Log
from frauddesk.store.sql import read_frame
from frauddesk.store.tables import log as entries

_SAID = dict.fromkeys(("fraud", "stamped", "declined", "unknowable", "in_review"), pl.Boolean) | {
    "source": pl.String
}
_IS_TRANSACTION = entries.c.kind == TRANSACTION

_DAWN = -(2**62)  # before any transaction, and safe to subtract from
_ENTRY = tables.log.c
_BODIES_AT_ONCE = 2_000


def read_present(log: Log) -> TrafficClock:
    """It steps through the index on time, a few days at once, so nothing has to be sorted."""
    time, stretches = entries.c.time, []
    stored = _IS_TRANSACTION & (entries.c.seq + 0 <= log.head)
    first = sa.select(time).where(stored).order_by(time).limit(1)
    start = log.connection.scalar(first)
    while start is not None:
        near = stored & time.between(start, start + LONGEST_PAUSE)
        query = sa.select(sa.func.max(time), sa.func.count()).where(near)
        end, rows = log.connection.execute(query).one()
        if rows:  # or they have just been deleted
            stretches.append(TrafficRun(start, end, rows))
        start = log.connection.scalar(first.where(time > start + LONGEST_PAUSE))
    return TrafficClock(stretches, last_arrivals(log))


def last_arrivals(log: Log, after: int = 0) -> list[int]:
    """The times of the latest transactions, in order of arrival."""
    # The empty text keeps the database from using the index on time, and then sorting all rows.
    wanted = (entries.c.kind.concat("") == TRANSACTION) & entries.c.seq.between(after + 1, log.head)
    query = sa.select(entries.c.time).where(wanted).order_by(entries.c.seq.desc()).limit(WITNESSES)
    return list(log.connection.scalars(query))[::-1]


def count_after(log: Log, moment: int) -> int:
    query = sa.select(sa.func.count()).where(_IS_TRANSACTION, entries.c.time > moment)
    return log.connection.execute(query).scalar_one()


def has_more_than(log: Log, count: int, since: int, until: int) -> bool:
    between = _IS_TRANSACTION & (entries.c.time >= since) & (entries.c.time < until)
    query = sa.select(entries.c.time).where(between).offset(count).limit(1)
    return log.connection.scalar(query) is not None


def read_past(
    log: Log,
    schema: Schema,
    columns: Collection[str],
    since: int,
    until: int,
    delay: int | None,
    *,
    for_arrivals: bool = False,
) -> tuple[Transactions, Outcomes | None]:
    """The transactions from `since` to before `until`, with `row` as their sequence numbers.

    With a `delay` come outcomes, and the older transactions whose outcomes fall in that time.
    `for_arrivals` adds those with a later stamped outcome, which counts for any arrival.
    """
    log.flush()
    column, start = entries.c, since - (delay or 0)
    wanted = [column.seq, column.time, column.amount, column.body]
    query = sa.select(*wanted, column.id).where(column.seq <= log.head)
    recent = _IS_TRANSACTION & (column.time >= start) & (column.time < until)
    frame = read_frame(log.connection, query.where(recent))
    if delay is not None:
        said = entries.alias()
        reported = sa.select(said.c.id).where(said.c.kind.in_([OUTCOME, VERDICT]))
        in_time, outside = said.c.time < until, column.time + 0 < start
        if for_arrivals:
            in_time |= said.c.body.contains('"stamped":true')
            outside |= column.time + 0 >= until
        others = (column.kind.concat("") == TRANSACTION) & outside
        others &= column.id.in_(reported.where(said.c.time >= since, in_time))
        frame = pl.concat([frame, read_frame(log.connection, query.where(others))])
    frame = frame.sort("time", "seq")
    heard = _said_of(log, frame, [STATUS] if delay is None else [OUTCOME, STATUS, VERDICT])
    transactions = Transactions(
        row=frame["seq"].to_numpy(),
        id=None if delay is None else frame["id"],
        time=frame["time"].to_numpy(),
        amount=None if schema.amount is None else frame["amount"].to_numpy(),
        columns=decode_values(frame["body"], schema, columns),
        clock=schema.clock,
        refused=_by_status(heard, "declined", len(frame)),
        refused_in_review=_by_status(heard, "in_review", len(frame)),
    )
    if delay is None or not len(frame):
        return transactions, None
    return transactions, Outcomes(_outcome_log(heard, len(frame)), transactions.time, delay)


def decode_values(bodies: pl.Series, schema: Schema, columns: Collection[str]) -> pl.DataFrame:
    types = {name: empty_column(schema.columns[name], 0).dtype for name in columns}
    if not types or not len(bodies):
        return pl.DataFrame(schema=types)
    stored = {one: dtype for name, dtype in types.items() for one in schema.names_of(name)}
    # Polars parses all that it is given before it picks out the columns, so it gets a few.
    parts = (bodies.slice(at, _BODIES_AT_ONCE) for at in range(0, len(bodies), _BODIES_AT_ONCE))
    decoded = [part.str.json_decode(pl.Struct(stored)).struct.unnest() for part in parts]
    found = pl.concat(decoded, rechunk=True).to_dict()
    values = pl.DataFrame(
        {
            name: reduce(pl.Series.fill_null, (found[n] for n in schema.names_of(name)))
            for name in types
        }
    )
    # The bundle that stored them may have spelled categories otherwise.
    return values.with_columns(
        spelling.many(own.alias("text")).alias(own.name)
        for own in values
        if (spelling := schema.columns[own.name].spelling)
    )


def _said_of(log: Log, transactions: pl.DataFrame, kinds: list[str]) -> pl.DataFrame:
    """The entries of some kinds about these transactions, each with its `position` among them."""
    column = entries.c
    query = sa.select(column.seq, column.kind, column.id, column.time, column.body).where(
        column.kind.in_(kinds),
        (column.seq + 0).between(transactions["seq"].min() or log.head, log.head),
    )
    positions = transactions.select("id", position=pl.int_range(pl.len()))
    said = read_frame(log.connection, query).join(positions, on="id").sort("seq")
    return said.with_columns(pl.col("body").str.json_decode(pl.Struct(_SAID))).unnest("body")


def _by_status(said: pl.DataFrame, flag: str, transactions: int) -> Bools:
    """Which transactions have this flag in their latest status."""
    statuses = said.filter(kind=STATUS).unique("position", keep="last")
    flagged = np.zeros(transactions, bool)
    flagged[statuses.filter(flag)["position"].to_numpy()] = True
    return flagged


def _outcome_log(said: pl.DataFrame, transactions: int) -> OutcomeLog:
    declined = _by_status(said, "declined", transactions)
    unknowable = _by_status(said, "unknowable", transactions)
    reports = pl.concat([said.filter(kind=OUTCOME), _verdicts_that_count(said)])
    sources = tuple(reports["source"].unique().sort())
    outcomes = OutcomeLog(
        position=reports["position"].to_numpy(),
        fraud=reports["fraud"].to_numpy(),
        known_at=reports["time"].fill_null(UNDATED).to_numpy(),
        source=reports["source"].cast(pl.Enum(sources)).to_physical().cast(pl.Int64).to_numpy(),
        sources=sources,
        unknowable=unknowable,
        stamped=reports["stamped"].fill_null(False).to_numpy(),
    )
    outcomes = with_unknowns(outcomes, [], [], declined, Counter())
    return replace(outcomes, unknowable=declined | unknowable)


def _verdicts_that_count(said: pl.DataFrame) -> pl.DataFrame:
    """Those that `log.dossier_of` keeps."""
    frauds = said.filter(kind=OUTCOME, fraud=True)
    first = frauds.group_by("position").agg(reported=pl.col("time").fill_null(UNDATED).min())
    latest = said.filter(kind=VERDICT).unique("position", keep="last", maintain_order=True)
    both = latest.drop_nulls("fraud").join(first, on="position", how="left", maintain_order="left")
    overruled = ~pl.col("fraud") & (pl.col("reported") <= pl.col("time")).fill_null(False)
    return both.filter(~overruled).drop("reported")


@dataclass(frozen=True)
class StoredTraffic:
    """The database's transactions, their outcomes, and what was decided on each."""

    transactions: Transactions  # `row` is the number in the log, and cards are stand-ins
    outcomes: Outcomes  # to learn from and to count: our own declines are unknown
    for_features: Outcomes  # as live features read them, which no decision of ours changes
    # A row per transaction, all null but `seq` for loaded history: model, decision, probability,
    # score, explored, shadow, let_through_chance, policy, challenge, and the alert's action,
    # stopped and verdict.
    decisions: pl.DataFrame
    as_of: int  # the last moment that counts

    @property
    def challenged(self) -> Bools:
        """The rows that the caller was told to challenge."""
        asked = (pl.col("decision") == "challenge") & ~pl.col("shadow")
        return self.decisions.select(asked.fill_null(False)).to_series().to_numpy()

    def weighed(self, costs: Costs) -> "StoredTraffic":
        """With the challenges that were passed standing for the others."""
        passed = self.decisions["challenge"].eq_missing("passed").to_numpy()
        outcomes = after_challenges(
            self.outcomes,
            self.challenged & passed,
            self.challenged & ~passed,
            stops=costs.challenge_stop_rate,
            loses=costs.challenge_abandon_rate,
            now=self.as_of + 1,
        )
        return replace(self, outcomes=outcomes)


def present(log: Log) -> int:
    """Now, as the service has it."""
    if (now := read_present(log).now) is None:
        raise InputError("The database has no transactions. Serve with --history, or send some.")
    return now


def read_traffic(
    log: Log,
    bundle: Bundle,
    *,
    since: int | None = None,
    look_back: int = 0,
    as_of: int | None = None,
) -> StoredTraffic:
    """The transactions from `since` on, typed as `bundle` reads them, with its label delay.

    Before them come all that features with a window of `look_back` need. `as_of` is by default
    the present.
    """
    # Reports made since the last transaction are dated microseconds after it.
    up_to_now = as_of is None
    as_of = present(log) + SECOND - 1 if as_of is None else as_of
    schema, delay = bundle.reading, bundle.label_delay
    start = _DAWN if since is None else since - look_back
    transactions, reported = read_past(log, schema, schema.columns, start, as_of + 1, delay or 0)
    if reported is None:
        raise InputError(f"The database has no transactions up to {schema.clock.show(as_of)}.")
    decisions = read_decisions(log, transactions)
    traffic = with_labels(
        log, transactions, replace(reported, delay=delay), decisions, as_of, up_to_now=up_to_now
    )
    return traffic.weighed(bundle.policy.costs)


def with_labels(
    log: Log,
    transactions: Transactions,
    reported: Outcomes,
    decisions: pl.DataFrame,
    as_of: int,
    *,
    up_to_now: bool,
) -> StoredTraffic:
    """Set what was reported against what was decided, since a decline hides the outcome."""
    for_features = (
        replace(reported, log=_stamped_by(reported.log, as_of)) if up_to_now else reported
    )
    outcomes = _labels(for_features, decisions.with_columns(_statuses(log, transactions)))
    return StoredTraffic(transactions, outcomes, for_features, decisions, as_of)


def _stamped_by(said: OutcomeLog, now: int) -> OutcomeLog:
    """A report that was stamped while wrong clocks had the majority is known all the same."""
    if said.stamped is None or not (ahead := said.stamped & (said.known_at > now)).any():
        return said
    latest = np.full(len(said.unknowable), UNDATED)
    np.maximum.at(latest, said.position[ahead], said.known_at[ahead])
    stands = ~ahead | (said.known_at == latest[said.position])
    return replace(said, known_at=np.where(ahead, now, said.known_at)).keeping(stands)


def read_decisions(
    log: Log, transactions: Transactions, *only: sa.ColumnElement[bool]
) -> pl.DataFrame:
    made = tables.decisions.c
    query = sa.select(
        *made["seq", "model", "decision", "probability", "score", "explored", "shadow"],
        *made["let_through_chance", "policy", "challenge"],
        *alerts.c["action", "stopped", "verdict"],
    ).outerjoin_from(tables.decisions, alerts, alerts.c.seq == made.seq)
    wanted = made.seq.between(int(transactions.row.min()), log.head)
    stored = read_frame(log.connection, query.where(wanted, *only))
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
    result = pl.col("challenge")
    ours |= acted_on & (pl.col("decision") == "challenge") & result.is_null()
    stopped = pl.when(status.is_null()).then(ours).otherwise(status == "declined")
    stopped |= result != "passed"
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
