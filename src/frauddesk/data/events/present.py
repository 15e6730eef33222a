"""What time it is, going by the transactions.

A stretch of traffic is a run of transactions with no pause of over four days. Now is the end of
the busiest stretch among those that reach the median time of the last 101 arrivals. So a few
wrong clocks move nothing, a backfill does not turn time back, and after a real pause now follows
once most arrivals have.
"""

import time as wall
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Collection, Iterable
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from frauddesk.arrays import Ints
from frauddesk.config.durations import DAY

WITNESSES = 101
LONGEST_PAUSE = 4 * DAY  # a long weekend
_TO_BELIEVE_A_LEAP = 10_000  # transactions
_START, _END = attrgetter("start"), attrgetter("end")
_EARLIEST = 3_652 * DAY  # 1980; a clock that was never set shows 1970
_YEAR = 365 * DAY


def why_untrue(moment: int, trained: Collection[int], slack: int = DAY) -> str | None:
    """What is wrong with a date that can't be true, given those on which a model was `trained`.

    The `slack` is for a wrong zone, which is up to 14 hours off.
    """
    today = wall.time_ns() // 1_000
    # Made-up data may be set in any year, and then the wall clock says nothing about it.
    if (last := max(trained, default=0)) > today + _YEAR // 12:
        today = last + 10 * _YEAR
    if moment > today + slack:
        return "in the future"
    if moment < _EARLIEST and moment < min(trained, default=today) - _YEAR:
        return "too long ago to be true"
    return None


class TrafficRun(NamedTuple):
    """Transactions with no long pause between them: the first and last time, and how many."""

    start: int
    end: int
    rows: int


class TrafficClock:
    """The one owner of "now".

    It follows from the stored transactions alone, so every replica, restart and command agrees.
    """

    def __init__(self, stretches: Iterable[TrafficRun] = (), arrivals: Iterable[int] = ()) -> None:
        """`arrivals` are the times of the last to arrive of the transactions in `stretches`."""
        self._stretches: list[TrafficRun] = []
        for stretch in stretches:
            self._join(stretch)
        self._arrivals = deque(arrivals, WITNESSES)

    @classmethod
    def of(cls, times: Ints) -> Self:
        """After transactions that arrived in order of time."""
        parts = np.split(times, np.flatnonzero(np.diff(times) > LONGEST_PAUSE) + 1)
        stretches = [TrafficRun(int(one[0]), int(one[-1]), len(one)) for one in parts if len(one)]
        return cls(stretches, times[-WITNESSES:].tolist())

    def copy(self) -> Self:
        copy = type(self)(arrivals=self._arrivals)
        copy._stretches = self._stretches.copy()
        return copy

    def add(self, times: Iterable[int]) -> None:
        arrived = list(times)
        self._arrivals.extend(arrived)
        if arrived and max(arrived) - min(arrived) <= LONGEST_PAUSE:
            self._join(TrafficRun(min(arrived), max(arrived), len(arrived)))
        else:
            for time in arrived:
                self._join(TrafficRun(time, time, 1))

    @property
    def now(self) -> int | None:
        return self._stretches[self._current()].end if self._arrivals else None

    @property
    def median(self) -> int:
        return sorted(self._arrivals)[len(self._arrivals) // 2]

    @property
    def settled(self) -> int | None:
        """Now as it is safe to forget by, which follows a leap only after 10,000 transactions.
        Waiting costs a little memory, whereas a run of wrong clocks would cost the history."""
        if len(self._arrivals) < WITNESSES:
            return None
        since = 0
        for stretch in self._stretches[self._current() :: -1]:
            if (since := since + stretch.rows) >= _TO_BELIEVE_A_LEAP:
                break
        return stretch.end

    def _current(self) -> int:
        if len(self._stretches) == 1:
            return 0
        places = range(bisect_left(self._stretches, self.median, key=_END), len(self._stretches))
        return max(reversed(places), key=lambda place: self._stretches[place].rows)

    def _join(self, new: TrafficRun) -> None:
        first = bisect_left(self._stretches, new.start - LONGEST_PAUSE, key=_END)
        end = bisect_right(self._stretches, new.end + LONGEST_PAUSE, key=_START)
        starts, ends, rows = zip(new, *self._stretches[first:end], strict=True)
        self._stretches[first:end] = [TrafficRun(min(starts), max(ends), sum(rows))]
