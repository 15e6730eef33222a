"""Rows that share a moment, and so are told apart by what they hold."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from frauddesk.arrays import Ints


def tied_rows(time: Ints) -> Ints:
    """The positions of those that have a neighbour's time. `time` is ascending."""
    same = np.diff(time) == 0
    return np.flatnonzero(np.append(same, False) | np.append(False, same))


def side_by_side(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Under numbers, since the columns' own names may clash or be taken for patterns."""
    return pl.DataFrame({str(place): column for place, column in enumerate(columns)})
