"""Between our times (microseconds since 1970, UTC) and the user's calendar."""

from datetime import UTC, datetime
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from frauddesk.arrays import Floats, Ints
from frauddesk.config.durations import DAY, HOUR, SECOND

UNIT_LENGTHS: dict[str, float] = {
    "ns": 0.001,
    "us": 1,
    "ms": SECOND // 1000,
    "s": SECOND,
    "h": HOUR,
    "d": DAY,
    "step": DAY,
}


class Clock(BaseModel, frozen=True):
    """The calendar of one data set."""

    zone: str = "UTC"
    # Set where times count from an unknown start, so that they are numbers and not dates.
    counts: Literal["ns", "us", "ms", "s", "h", "d", "step"] | None = None

    def local(self, time: Ints) -> Ints:
        """What a wall clock in the configured zone shows."""
        if self.zone == "UTC" or self.counts:
            return time
        return self.series(time).dt.replace_time_zone(None).to_physical().to_numpy()

    def day(self, time: Ints) -> Ints:
        """The review day, as days since 1970."""
        return self.local(time) // DAY

    def hour(self, time: Ints) -> Floats:
        """Hours since local midnight, with the fraction."""
        return self.local(time) % DAY / HOUR

    def series(self, time: Ints) -> pl.Series:
        """Times as users see them: dates, or numbers in the file's own unit."""
        if self.counts:
            return pl.Series("time", time / UNIT_LENGTHS[self.counts])
        utc = pl.Series("time", time).cast(pl.Datetime("us", "UTC"))
        return utc.dt.convert_time_zone(self.zone)

    def show(self, moment: int) -> str:
        """One time as text that `--test-from` accepts."""
        value = self.series(np.array([moment]))[0]
        if self.counts:
            return f"{value:.15g}"
        return f"{value:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


def utc_datetime(moment: int) -> datetime:
    """To the second."""
    return datetime.fromtimestamp(moment // SECOND, UTC)
