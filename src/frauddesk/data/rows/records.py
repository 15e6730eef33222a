"""Typed rows that are still in the order of their file."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from frauddesk.arrays import Floats, Ints, Labels
from frauddesk.data.clock import Clock
from frauddesk.data.files import Table
from frauddesk.data.files.names import folded
from frauddesk.data.rows.identity import canonical_order, first_copies, id_keys, read_ids
from frauddesk.data.rows.markers import marked
from frauddesk.data.schema import Marker
from frauddesk.data.transactions import Transactions

REPEATS = "repeats of a transaction, counted once"


@dataclass(frozen=True)
class Records:
    row: Ints
    id: pl.Series | None
    time: Ints
    amount: Floats | None
    columns: dict[str, pl.Series]

    def content(self, names: Collection[str]) -> list[pl.Series]:
        """The amount and the named columns, in an order that does not depend on the file's."""
        amount = [] if self.amount is None else [pl.Series(self.amount)]
        return amount + [self.columns[name] for name in sorted(names, key=lambda n: (folded(n), n))]

    def order(self, last_resort: Labels | None = None) -> Ints:
        """Positions in order of time, then id, or content where there is no id."""
        if (ids := self.id) is not None:
            return canonical_order(self.time, lambda rows: id_keys(ids[rows]))
        keys = self.content(self.columns)
        keys += [] if last_resort is None else [pl.Series(last_resort)]
        return canonical_order(self.time, lambda rows: [key[rows] for key in keys])

    def arranged(self, order: Ints, clock: Clock) -> Transactions:
        no_columns = pl.DataFrame(height=len(order))
        return Transactions(
            row=self.row[order],
            id=None if self.id is None else self.id[order],
            time=self.time[order],
            amount=None if self.amount is None else self.amount[order],
            columns=pl.DataFrame(self.columns)[order] if self.columns else no_columns,
            clock=clock,
        )


def distinct_rows(
    table: Table,
    skip: Marker,
    id_name: str | None,
    compared: Collection[str],
    counts: Counter[str],
) -> tuple[Table, pl.Series | None]:
    """The table without skipped rows and repeated ids, and its ids."""
    counts.update(table.counts)
    skipped = marked(table, skip)
    counts["rows left out by --skip"] += int(skipped.sum())
    table = table.where(~skipped)
    if id_name is None:
        return table, None
    column = table.require(id_name, "for the id")
    ids = read_ids(table.cells(column))
    first = first_copies(table, column, ids, compared)
    counts[REPEATS] += int((~first).sum())
    return table.where(first), ids.filter(pl.Series(first))
