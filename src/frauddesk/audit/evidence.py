"""All that an exclusion may rest on, and what the audit hands back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.data.clock import Clock
from frauddesk.data.dataset import Dataset
from frauddesk.data.outcomes import FRAUD, LEGITIMATE
from frauddesk.data.schema import Kind

MOST_ROWS = 20_000
_MOST_FRAUDS = 5_000
_MOST_LEGITIMATE = 40_000


@dataclass(frozen=True)
class AuditFinding:
    """Something about the data that a reader of the figures should know."""

    topic: str
    text: str
    serious: bool  # it may make the figures wrong


@dataclass(frozen=True)
class Audit:
    """What the audit left out, and what else it found."""

    excluded: dict[str, str]  # column to reason; these are never model inputs
    keys_only: frozenset[str]  # excluded columns that features may still be derived from
    findings: tuple[AuditFinding, ...]  # the serious ones first
    delay_curve: list[dict[str, float]] | None  # the `share` of frauds reported within `days`
    unmatured_share: float | None  # of the test period's rows; None without one, or without labels
    readable: frozenset[str] = frozenset()  # excluded columns that a rule may still read


def thinned(positions: Ints, most: int) -> Ints:
    """At most so many of the positions, in order, and the same ones every time."""
    if len(positions) <= most:
        return positions
    return positions[np.sort(np.random.default_rng(0).choice(len(positions), most, replace=False))]


@dataclass(frozen=True)
class LabelledSample:
    """A sample of the matured rows, in order of time."""

    position: Ints
    time: Ints
    amount: Floats | None
    fraud: Bools
    frauds: int  # among all matured rows
    legitimate: int


@dataclass(frozen=True)
class ColumnEvidence:
    """One column before the cutoff."""

    name: str
    kind: Kind
    values: pl.Series
    clock: Clock
    all_times: Ints
    sampled: Ints  # the positions that most checks look at
    labelled: LabelledSample | None

    @cached_property
    def _filled_positions(self) -> Ints:
        if not self.values.has_nulls():
            return self.sampled
        present = self.values.is_not_null().to_numpy()
        enough: Ints = self.sampled[present[self.sampled]]
        if len(enough) >= MOST_ROWS // 10:
            return enough
        return thinned(np.flatnonzero(present), MOST_ROWS)

    @cached_property
    def filled(self) -> pl.Series:
        """A sample of the values that are not missing, in order of time."""
        return self.values.gather(self._filled_positions)

    @cached_property
    def time(self) -> Ints:
        """The time of each value in `filled`."""
        return self.all_times[self._filled_positions]

    @cached_property
    def distinct(self) -> int:
        return self.filled.n_unique()

    @cached_property
    def whole_numbers(self) -> bool:
        return self.kind == "number" and bool((self.filled == self.filled.round()).all())


def gather_evidence(dataset: Dataset) -> list[ColumnEvidence]:
    transactions = dataset.transactions
    count = transactions.count_before(dataset.timeline.cutoff)
    time, labelled = transactions.time[:count], _labelled(dataset)
    sampled = thinned(np.arange(count), MOST_ROWS)
    clock = transactions.clock
    return [
        ColumnEvidence(
            name, column.kind, values_of(dataset, name)[:count], clock, time, sampled, labelled
        )
        for name, column in dataset.schema.columns.items()
    ]


def values_of(dataset: Dataset, name: str) -> pl.Series:
    # Polars takes names such as `*` for patterns, so the values go under a name of ours.
    return dataset.transactions.columns.get_column(name).alias("value")


def _labelled(dataset: Dataset) -> LabelledSample | None:
    if dataset.outcomes is None:
        return None
    labels = dataset.outcomes.matured_before(dataset.timeline.cutoff)
    frauds, legitimate = np.flatnonzero(labels == FRAUD), np.flatnonzero(labels == LEGITIMATE)
    if not len(frauds) or not len(legitimate):
        return None
    position = np.union1d(thinned(frauds, _MOST_FRAUDS), thinned(legitimate, _MOST_LEGITIMATE))
    time = dataset.transactions.time[position]
    # A sample that keeps every fraud would make any predictor look as pure as a leak.
    weight = dataset.stands_for
    good = len(legitimate) if weight is None else round(weight[legitimate].sum())
    amount = None if dataset.transactions.amount is None else dataset.transactions.amount[position]
    return LabelledSample(position, time, amount, labels[position] == FRAUD, len(frauds), good)
