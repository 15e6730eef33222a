"""Decisions as the table that users get."""

import polars as pl

from frauddesk.arrays import Ints, Labels
from frauddesk.bundle.explain import UNUSUAL
from frauddesk.data.masking import mask_series
from frauddesk.data.outcomes import UNKNOWN
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.engine.decide import Decisions
from frauddesk.models.reasons import Reason
from frauddesk.policy.prices import DECISIONS
from frauddesk.policy.rules import is_rule


def scores_table(
    transactions: Transactions,
    schema: Schema,
    rows: Ints,
    labels: Labels | None,
    assessed: Decisions,
) -> pl.DataFrame:
    """A line per decided row, in order of arrival. `labels` covers all the transactions."""
    ids = None if transactions.id is None else transactions.id.gather(rows)
    if ids is not None and schema.id_holds_cards:
        ids = mask_series(ids)
    table = pl.DataFrame(
        {
            "row": transactions.row[rows],
            "id": ids,
            "time": transactions.clock.series(transactions.time[rows]),
            "amount": None if transactions.amount is None else transactions.amount[rows],
            "label": None if labels is None else pl.Series(labels[rows]).replace(UNKNOWN, None),
            "score": assessed.score,
            "probability": assessed.probability,
            "decision": pl.Series(DECISIONS).gather(assessed.decision),
        }
    )
    if assessed.let_through_chance is not None:
        table = table.with_columns(let_through_chance=assessed.let_through_chance)
    types = {"id": pl.String, "amount": pl.Float64, "label": pl.Int8, "probability": pl.Float64}
    return table.cast(pl.Schema(types)).fill_nan(None)


def with_reasons(table: pl.DataFrame, rows: Ints, reasons: list[list[Reason]]) -> pl.DataFrame:
    """Add each of some rows' reasons: the words, and each one's contribution to the score."""
    texts = ["; ".join(map(_worded, own)) for own in reasons]
    column = pl.Series("reasons", [None] * len(table), pl.String)
    return table.with_columns(column.scatter(rows, texts) if texts else column)


def _worded(reason: Reason) -> str:
    # How far out a feature is, is no part of the score and not on its scale.
    if is_rule(reason) or reason.text.startswith(UNUSUAL):
        return reason.text
    return f"{reason.text} [{reason.contribution:+.2f}]"
