"""Features of how often, when and with whom an entity pays."""

from typing import Literal

import numpy as np

from frauddesk.config.durations import SECOND, describe_duration
from frauddesk.features import words
from frauddesk.features.declaration import (
    Habit,
    HistoryFeature,
    KeyField,
    Values,
    Window,
    key_columns,
    window_length,
)
from frauddesk.features.lookback import Lookback, Past


class _Activity(HistoryFeature):
    group = "activity"


class Count(_Activity):
    """The number of the entity's transactions in the window."""

    kind: Literal["count"] = "count"
    statistic = "count"
    direction = 1

    def compute(self, history: Lookback) -> Values:
        return history.count(self.length)

    @property
    def label(self) -> str:
        return f"transactions {self._scope}"

    def _say(self, value: float) -> str:
        return f"{words.counted(value, 'transaction')} {self._scope}"


class GoodCount(_Activity, Habit):
    """The entity's transactions in the window that were not refused and are not known frauds."""

    kind: Literal["good_count"] = "good_count"
    past: Past = "good"
    statistic = "good_count"
    direction = -1

    def compute(self, history: Lookback) -> Values:
        return history.among(self.past).count(self.length)

    @property
    def label(self) -> str:
        return f"good transactions {self._scope}"

    def _say(self, value: float) -> str:
        return f"{words.counted(value, 'good transaction')} {self._scope}"


class SettledCount(_Activity, Habit):
    """Good transactions in the window, apart from the `short` one, so that a burst adds none."""

    kind: Literal["settled_count"] = "settled_count"
    past: Past = "good"
    short: Window
    statistic = "settled_count_{short}_to"
    direction = -1

    def compute(self, history: Lookback) -> Values:
        good = history.among(self.past)
        return good.count(self.length) - good.count(min(window_length(self.short), self.length))

    @property
    def label(self) -> str:
        return f"good transactions {self._scope}, apart from those {words.within(self.short)}"

    def _say(self, value: float) -> str:
        good = words.counted(value, "good transaction")
        return f"{good} {self._scope}, apart from any {words.within(self.short)}"


class CountShare(_Activity):
    """The share of the window's transactions that fall in the `short` one."""

    kind: Literal["count_share"] = "count_share"
    short: Window
    statistic = "count_{short}_to"
    direction = 1

    @property
    def if_missing(self) -> float:
        return 0

    def compute(self, history: Lookback) -> Values:
        recent = history.count(min(window_length(self.short), self.length))
        return recent / history.count(self.length)

    @property
    def label(self) -> str:
        return f"share of the transactions {self._scope} that came {words.within(self.short)}"

    def _say(self, value: float) -> str:
        return f"{value:.0%} of the transactions {self._scope} came {words.within(self.short)}"


class SinceLast(_Activity):
    """Seconds since the entity's last transaction."""

    kind: Literal["since_last"] = "since_last"
    statistic = "seconds_since_last"
    direction = -1

    @property
    def if_missing(self) -> float:
        return self.length / SECOND

    def compute(self, history: Lookback) -> Values:
        return history.since_last(self.length) / SECOND

    @property
    def label(self) -> str:
        return f"time since the last transaction for this {self._entity}"

    def _say(self, value: float) -> str:
        gap = describe_duration(value * SECOND)
        return f"{gap} since the last transaction for this {self._entity}"

    def _say_missing(self) -> str:
        return f"no transactions {self._scope}"


class IsNew(_Activity, Habit):
    """Whether the entity has no transaction in the window."""

    kind: Literal["is_new"] = "is_new"
    statistic = "is_new"

    def compute(self, history: Lookback) -> Values:
        return history.among(self.past).count(self.length) < 1

    @property
    def label(self) -> str:
        return f"whether this {self._entity} is new"

    def _say(self, value: float) -> str:
        seen = "was not seen" if value else "was seen before"
        if value and self.past != "all":
            seen = "had no good transaction"
        return f"this {self._entity} {seen} {words.within(self.window)}"


class HourDistance(_Activity, Habit):
    """Hours round the clock between this transaction and the entity's mean time of day."""

    kind: Literal["hour_distance"] = "hour_distance"
    statistic = "hours_from_usual"
    direction = 1

    def compute(self, history: Lookback) -> Values:
        sine = history.among(self.past).total("hour sine", self.length)
        cosine = history.among(self.past).total("hour cosine", self.length)
        turn = np.abs(history.hour_angle - np.arctan2(sine, cosine) % (2 * np.pi))
        hours = np.minimum(turn, 2 * np.pi - turn) * (12 / np.pi)
        # Times spread evenly round the clock have no mean.
        return np.where(sine**2 + cosine**2 > 1e-4, hours, np.nan)

    @property
    def label(self) -> str:
        return f"hours from this {self._entity}'s usual time of day"

    def _say(self, value: float) -> str:
        return f"{value:.1f} {self.label}"


class Frequency(HistoryFeature):
    """The share of all transactions in the window that have this value."""

    kind: Literal["frequency"] = "frequency"
    group = "frequencies"
    statistic = "frequency"

    def compute(self, history: Lookback) -> Values:
        return history.count(self.length) / history.traffic(self.length)

    @property
    def label(self) -> str:
        return f"how common this {self._entity} is"

    def _say(self, value: float) -> str:
        share = f"{words.number(100 * value)}% of the transactions"
        return f"this {self._entity} had {share} {words.within(self.window)}"


class _Link(HistoryFeature):
    of: KeyField
    group = "links"

    @property
    def columns(self) -> tuple[str, ...]:
        return key_columns(self.per + self.of)


class Distinct(_Link):
    """The number of different values of another key, such as cards per device."""

    kind: Literal["distinct"] = "distinct"
    statistic = "distinct_{of}"
    direction = 1

    def compute(self, history: Lookback) -> Values:
        return history.distinct(self.of, self.length)

    @property
    def label(self) -> str:
        return f"different {words.noun(self.of)} values {self._scope}"

    def _say(self, value: float) -> str:
        return f"{words.counted(value, f'different {words.noun(self.of)} value')} {self._scope}"


class DistinctShare(_Link):
    """The share of the long window's different values that were used in a short one."""

    kind: Literal["distinct_share"] = "distinct_share"
    short: Window
    statistic = "distinct_{of}_{short}_to"
    direction = 1

    @property
    def if_missing(self) -> float:
        return 0

    def compute(self, history: Lookback) -> Values:
        recent = history.distinct(self.of, min(window_length(self.short), self.length))
        return recent / history.distinct(self.of, self.length)

    @property
    def label(self) -> str:
        return f"share of the {self._used}"

    def _say(self, value: float) -> str:
        return f"{value:.0%} of the {self._used}"

    @property
    def _used(self) -> str:
        return f"{words.noun(self.of)} values {self._scope} came up {words.within(self.short)}"


class FirstUse(_Link, Habit):
    """Whether the entity has not used this value of `of` in the window."""

    kind: Literal["first_use"] = "first_use"
    statistic = "first_use_of_{of}"
    direction = 1

    @property
    def key(self) -> tuple[str, ...]:
        return self.per + self.of

    def compute(self, history: Lookback) -> Values:
        return history.among(self.past).count(self.length) < 1

    @property
    def label(self) -> str:
        return f"first use of this {words.noun(self.of)} by this {self._entity}"

    def _say(self, value: float) -> str:
        used = "has not used" if value else "has used"
        if value and self.past != "all":
            used = "has had no good transaction with"
        return f"this {self._entity} {used} this {words.noun(self.of)} {words.within(self.window)}"

    def _say_missing(self) -> str:
        return f"{self._entity} or {words.noun(self.of)} is missing"
