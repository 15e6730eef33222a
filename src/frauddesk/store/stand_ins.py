"""Made-up card numbers in place of the database's keyed hashes."""

from dataclasses import replace

import polars as pl

from frauddesk.data.masking import is_card_number
from frauddesk.data.transactions import Transactions
from frauddesk.store.cards import STAND_IN_HASH


def with_made_up_cards(transactions: Transactions) -> Transactions:
    """Cards numbered in order of appearance. Nothing can then depend on a hash, and fitting keeps
    them out of the bundle as it does a file's card numbers."""
    texts = [own for own in (*transactions.columns, transactions.id) if own is not None]
    found = [own.filter(own.str.contains(STAND_IN_HASH)) for own in texts if own.dtype == pl.String]
    hidden = pl.concat([pl.Series(dtype=pl.String), *found]).unique(maintain_order=True)
    if hidden.is_empty():
        return transactions
    cards = pl.Series([_card(number) for number in range(len(hidden))])

    def made_up(values: pl.Series) -> pl.Series:
        if values.dtype != pl.String:
            return values
        return values.alias("text").replace(hidden, cards).alias(values.name)

    ids = None if transactions.id is None else made_up(transactions.id)
    columns = pl.DataFrame([made_up(values) for values in transactions.columns])
    return replace(transactions, id=ids, columns=columns)


def _card(number: int) -> str:
    endings = (f"9{number:014d}{check}" for check in range(10))
    return next(filter(is_card_number, endings))
