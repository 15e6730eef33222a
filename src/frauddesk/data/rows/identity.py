"""Transaction ids: reading them, counting a repeated one once, and the order of rows."""

from collections.abc import Callable, Collection

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Ints
from frauddesk.data.files import Cells, Table
from frauddesk.data.masking import quoted
from frauddesk.data.ties import side_by_side, tied_rows
from frauddesk.data.values.text import as_text, has_lost_digits
from frauddesk.errors import InputError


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
