"""Stretches of the log as transactions and outcomes, in the shapes that a file gives."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import reduce

import numpy as np
import polars as pl
import sqlalchemy as sa

from frauddesk.data.events.present import LONGEST_PAUSE, WITNESSES, Present, Stretch
from frauddesk.data.joining.log import with_unknowns
from frauddesk.data.outcomes import UNDATED, OutcomeLog, Outcomes
from frauddesk.data.rows.kinds import empty_column
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.store.log import OUTCOME, STATUS, TRANSACTION, VERDICT, Log
from frauddesk.store.sql import read_frame
from frauddesk.store.tables import log as entries

_SAID = dict.fromkeys(("fraud", "stamped", "declined", "unknowable"), pl.Boolean) | {
    "source": pl.String
}
_IS_TRANSACTION = entries.c.kind == TRANSACTION


def read_present(log: Log) -> Present:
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
            stretches.append(Stretch(start, end, rows))
        start = log.connection.scalar(first.where(time > start + LONGEST_PAUSE))
    return Present(stretches, last_arrivals(log))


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
    query = sa.select(*wanted, *[column.id] * (delay is not None)).where(column.seq <= log.head)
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
    transactions = Transactions(
        row=frame["seq"].to_numpy(),
        id=None if delay is None else frame["id"],
        time=frame["time"].to_numpy(),
        amount=None if schema.amount is None else frame["amount"].to_numpy(),
        columns=decode_values(frame["body"], schema, columns),
        clock=schema.clock,
    )
    if delay is None or not len(frame):
        return transactions, None
    return transactions, Outcomes(_outcome_log(log, frame), transactions.time, delay)


def decode_values(bodies: pl.Series, schema: Schema, columns: Collection[str]) -> pl.DataFrame:
    types = {name: empty_column(schema.columns[name], 0).dtype for name in columns}
    if not types or not len(bodies):
        return pl.DataFrame(schema=types)
    stored = {one: dtype for name, dtype in types.items() for one in schema.names_of(name)}
    found = bodies.str.json_decode(pl.Struct(stored)).struct.unnest().to_dict()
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


def _outcome_log(log: Log, transactions: pl.DataFrame) -> OutcomeLog:
    column = entries.c
    query = sa.select(column.seq, column.kind, column.id, column.time, column.body).where(
        column.kind.in_([OUTCOME, STATUS, VERDICT]),
        (column.seq + 0).between(transactions["seq"].min(), log.head),
    )
    positions = transactions.select("id", position=pl.int_range(pl.len()))
    said = read_frame(log.connection, query).join(positions, on="id").sort("seq")
    said = said.with_columns(pl.col("body").str.json_decode(pl.Struct(_SAID))).unnest("body")
    statuses = said.filter(kind=STATUS).unique("position", keep="last")
    declined, unknowable = np.zeros((2, len(transactions)), bool)
    declined[statuses.filter("declined")["position"].to_numpy()] = True
    unknowable[statuses.filter("unknowable")["position"].to_numpy()] = True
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
