"""The last weeks before the cutoff, which the reference describes."""

from collections.abc import Mapping

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.past import Past
from frauddesk.bundle.reference import signals
from frauddesk.bundle.reference.usual import Calendar, Daily, Usual, rounded
from frauddesk.bundle.ruled import Ruled
from frauddesk.config.durations import DAY, HOUR
from frauddesk.features.declaration import key_columns

LONGEST = 182 * DAY
FEWEST_DAYS = 7
_SHORTEST = 56 * DAY
_LEAST_ROWS, _SAMPLE = 10_000, 20_000


class Recent:
    """`every` and `sample` index the past. `rows`, `calendar` and `score` go with `sample`."""

    def __init__(self, bundle: Bundle, ruled: Ruled, past: Past) -> None:
        self.bundle, self.ruled, self.past = bundle, ruled, past
        self.transactions = transactions = ruled.dataset.transactions
        self.keys = {name for parts in bundle.reading.entities for name in key_columns(parts)}
        end = int(past.time[-1])
        enough = min(past.count_before(end - _SHORTEST), max(len(past) - _LEAST_ROWS, 0))
        every = np.arange(max(enough, past.count_before(end - LONGEST)), len(past))
        local = transactions.clock.local(past.time[every])
        hours = np.bincount(local % DAY // HOUR, past.stands_for[every], 24).cumsum()
        self.hours = tuple(rounded(share) for share in hours / hours[-1])
        whole = signals.whole_days(local, self.hours)[past.day[every] - past.day[every].min()]
        self.every = every = every[whole] if whole.any() else every

        # How far back the data went, in the middle of the period.
        self.age = int(past.time[every[len(every) // 2]] - transactions.time[0]) // HOUR * HOUR

        stride = -(-len(every) // _SAMPLE)
        self.sample = sample = every[::stride]
        self.calendar = Calendar(past.day[sample], past.stands_for[sample] * stride)
        position = sample + past.rows.start
        inputs = ruled.inputs.rows(position).columns(bundle.layout.names)
        self.rows = signals.Rows(transactions, bundle.reading, position, inputs)
        self.score = bundle.scorer.score(inputs)

    def warm(self, rows: Ints, importance: Mapping[str, float]) -> Bools:
        """Which rows lie on days with enough history, or all of them if such days are too few.

        Early in the data customers look new and alerts are many. That fades, and would pass for
        the usual variation, within which a real flood could hide.
        """
        _, first, day = np.unique(self.past.day[rows], return_index=True, return_inverse=True)
        starts, features = self.past.time[rows[first]], self.bundle.features
        warm = signals.is_warm(self.transactions.time, starts, features, importance, self.age)
        return warm[day] if warm.sum() >= FEWEST_DAYS else np.ones(len(rows), bool)

    def grows(self, values: Floats) -> bool:
        """Whether a column's days rise or fall steadily, as a count of days since a start does."""
        filled = ~np.isnan(values)
        rows = self.calendar.sum(filled)
        if np.count_nonzero(rows) < FEWEST_DAYS:
            return False
        rank = np.sort(values[filled]).searchsorted(values).astype(float) * filled
        daily = self.calendar.sum(rank)[rows > 0] / rows[rows > 0]
        return bool(np.ptp(daily) and abs(np.corrcoef(daily, np.flatnonzero(rows))[0, 1]) > 0.7)


def usual_of(daily: Daily) -> Usual:
    usual = Usual.of(daily)
    if usual is None:
        raise ValueError("the reference has no rows")
    return usual
