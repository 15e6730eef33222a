"""How long reports take to come, and how many a young month has still to get."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from frauddesk.arrays import Floats, Ints
from frauddesk.metrics.bootstrap import DRAWS, Estimate, undefined

HORIZON = 180  # days; later reports are counted when they come, and never foreseen
FEWEST_REPORTS = 20
_LEAST_SEEN = 0.05  # of a month's reports, before which it is too young to project


@dataclass(frozen=True)
class DelayCurve:
    """The share of reports that have come by each whole day of a payment's age."""

    draws: Floats  # a row for each curve that the reports so far could have come from

    @classmethod
    def fit(
        cls, delay: Floats, age: Floats, cluster: Ints, trained: Sequence[float] = ()
    ) -> Self | None:
        """From each report's delay and its payment's age, in days. None if there are too few.

        A young payment can only show a short delay. So each day's share is judged among the
        payments old enough to have shown it (Lynden-Bell's estimator for truncated data). The
        delays that the model was `trained` on help out while these are too few or too young.
        """
        bunch = bunching(cluster)
        if len(delay) < FEWEST_REPORTS or age.max() < max(trained, default=0):
            delay, age = np.append(delay, trained), np.append(age, [HORIZON] * len(trained))
        day, last = delay.astype(np.int64), np.minimum(age, HORIZON).astype(np.int64)
        day, last = day[day < last], last[day < last]
        if len(day) < FEWEST_REPORTS:
            return None
        on_day = np.bincount(day, minlength=HORIZON)
        by_day = on_day.cumsum() - np.bincount(last, minlength=HORIZON + 1).cumsum()[:-1]
        # Half a report is added to each side, so that what was never seen stays possible.
        new, earlier = on_day / bunch + 0.5 / HORIZON, (by_day - on_day) / bunch + 0.5
        share_new = np.random.default_rng(0).beta(new, earlier, (DRAWS, HORIZON)) * (by_day > 0)
        draws = np.ones((DRAWS, HORIZON + 1))
        draws[:, :-1] = (1 - share_new)[:, ::-1].cumprod(axis=1)[:, ::-1]
        draws[:, 0] = 0
        return cls(draws)

    def reported(self, age: Floats, draws: int = DRAWS) -> Floats:
        """For each draw, the share of reports that have come by each of these ages."""
        age = age.clip(0, HORIZON)
        day = np.minimum(age.astype(np.int64), HORIZON - 1)
        before, after = self.draws[:draws, day], self.draws[:draws, day + 1]
        shares: Floats = before + (after - before) * (age - day)
        return shares

    def usually_reported(self, age: Floats) -> Floats:
        shares: Floats = np.interp(age, np.arange(HORIZON + 1), self.draws.mean(axis=0))
        return shares


def bunching(cluster: Ints) -> float:
    """How many reports come together, going by their customers."""
    sizes = np.unique(cluster, return_counts=True)[1]
    return float(np.square(sizes).sum() / sizes.sum()) if len(sizes) else 1.0


@dataclass(frozen=True)
class Cohort:
    """The payments of one month, with a value for each of its days."""

    age: Floats
    payments: Floats
    reports: Floats

    def share_reported(self, curve: DelayCurve) -> float:
        return float(curve.usually_reported(self.age) @ self.payments / self.payments.sum())

    def final_rate(self, curve: DelayCurve, bunch: float) -> Estimate:
        """The rate at which the month will end up. Its interval covers the doubt about the curve
        and about the month's level, and chance in the reports that are still to come."""
        known, total, share = self.reports.sum(), self.payments.sum(), self.share_reported(curve)
        if share < _LEAST_SEEN:
            return undefined()
        bunch, random = max(bunch, self._scatter(curve)), np.random.default_rng(1)
        seen = np.maximum(curve.reported(self.age) @ self.payments / total, _LEAST_SEEN / 10)
        level = random.gamma(known / bunch + 0.5, size=DRAWS) / seen
        to_come = bunch * random.poisson(level * (1 - seen).clip(min=0))
        low, high = np.quantile(np.minimum(known + to_come, total) / total, [0.025, 0.975])
        value = min(known / share / total, 1)
        return Estimate(value=value, low=min(low, value), high=max(high, value))

    def _scatter(self, curve: DelayCurve) -> float:
        """How much more the days differ than chance would have it, as they do under attacks."""
        exposed = curve.usually_reported(self.age) * self.payments
        expected = exposed * self.reports.sum() / exposed.sum()
        free = expected.sum() - np.square(expected).sum() / max(expected.sum(), 1)
        return float(np.square(self.reports - expected).sum() / free) if free > 1 else 1.0
