"""The past of each row's entity, for all the rows of a file at once."""

from functools import cached_property

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.features import loops
from frauddesk.features.lookback import (
    LIMB,
    Counts,
    Lookback,
    Place,
    Quantity,
    angle,
    in_pieces,
    is_small,
    units_in_one,
    whole_units,
)
from frauddesk.features.source import FeatureSource, Key, remembered


class SweepLookback(Lookback):
    """A block of whole entities. Every result has one value per row of the block."""

    def __init__(self, source: FeatureSource, rows: Ints, begins: Bools) -> None:
        self.source = source
        self.rows = rows
        self.begins = begins
        self.time = loops.gather(source.time, rows)
        self._high = loops.first_within(self.time, begins, 0)

    @cached_property
    def amount(self) -> Floats:
        return loops.gather(self.source.amount, self.rows)

    @cached_property
    def hour_angle(self) -> Floats:
        return angle(loops.gather(self.source.hour, self.rows))

    def numbers(self, column: str) -> Floats:
        return loops.gather(self.source.numbers(column), self.rows)

    def traffic(self, window: int) -> Ints:
        return loops.gather(self.source.traffic(window), self.rows)

    @remembered
    def count(self, window: int) -> Ints:
        return self._high - self._low(window)

    @remembered
    def total(self, quantity: Quantity, window: int) -> Floats:
        low, total = self._low(window), np.zeros(len(self.rows))
        for power, (running, at_high) in enumerate(self._running_totals(quantity)):
            total += (at_high - running.take(low)) * LIMB**power
        return total / units_in_one(quantity)

    def maximum(self, window: int) -> Floats:
        return loops.window_maximum(self.amount, self._low(window), self._high)

    def distinct(self, of: Key, window: int) -> Floats:
        return loops.window_distinct(self._codes(of), self._low(window), self._high)

    def since_last(self, window: int) -> Floats:
        return self._age(self._previous(window))

    def small_run(self, below: float, window: int) -> Ints:
        stop = self._previous(window, ~is_small(self.amount, below))
        after = loops.first_after(self.time, self._low(window), self._high, self.time[stop])
        return np.where(stop >= 0, self._high - after, self.count(window))

    def last_place(self, place: Place, window: int) -> tuple[Floats, Floats, Floats]:
        lat, lon = map(self.numbers, place)
        last = self._previous(window, ~np.isnan(lat + lon))
        return np.append(lat, np.nan)[last], np.append(lon, np.nan)[last], self._age(last)

    def _age(self, earlier: Ints) -> Floats:
        return np.where(earlier >= 0, self.time - self.time[earlier], np.nan)

    def _previous(self, window: int, among: Bools | None = None) -> Ints:
        """The latest row in the window (of those marked, if given), or -1."""
        latest = self._high - 1
        if among is not None:
            marked = np.where(among, np.arange(len(among)), -1)
            latest = np.maximum.accumulate(np.append(-1, marked))[self._high]
        return np.where(latest >= self._low(window), latest, -1)

    @remembered
    def _low(self, window: int) -> Ints:
        return loops.first_within(self.time, self.begins, window)

    @remembered
    def _amounts(self, window: int) -> Counts:
        complete = not np.isnan(self.amount).any()
        return self.count(window) if complete else self.total("has amount", window)

    @remembered
    def _running_totals(self, quantity: Quantity) -> list[tuple[Ints, Ints]]:
        values = self.hour_angle if quantity.startswith("hour") else self.amount
        pieces = []
        for _, piece in in_pieces(whole_units(quantity, values)):
            running = np.zeros(len(piece) + 1, np.int64)
            np.cumsum(piece, out=running[1:])
            pieces.append((running, running.take(self._high)))
        return pieces

    @remembered
    def _codes(self, of: Key) -> Ints:
        codes, missing = np.zeros(len(self.rows), np.int64), np.zeros(len(self.rows), bool)
        for part in of:
            values = loops.gather(self.source.codes(part), self.rows)
            missing |= values < 0
            codes = np.unique((values + 1) * len(codes) + codes, return_inverse=True)[1]
        return np.where(missing, -1, codes)

    @cached_property
    def outcomes(self) -> "KnownOutcomes":
        return KnownOutcomes(self.source, self.rows, self.begins, self.time)


class KnownOutcomes:
    """The entity's outcomes that became known within a window and have not been overturned."""

    def __init__(self, source: FeatureSource, rows: Ints, begins: Bools, time: Ints) -> None:
        if source.outcomes is None:
            raise ValueError("features of outcomes need outcomes")
        self._beliefs = source.outcomes.label_spans
        self._time = time
        first = source.belief_offsets[rows]
        counts = source.belief_offsets[rows + 1] - first
        self._owner = np.repeat(np.arange(len(rows)), counts)
        self._index = np.arange(counts.sum()) + (first - counts.cumsum() + counts)[self._owner]
        self._entity_end = np.append(np.flatnonzero(begins)[1:], len(rows))[begins.cumsum() - 1]

    @remembered
    def count(self, fraud: bool, window: int) -> Ints:
        _, low, high = self._reach(fraud, window)
        size = len(self._time) + 1
        return (np.bincount(low, minlength=size) - np.bincount(high, minlength=size)).cumsum()[:-1]

    @remembered
    def since_latest(self, fraud: bool, window: int) -> Floats:
        start, low, high = self._reach(fraud, window)
        return self._since(start, loops.last_covering(low, high, len(self._time)))

    def since_earliest(self, fraud: bool, window: int) -> Floats:
        start, _, high = self._reach(fraud, window)
        first = np.maximum.accumulate(high).searchsorted(np.arange(len(self._time)), side="right")
        return self._since(start, np.where(self.count(fraud, window) > 0, first, -1))

    def _since(self, start: Ints, which: Ints) -> Floats:
        return np.where(which >= 0, self._time - np.append(start, 0)[which], np.nan)

    @remembered
    def _reach(self, fraud: bool, window: int) -> tuple[Ints, Ints, Ints]:
        """When each outcome became known, and the range of rows that see it."""
        start, end, low, entity_end = self._sorted(fraud)
        last_seen = np.minimum(end, start + window)
        return start, low, loops.first_after(self._time, low, entity_end, last_seen)

    @remembered
    def _sorted(self, fraud: bool) -> tuple[Ints, Ints, Ints, Ints]:
        wanted = self._beliefs.fraud[self._index] == fraud
        index, owner = self._index[wanted], self._owner[wanted]
        start, entity_end = self._beliefs.start[index], self._entity_end[owner]
        # Outcomes that come a fixed delay after their transactions are in order already.
        mixed = ((start[1:] < start[:-1]) & (entity_end[1:] == entity_end[:-1])).any()
        order = np.lexsort((start, entity_end)) if mixed else slice(None)
        start, entity_end = start[order], entity_end[order]
        low = loops.first_after(self._time, owner[order], entity_end, start)
        return start, self._beliefs.end[index[order]], low, entity_end
