"""Features of what an entity has spent."""

from typing import Literal

import numpy as np
from pydantic import Field

from frauddesk.features import words
from frauddesk.features.declaration import Habit, HistoryFeature, Values, Window, window_length
from frauddesk.features.lookback import Lookback

# Of the mean. Without a floor, any change after a few equal payments would be infinitely unusual.
LEAST_SPREAD = 0.05


class _Spending(HistoryFeature):
    group = "amounts"
    reads_amount = True


class Sum(_Spending):
    """The total of the entity's amounts in the window."""

    kind: Literal["sum"] = "sum"
    statistic = "amount_sum"
    direction = 1

    def compute(self, history: Lookback) -> Values:
        return history.total("amount", self.length)

    @property
    def label(self) -> str:
        return f"total spent {self._scope}"


class Mean(_Spending, Habit):
    """The mean of the entity's amounts in the window."""

    kind: Literal["mean"] = "mean"
    statistic = "amount_mean"

    def compute(self, history: Lookback) -> Values:
        return history.among(self.past).mean(self.length)

    @property
    def label(self) -> str:
        return f"average amount {self._scope}"


class Spread(_Spending, Habit):
    """The standard deviation of the entity's amounts in the window."""

    kind: Literal["spread"] = "spread"
    statistic = "amount_spread"

    def compute(self, history: Lookback) -> Values:
        return history.among(self.past).spread(self.length)

    @property
    def label(self) -> str:
        return f"spread of amounts {self._scope}"


class Maximum(_Spending):
    """The largest of the entity's amounts in the window."""

    kind: Literal["maximum"] = "maximum"
    statistic = "amount_max"
    direction = 1

    @property
    def if_missing(self) -> float:
        return 0

    def compute(self, history: Lookback) -> Values:
        return history.maximum(self.length)

    @property
    def label(self) -> str:
        return f"largest amount {self._scope}"


class SmallRun(_Spending):
    """Payments below a limit since the last one that was not, as when a stolen card is tested."""

    kind: Literal["small_run"] = "small_run"
    below: float = Field(gt=0)
    statistic = "run_below_{below}"
    direction = 1

    def compute(self, history: Lookback) -> Values:
        return history.small_run(self.below, self.length)

    @property
    def label(self) -> str:
        return f"run of payments under {self.below:g} {self._scope}"

    def _say(self, value: float) -> str:
        payments = words.counted(value, "payment")
        return f"follows {payments} in a row under {self.below:g} for this {self._entity}"


class _AgainstNorm(_Spending, Habit):
    group = "norms"

    @property
    def _norm(self) -> str:
        average = f"{words.span(self.window).removesuffix('s').replace(' ', '-')} average"
        if len(self.per) > 1:
            return f"the {average} for this {self._entity}"
        return f"this {self._entity}'s {average}"


class AmountRatio(_AgainstNorm):
    """The amount divided by the entity's mean amount."""

    kind: Literal["amount_ratio"] = "amount_ratio"
    statistic = "amount_to_mean"
    direction = 1

    def compute(self, history: Lookback) -> Values:
        mean = history.among(self.past).mean(self.length)
        return np.where(mean > 0, history.amount / mean, np.nan)

    @property
    def label(self) -> str:
        return f"amount against {self._norm}"

    def _say(self, value: float) -> str:
        return f"amount is {words.times(value)} {self._norm}"


class ZScore(_AgainstNorm):
    """Standard deviations from the entity's mean amount, taking one as at least 5% of the mean."""

    kind: Literal["z_score"] = "z_score"
    statistic = "amount_z"

    def compute(self, history: Lookback) -> Values:
        mean = history.among(self.past).mean(self.length)
        spread = np.maximum(
            history.among(self.past).spread(self.length), LEAST_SPREAD * np.abs(mean)
        )
        return np.where(spread > 0, (history.amount - mean) / spread, np.nan)

    @property
    def label(self) -> str:
        return f"standard deviations from {self._norm}"

    def _say(self, value: float) -> str:
        side = "above" if value >= 0 else "below"
        return f"amount is {abs(value):,.1f} standard deviations {side} {self._norm}"


class MeanRatio(_AgainstNorm):
    """The mean amount in the `short` window divided by that in the whole window."""

    kind: Literal["mean_ratio"] = "mean_ratio"
    short: Window
    statistic = "amount_mean_{short}_to"
    direction = 1

    def compute(self, history: Lookback) -> Values:
        mean = history.among(self.past).mean(self.length)
        recent = history.among(self.past).mean(min(window_length(self.short), self.length))
        return np.where(mean > 0, recent / mean, np.nan)

    @property
    def label(self) -> str:
        return f"average amount {words.within(self.short)} against {self._norm}"

    def _say(self, value: float) -> str:
        return f"average amount {words.within(self.short)} is {words.times(value)} {self._norm}"

    def _say_missing(self) -> str:
        return f"no payments for this {self._entity} {words.within(self.short)}"
