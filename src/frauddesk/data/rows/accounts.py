"""Senders and receivers are one set of accounts, so both columns must be spelled one way."""

import polars as pl

from frauddesk.data.files import Table
from frauddesk.data.schema import Column, Kind
from frauddesk.data.values.keys import WALLET, key_kind
from frauddesk.data.values.text import as_text, sample, without_placeholders


def account_column(early: Table, ends: tuple[str, str], kinds: dict[str, Column]) -> Column:
    """How to read both columns, given the `kinds` that each has by itself."""
    if "card" in (kinds[end].kind for end in ends):
        return Column(kind="card")
    text = pl.concat(as_text(sample(early.cells(end).values)) for end in ends)
    text = without_placeholders(text)
    kind: Kind | None = "wallet" if text.str.contains(WALLET).any() else key_kind("", text)
    return Column(kind=kind or "category")
