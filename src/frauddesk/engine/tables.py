"""Decisions as the tables that users get from `backtest` and `score`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from frauddesk.arrays import Floats, Ints, Labels, take
from frauddesk.bundle.bundle import Bundle
from frauddesk.data.masking import mask_series
from frauddesk.data.outcomes import LEGITIMATE, UNKNOWN
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.engine import reasons
from frauddesk.engine.decide import Decisions
from frauddesk.engine.reasons import UNUSUAL
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import Reason
from frauddesk.notebook import Card
from frauddesk.policy.actions import DECISIONS, DECLINE, is_alert
from frauddesk.policy.policy import Policy
from frauddesk.policy.rules import is_rule
from frauddesk.wording import counted


def rows_table(
    transactions: Transactions, schema: Schema, rows: Ints, labels: Labels | None
) -> pl.DataFrame:
    """The columns that say which transactions these are. `labels` covers all the transactions."""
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
        }
    )
    return table.cast(pl.Schema({"id": pl.String, "amount": pl.Float64, "label": pl.Int8}))


def scores_table(
    transactions: Transactions,
    schema: Schema,
    rows: Ints,
    labels: Labels | None,
    assessed: Decisions,
) -> pl.DataFrame:
    """A line per decided row, in order of arrival."""
    table = rows_table(transactions, schema, rows, labels).with_columns(
        score=assessed.score,
        probability=assessed.probability,
        decision=pl.Series(DECISIONS).gather(assessed.decision),
    )
    if assessed.let_through_chance is not None:
        table = table.with_columns(let_through_chance=assessed.let_through_chance)
    return table.cast({"probability": pl.Float64}).fill_nan(None)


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


@dataclass(frozen=True, repr=False)
class ScoreResult:
    """The decisions on a file of new transactions."""

    _table: pl.DataFrame | pl.LazyFrame
    decisions: dict[str, int]  # how many of all the new rows got each
    notes: tuple[str, ...]

    @cached_property
    def scores(self) -> pl.DataFrame:
        """What Spark wrote to a file is read only now."""
        return self._table.collect() if isinstance(self._table, pl.LazyFrame) else self._table

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.decisions.items())
        decided = f"Decided {counted(sum(self.decisions.values()), 'transaction')}: {counts}."
        return "\n".join([decided, *(f"- {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        """Without the rows, which Spark may have left in a file too large to read."""
        bars = {name: (count, f"{count:,}") for name, count in self.decisions.items()}
        return Card(repr(self).splitlines()[:1], warnings=self.notes, bars=bars).html()


def decided_table(
    bundle: Bundle,
    transactions: Transactions,
    rows: Ints,
    known: Labels | None,
    inputs: Inputs,
    assessed: Decisions,
    explained: Ints | None,
) -> pl.DataFrame:
    """A line for each of the `rows`, with reasons for those at the `explained` places."""
    if known is not None:
        blocking = assessed.hits[:, [rule.unmeasurable for rule in bundle.policy.rules.rules]].any(
            axis=1
        )
        silent = known[rows] == LEGITIMATE
        known[rows[blocking & silent & (assessed.decision == DECLINE)]] = UNKNOWN
    table = scores_table(transactions, bundle.reading, rows, known, assessed)
    if explained is None:
        return table
    found = reasons.reasons(
        bundle, inputs.rows(explained), assessed.explored[explained], take(assessed, explained)
    )
    return with_reasons(table, explained, found)


def alerts(assessed: Decisions) -> Ints:
    """The rows that come with reasons, among them those that a limit kept from being alerts."""
    kept = assessed.queue_full | assessed.over_limit | assessed.over_cap | assessed.stood_down
    return np.flatnonzero(is_alert(assessed.decision) | kept)


def riskiest(score: Floats, top: int) -> Ints:
    """Of equal scores, the earlier comes first."""
    return np.argsort(-score, kind="stable")[:top]


def count_decisions(decision: Labels, policy: Policy) -> dict[str, int]:
    counts = np.bincount(decision, minlength=len(DECISIONS)).tolist()
    return dict(zip(policy.decisions, counts, strict=False))


def notes_on(
    bundle: Bundle, counts: dict[str, int], *, history: bool, labels: bool
) -> tuple[str, ...]:
    notes = [f"{case}: {count:,}" for case, count in counts.items()]
    if not history and any(f.length and f.group != "edges" for f in bundle.all_features.values()):
        notes.append(
            "The model looks at earlier transactions, and there were none before this file. "
            "Give them with --history, or regular customers will look new."
        )
    if bundle.reads_outcomes and not labels:
        notes.append("The model looks at known frauds, and none were given. Use --labels.")
    return tuple(notes)
