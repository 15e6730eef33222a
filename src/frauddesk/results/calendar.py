"""The days and months that results are counted in."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from frauddesk.config.durations import DAY, SECOND
from frauddesk.data.clock import Clock

_EPOCH = date(1970, 1, 1)
_UNDATED_MONTH = 30  # days, where times are only numbers


@dataclass(frozen=True)
class Calendar:
    """Days are those of the clock's zone, counted from 1970. Months count from the year 0."""

    clock: Clock
    now: int

    @property
    def today(self) -> int:
        return self.day_of(self.now)

    @property
    def known_by(self) -> int:
        """Reports made since the last transaction are dated microseconds after it."""
        return self.now + SECOND - 1

    def day_of(self, moment: int) -> int:
        return int(self.clock.day(np.array([moment]))[0])

    def start_of(self, day: int) -> int:
        if self.clock.counts:
            return day * DAY
        midnight = datetime.combine(_EPOCH + timedelta(day), time(), ZoneInfo(self.clock.zone))
        return round(midnight.timestamp()) * SECOND

    def age_of(self, day: int) -> float:
        """In days, of a transaction in the middle of what has passed of that day."""
        middle = (self.start_of(day) + min(self.start_of(day + 1), self.now)) / 2
        return (self.now - middle) / DAY

    def month_of(self, day: int) -> int:
        if self.clock.counts:
            return day // _UNDATED_MONTH
        own = _EPOCH + timedelta(day)
        return own.year * 12 + own.month - 1

    def days_in(self, month: int) -> range:
        if self.clock.counts:
            return range(month * _UNDATED_MONTH, (month + 1) * _UNDATED_MONTH)
        return range(*((first_of(one) - _EPOCH).days for one in (month, month + 1)))

    def day_name(self, day: int) -> str:
        return f"day {day}" if self.clock.counts else str(_EPOCH + timedelta(day))

    def month_name(self, month: int) -> str:
        days = self.days_in(month)
        return f"days {days[0]} to {days[-1]}" if self.clock.counts else f"{first_of(month):%Y-%m}"


def first_of(month: int) -> date:
    return date(month // 12, month % 12 + 1, 1)
