"""Features of transfers, in which senders and receivers are one set of accounts.

A transfer from an account to itself moves nothing, so it is part of no account's flows.
"""

from abc import abstractmethod
from typing import ClassVar, Literal, Protocol, Self

import numpy as np
from pydantic import Field, model_validator

from frauddesk.arrays import Floats
from frauddesk.config.durations import SECOND, describe_duration
from frauddesk.features import words
from frauddesk.features.declaration import Feature, Values, Window, window_length
from frauddesk.features.lookback import Counts

End = Literal["sender", "receiver"]
Way = Literal["in", "out"]

# The search for a cycle goes back from the sender a transfer at a time. These bound its work.
MOST_PAYMENTS = 50  # an account that received more in the time that is left is a hub
MOST_ACCOUNTS = 20  # the search ends where one step back leads to more


class Flows(Protocol):
    """The transfers into or out of the account at one end of each transfer that is decided."""

    @property
    def amount(self) -> Floats: ...

    def count(self, end: End, way: Way, window: int, /) -> Counts: ...

    def total(self, end: End, way: Way, window: int, /) -> Floats: ...

    def counterparties(self, end: End, way: Way, window: int, /) -> Counts: ...

    def known_frauds(self, end: End, way: Way, window: int, /) -> Counts: ...

    def since_last(self, end: End, way: Way, window: int, skipping: int, /) -> Floats:
        """The age of the latest transfer in the window that is more than `skipping` old."""

    def cycle(self, window: int, hops: int, tolerance: float | None, /) -> Counts:
        """The transfers in the shortest cycle that this one closes, or 0."""


class FlowFeature(Feature):
    """A feature of one account's transfers. It is missing where the account at its `end` is."""

    sender: str
    receiver: str
    window: Window
    end: End = "sender"

    group = "flows"
    statistic: ClassVar[str]

    @abstractmethod
    def compute(self, flows: Flows) -> Values: ...

    @property
    def length(self) -> int:
        return window_length(self.window)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.sender, self.receiver

    @property
    def account(self) -> str:
        """The column of the account that it describes."""
        return self.sender if self.end == "sender" else self.receiver

    @property
    def name(self) -> str:
        return f"{self.account}_{self.statistic.format(**dict(self))}_{self.window}"

    @property
    def _within(self) -> str:
        return words.within(self.window)

    def _say_missing(self) -> str:
        return f"the {self.end} is missing"


class _OneWay(FlowFeature):
    way: Way

    @property
    def _moved(self) -> str:
        return f"the {self.end} {'received' if self.way == 'in' else 'sent'}"


class Degree(_OneWay):
    """The number of transfers into or out of the account."""

    kind: Literal["degree"] = "degree"
    statistic = "degree_{way}"

    def compute(self, flows: Flows) -> Values:
        return flows.count(self.end, self.way, self.length)

    @property
    def label(self) -> str:
        return f"transfers that {self._moved} {self._within}"

    def _say(self, value: float) -> str:
        return f"{self._moved} {words.counted(value, 'transfer')} {self._within}"


class Fan(_OneWay):
    """The number of different accounts at the other end of its transfers: fan-in or fan-out."""

    kind: Literal["fan"] = "fan"
    statistic = "fan_{way}"

    def compute(self, flows: Flows) -> Values:
        return flows.counterparties(self.end, self.way, self.length)

    @property
    def label(self) -> str:
        return f"accounts that {self._dealt} {self._within}"

    def _say(self, value: float) -> str:
        return f"{self._dealt} {words.counted(value, 'account')} {self._within}"

    @property
    def _dealt(self) -> str:
        return f"{self._moved} money {'from' if self.way == 'in' else 'to'}"


class Flow(_OneWay):
    """The total amount of the transfers into or out of the account."""

    kind: Literal["flow"] = "flow"
    statistic = "amount_{way}"
    reads_amount = True

    def compute(self, flows: Flows) -> Values:
        return flows.total(self.end, self.way, self.length)

    @property
    def label(self) -> str:
        return f"total that {self._moved} {self._within}"


class FlowFrauds(_OneWay):
    """Frauds among the account's transfers that became known in the window."""

    kind: Literal["flow_frauds"] = "flow_frauds"
    direction = 1
    statistic = "known_frauds_{way}"
    reads_outcomes = True

    def compute(self, flows: Flows) -> Values:
        return flows.known_frauds(self.end, self.way, self.length)

    @property
    def label(self) -> str:
        return f"frauds that {self._moved}, of those that became known {self._within}"

    def _say(self, value: float) -> str:
        return f"{self._moved} {words.counted(value, 'fraud')} that became known {self._within}"


class SinceTransfer(_OneWay):
    """Seconds since the last transfer into or out of the account."""

    kind: Literal["since_transfer"] = "since_transfer"
    statistic = "seconds_since_{way}"

    def compute(self, flows: Flows) -> Values:
        return flows.since_last(self.end, self.way, self.length, 0) / SECOND

    @property
    def label(self) -> str:
        return f"time since {self._moved} money"

    def _say(self, value: float) -> str:
        return f"{self._moved} money {describe_duration(value * SECOND)} ago"

    def _say_missing(self) -> str:
        return f"{self._moved} no money {self._within}"


class PassThrough(FlowFeature):
    """What the sender has sent, with this transfer, divided by what it has received."""

    kind: Literal["pass_through"] = "pass_through"
    end: Literal["sender"] = "sender"
    statistic = "pass_through"
    reads_amount = True

    def compute(self, flows: Flows) -> Values:
        received = flows.total(self.end, "in", self.length)
        sent = flows.total(self.end, "out", self.length) + flows.amount
        return np.where(received > 0, sent / received, np.nan)

    @property
    def label(self) -> str:
        return f"money sent on, against money received {self._within}"

    def _say(self, value: float) -> str:
        return f"the sender passes on {words.times(value)} what it received {self._within}"

    def _say_missing(self) -> str:
        return f"the sender received no money {self._within}"


class Dormancy(FlowFeature):
    """Seconds since the account last sent or received. Transfers in the last `short` are ignored,
    so that every transfer of a burst shows the silence before it."""

    kind: Literal["dormancy"] = "dormancy"
    short: Window = "1d"
    statistic = "seconds_dormant_before_{short}"

    @model_validator(mode="after")
    def _short_is_shorter(self) -> Self:
        if window_length(self.short) >= self.length:
            raise ValueError("short must be shorter than the window")
        return self

    def compute(self, flows: Flows) -> Values:
        span = self.length, window_length(self.short)
        ages = flows.since_last(self.end, "in", *span), flows.since_last(self.end, "out", *span)
        return np.fmin(*ages) / SECOND

    @property
    def label(self) -> str:
        return f"time since the {self.end} was active, but for {self._burst}"

    def _say(self, value: float) -> str:
        gap = describe_duration(value * SECOND)
        return f"but for {self._burst}, the {self.end} was last active {gap} ago"

    def _say_missing(self) -> str:
        return f"but for {self._burst}, the {self.end} was not active {self._within}"

    @property
    def _burst(self) -> str:
        return words.within(self.short).removeprefix("in ")


class Cycle(FlowFeature):
    """The number of transfers in the shortest cycle that this one closes, or 0. With a `tolerance`,
    each amount must be within that share of this one.
    """

    kind: Literal["cycle"] = "cycle"
    end: Literal["sender"] = "sender"
    hops: int = Field(6, ge=2, le=8)
    tolerance: float | None = Field(None, ge=0)

    def compute(self, flows: Flows) -> Values:
        return flows.cycle(self.length, self.hops, self.tolerance)

    @property
    def reads_amount(self) -> bool:  # type: ignore[override]
        return self.tolerance is not None

    @property
    def name(self) -> str:
        alike = "" if self.tolerance is None else f"_amounts_within_{self.tolerance:g}"
        return f"{self.sender}_cycle_up_to_{self.hops}{alike}_{self.window}"

    @property
    def label(self) -> str:
        return f"length of the cycle of {self._transfers} that it closes {self._within}"

    def _say(self, value: float) -> str:
        cycle = f"a cycle of {value:.0f}" if value else "no short cycle of"
        return f"closes {cycle} {self._transfers} {self._within}"

    @property
    def _transfers(self) -> str:
        return "transfers" if self.tolerance is None else "similar transfers"
