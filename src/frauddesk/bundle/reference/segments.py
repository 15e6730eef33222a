"""Counts frauds by category, in one way for the reference and for later periods."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from frauddesk.arrays import Floats
from frauddesk.bundle.reference.model import Segment
from frauddesk.bundle.reference.performance import entity_codes
from frauddesk.bundle.reference.signals import Rows
from frauddesk.bundle.reference.usual import rounded
from frauddesk.config.durations import DAY

EPISODE = 28 * DAY  # a card or a shop that is hit again after this time is another case


def segments(
    frauds: Rows, names: Iterable[str], ids: Iterable[str], weight: Floats, large: float | None
) -> dict[str, tuple[Segment, ...]]:
    """For each of these features, the values that have any fraud: at all, and from `large` up."""
    time, amount = frauds.time, frauds.transactions.amount
    codes = entity_codes(frauds.transactions, frauds.schema, frauds.position, ids)
    keys = {f"key {n}": key for n, key in enumerate([*codes, np.arange(len(time))])}
    every = pl.DataFrame(
        {"weight": weight, "period": (time.max(initial=0) - time) // EPISODE} | keys
    )
    is_large = np.zeros(len(time), bool)
    if amount is not None and large is not None:
        is_large = amount[frauds.position] >= large
    found = {}
    for name in names:
        own = every.with_columns(place=pl.Series(frauds.feature(name), nan_to_null=True))
        counts = (
            pl.concat(
                [own.with_columns(large=False), own.filter(is_large).with_columns(large=True)]
            )
            .drop_nulls("place")
            .group_by("place", "large", "period")
            .agg(pl.sum("weight"), cases=pl.min_horizontal(pl.col(key).n_unique() for key in keys))
            .group_by("place", "large")
            .agg(pl.sum("weight", "cases"))
            .sort("place", "large")
        )
        found[name] = tuple(
            Segment(int(place), only_large, rounded(total), cases)
            for place, only_large, total, cases in counts.iter_rows()
        )
    return found
