"""Settles the label delay, the end of the data and the start of the test period."""

from dataclasses import dataclass

import numpy as np

from frauddesk.arrays import Floats, Ints
from frauddesk.config.durations import DAY, HOUR, describe_duration, parse_duration
from frauddesk.config.model import Periods
from frauddesk.data.clock import Clock
from frauddesk.data.outcomes import FOREVER, UNDATED, OutcomeLog, Outcomes
from frauddesk.data.rows.timing import read_moment
from frauddesk.data.values.times import TimeFormat
from frauddesk.errors import InputError

COVERED_SHARE = 0.95
_FEWEST_AT_RISK = 10

TEST_SHARE = 0.2
_MOST_TESTED = 0.6  # so that the first of several periods has enough to learn from
FEWEST_ROWS = 100
FEWEST_REPORTS = 5


class TooFewRowsError(InputError):
    """The rows before the cutoff are too few to learn from."""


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


@dataclass(frozen=True)
class Timeline:
    """The label delay, the cutoff before the test period, and the end of the data."""

    as_of: int  # the last moment of the data
    # Everything is settled from what was known strictly before this moment: the start of the test
    # period, or just after `as_of` when training for deployment.
    cutoff: int
    delay: int | None  # None without label timing
    delay_estimated: bool
    train_from: int | None = None  # earlier rows are history for features, and nothing more

    @property
    def end(self) -> int:
        """The moment before which all of the data was known."""
        return self.as_of + 1


def timeline_of(
    time: Ints,
    log: OutcomeLog | None,
    form: TimeFormat,
    clock: Clock,
    settings: Periods,
    *,
    hold_out: bool,
    log_time: Ints | None = None,
    learns: bool = True,
) -> Timeline:
    """`settle_timeline`, with the moments that the settings name. Unless a model `learns` from
    the rows, one of them is enough."""
    if not learns:
        last = log.last_moment(time) if log else int(time[-1])
        delay = parse_duration(settings.label_delay) if settings.label_delay else None
        return Timeline(last, last + 1, delay, delay_estimated=False)
    as_of, test_from = settings.as_of, settings.test_from if hold_out else None
    start = settings.train_from
    return settle_timeline(
        time,
        log,
        clock,
        delay=parse_duration(settings.label_delay) if settings.label_delay else None,
        as_of=read_moment("--as-of", as_of, form, clock, day_end=True) if as_of else None,
        test_from=read_moment("--test-from", test_from, form, clock) if test_from else None,
        hold_out=hold_out,
        train_from=read_moment("--train-from", start, form, clock) if start else None,
        log_time=log_time,
        share=tested_share(settings.periods or 1),
    )


def tested_share(periods: int) -> float:
    """How much of the matured rows is tested, unless the user says when the test starts."""
    return min(periods * TEST_SHARE, _MOST_TESTED)


def settle_timeline(
    time: Ints,
    log: OutcomeLog | None,
    clock: Clock,
    *,
    delay: int | None,
    as_of: int | None,
    test_from: int | None,
    hold_out: bool,
    train_from: int | None = None,
    log_time: Ints | None = None,
    share: float = TEST_SHARE,
) -> Timeline:
    """Fill in what the user left open. `time` is ascending; `hold_out` keeps a test period.

    Where the log covers only some of the transactions, `log_time` has the times of those. `time`
    is then only measured, indexed and searched, so it need not be in memory.
    """
    log_time = time if log_time is None else log_time
    if as_of is None:
        as_of = log.last_moment(time) if log else int(time[-1])
    end = as_of + 1
    fixed = test_from if hold_out else end
    estimated = log is not None and delay is None and bool((log.known_at != UNDATED).any())

    if as_of < time[0]:
        span = _span(time, clock)
        raise InputError(f"--as-of is before the first transaction. {span}; give a later time.")
    if fixed is not None and fixed <= time[0] < time[-1]:
        raise InputError(
            f"--test-from leaves nothing to learn from. {_span(time, clock)}; give a later time."
        )

    if log is None:
        delay = None
    cutoff = _default_cutoff(time, end - (delay or 0), share) if fixed is None else fixed
    if log and estimated:
        delay = _estimate_delay(log, log_time, cutoff)
        # The default test period and the delay depend on each other; the cutoff only moves back.
        while fixed is None and (earlier := _default_cutoff(time, end - delay, share)) < cutoff:
            cutoff = earlier
            delay = _estimate_delay(log, log_time, cutoff)

    timeline = Timeline(as_of, cutoff, delay, estimated, train_from)
    _check_rows(time, timeline, clock, hold_out)
    return timeline


def _default_cutoff(time: Ints, matured_before: int, share: float) -> int:
    return int(time[int(time.searchsorted(matured_before) * (1 - share))])


def _estimate_delay(log: OutcomeLog, time: Ints, before: int) -> int:
    curve = delay_curve(log, time, before)
    if curve is None or curve.reports < FEWEST_REPORTS:
        raise InputError(
            f"Only {curve.reports if curve else 0} frauds had been reported by the end of the "
            "training period, too few to measure how long reports take. "
            "Give the delay, for example --label-delay 30d."
        )
    return curve.label_delay()


def _span(time: Ints, clock: Clock) -> str:
    return f"The transactions run from {clock.show(time[0])} to {clock.show(time[-1])}"


def _check_rows(time: Ints, timeline: Timeline, clock: Clock, hold_out: bool) -> None:
    span = _span(time, clock)
    if hold_out and time[0] == time[-1] and len(time) >= FEWEST_ROWS:
        raise InputError(
            f"Every transaction has the time {clock.show(time[0])}, so there is no past to learn "
            "from and no future to test on. Name the column of the event time with --time, or "
            "join a date and a time of day with --time DATE+TIME."
        )
    if hold_out and time.searchsorted(timeline.cutoff) >= time.searchsorted(timeline.end):
        raise InputError(
            f"The test period from {clock.show(timeline.cutoff)} to {clock.show(timeline.as_of)} "
            f"has no transactions. {span}; change --test-from or --as-of."
        )
    earlier = int(time.searchsorted(timeline.cutoff))
    matured = int(time.searchsorted(timeline.cutoff - (timeline.delay or 0)))
    if matured >= FEWEST_ROWS:
        usable = matured - time.searchsorted(timeline.train_from or time[0])
        if usable < FEWEST_ROWS:
            raise InputError(
                f"--train-from leaves {max(usable, 0)} matured rows to learn from, and at least "
                f"{FEWEST_ROWS} are needed. {span}; give an earlier time."
            )
        return
    fix = "Use a longer export" + (", or a later --test-from" if hold_out else "")
    problem = f"only {earlier} of {len(time):,} come before {clock.show(timeline.cutoff)}"
    if timeline.delay and len(time) >= FEWEST_ROWS:
        problem = (
            f"only {matured} were older than the label delay of "
            f"{describe_duration(timeline.delay)} at {clock.show(timeline.cutoff)}"
        )
        # The rows to learn from must mature before the test period, and its own rows after that.
        if hold_out and timeline.end - time[0] <= 2 * timeline.delay:
            fix = "Use an export that is more than twice as long as the delay"
        fix += ", or a shorter --label-delay if reports really come sooner"
    raise TooFewRowsError(
        f"Too few rows to learn from: {problem}, and at least {FEWEST_ROWS} are needed. "
        f"{span}. {fix}."
    )
