"""Fits on the driver, from a weighted sample whose features were computed over all the rows."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints, Matrix
from frauddesk.audit import audit
from frauddesk.audit.dates import require_timely_rows
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.data.joining.log import count_cases
from frauddesk.data.timeline import Timeline
from frauddesk.features import Feature
from frauddesk.policy.thresholds import default_capacity
from frauddesk.spark.distributed import Distributed
from frauddesk.spark.loading import SparkDataset
from frauddesk.spark.partitions import Partition, drawn, merged
from frauddesk.spark.sweep import PartitionFeatures, sweep
from frauddesk.training.fit import FitResult, fit_bundle
from frauddesk.training.prepare import prepare

log = logging.getLogger(__name__)

_EARLIEST = -(2**62)
AMOUNT = ""  # among the names of columns, none of which is empty


@dataclass(frozen=True)
class Sampling:
    """Which rows are taken. Nothing from the cutoff on has a say in what is learnt from."""

    timeline: Timeline
    shares: tuple[float, float, float]  # of the rows before `train_from`, before the cutoff, after
    seed: int

    @classmethod
    def of(cls, export: SparkDataset, settings: Settings) -> Self:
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

    def chance(self, partition: Partition) -> Floats:
        """Of each row to be drawn."""
        period = np.searchsorted([self.start, self.timeline.cutoff], partition.time, side="right")
        chance: Floats = np.array(self.shares)[period]
        if partition.outcomes and not self.takes_all:
            label_spans = partition.outcomes.label_spans
            chance[
                label_spans.position[label_spans.fraud & (label_spans.start < self.timeline.cutoff)]
            ] = 1
        return chance

    def drawn(self, partition: Partition) -> Bools:
        return drawn(partition.position, self.chance(partition), self.seed)

    def fitted(self, partition: Partition) -> Bools:
        """The rows that fitting is given."""
        return self.drawn(partition) & (self.takes_all | (partition.time < self.timeline.cutoff))


@dataclass(frozen=True)
class Sample:
    """Every fraud, a sample of the other rows, and exact counts."""

    rows: Partition  # those drawn from any period, and all that were ever called fraud
    frauds: int
    amounts: list[float]  # the sum of each partition
    counts: Counter[str]
    days: Counter[int]  # the rows of each day that is learnt from
    gappy: set[str]  # the columns that some row before the cutoff lacks
    rows_before: dict[int, int]  # each of the moments asked for


def take_sample(export: SparkDataset, sampling: Sampling, moments: Ints) -> Sample:
    parts = list(export.partitions.spread.map(partial(_of_slab, sampling, moments)).each())
    return Sample(
        rows=merged([part.rows for part in parts]),
        frauds=sum(part.frauds for part in parts),
        amounts=[amount for part in parts for amount in part.amounts],
        counts=sum((part.counts for part in parts), export.counts),
        days=sum((part.days for part in parts), Counter[int]()),
        gappy={name for part in parts for name in part.gappy},
        rows_before={at: sum(part.rows_before[at] for part in parts) for at in moments.tolist()},
    )


def _of_slab(sampling: Sampling, moments: Ints, partition: Partition) -> Sample:
    own, timeline, counts = partition.transactions, sampling.timeline, Counter[str]()
    first, early = map(own.count_before, (sampling.start, timeline.cutoff))
    days, rows = np.unique(own.clock.day(own.time[first:early]), return_counts=True)
    gappy = {column.name for column in own.columns if column.head(early).has_nulls()}
    if own.amount is not None and np.isnan(own.amount[:early]).any():
        gappy.add(AMOUNT)
    return Sample(
        rows=partition.where(sampling.drawn(partition) | called_fraud(partition)),
        frauds=count_cases(partition.outcomes, counts) if partition.outcomes else 0,
        amounts=[] if own.amount is None else [math.fsum(np.nan_to_num(own.amount).tolist())],
        counts=counts,
        days=Counter(dict(zip(days.tolist(), rows.tolist(), strict=True))),
        gappy=gappy,
        rows_before={at: own.count_before(min(at, timeline.end)) for at in moments.tolist()},
    )


def called_fraud(partition: Partition) -> Bools:
    called = np.zeros(len(partition), bool)
    if partition.log:
        called[partition.log.position[partition.log.fraud]] = True
    return called


def dataset_of(export: SparkDataset, sample: Sample) -> Dataset:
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


def with_rows(dataset: Dataset, rows: Partition) -> Dataset:
    return replace(dataset, transactions=rows.transactions, outcomes=rows.outcomes, stands_for=None)


@dataclass(frozen=True)
class SampledData:
    """A large data set, and the sample of it that the driver holds."""

    export: SparkDataset
    sampling: Sampling
    sample: Sample
    dataset: Dataset  # of the sample


@dataclass(frozen=True)
class SparkFit:
    """A fit on the driver, with the features that stay on the cluster."""

    fitted: FitResult
    features: list[Feature]  # those of `fitted.inputs`, and then the further ones
    featured: Distributed[PartitionFeatures]


def draw(export: SparkDataset, settings: Settings, moments: Ints) -> SampledData:
    """The rows before each of the `moments` are counted on the way."""
    log.info("Sampling %s transactions", f"{len(export.times):,}")
    sampling = Sampling.of(export, settings)
    sample = take_sample(export, sampling, moments)
    return SampledData(export, sampling, sample, dataset_of(export, sample))


def fit(
    sampled: SampledData, settings: Settings, *, tested: bool, further: Sequence[Feature] = ()
) -> SparkFit:
    """If there is a period to be `tested`, its features are computed too, with some `further`."""
    sampling, timeline, partitions = (
        sampled.sampling,
        sampled.export.timeline,
        sampled.export.partitions,
    )
    rows = sampled.sample.rows.where(sampling.fitted(sampled.sample.rows))
    dataset = with_rows(sampled.dataset, rows)
    if ((chance := sampling.chance(rows)) < 1).any():
        dataset = replace(dataset, stands_for=1 / chance)
    if len(sampled.export.times) > settings.sample_rows:
        note = _note(sampling, dataset, tested)
        dataset = replace(dataset, assumptions=(*dataset.assumptions, note))

    def marked(partition: Partition) -> Partition:
        in_test = tested & (partition.time >= timeline.cutoff) & (partition.time < timeline.end)
        return replace(partition, wanted=sampling.fitted(partition) | in_test)

    swept: list[tuple[list[Feature], Distributed[PartitionFeatures]]] = []

    def elsewhere(features: Sequence[Feature]) -> Matrix:
        every, width = list(dict.fromkeys([*features, *further])), len(features)
        featured = sweep(
            replace(partitions, spread=partitions.spread.map(marked)), every, settings.task_rows
        )
        featured = featured.kept() if tested else featured
        swept.append((every, featured))
        matrix = np.empty((len(rows), width), np.float32)
        start = 0
        own = featured.map(lambda part: part.x[sampling.fitted(part.partition), :width])
        for x in own.each(partitions.between(int(rows.time[0]), int(rows.time[-1]) + 1)):
            matrix[start : (start := start + len(x))] = x
        return matrix

    log.info("Auditing the columns")
    require_timely_rows(sampled.dataset, settings)
    audited = audit(sampled.dataset, settings, training=dataset)
    prepared = prepare(dataset, audited, settings, elsewhere)
    if settings.review_capacity is None and dataset.stands_for is not None:
        days, sizes = map(np.array, zip(*sampled.sample.days.items(), strict=True))
        settings = settings.model_copy(update={"review_capacity": default_capacity(days, sizes)})
    fitted = fit_bundle(dataset, prepared.audit, settings, with_rivals=tested, prepared=prepared)
    return SparkFit(_requiring_less(fitted, sampled.sample.gappy), *swept[0])


def _requiring_less(fitted: FitResult, gappy: set[str]) -> FitResult:
    """A column that the sample never lacks may be missing from other rows."""
    bundle, money = fitted.bundle, fitted.bundle.reading.money
    gappy = gappy.union(money.signs if money and AMOUNT in gappy else ())
    required = tuple(name for name in bundle.required if name not in gappy)
    return replace(fitted, bundle=bundle.model_copy(update={"required": required}))


def _note(sampling: Sampling, dataset: Dataset, tested: bool) -> str:
    sentences = ["On Spark, the kinds of the columns were judged from a sample of the rows."]
    if not sampling.takes_all:
        sentences.append("So was the audit, whose counts are those of the sample.")
    if (share := sampling.shares[1]) < 1:
        rows = "every known fraud and {}% of the other" if dataset.outcomes else "{}% of the"
        sentences.append(
            f"The model and the policy learnt from {rows.format(f'{100 * share:.2g}')} earlier "
            "transactions, with weights, and the sizes of their periods are estimates."
        )
    figures = ", and the figures of the test period count every row of it" if tested else ""
    return " ".join([*sentences, f"Features read every row{figures}."])
