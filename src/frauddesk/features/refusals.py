"""Features of an entity's attempts that the issuer refused. Our own declines never count."""

from typing import Literal

import numpy as np

from frauddesk.features import words
from frauddesk.features.declaration import HistoryFeature, Values
from frauddesk.features.lookback import Counts, Lookback


class _Refused(HistoryFeature):
    group = "refusals"
    direction = 1

    def _refused(self, history: Lookback) -> Counts:
        return history.count(self.length) - history.among("paid").count(self.length)


class Refusals(_Refused):
    """The number of the entity's attempts in the window that were refused."""

    kind: Literal["refusals"] = "refusals"
    statistic = "refusals"

    def compute(self, history: Lookback) -> Values:
        return self._refused(history)

    @property
    def label(self) -> str:
        return f"refused attempts {self._scope}"

    def _say(self, value: float) -> str:
        return f"{words.counted(value, 'refused attempt')} {self._scope}"


class RefusalShare(_Refused):
    """The share of the entity's attempts in the window that were refused; 0 without attempts."""

    kind: Literal["refusal_share"] = "refusal_share"
    statistic = "refusal_share"

    def compute(self, history: Lookback) -> Values:
        return self._refused(history) / np.maximum(history.count(self.length), 1)

    @property
    def label(self) -> str:
        return f"share of refused attempts {self._scope}"

    def _say(self, value: float) -> str:
        return f"{value:.0%} of the attempts {self._scope} were refused"
