"""95% intervals from reweighting whole clusters of transactions that rise and fall together.

Each draw gives every cluster a random weight (the Bayesian bootstrap). A sample can't show what
it happens to lack, so three frauds caught out of three would give an interval of no width. Half of
the draws therefore add one unseen cluster, which goes against the figure for the lower end and in
its favour for the upper. On independent yes-or-no rows that is the exact mid-P interval.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypedDict

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frauddesk.arrays import Bools, Floats, Ints, Matrix
from frauddesk.config.durations import describe_duration
from frauddesk.data.dataset import Dataset
from frauddesk.features.source import FeatureSource

FEWEST_CLUSTERS = 30
_TIME_BLOCKS = 40

DRAWS = 1000
_TAIL = 0.025
# Groups of whole clusters are as independent as the clusters, and keep the weights small.
_MOST_GROUPS = 1000

Values = NDArray[Any]  # a number or a flag per row


@dataclass(frozen=True)
class Clusters:
    """Groups of transactions that are resampled as one."""

    unit: str  # in words, in the plural
    member: Ints  # each row's cluster, from 0 to count - 1
    count: int
    # The variance of the clusters' fraud counts over that of independent rows: about the number
    # of frauds that come together.
    bunching: float

    @classmethod
    def of(cls, unit: str, key: Ints, fraud: Bools) -> Self:
        _, member, rows = np.unique(key, return_inverse=True, return_counts=True)
        if not 0 < fraud.sum() < len(fraud):
            return cls(unit, member, len(rows), 1.0)
        rate = fraud.mean()
        surplus = np.bincount(member, fraud) - rate * rows
        bunching = np.square(surplus).sum() / (fraud.sum() * (1 - rate))
        return cls(unit, member, len(rows), float(bunching))


def choose_clusters(dataset: Dataset, rows: Ints, fraud: Bools) -> Clusters:
    """The unit in which frauds bunch most; any other would give intervals that are too narrow."""
    candidates = [Clusters.of(unit, key, fraud) for unit, key in _units(dataset, rows)]
    return max(candidates, key=lambda clusters: clusters.bunching)


def _units(dataset: Dataset, rows: Ints) -> Iterator[tuple[str, Ints]]:
    time = dataset.transactions.time[rows]
    day = dataset.transactions.clock.day(time)
    if len(np.unique(day)) >= FEWEST_CLUSTERS or not len(rows):
        yield "days", day
    else:
        length = describe_duration((time[-1] - time[0]) / min(_TIME_BLOCKS, len(rows)))
        yield f"time blocks of about {length}", np.arange(len(rows)) * _TIME_BLOCKS // len(rows)
    for parts in dataset.schema.entities:
        key = _entity_key(dataset, parts, rows)
        if len(np.unique(key[key >= 0])) >= FEWEST_CLUSTERS:
            yield f"values of {'+'.join(parts)}", key


def _entity_key(dataset: Dataset, parts: tuple[str, ...], rows: Ints) -> Ints:
    """The position of each entity's first row; a row without a key gets its own negative number."""
    source = FeatureSource(dataset.transactions)
    values = {f"part{place}": source.column(part).gather(rows) for place, part in enumerate(parts)}
    position = pl.col("position").cast(pl.Int64)
    known = pl.all_horizontal(pl.col(*values).is_not_null())
    key = pl.when(known).then(position.min().over(*values)).otherwise(-1 - position)
    return pl.DataFrame(values).with_row_index("position").select(key).to_series().to_numpy()


class Estimate(TypedDict):
    """A figure and its 95% interval; all three are None where it is undefined."""

    value: float | None
    low: float | None
    high: float | None


def undefined() -> Estimate:
    return Estimate(value=None, low=None, high=None)


def estimate(draws: Floats, worse: Floats | None = None, better: Floats | None = None) -> Estimate:
    """The interval of some draws, of which the first is the figure itself."""
    value = float(draws[0])
    if not np.isfinite(value):
        return undefined()
    low = float(np.quantile((draws if worse is None else worse)[1:], _TAIL))
    high = float(np.quantile((draws if better is None else better)[1:], 1 - _TAIL))
    return Estimate(value=value, low=min(low, value), high=max(high, value))


def verdict(gain: Estimate) -> Literal["better", "worse", "can't tell"]:
    if (gain["low"] or 0) > 0:
        return "better"
    return "worse" if (gain["high"] or 0) < 0 else "can't tell"


def reciprocal(figure: Estimate) -> Estimate:
    if not (figure["value"] and figure["low"] and figure["high"]):
        return undefined()
    return Estimate(value=1 / figure["value"], low=1 / figure["high"], high=1 / figure["low"])


@dataclass(frozen=True)
class Bootstrap:
    """One set of draws for all figures on the same rows, so that their differences are paired."""

    fraud: Bools
    group: Ints  # of each row
    rows: Ints  # in each group
    weights: Matrix  # a row per group and a column per draw; the first column is all ones
    unseen: Floats  # the weight of the unseen cluster in each draw
    usual_bunch: float = 1  # the unseen cluster's frauds, where these rows show none

    @classmethod
    def of(cls, clusters: Clusters, fraud: Bools, seed: int) -> Self:
        random = np.random.default_rng(seed)
        groups = max(min(clusters.count, _MOST_GROUPS), 1)
        weights = random.exponential(size=(groups, DRAWS + 1))
        weights /= weights.mean(axis=0)
        weights[:, 0] = 1
        # Evenly spread exponential values, so that luck does not set the width with few frauds.
        unseen = np.zeros(DRAWS + 1)
        unseen[1::2] = -np.log((np.arange(DRAWS // 2) + 0.5) / (DRAWS // 2))
        group = (random.permutation(clusters.count) % groups)[clusters.member]
        rows = np.bincount(group, minlength=groups)
        return cls(fraud, group, rows, weights.astype(np.float32), unseen)

    def within(self, rows: Ints) -> Self:
        """The same draws for some of the rows."""
        group = self.group[rows]
        sizes = np.bincount(group, minlength=len(self.weights))
        return replace(self, fraud=self.fraud[rows], group=group, rows=sizes)

    def sums(self, values: Values) -> Floats:
        """The sum of `values`, then the same under each draw."""
        sums: Floats = np.einsum("g,gd->d", self._by_group(values), self.weights)
        return sums

    def bunch(self, sizes: Values) -> float:
        """How much of the sum of `sizes` tends to come at once: a large row's worth or more."""
        total = float(sizes.sum())
        if total <= 0:
            return 0.0
        surplus = self._by_group(sizes) - self.rows * total / len(sizes)
        return float(max(np.square(surplus).sum(), np.square(sizes, dtype=float).sum())) / total

    def total(self, values: Values, unseen_gain: float = 0) -> Estimate:
        """A sum. Where no row adds to it, an unseen cluster could still add `unseen_gain`."""
        if not len(values):
            return undefined()
        sums, values = self.sums(values), values.astype(np.float64)
        gain, loss = (self._unseen_part(part.clip(min=0)) for part in (values, -values))
        return estimate(sums, sums - self.unseen * loss, sums + self.unseen * (gain or unseen_gain))

    def share(self, part: Values, whole: Values) -> Estimate:
        """The sum of `part` over the sum of `whole`, a figure between 0 and 1."""
        if not whole.any():
            return undefined()
        wholes = self.sums(whole)
        shares = np.minimum(self.sums(part) / wholes, 1)
        size = self.bunch(whole * self.fraud) or self.usual_bunch
        return self.mean(shares, wholes, size, worst=0, best=1)

    def mean(
        self, means: Floats, whole: Floats, size: float, worst: float, best: float
    ) -> Estimate:
        """From draws of a mean and of what it is over, to which the unseen cluster adds `size`."""
        unseen = self.unseen * size / (whole + self.unseen * size)
        return estimate(means, means + unseen * (worst - means), means + unseen * (best - means))

    def _unseen_part(self, sizes: Floats) -> float:
        """Amounts have a long tail, so the fewer bunches make up a sum, the more they understate
        the next: after a single bunch, the unseen one is three times as large."""
        rows = sizes > 0
        return self.bunch(sizes) * (1 + 2 * self.bunch(rows) / max(int(rows.sum()), 1))

    def _by_group(self, values: Values) -> Floats:
        return np.bincount(self.group, values, len(self.weights)).astype(np.float64)
