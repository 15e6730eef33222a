"""Tells the disputes in a labels file from its other entries, such as refunds and fees."""

from collections.abc import Collection

import polars as pl

from frauddesk.data.files import Table
from frauddesk.data.files.names import folded, name_words
from frauddesk.data.joining.reasons import open_columns, parse_reasons
from frauddesk.data.schema import Labelling
from frauddesk.data.values.row_kinds import RowKind, is_named_for_kinds, kind_of, kinds_in
from frauddesk.data.values.text import as_text, as_words, per_distinct

# Under these names `Refunded` may be what was done about a fraud, and not what the row is.
_STATUS = {"status", "state", "outcome", "result", "resolution", "action", "note", "comment"}


def kind_columns(table: Table, labelling: Labelling, taken: Collection[str]) -> list[str]:
    """The columns whose values show that not every row is a report, and any that did before."""
    settled = set(map(folded, labelling.kinds))
    return [
        name
        for name in open_columns(table, labelling, taken)
        if folded(name) in settled or _shows_kinds(name, kinds_in(table.cells(name).values))
    ]


def parse_kinds(table: Table, name: str, labelling: Labelling) -> pl.Series:
    """True for a dispute or a report of fraud, false for another entry, and null if unclear."""
    is_status = not _STATUS.isdisjoint(name_words(name))

    def verdict(value: str) -> bool | None:
        kind = kind_of(value)
        if kind == "dispute" or "fraud" in name_words(value):
            return True
        return None if kind is None or is_status else False

    usual = per_distinct(
        as_text(table.cells(name).values),
        lambda values: pl.Series(list(map(verdict, values)), dtype=pl.Boolean),
    )
    as_reason = parse_reasons(table, [name], labelling)
    own = [*labelling.fraud_reasons, *labelling.other_reasons]
    told = as_words(table.cells(name).values).is_in(own).fill_null(False)
    return as_reason.zip_with(told, usual if is_status else usual.fill_null(as_reason))


def _shows_kinds(name: str, kinds: dict[str, RowKind | None]) -> bool:
    found = set(kinds.values())
    if is_named_for_kinds(name):
        # Beside payments and no dispute, a refund is the kind of the transaction reported on.
        return "dispute" in found or ("payment" not in found and "refund" in found)
    reports = "dispute" in found or any("fraud" in name_words(value) for value in kinds)
    return reports and not found.isdisjoint(("refund", "bookkeeping"))
