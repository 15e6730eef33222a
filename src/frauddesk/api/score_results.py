"""What `score` hands back, whether one machine or many decided."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from frauddesk.api.tables import scores_table, with_reasons
from frauddesk.arrays import Floats, Ints, Labels
from frauddesk.bundle import explain
from frauddesk.bundle.bundle import Bundle
from frauddesk.data.outcomes import LEGITIMATE, UNKNOWN
from frauddesk.data.transactions import Transactions
from frauddesk.engine.decide import Decisions
from frauddesk.evaluation.wording import counted
from frauddesk.models.inputs import Inputs
from frauddesk.policy.prices import DECISIONS, DECLINE, is_alert


@dataclass(frozen=True, repr=False)
class ScoreResult:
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
    found = explain.reasons(
        bundle, inputs.rows(explained), assessed.explored[explained], assessed.hits[explained]
    )
    return with_reasons(table, explained, found)


def alerts(assessed: Decisions) -> Ints:
    return np.flatnonzero(is_alert(assessed.decision))


def riskiest(score: Floats, top: int) -> Ints:
    """Of equal scores, the earlier comes first."""
    return np.argsort(-score, kind="stable")[:top]


def count_decisions(decision: Labels) -> dict[str, int]:
    counts = np.bincount(decision, minlength=len(DECISIONS)).tolist()
    return dict(zip(DECISIONS, counts, strict=True))


def notes_on(
    bundle: Bundle, counts: dict[str, int], *, history: bool, labels: bool
) -> tuple[str, ...]:
    notes = [f"{case}: {count:,}" for case, count in counts.items()]
    if not history and any(f.length and f.group != "edges" for f in bundle.features.values()):
        notes.append(
            "The model looks at earlier transactions, and there were none before this file. "
            "Give them with --history, or regular customers will look new."
        )
    if bundle.reads_outcomes and not labels:
        notes.append("The model looks at known frauds, and none were given. Use --labels.")
    return tuple(notes)
