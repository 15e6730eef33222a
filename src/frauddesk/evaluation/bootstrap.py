"""95% intervals from reweighting whole clusters of transactions.

Each draw gives every cluster a random weight (the Bayesian bootstrap). A sample can't show what
it happens to lack, so three frauds caught out of three would give an interval of no width. Half of
the draws therefore add one unseen cluster, which goes against the figure for the lower end and in
its favour for the upper. On independent yes-or-no rows that is the exact mid-P interval.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from frauddesk.arrays import Bools, Floats, Ints, Matrix
from frauddesk.evaluation.clusters import Clusters

DRAWS = 1000
_TAIL = 0.025
# Groups of whole clusters are as independent as the clusters, and keep the weights small.
_MOST_GROUPS = 1000

Values = NDArray[Any]  # a number or a flag per row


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
