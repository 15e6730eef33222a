"""What the driver gets of the rows: every fraud, a sample of the rest, and exact counts."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.cluster.loading import Export
from frauddesk.cluster.slabs import Slab, drawn, merged
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.data.joining.log import count_cases
from frauddesk.data.timeline import Timeline

_EARLIEST = -(2**62)
AMOUNT = ""  # among the names of columns, none of which is empty


@dataclass(frozen=True)
class Sampling:
    """Which rows are taken. Nothing from the cutoff on has a say in what is learnt from."""

    timeline: Timeline
    shares: tuple[float, float, float]  # of the rows before `train_from`, before the cutoff, after
    seed: int

    @classmethod
    def of(cls, export: Export, settings: Settings) -> Self:
        timeline, times = export.timeline, export.times
        first = 0 if timeline.train_from is None else times.searchsorted(timeline.train_from)
        sizes = np.diff([0, first, times.searchsorted(timeline.cutoff), len(times)])
        before, during, after = np.minimum(settings.sample_rows / np.maximum(sizes, 1), 1).tolist()
        return cls(timeline, (min(before, during), during, min(after, during)), settings.seed)

    @property
    def takes_all(self) -> bool:
        return min(self.shares) == 1

    @property
    def start(self) -> int:
        """Of the rows to learn from."""
        return _EARLIEST if self.timeline.train_from is None else self.timeline.train_from

    def chance(self, slab: Slab) -> Floats:
        """Of each row to be drawn."""
        period = np.searchsorted([self.start, self.timeline.cutoff], slab.time, side="right")
        chance: Floats = np.array(self.shares)[period]
        if slab.outcomes and not self.takes_all:
            beliefs = slab.outcomes.beliefs
            chance[beliefs.position[beliefs.fraud & (beliefs.start < self.timeline.cutoff)]] = 1
        return chance

    def drawn(self, slab: Slab) -> Bools:
        return drawn(slab.position, self.chance(slab), self.seed)

    def fitted(self, slab: Slab) -> Bools:
        """The rows that fitting is given."""
        return self.drawn(slab) & (self.takes_all | (slab.time < self.timeline.cutoff))


@dataclass(frozen=True)
class Sample:
    rows: Slab  # those drawn from any period, and all that were ever called fraud
    frauds: int
    amounts: list[float]  # the sum of each slab
    counts: Counter[str]
    days: Counter[int]  # the rows of each day that is learnt from
    gappy: set[str]  # the columns that some row before the cutoff lacks
    rows_before: dict[int, int]  # each of the moments asked for


def take_sample(export: Export, sampling: Sampling, moments: Ints) -> Sample:
    parts = list(export.slabs.spread.map(partial(_of_slab, sampling, moments)).each())
    return Sample(
        rows=merged([part.rows for part in parts]),
        frauds=sum(part.frauds for part in parts),
        amounts=[amount for part in parts for amount in part.amounts],
        counts=sum((part.counts for part in parts), export.counts),
        days=sum((part.days for part in parts), Counter[int]()),
        gappy={name for part in parts for name in part.gappy},
        rows_before={at: sum(part.rows_before[at] for part in parts) for at in moments.tolist()},
    )


def _of_slab(sampling: Sampling, moments: Ints, slab: Slab) -> Sample:
    own, timeline, counts = slab.transactions, sampling.timeline, Counter[str]()
    first, early = map(own.count_before, (sampling.start, timeline.cutoff))
    days, rows = np.unique(own.clock.day(own.time[first:early]), return_counts=True)
    gappy = {column.name for column in own.columns if column.head(early).has_nulls()}
    if own.amount is not None and np.isnan(own.amount[:early]).any():
        gappy.add(AMOUNT)
    return Sample(
        rows=slab.where(sampling.drawn(slab) | called_fraud(slab)),
        frauds=count_cases(slab.outcomes, counts) if slab.outcomes else 0,
        amounts=[] if own.amount is None else [math.fsum(np.nan_to_num(own.amount).tolist())],
        counts=counts,
        days=Counter(dict(zip(days.tolist(), rows.tolist(), strict=True))),
        gappy=gappy,
        rows_before={at: own.count_before(min(at, timeline.end)) for at in moments.tolist()},
    )


def called_fraud(slab: Slab) -> Bools:
    called = np.zeros(len(slab), bool)
    if slab.log:
        called[slab.log.position[slab.log.fraud]] = True
    return called


def dataset_of(export: Export, sample: Sample) -> Dataset:
    """The sample's rows, with the totals of all the rows."""
    rows = sample.rows
    totals = {
        "rows": len(export.times),
        "frauds": sample.frauds if rows.log else None,
        "amount": round(math.fsum(sample.amounts), 6) if sample.amounts else None,
    }
    return Dataset(
        export.name,
        rows.transactions,
        rows.outcomes,
        export.schema,
        export.timeline,
        export.excluded,
        totals,
        dict(sample.counts),
        export.assumptions,
    )


def with_rows(dataset: Dataset, rows: Slab) -> Dataset:
    return replace(dataset, transactions=rows.transactions, outcomes=rows.outcomes, stands_for=None)
