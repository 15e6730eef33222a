"""Numbers the values of a column, and gives each a label that is safe to show."""

import polars as pl

from frauddesk.arrays import Ints
from frauddesk.data.masking import CARD_SHAPE, mask_series
from frauddesk.data.values.text import sample

NOBODY = -1
_HASH = r"^(?:0x)?[0-9a-fA-F-]{32,}$"


def numbered(values: pl.Series) -> tuple[Ints, pl.Series]:
    """Each value's position among the sorted distinct values, or `NOBODY`, and those values."""
    distinct = values.drop_nulls().unique().sort()
    codes = values.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(NOBODY)
    return codes.to_numpy(), distinct


def shown(values: pl.Series, *, are_cards: bool = False) -> pl.Series:
    """The values, masked if they hold card numbers.

    One long number in ten passes for a card, so an account number that does is left whole.
    """
    suspects = values.filter(values.str.contains(CARD_SHAPE))
    some = sample(suspects.filter(~suspects.str.contains(_HASH)))
    if are_cards or 2 * (mask_series(some) != some).sum() > len(some):
        return mask_series(values)
    return values


def distinct_labels(distinct: pl.Series, *, are_cards: bool) -> pl.Series:
    """Like `shown`, but two cards that end alike are told apart by a number."""
    labels = shown(distinct, are_cards=are_cards)
    if labels.equals(distinct):
        return labels
    label = pl.col("label")
    copy = label.cum_count().over("label")
    numbered_copy = pl.when(copy > 1).then(pl.format("{} #{}", label, copy)).otherwise(label)
    return labels.to_frame("label").select(numbered_copy).to_series()


def picked(values: pl.Series, codes: Ints) -> pl.Series:
    """The values at these positions, and null for `NOBODY`."""
    return values.gather(pl.Series(codes).replace(NOBODY, None))
