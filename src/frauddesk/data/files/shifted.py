"""Finds rows whose cells have slipped into their neighbours' columns."""

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Ints
from frauddesk.data.files.table import Table
from frauddesk.data.masking import quoted
from frauddesk.data.values.text import is_filled
from frauddesk.errors import InputError

LEFT_OUT = "shifted rows, left out by --skip-shifted"
_BLANK, _CLOCK, _DATE, _NUMBER, _CODE, _WORDS = range(6)
# A message gives a stray cell's shape and not its text, which may be any column's, a secret too.
_SHAPE_NAMES = ("a blank", "a time of day", "a date", "a number", "a code", "text")
# The shapes that a column keeps to. The first that matches counts, and the rest is text.
_STRICT = {
    _CLOCK: r"[0-9]{1,2}:[0-9]{2}(?:[:. ].*)?",
    _DATE: r"(?:[0-9]{4}[-/.][0-9]{1,2}[-/.]|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2})[0-9 T].*"
    r"|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2}",
    _NUMBER: r"[-+(]?[$€£¥]? ?-?[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)? ?[$€£¥)]?",
}
_SAMPLE = 500
_MOST_SHIFTED = 0.4  # of the rows; with more, nothing says which are in place
_SHIFTS = (-1, 1, -2, 2, -3, 3)
_ROWS_NAMED = 5


class ShiftedRowsError(InputError):
    """Some rows don't line up with the header."""


def without_shifted(table: Table, *, skip: bool) -> Table:
    """The rows that line up with the header. Any others stop the run, unless `skip` is set."""
    problems = _shifted(table) | table.ragged
    if not problems:
        return table
    first, *others = sorted(problems)
    if not skip:
        places = "; ".join(map(table.place, others[:_ROWS_NAMED]))
        more = "; ..." if len(others) > _ROWS_NAMED else ""
        also = f" {len(others):,} more rows are shifted too ({places}{more})." if others else ""
        raise ShiftedRowsError(
            f"{table.place(first)} {problems[first]}{also} "
            "Correct shifted rows, or leave them out with --skip-shifted."
        )
    kept = np.ones(len(table), bool)
    kept[list(problems)] = False
    return table.without(~kept, LEFT_OUT)


def _shifted(table: Table) -> dict[int, str]:
    """A row is shifted if it has a cell of the wrong shape, and moving its end mends it."""
    strays = [found for column in table.frame if (found := _strays(column.alias("cell"))).size]
    if not strays:
        return {}
    suspects = np.unique(np.concatenate(strays))
    others = np.setdiff1d(np.arange(len(table)), suspects, assume_unique=True)
    if not others.size:
        return {}
    usual = _usual_shapes(_shapes_of(table, others[:: len(others) // _SAMPLE + 1]))
    shapes = _shapes_of(table, suspects)
    misfit = ~usual[np.arange(len(usual)), shapes]
    shift = np.zeros(len(suspects), int)
    for by in _SHIFTS:
        shift[(shift == 0) & _mended(shapes, misfit, usual, by)] = by
    # In a column of mixed shapes, such as postcodes, a few rows look shifted by chance.
    if not any(np.isin(rows, suspects[shift != 0]).mean() >= 0.5 for rows in strays):
        return {}
    names, problems = table.frame.columns, {}
    for index in np.flatnonzero(shift):
        row, column = int(suspects[index]), int(misfit[index].argmax())
        held, by = _SHAPE_NAMES[shapes[index, column]], int(shift[index])
        problems[row] = (
            f"is shifted: from column {quoted(names[column])}, which holds "
            f"{held}, its cells lie {abs(by)} "
            f"column{'s' * (abs(by) > 1)} too far to the {'left' if by < 0 else 'right'}."
        )
    return problems


def _strays(values: pl.Series) -> Ints:
    """The few rows that hold text where the column has numbers, say, or a date where text."""
    none = np.zeros(0, np.int64)
    if values.dtype != pl.String:
        return none
    some = _shapes(values.gather_every(len(values) // _SAMPLE + 1))
    if not (some := some[some != _BLANK]).size:
        return none
    shape = int(np.bincount(np.minimum(some, _CODE)).argmax())
    # Most numbers are plain, and a cast is much quicker than a pattern.
    plain = values.cast(pl.Float64, strict=False) if shape == _NUMBER else None
    rest = values.filter(plain.is_null()) if plain is not None else values
    if shape in _STRICT:
        rows = (~rest.str.contains(f"^(?:{_STRICT[shape]})$")).arg_true()
    else:
        rows = rest.str.contains(f"^(?:{'|'.join(_STRICT.values())})$").arg_true()
    if plain is not None:
        rows = plain.is_null().arg_true()[rows]
    if len(rows):
        rows = rows.filter(is_filled(values[rows]))
    return rows.to_numpy().astype(np.int64) if len(rows) <= _MOST_SHIFTED * len(values) else none


def _shapes(values: pl.Series) -> Ints:
    cell = pl.col("cell")
    if values.dtype == pl.String:
        shape = pl.when(cell.str.contains(r"\d")).then(_CODE).otherwise(_WORDS)
        for strict, pattern in reversed(_STRICT.items()):
            shape = pl.when(cell.str.contains(f"^(?:{pattern})$")).then(strict).otherwise(shape)
    else:
        dtype = values.dtype
        shape = pl.lit(_DATE if dtype.is_temporal() else _NUMBER if dtype.is_numeric() else _WORDS)
    chosen = pl.when(is_filled(values)).then(shape).otherwise(_BLANK).cast(pl.Int8)
    return values.to_frame("cell").select(chosen).to_series().to_numpy()


def _shapes_of(table: Table, rows: Ints) -> Ints:
    return np.column_stack([_shapes(column.alias("cell")[rows]) for column in table.frame])


def _usual_shapes(shapes: Ints) -> Bools:
    """For each column and each shape, whether rows that are in place have it."""
    return np.column_stack([(shapes == shape).mean(axis=0) > 0.01 for shape in range(_WORDS + 1)])


def _mended(shapes: Ints, misfit: Bools, usual: Bools, by: int) -> Bools:
    """The rows in which every cell from the first misfit on belongs `by` columns further left."""
    columns = np.arange(len(usual))
    home = columns - by
    inside = (home >= 0) & (home < len(usual))
    fits = np.where(inside, usual[home.clip(0, len(usual) - 1), shapes], shapes == _BLANK)
    # Where the row breaks, a cell may be two values run together or a piece of one.
    beyond = columns >= misfit.argmax(axis=1)[:, None] + abs(by)
    explained = misfit & fits
    moved = (explained & (shapes != _BLANK)).any(axis=1)
    return np.asarray(moved & (explained.sum(axis=1) >= 2) & (fits | ~beyond).all(axis=1))
