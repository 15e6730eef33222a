"""How long frauds take to be reported, allowing for reports that have not yet arrived."""

from dataclasses import dataclass

import numpy as np

from frauddesk.arrays import Floats, Ints
from frauddesk.config.durations import DAY, HOUR
from frauddesk.data.outcomes import FOREVER, UNDATED, OutcomeLog, Outcomes

COVERED_SHARE = 0.95
_FEWEST_AT_RISK = 10


@dataclass(frozen=True)
class DelayCurve:
    """The share of frauds that are reported within each delay."""

    delays: Ints  # ascending
    shares: Floats
    reports: int

    def share_within(self, age: Ints) -> Floats:
        return np.append(0.0, self.shares)[self.delays.searchsorted(age, side="right")]

    def label_delay(self) -> int:
        """The delay that covers nearly all reports, rounded up to a whole hour or day."""
        delay = int(self.delays[self.shares.searchsorted(COVERED_SHARE)])
        step = DAY if delay > DAY else HOUR
        return max(-(-delay // step), 1) * step


def paid_fraud_curve(outcomes: Outcomes, before: int) -> DelayCurve | None:
    """Of payments that went through. Analysts report those that they stop at once, which says
    nothing of how long a chargeback takes."""
    log = outcomes.log
    return delay_curve(log.keeping(~log.unknowable[log.position]), outcomes.time, before)


def delay_curve(log: OutcomeLog, time: Ints, before: int) -> DelayCurve | None:
    """The Lynden-Bell estimate from the fraud reports dated before a moment, if there are any.

    A recent fraud is seen only if it was reported fast, so plain quantiles run short. Here each
    delay is compared only with frauds that were old enough to have shown it.
    """
    dated = log.fraud & (log.known_at != UNDATED)
    first_report = np.full(len(time), FOREVER)
    np.minimum.at(first_report, log.position[dated], log.known_at[dated])
    seen = (first_report < before) & (time < before)
    if not seen.any():
        return None
    delays, counts = np.unique(np.maximum(first_report[seen] - time[seen], 0), return_counts=True)
    as_fast = counts.cumsum()
    too_young = np.sort(before - time[seen]).searchsorted(delays)
    # One straggler among the oldest few frauds must not outweigh all the other reports.
    at_risk = np.maximum(as_fast - too_young, np.minimum(as_fast, _FEWEST_AT_RISK))
    faster = 1 - counts / at_risk
    shares = np.append(np.cumprod(faster[:0:-1])[::-1], 1.0)
    return DelayCurve(delays, shares, int(seen.sum()))
