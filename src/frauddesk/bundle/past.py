"""The rows before the cutoff, handed out as they were known at any earlier moment.

Fitting reads the data only through this class, so the test period can decide nothing.
"""

import copy
from collections.abc import Collection
from functools import cached_property
from typing import Self

import numpy as np

from frauddesk.arrays import Floats, Ints, Labels
from frauddesk.bundle import weights
from frauddesk.bundle.folds import rolling_folds
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.data.outcomes import FRAUD, UNKNOWN
from frauddesk.errors import InputError
from frauddesk.models.inputs import Inputs
from frauddesk.policy.actions import NO_RULE
from frauddesk.policy.prices import Prices
from frauddesk.policy.rows import PolicyRows

_AMPLE_FRAUDS = 2000


class Past:
    def __init__(
        self,
        dataset: Dataset,
        inputs: Inputs,
        settings: Settings,
        fingerprints: Collection[str] = (),
    ) -> None:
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
        self.day = transactions.clock.day(self.time)
        self.amount = None if transactions.amount is None else transactions.amount[rows]
        sampled = dataset.stands_for
        self.stands_for = np.ones(len(self.time)) if sampled is None else sampled[rows]
        self.ruling: Labels = np.full(len(self.time), NO_RULE, np.int8)
        self.fingerprints = frozenset(fingerprints)
        self._dataset = dataset
        self._has_ids = transactions.id is not None
        self.folds, self.gapless = rolling_folds(self.outcomes, self.cutoff)

    def __len__(self) -> int:
        return len(self.time)

    def under(self, ruling: Labels) -> Self:
        """The same past with rules in force. `ruling` covers all the transactions."""
        ruled = copy.copy(self)
        ruled.ruling = ruling[self.rows]
        return ruled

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
    def fraud_is_bunched(self) -> bool:
        fraud = self.labels == FRAUD
        return self.fraud_is_scarce and weights.is_bunched(self._dataset, self.rows, fraud)

    @cached_property
    def restraint(self) -> Floats:
        scarce = self.fraud_is_scarce
        return weights.restraint(self._dataset, self.rows) if scarce else np.ones(len(self))

    def policy_rows(self, rows: Ints | slice) -> PolicyRows:
        positions = np.arange(self.rows.start, self.rows.stop)[rows]
        return PolicyRows.of(self._dataset.transactions, positions)

    def prices(self, rows: Ints | slice) -> Prices:
        amount = None if self.amount is None else self.amount[rows]
        return Prices.of(amount, len(self.time[rows]), self.settings.costs)

    @cached_property
    def stakes(self) -> Floats:
        return weights.stakes(self.prices(slice(None)).loss, self.labels == FRAUD)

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
