"""The test rows that figures may count: matured, and with a known label."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.data.dataset import Dataset
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNKNOWN
from frauddesk.evaluation.bootstrap import Bootstrap
from frauddesk.evaluation.clusters import FEWEST_CLUSTERS, Clusters, choose_clusters
from frauddesk.evaluation.trial import Trial
from frauddesk.policy.prices import Prices
from frauddesk.policy.week import weekday_of

Figures = dict[str, Any]

FEW_FRAUDS = 30  # with fewer in the test period, every figure is rough
_FEW_LEGITIMATE = 30


@dataclass(frozen=True)
class Matured:
    """The test rows that are old enough to have an outcome, by what is known of them."""

    frauds: int
    legitimate: int
    unknown: int

    @classmethod
    def of(cls, dataset: Dataset, test: slice) -> Self:
        if dataset.outcomes is None:
            return cls(0, 0, 0)
        end = dataset.timeline.end
        old = slice(test.start, min(test.stop, dataset.outcomes.count_matured(end)))
        label = dataset.outcomes.matured_before(end)[old]
        return cls(*(int((label == kind).sum()) for kind in (FRAUD, LEGITIMATE, UNKNOWN)))

    @property
    def lacks_legitimate(self) -> bool:
        """Whether the labels pick out frauds and little else, so that no alert could be wrong."""
        few = self.legitimate < min(max(self.frauds, _FEW_LEGITIMATE), self.unknown)
        return self.frauds > 0 and (few or 10 * self.legitimate < self.frauds)


def counted_labels(trial: Trial) -> Labels:
    """Each test row's label, or UNKNOWN where no figure counts the row."""
    dataset = trial.dataset
    if dataset.outcomes is None or Matured.of(dataset, trial.test).lacks_legitimate:
        return np.full(len(trial.score), UNKNOWN, np.int8)
    return dataset.outcomes.matured_before(dataset.timeline.end)[trial.test]


@dataclass(frozen=True)
class Evidence:
    trial: Trial
    # A value per test row:
    label: Labels
    day: Ints  # review day, counted from the first of the test period
    amount: Floats | None
    # A value per counted row, of which there are none without labels:
    counted: Ints  # position among the test rows
    fraud: Bools
    prices: Prices
    clusters: Clusters
    bootstrap: Bootstrap

    @classmethod
    def of(cls, trial: Trial) -> Self:
        dataset, transactions = trial.dataset, trial.dataset.transactions
        label = counted_labels(trial)
        day = transactions.clock.day(transactions.time[trial.test])
        amount = None if transactions.amount is None else transactions.amount[trial.test]
        counted = np.flatnonzero(label != UNKNOWN)
        fraud = label[counted] == FRAUD
        prices = Prices.of(
            None if amount is None else amount[counted], len(counted), trial.settings.costs
        )
        clusters = choose_clusters(dataset, counted + trial.test.start, fraud)
        bootstrap = Bootstrap.of(clusters, fraud, trial.settings.seed)
        return cls(
            trial, label, day - day.min(), amount, counted, fraud, prices, clusters, bootstrap
        )

    @property
    def weekdays(self) -> Ints:
        """The day of the week of each review day."""
        transactions = self.trial.dataset.transactions
        first = transactions.clock.day(transactions.time[self.trial.test]).min()
        return weekday_of(np.arange(first, first + self.days, dtype=np.int64))

    @property
    def days(self) -> int:
        """Review days in the whole test period, quiet ones included."""
        return int(self.day.max()) + 1

    @property
    def period(self) -> str:
        """The `days` in words, for figures that are given per day."""
        transactions = self.trial.dataset.transactions
        clock, ends = transactions.clock, transactions.time[self.trial.test][[0, -1]]
        first, last = (clock.show(end) if clock.counts else clock.show(end)[:10] for end in ends)
        span = f"from {'time ' if clock.counts else ''}{first} to {last}"
        return f"the {self.days:,} days {span}" if self.days > 1 else f"the one day {span}"

    @property
    def priced(self) -> bool:
        """Whether money can be claimed, which takes outcomes and a calibrated model."""
        return self.trial.probability is not None and len(self.counted) > 0

    @property
    def shown_score(self) -> Floats:
        """What readers see of each test row's risk."""
        return self.trial.score if self.trial.probability is None else self.trial.probability

    def bootstrap_of(self, among: Ints) -> Bootstrap:
        """For some of the counted rows. If they hold too few clusters, as one week holds too few
        days, they are cut into clusters of their own."""
        part, trial = self.bootstrap.within(among), self.trial
        if np.count_nonzero(part.rows) < FEWEST_CLUSTERS:
            rows = self.counted[among] + trial.test.start
            clusters = choose_clusters(trial.dataset, rows, part.fraud)
            part = Bootstrap.of(clusters, part.fraud, trial.settings.seed)
        return replace(part, usual_bunch=max(self.clusters.bunching, 1))

    def cost(self, decision: Labels) -> Floats:
        """What decisions on all test rows cost on each counted one."""
        return self.prices.cost(decision[self.counted], self.fraud.astype(np.float64))
