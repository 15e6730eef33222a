"""The rows before the cutoff, their weights, and the rolling folds that are scored out of time.

Fitting reads the data only through this class, so the test period can decide nothing.
"""

import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNKNOWN, Outcomes
from frauddesk.errors import InputError
from frauddesk.features import Count, compute
from frauddesk.models.inputs import Inputs
from frauddesk.policy.actions import NO_RULE, Prices, ruling_for
from frauddesk.policy.challenges import Challenging
from frauddesk.policy.rows import PolicyRows

# Shares of the matured rows at which folds begin. Plentiful fraud can be judged on recent rows
# alone; scarce fraud needs more of the past.
_PLENTY = 3000
_STARTS_WITH_PLENTY = (0.7, 0.8, 0.9)
_STARTS = (0.4, 0.55, 0.7, 0.85)
_FEWEST_OF_EACH_CLASS = 2
_LEAST_SHARE_OF_FRAUDS = 0.15  # a model of fewer says little about the final one

_AMPLE_FRAUDS = 2000


def restraint(dataset: Dataset, rows: slice) -> Floats:
    """Weights that keep one customer's burst from being most of what a model of scarce fraud
    learns. They follow the customer's last week, never the label."""
    entities = dataset.schema.entities
    # A sample keeps every fraud, so counts within it would follow the label.
    if not entities or dataset.stands_for is not None:
        return np.ones_like(dataset.transactions.time[rows], float)
    week = compute([Count(per=entities[0], window="7d")], dataset.transactions)
    count = np.nan_to_num(week[rows, 0]).astype(float)
    weights: Floats = np.sqrt(2 / (1 + (count + 1) / np.median(count + 1)))
    return weights


def stakes(loss: Floats, fraud: Bools) -> Floats:
    """Weights in proportion to the money at risk. They apply to both classes, so the model tries
    harder on large payments while its probabilities keep their meaning."""
    loss = loss + 1e-9
    loss = loss.clip(max=np.quantile(loss, 0.999))
    weights: Floats = loss / loss[fraud].mean()
    return weights


@dataclass(frozen=True)
class Fold:
    """Some rows, and the moment at which the model that scores them is fitted."""

    moment: int
    rows: slice


def folds_from(shares: Floats, time: Ints, end: int) -> list[Fold]:
    """Folds that begin at these shares of the first `end` rows, and never within one moment."""
    starts = np.unique(time.searchsorted(time[(shares * end).astype(int)])).tolist()
    return [Fold(int(time[a]), slice(a, b)) for a, b in pairwise([*starts, end])]


def rolling_folds(outcomes: Outcomes | None, cutoff: int) -> tuple[list[Fold], bool]:
    """Folds over the later matured rows, and whether they must do without the label gap.

    In an export that is short against its label delay, nothing had matured when the folds began.
    They then learn from all earlier rows, with the labels known at the cutoff.
    """
    if outcomes is None:
        return [], False
    matured = outcomes.count_matured(cutoff)
    final = outcomes.matured_before(cutoff)
    frauds = (final == FRAUD).sum()
    shares = np.array(_STARTS_WITH_PLENTY if frauds >= _PLENTY else _STARTS)
    folds = folds_from(shares, outcomes.time, matured)

    def can_learn(labels: Labels) -> bool:
        enough = max(_FEWEST_OF_EACH_CLASS, _LEAST_SHARE_OF_FRAUDS * frauds)
        return bool(
            (labels == FRAUD).sum() >= enough
            and (labels == LEGITIMATE).sum() >= _FEWEST_OF_EACH_CLASS
        )

    strict = [fold for fold in folds if can_learn(outcomes.matured_before(fold.moment))]
    gapless = [fold for fold in folds if can_learn(final[: fold.rows.start])]
    return (gapless, True) if len(strict) < 2 <= len(gapless) else (strict, False)


class TrainingSet:
    """The rows before the cutoff, with their labels as known at any earlier moment."""

    def __init__(self, dataset: Dataset, inputs: Inputs, settings: Settings) -> None:
        transactions = dataset.transactions
        if settings.weekday_capacity and transactions.clock.counts:
            raise InputError(
                "--weekday-capacity needs dates, and these times only count from a start."
            )
        self.cutoff = dataset.timeline.cutoff
        self.settings = settings
        start = dataset.timeline.train_from
        first = 0 if start is None else transactions.count_before(start)
        self.rows = rows = slice(first, transactions.count_before(self.cutoff))
        self.outcomes = dataset.outcomes and dataset.outcomes.starting_at(first)
        self.inputs = inputs.rows(rows)
        self.time = transactions.time[rows]
        self.clock = transactions.clock
        self.day = self.clock.day(self.time)
        self.amount = None if transactions.amount is None else transactions.amount[rows]
        sampled = dataset.stands_for
        self.stands_for = np.ones(len(self.time)) if sampled is None else sampled[rows]
        self.ruling: Labels = np.full(len(self.time), NO_RULE, np.int8)
        self.challenging: Challenging | None = None
        self.challengeable: Bools | None = None
        self._dataset = dataset
        self._has_ids = transactions.id is not None
        self.folds, self.gapless = rolling_folds(self.outcomes, self.cutoff)

    def __len__(self) -> int:
        return len(self.time)

    def under(self, ruling: Labels) -> Self:
        """The same past with rules in force. `ruling` covers all the transactions."""
        ruled = copy.copy(self)
        ruled.ruling = ruling_for(ruling[self.rows], self.challengeable)
        return ruled

    def with_challenges(self, terms: Challenging | None) -> Self:
        """The same past with challenges on or off. Put it `under` its rules afterwards."""
        past = copy.copy(self)
        past.challenging = terms
        past.challengeable = terms.allows(self.policy_rows(slice(None))) if terms else None
        return past

    def count_before(self, moment: int) -> int:
        return int(self.time.searchsorted(moment))

    def matured(self, moment: int) -> Labels:
        if self.outcomes is None:
            return np.full(len(self), UNKNOWN, np.int8)
        labels = self.outcomes.matured_before(self.cutoff if self.gapless else moment)[self.order]
        labels[self.count_before(moment) :] = UNKNOWN
        return labels

    def known(self, moment: int) -> Labels:
        if self.outcomes is None:
            return self.matured(moment)
        return self.outcomes.known_before(moment)[self.order]

    @cached_property
    def labels(self) -> Labels:
        """The matured labels at the cutoff."""
        return self.matured(self.cutoff)

    @cached_property
    def weight(self) -> Floats:
        """How many transactions each row's outcome speaks for: those that a sample left out, and
        the declines like it that were not let through."""
        seen = self.outcomes.log.weight if self.outcomes else None
        return self.stands_for if seen is None else self.stands_for * seen[self.order]

    @cached_property
    def frauds(self) -> int:
        return int((self.labels == FRAUD).sum())

    @property
    def fraud_is_scarce(self) -> bool:
        return self.frauds < _AMPLE_FRAUDS

    @cached_property
    def restraint(self) -> Floats:
        scarce = self.fraud_is_scarce
        return restraint(self._dataset, self.rows) if scarce else np.ones(len(self))

    def policy_rows(self, rows: Ints | slice) -> PolicyRows:
        positions = np.arange(self.rows.start, self.rows.stop)[rows]
        return PolicyRows.of(self._dataset.transactions, positions)

    def prices(self, rows: Ints | slice) -> Prices:
        amount = None if self.amount is None else self.amount[rows]
        prices = Prices.of(amount, len(self.time[rows]), self.settings.costs)
        can = self.challengeable
        return prices if can is None else prices.with_challenges(can[rows])

    @cached_property
    def stakes(self) -> Floats:
        return stakes(self.prices(slice(None)).loss, self.labels == FRAUD)

    @cached_property
    def order(self) -> Ints:
        """Whose outcome goes with each row. Identical rows without ids keep the file's order, so
        their outcomes are sorted here, and shuffling the file changes nothing."""
        if self._has_ids or self.outcomes is None:
            return np.arange(len(self))
        tied = np.flatnonzero(self.time[1:] == self.time[:-1])
        bits = self.inputs.x.view(np.uint32)
        differs = np.ones(len(self), bool)
        differs[tied + 1] = (bits[tied] != bits[tied + 1]).any(axis=1)
        labels = self.outcomes.known_before(self.cutoff)[: len(self)]
        return np.lexsort((labels, differs.cumsum()))
