"""The past of each row's entity, for all the rows of a file at once."""

from collections.abc import Iterator
from functools import cached_property
from weakref import proxy

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.features import loops
from frauddesk.features.lookback import (
    LIMB,
    Counts,
    Lookback,
    Past,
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

    def among(self, past: Past) -> Lookback:
        has_frauds = past == "good" and len(self.source.paid_frauds.position) > 0
        if past == "all" or not (has_frauds or self.source.refused.any()):
            return self
        return self._paid_only(has_frauds)

    @remembered
    def count(self, window: int) -> Ints:
        return self._high - self._low(window)

    @remembered
    def total(self, quantity: Quantity, window: int) -> Floats:
        total = np.zeros(len(self.rows))
        for power, piece in enumerate(self._piece_totals(quantity, window)):
            total += piece * LIMB**power
        return total / units_in_one(quantity)

    def _piece_totals(self, quantity: Quantity, window: int) -> Iterator[Ints]:
        for running, at_high in self._running_totals(quantity):
            yield at_high - running.take(self._low(window))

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
        return [self._running(piece) for _, piece in in_pieces(self._units(quantity))]

    def _running(self, values: Ints | Bools) -> tuple[Ints, Ints]:
        """The total before each row, and at the end of each row's window."""
        running = np.zeros(len(values) + 1, np.int64)
        np.cumsum(values, out=running[1:])
        return running, running.take(self._high)

    def _units(self, quantity: Quantity) -> Floats:
        return whole_units(
            quantity, self.hour_angle if quantity.startswith("hour") else self.amount
        )

    @remembered
    def _paid_only(self, without_frauds: bool) -> "_PaidLookback":
        return _PaidLookback(self, without_frauds)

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


class _PaidLookback(SweepLookback):
    """Counts and totals without refused rows, and perhaps without frauds while they are known."""

    def __init__(self, whole: SweepLookback, without_frauds: bool) -> None:
        # It shares the windows of the whole past. A plain reference would be a cycle, which would
        # keep the block in memory.
        self._whole: SweepLookback = proxy(whole)
        self.source, self.rows, self.begins = whole.source, whole.rows, whole.begins
        self.time, self._high = whole.time, whole._high
        self._paid = ~self.source.refused.take(self.rows)
        frauds = self.source.paid_frauds
        ever = np.zeros(len(self.rows), bool)
        if without_frauds:
            ever = self.source.is_paid_fraud.take(self.rows)
        own = np.flatnonzero(ever)
        first = frauds.position.searchsorted(self.rows[own])
        counts = frauds.position.searchsorted(self.rows[own], side="right") - first
        spans = np.arange(counts.sum()) + np.repeat(first - counts.cumsum() + counts, counts)
        self._frauds, self._until = np.repeat(own, counts), frauds.end[spans]
        starts = np.append(np.flatnonzero(self.begins), len(self.rows))
        self._entity_end = starts[starts.searchsorted(self._frauds, side="right")]
        self._known = loops.first_after(
            self.time, self._frauds, self._entity_end, frauds.start[spans]
        )

    @remembered
    def count(self, window: int) -> Ints:
        return self._less_frauds(*self._running_count, window)

    @cached_property
    def _running_count(self) -> tuple[Ints, Ints]:
        return self._running(self._paid)

    def _piece_totals(self, quantity: Quantity, window: int) -> Iterator[Ints]:
        return (self._less_frauds(*piece, window) for piece in self._running_totals(quantity))

    def _less_frauds(self, running: Ints, at_high: Ints, window: int) -> Ints:
        totals: Ints = at_high - running.take(self._low(window))
        if len(self._frauds):
            values = running[self._frauds + 1] - running[self._frauds]
            loops.subtract_over(totals, self._known, self._forgotten(window), values)
        return totals

    @remembered
    def _forgotten(self, window: int) -> Ints:
        """For each fraud, the first row for which it is overturned or out of the window."""
        last_seen = np.minimum(self._until, self.time[self._frauds] + window)
        return loops.first_after(self.time, self._known, self._entity_end, last_seen)

    def _units(self, quantity: Quantity) -> Floats:
        return self._whole._units(quantity) * self._paid

    def _low(self, window: int) -> Ints:
        return self._whole._low(window)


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
