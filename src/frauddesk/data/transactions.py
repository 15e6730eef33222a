"""Transactions as every later step sees them: typed, and in one order whatever the file's."""

from dataclasses import dataclass

import polars as pl

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.data.clock import Clock


@dataclass(frozen=True)
class Transactions:
    """Rows in order of time, then id, or content where there is no id."""

    row: Ints  # 0-based position among the file's data rows
    id: pl.Series | None  # text
    time: Ints
    amount: Floats | None  # major units of one currency; NaN where missing
    # The other columns under the user's names: numbers as Float64, dates as Int64 microseconds,
    # and every other kind as text. Missing values are null.
    columns: pl.DataFrame
    clock: Clock
    edges: Ints | None = None  # from an edge list: a row of two positions for each, ascending
    refused: Bools | None = None  # by the issuer, or by anyone else but us; None means none
    # Declined after we asked for a review or a challenge. Only guards take that for a refusal.
    refused_in_review: Bools | None = None

    def __len__(self) -> int:
        return len(self.time)

    def count_before(self, moment: int) -> int:
        """How many rows are strictly earlier, which is also the position of the next one."""
        return int(self.time.searchsorted(moment))
