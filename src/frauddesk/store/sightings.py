"""Finds a customer's transactions, since the log has no index on what they hold."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import orjson
import polars as pl
import sqlalchemy as sa

from frauddesk.data.transactions import Transactions
from frauddesk.features.declaration import key_columns
from frauddesk.features.live.activity import grouped
from frauddesk.features.source import Source
from frauddesk.store.desk_tables import sightings
from frauddesk.store.entities import Entity, Naming
from frauddesk.store.log import TRANSACTION, Log
from frauddesk.store.past import decode_values
from frauddesk.store.sql import fact, insert_rows, read_frame, set_fact, write_frame
from frauddesk.store.tables import log as entries

BLOCK = 16_384  # entries of the log
_BLOCKS_A_QUERY = 256
_ENTRIES_AT_ONCE = 16 * BLOCK
_CUSTOMER, _STALE = "customer", "sightings are stale"


def stored_customer(connection: sa.Connection) -> Entity | None:
    stored = fact(connection, _CUSTOMER)
    return None if stored is None else tuple(orjson.loads(stored))


def mark_stale(connection: sa.Connection) -> None:
    """Only who has the card key can index them again: an erasure, or the service as it starts."""
    set_fact(connection, _STALE, "yes")


def is_stale(connection: sa.Connection) -> bool:
    return bool(fact(connection, _STALE))


def start_over(connection: sa.Connection, customer: Entity) -> None:
    connection.execute(sightings.delete())
    set_fact(connection, _CUSTOMER, orjson.dumps(customer).decode())
    set_fact(connection, _STALE, "")


def add(connection: sa.Connection, seqs: Sequence[int], customers: Sequence[int]) -> None:
    rows = [(seq // BLOCK, customer, seq) for seq, customer in zip(seqs, customers, strict=True)]
    # A transaction that was loaded as history can be sent for a decision later.
    insert_rows(connection, sightings, rows, " ON CONFLICT DO NOTHING")


def add_after(log: Log, naming: Naming, seq: int) -> None:
    """Take in the transactions that follow an entry, many at a time."""
    column = entries.c
    query = sa.select(column.seq, column.id, column.time, column.body)
    query = query.where(column.kind.concat("") == TRANSACTION)  # so that it goes by seq
    for first in range(seq + 1, log.head + 1, _ENTRIES_AT_ONCE):
        stretch = column.seq.between(first, first + _ENTRIES_AT_ONCE - 1)
        if len(frame := read_frame(log.connection, query.where(stretch)).sort("time")):
            customer = pl.Series(_customers(frame, naming))
            rows = frame.select(block=pl.col("seq") // BLOCK, customer=customer, seq="seq")
            write_frame(log.connection, sightings, rows.sort("block", "customer"))


def of_customer(
    connection: sa.Connection, customer: int, up_to: int, most: int | None = None
) -> list[int]:
    """The sequence numbers of a customer's transactions, from `up_to` backwards."""
    column, found = sightings.c, list[int]()
    blocks = range(
        up_to // BLOCK, (connection.scalar(sa.select(sa.func.min(column.block))) or 0) - 1, -1
    )
    query = sa.select(column.seq).where(column.customer == customer, column.seq <= up_to)
    query = query.order_by(column.block.desc(), column.seq.desc()).limit(most)
    for start in range(0, len(blocks), _BLOCKS_A_QUERY):
        among = column.block.in_(list(blocks[start : start + _BLOCKS_A_QUERY]))
        found += connection.scalars(query.where(among))
        if most and len(found) >= most:
            break
    return found[:most]


def remove(connection: sa.Connection, seqs: Collection[int]) -> None:
    by_block = defaultdict(list)
    for seq in seqs:
        by_block[seq // BLOCK].append(seq)
    for block, own in by_block.items():
        connection.execute(
            sightings.delete().where(sightings.c.block == block, sightings.c.seq.in_(own))
        )


def _customers(frame: pl.DataFrame, naming: Naming) -> np.ndarray:
    customers, named = np.zeros(len(frame), np.int64), np.zeros(len(frame), bool)
    if naming.customer:
        columns = decode_values(frame["body"], naming.schema, key_columns(naming.customer))
        transactions = Transactions(
            row=frame["seq"].to_numpy(),
            id=None,
            time=frame["time"].to_numpy(),
            amount=None,
            columns=columns,
            clock=naming.schema.clock,
        )
        rows, begins, texts = grouped(Source(transactions, None), naming.customer)
        keys = np.array([naming.key(naming.customer, text or "") for text in texts], np.int64)
        customers[rows], named[rows] = keys[begins.cumsum() - 1], True
    customers[~named] = [naming.key((), id_) for id_ in frame["id"].filter(pl.Series(~named))]
    return customers
