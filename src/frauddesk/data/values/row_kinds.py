"""What a ledger calls its kinds of row: payments, refunds, disputes and its own bookkeeping."""

import re
from typing import Literal

import polars as pl

from frauddesk.data.files.names import name_words

# A movement is a transaction in an account's statement, and bookkeeping in a merchant's.
RowKind = Literal["payment", "refund", "dispute", "bookkeeping", "movement"]

_MOST_KINDS = 60
_NAMES = {
    "type", "kind", "category", "event", "entry", "record", "operation", "activity", "journal",
    "tipo", "typ", "art",
}  # fmt: skip
_BESIDE = {
    "transaction", "txn", "tx", "trans", "reporting", "row", "line", "item", "code", "balance",
    "ledger", "booking", "movement", "name", "de",
}  # fmt: skip
# The first match decides: a `Payment Refund` is a refund, and a `Chargeback Fee` a fee.
_PATTERNS: dict[RowKind, str] = {
    "bookkeeping": r"\b(fees?|commission|pay ?out|top ?up|adjustment|conversion|reserve|hold"
    r"|release|correction|deduction|comision|gebuhr)\b",
    "dispute": r"charge ?d? ?back|disput|^cbk?$|request for information|^rfi$|retrieval|inquiry"
    r"|arbitration|presentment|contracargo|ruckbuchung|contestacao|litige",
    "refund": r"refund|^return|reversal|reembolso|devoluci|estorno|erstattung|ruckzahlung"
    r"|remboursement",
    "movement": r"transfer|withdraw|deposit|\bcash\b|\batm\b",
    "payment": r"\b(charge|payment|sale|purchase|capture|settled|pago|venta|compra|zahlung"
    r"|paiement)\b",
}


def kind_of(value: str) -> RowKind | None:
    """The kind that a value names, in any spelling: `MerchantPayout`, `merchant_payout`."""
    words = " ".join(name_words(value))
    return next((kind for kind, pattern in _PATTERNS.items() if re.search(pattern, words)), None)


def kinds_in(values: pl.Series) -> dict[str, RowKind | None]:
    """Each value's kind, or nothing if the column is not a short list of names."""
    if values.dtype != pl.String or values.head(1_000).n_unique() > _MOST_KINDS:
        return {}
    distinct = values.drop_nulls().unique().sort()
    if len(distinct) > _MOST_KINDS or distinct.str.count_matches(" ").gt(5).any():
        return {}
    return {value: kind_of(value) for value in distinct if value.strip()}


def is_named_for_kinds(name: str) -> bool:
    """As `Record Type` is, and `card_type` is not."""
    words = set(name_words(name))
    return bool(words & _NAMES) and words <= _NAMES | _BESIDE
