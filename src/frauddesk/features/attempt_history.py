"""The attempts of each row's entity, for all the rows of a file at once."""

from collections.abc import Mapping

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.config.durations import DAY, SECOND
from frauddesk.features import loops
from frauddesk.features.attempts import DOUBT, FEWEST_A_DAY, USUAL_DAYS, Payers
from frauddesk.features.source import FeatureSource, remembered


class SweepAttempts:
    """A block of whole entities. Every result has one value per row of the block.

    `picked` says of each of the file's rows whether it is among some payers' attempts.
    """

    def __init__(
        self, source: FeatureSource, rows: Ints, begins: Bools, picked: Mapping[Payers, Bools]
    ) -> None:
        self._rows, self._begins, self._picked = rows, begins, picked
        self._time, self._refused = loops.gather(source.time, rows), source.refused_for_guards[rows]

    def count(self, payers: Payers | None, window: int) -> Ints:
        before = self._before(payers)
        return before[1:] - loops.gather(before, self._low(window))

    def since_first_paid(self, window: int) -> Ints:
        own = np.arange(len(self._rows))
        next_paid = np.minimum.accumulate(np.where(self._refused, len(own), own)[::-1])[::-1]
        return self._time - loops.gather(self._time, np.minimum(next_paid[self._low(window)], own))

    def refused_share(self, payers: Payers, last: int, window: int) -> Floats:
        enough, first, latest = self._last_refusals(payers, last, window)
        before, share = self._before(payers), np.zeros(len(enough))
        share[enough] = last / (before[latest + 1] - before[first])
        return share

    def refused_meanwhile(self, payers: Payers, last: int, window: int) -> Floats:
        enough, first, latest = self._last_refusals(payers, last, window)
        others, own = Payers(payers.keys, returning=True), np.flatnonzero(enough)
        low = self._low(0)[first]
        high = loops.first_after(self._time, latest, own, self._time[latest])
        tried, refused = self._before(others), _running(self._marks(others) & self._refused)
        share = np.zeros(len(enough))
        share[enough] = (refused[high] - refused[low]) / (tried[high] - tried[low] + DOUBT)
        return share

    def surge(self, payers: Payers, last: int, window: int) -> Floats:
        before, enough = self._before(payers), self.count(payers, window) >= last
        first = np.flatnonzero(self._marks(payers))[before[1:][enough] - last]
        elapsed = np.maximum(self._time[enough] - self._time[first], SECOND)
        edges = [before[self._low(window * (n + 1))[enough]] for n in range(USUAL_DAYS + 1)]
        usual = np.sort(-np.diff(edges, axis=0), axis=0)[USUAL_DAYS // 2]
        surge = np.zeros(len(enough))
        surge[enough] = last / elapsed * window / np.maximum(usual, FEWEST_A_DAY * window / DAY)
        return surge

    @remembered
    def _last_refusals(self, payers: Payers, last: int, window: int) -> tuple[Bools, Ints, Ints]:
        """Which rows have so many before them, and for those the first and the latest."""
        refused = self._marks(payers) & self._refused
        before, places = _running(refused), np.flatnonzero(refused)
        enough = before[:-1] > before[self._low(window)]
        latest = places[before[:-1][enough] - 1]
        enough[enough] = before[latest + 1] - before[self._low(window)[latest]] >= last
        return enough, places[before[:-1][enough] - last], places[before[:-1][enough] - 1]

    @remembered
    def _marks(self, payers: Payers) -> Bools:
        return self._picked[payers][self._rows]

    @remembered
    def _before(self, payers: Payers | None) -> Ints:
        return np.arange(len(self._rows) + 1) if payers is None else _running(self._marks(payers))

    @remembered
    def _low(self, window: int) -> Ints:
        return loops.first_within(self._time, self._begins, window)


def _running(marks: Bools) -> Ints:
    """How many rows before each are marked, and then the total."""
    return np.append(0, marks.cumsum())
