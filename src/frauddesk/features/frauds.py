"""Features of an entity's outcomes. The window is on the time at which each became known."""

from typing import Literal

import numpy as np
from pydantic import Field

from frauddesk.config.durations import SECOND, describe_duration
from frauddesk.features import words
from frauddesk.features.declaration import HistoryFeature, Values
from frauddesk.features.lookback import Lookback
from frauddesk.features.source import remembered


class _Outcomes(HistoryFeature):
    group = "outcomes"
    reads_outcomes = True

    def _say_missing(self) -> str:
        return f"no fraud became known {self._scope}"


class KnownFrauds(_Outcomes):
    """The entity's frauds that became known in the window and have not been overturned."""

    kind: Literal["known_frauds"] = "known_frauds"
    statistic = "known_frauds"
    direction = 1

    def compute(self, history: Lookback) -> Values:
        return history.outcomes.count(True, self.length)

    @property
    def label(self) -> str:
        return f"frauds that became known {self._scope}"

    def _say(self, value: float) -> str:
        return f"{words.counted(value, 'fraud')} became known {self._scope}"


class FraudRate(_Outcomes):
    """Frauds among known outcomes, as if `weight` more outcomes had the rate `prior`."""

    kind: Literal["fraud_rate"] = "fraud_rate"
    prior: float = Field(0.01, ge=0, le=1)
    weight: float = Field(1, gt=0)
    statistic = "fraud_rate"
    direction = 1

    def compute(self, history: Lookback) -> Values:
        frauds = history.outcomes.count(True, self.length)
        known = frauds + history.outcomes.count(False, self.length)
        return (frauds + self.prior * self.weight) / (known + self.weight)

    @property
    def label(self) -> str:
        return f"known fraud rate {self._scope}"

    def _say(self, value: float) -> str:
        return (
            f"{self.label} is about {100 * value:.2g}%" if value < 0.99 else f"{self.label} is 99%"
        )


class SinceFraud(_Outcomes):
    """Seconds since the entity's latest fraud became known."""

    kind: Literal["since_fraud"] = "since_fraud"
    statistic = "seconds_since_fraud"
    direction = -1

    @property
    def if_missing(self) -> float:
        return self.length / SECOND

    def compute(self, history: Lookback) -> Values:
        return history.outcomes.since_latest(True, self.length) / SECOND

    @property
    def label(self) -> str:
        return f"time since the last known fraud for this {self._entity}"

    def _say(self, value: float) -> str:
        return (
            f"a fraud for this {self._entity} became known {describe_duration(value * SECOND)} ago"
        )


class SinceFirstFraud(_Outcomes):
    """Seconds since the entity's earliest fraud in the window became known.

    Compromises run their course, so their age matters.
    """

    kind: Literal["since_first_fraud"] = "since_first_fraud"
    statistic = "seconds_since_first_fraud"
    direction = -1

    @property
    def if_missing(self) -> float:
        return self.length / SECOND

    def compute(self, history: Lookback) -> Values:
        return history.outcomes.since_earliest(True, self.length) / SECOND

    @property
    def label(self) -> str:
        return f"time since the first known fraud {self._scope}"

    def _say(self, value: float) -> str:
        return (
            f"fraud has been known for this {self._entity} for {describe_duration(value * SECOND)}"
        )


class LastOutcome(_Outcomes):
    """Whether the entity's latest known outcome is fraud."""

    kind: Literal["last_outcome"] = "last_outcome"
    statistic = "last_outcome_is_fraud"
    direction = 1

    @property
    def if_missing(self) -> float:
        return 0

    def compute(self, history: Lookback) -> Values:
        fraud = history.outcomes.since_latest(True, self.length)
        latest = np.fmin(fraud, history.outcomes.since_latest(False, self.length))
        return np.where(np.isnan(latest), np.nan, fraud == latest)

    @property
    def label(self) -> str:
        return f"latest known outcome for this {self._entity}"

    def _say(self, value: float) -> str:
        return f"the {self.label} is {'fraud' if value else 'legitimate'}"

    def _say_missing(self) -> str:
        return f"no outcome became known {self._scope}"


class FraudRun(_Outcomes):
    """If the latest known outcome is fraud, seconds since the latest legitimate one (or else the
    first fraud) became known. Otherwise 0.

    It tells a compromised shop, where all payments are fraud, from one that a stolen card visited.
    """

    kind: Literal["fraud_run"] = "fraud_run"
    statistic = "seconds_of_only_fraud"
    direction = 1

    @property
    def if_missing(self) -> float:
        return 0

    def compute(self, history: Lookback) -> Values:
        return _run_of_frauds(history, self.length)

    @property
    def label(self) -> str:
        return f"time for which all outcomes for this {self._entity} have been fraud"

    def _say(self, value: float) -> str:
        if not value:
            return f"the latest known outcome for this {self._entity} is legitimate"
        span = describe_duration(value * SECOND)
        return f"all outcomes for this {self._entity} have been fraud for {span}"

    def _say_missing(self) -> str:
        return f"no outcome became known {self._scope}"


class FraudRunAge(_Outcomes):
    """The same seconds as `fraud_run`, but the window's length if there is no such run.

    With both, a model can learn that compromises end, yet never rank one below a clean record.
    """

    kind: Literal["fraud_run_age"] = "fraud_run_age"
    statistic = "seconds_since_fraud_run_began"
    direction = -1

    def compute(self, history: Lookback) -> Values:
        run = _run_of_frauds(history, self.length)
        return np.where(run > 0, run, self.length / SECOND)

    @property
    def label(self) -> str:
        return f"time since a run of frauds began for this {self._entity}"

    def _say(self, value: float) -> str:
        if value >= self.length / SECOND:
            return f"there is no run of frauds for this {self._entity}"
        span = describe_duration(value * SECOND)
        return f"all outcomes for this {self._entity} have been fraud for {span}"


@remembered
def _run_of_frauds(history: Lookback, window: int) -> Values:
    fraud = history.outcomes.since_latest(True, window)
    good = history.outcomes.since_latest(False, window)
    run = np.where(np.isnan(good), history.outcomes.since_earliest(True, window), good)
    is_broken = np.fmin(fraud, np.inf) > good
    return np.where(is_broken, 0, run / SECOND)
