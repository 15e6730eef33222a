"""The periods of a backtest, and the traffic through them."""

from itertools import chain

import numpy as np

from frauddesk.arrays import Ints, Labels
from frauddesk.config.durations import DAY, HOUR, MINUTE, SECOND, describe_duration
from frauddesk.data.clock import Clock
from frauddesk.data.outcomes import FRAUD
from frauddesk.data.timeline import Timeline
from frauddesk.evaluation.evidence import Figures
from frauddesk.evaluation.trial import Trial

_MOST_BARS = 200
_BAR_LENGTHS = (SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 28 * DAY)


def timeline_figures(trial: Trial) -> Figures:
    dataset = trial.dataset
    timeline, clock = dataset.timeline, dataset.transactions.clock
    known = dataset.outcomes.known_before(timeline.end) if dataset.outcomes else None
    periods = [period.model_dump() for period in trial.fit.periods] + _later_periods(trial, known)
    return {
        "as_of": clock.show(timeline.as_of),
        "time_unit": clock.counts,
        "zone": clock.zone,
        "label_delay_days": None if timeline.delay is None else timeline.delay / DAY,
        "delay_estimated": timeline.delay_estimated,
        "periods": [
            period | {"start": clock.show(period["start"]), "end": clock.show(period["end"])}
            for period in periods
        ],
        "traffic": _traffic(trial, known),
    }


def counted_moments(timeline: Timeline, clock: Clock, first: int, last: int) -> Ints:
    """Every moment at which these figures count the rows so far, from the first to the last."""
    edges = _bars(clock, first, last)[1]
    return np.union1d(edges, [*chain(*_later_spans(timeline, last).values())])


def _later_spans(timeline: Timeline, last: int) -> dict[str, tuple[int, int]]:
    """The gap of unmatured rows before the test period, the period itself and its young tail."""
    delay, end = timeline.delay or 0, last + 1
    matured = min(max(timeline.end - delay, timeline.cutoff), end)
    return {
        "gap": (timeline.cutoff - delay, timeline.cutoff),
        "test": (timeline.cutoff, matured),
        "unmatured": (matured, end),
    }


def _later_periods(trial: Trial, known: Labels | None) -> list[Figures]:
    time, periods = trial.dataset.transactions.time, []
    for name, span in _later_spans(trial.dataset.timeline, int(time[trial.test][-1])).items():
        if (rows := _rows_between(trial, np.array(span))[0]) > 0:
            own = slice(*time.searchsorted(span))
            frauds = None if known is None else (known[own] == FRAUD).sum()
            size = {"rows": rows, "frauds": frauds}
            periods.append({"name": name, "start": span[0], "end": span[1]} | size)
    return periods


def _rows_between(trial: Trial, moments: Ints) -> Ints:
    if trial.census:
        return np.diff([trial.census.rows_before[moment] for moment in moments])
    return np.diff(trial.dataset.transactions.time[: trial.test.stop].searchsorted(moments))


def _bars(clock: Clock, first: int, last: int) -> tuple[int, Ints]:
    """The length of the chart's bars, and their edges."""
    span = last - first
    fitting = (length for length in _BAR_LENGTHS if span // length < _MOST_BARS)
    length = next(fitting, (span // (_MOST_BARS * DAY) + 1) * DAY)
    start = first - clock.local(np.array([first]))[0] % min(length, DAY)
    return length, np.arange(start, last + length + 1, length)


def _traffic(trial: Trial, known: Labels | None) -> Figures:
    transactions = trial.dataset.transactions
    clock, time = transactions.clock, transactions.time[: trial.test.stop]
    first = trial.census.first if trial.census else int(time[0])
    length, edges = _bars(clock, first, int(time[-1]))
    bounds = time.searchsorted(edges)
    frauds = None if known is None else np.flatnonzero(known == FRAUD).searchsorted(bounds)
    return {
        "bar": describe_duration(length).removeprefix("1 "),
        "edges": [clock.show(edge) for edge in edges],
        "rows": _rows_between(trial, edges),
        "frauds": None if frauds is None else np.diff(frauds),
    }
