"""Transaction ids, repeats, and the one order of rows whatever the order of their file."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.data.clock import Clock
from frauddesk.data.files import Cells, Table
from frauddesk.data.masking import quoted
from frauddesk.data.names import folded
from frauddesk.data.rows.markers import marked
from frauddesk.data.schema import Marker
from frauddesk.data.transactions import Transactions
from frauddesk.data.values.text import as_text, has_lost_digits
from frauddesk.errors import InputError

REPEATS = "repeats of a transaction, counted once"


def tied_rows(time: Ints) -> Ints:
    """The positions of those that have a neighbour's time. `time` is ascending."""
    same = np.diff(time) == 0
    return np.flatnonzero(np.append(same, False) | np.append(False, same))


def side_by_side(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Under numbers, since the columns' own names may clash or be taken for patterns."""
    return pl.DataFrame({str(place): column for place, column in enumerate(columns)})


def reject_lost_digits(cells: Cells) -> None:
    cells.reject(
        has_lost_digits(cells.values),
        "has lost digits, because a spreadsheet or pandas took it for a number. "
        "Export the column again as text.",
    )


def read_ids(cells: Cells) -> pl.Series:
    reject_lost_digits(cells)
    ids = as_text(cells.values)
    cells.reject(
        ids.is_null(),
        "is not an id.",
        f"Fill it in, leave such rows out with --skip {quoted(cells.name + '=')}, "
        "or run without --id.",
    )
    return ids.alias("id")


def first_copies(table: Table, id_column: str, ids: pl.Series, compared: Collection[str]) -> Bools:
    """Which rows are the first with their id. Any other must agree in the `compared` columns."""
    numbers = table.cells(id_column).values.cast(pl.Int64, strict=False)
    if not numbers.null_count() and (np.diff(numbers.to_numpy()) > 0).all():
        return np.ones(len(table), bool)
    first = ids.is_first_distinct()
    if first.all():
        return np.ones(len(table), bool)
    copies = (~first).arg_true()
    originals = ids[copies].replace_strict(ids.filter(first), first.arg_true())
    for name in compared:
        values = table.cells(name).values
        for index in as_text(values[copies]).ne_missing(as_text(values[originals])).arg_true():
            raise InputError(
                f"{table.place(copies[index])} has the id {quoted(ids[copies[index]])} of "
                f"{table.place(originals[index])}, but another value in {quoted(name)}. Remove "
                "one of the rows, give an --id that is unique, or --ignore that column."
            )
    return first.to_numpy()


def id_keys(ids: pl.Series) -> list[pl.Series]:
    """Sort keys that put ids of digits in numeric order, ahead of all others in text order."""
    digits = ids.str.strip_chars_start("0").set(~ids.str.contains(r"^[0-9]+$"), None)
    return [digits.str.len_bytes(), digits, ids]


def canonical_order(time: Ints, tie_keys: Callable[[Ints], list[pl.Series]]) -> Ints:
    """Positions in order of time, then of the keys that `tie_keys` gives for the tied rows."""
    order = np.argsort(time, kind="stable")
    if len(tied := tied_rows(time[order])):
        rows = order[tied]
        frame = side_by_side([pl.Series(time[rows]), *tie_keys(rows), pl.Series(rows)])
        order[tied] = frame.sort(frame.columns, nulls_last=True).to_series(-1).to_numpy()
    return order


@dataclass(frozen=True)
class TypedRows:
    """Typed rows that are still in the order of their file."""

    row: Ints
    id: pl.Series | None
    time: Ints
    amount: Floats | None
    columns: dict[str, pl.Series]
    refused: Bools | None = None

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
            refused=None if self.refused is None else self.refused[order],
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
