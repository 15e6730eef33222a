"""Movements as the table of transfers that `frauddesk graph` reads."""

from collections.abc import Iterable

import polars as pl

from frauddesk.chain.movements import Movement

_COLUMNS = pl.Schema(
    {
        "tx": pl.String,
        "time": pl.Int64,
        "sender": pl.String,
        "receiver": pl.String,
        "asset": pl.String,
        "amount": pl.String,  # up to 78 digits
    }
)


def transfers_table(transactions: Iterable[tuple[str, int | None, list[Movement]]]) -> pl.DataFrame:
    """A row for each movement of a known amount, from each transaction's id, block and movements.

    A trace has no clock, so `time` is the block's number, or 0, and `order` counts the rows.
    """
    rows = [
        (tx, block or 0, move.sender, move.receiver, move.asset, str(move.amount))
        for tx, block, movements in transactions
        for move in movements
        if move.amount is not None
    ]
    table = pl.DataFrame(rows, _COLUMNS, orient="row").with_row_index("order")
    return table.select("tx", "time", "order", "sender", "receiver", "asset", "amount")
