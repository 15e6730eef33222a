"""What a decision owes to our own earlier ones: declines that are remembered, and guards that stand
down. Each row is marked on its own, and settled in order of arrival against a ledger."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.config.durations import DAY
from frauddesk.data.clock import Clock
from frauddesk.data.events import Event
from frauddesk.data.schema import Schema
from frauddesk.features.attempts import (
    ESTABLISHED,
    KNOWN_WITHIN,
    AttemptFeature,
    Attempts,
    DaysKnown,
)
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.features.source import Key
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import Reason
from frauddesk.policy.actions import MUST_APPROVE, Action
from frauddesk.policy.guards import Entities
from frauddesk.policy.rows import PolicyRows

Names = NDArray[np.object_]  # text, or None

FEWEST_RETURNING = 20

REMEMBERED = Reason(
    "rule:remembered decline",
    "decline",
    0.0,
    "this customer was declined with confidence on this unfamiliar device within the last days",
)
REMEMBERED_CHALLENGE = Reason(
    REMEMBERED.feature,
    "challenge",
    0.0,
    "this customer was stopped with confidence on this unfamiliar device within the last days, "
    "and has passed no challenge since",
)
STOOD_DOWN = Reason(
    "rule:guards stood down",
    "alarm",
    0.0,
    "guards have hit many returning customers within a day, so they stand down for those",
)


class MemoryOfDeclines(Protocol):
    """What the policy keeps of its own declines."""

    def remembered(self, devices: Collection[str]) -> dict[str, range]:
        """The times at which each of these customers' devices is declined, if there are any."""

    def remember(self, device: str, during: range) -> None: ...

    def guards_hit(self, customer: str, time: int, most: int) -> bool:
        """Note a hit on a returning customer. Returns whether `most` others had one in a day."""


class DeclinesInMemory:
    """A memory of declines that lasts as long as its process."""

    def __init__(self) -> None:
        self._declined: dict[str, range] = {}
        self._hit: dict[str, int] = {}

    def remembered(self, devices: Collection[str]) -> dict[str, range]:
        return {one: self._declined[one] for one in devices if one in self._declined}

    def remember(self, device: str, during: range) -> None:
        self._declined[device] = during

    def guards_hit(self, customer: str, time: int, most: int) -> bool:
        latest = max(time, self._hit.pop(customer, time))
        others = sum(abs(time - then) <= DAY for then in self._hit.values())
        self._hit[customer] = latest
        if len(self._hit) > most + 1:  # earlier customers can't change an answer
            del self._hit[next(iter(self._hit))]
        return others >= most


@dataclass(frozen=True)
class Marks:
    """The rows whose decision depends on our earlier ones, or bears on later ones."""

    customer: Names  # of a returning one whom only guards would decline
    device: Names  # the customer on the device, where a decline may be remembered or recalled
    confident: Bools  # a decline of this row would be remembered
    allowed: Bools  # a rule or a list approves it, which lifts what was remembered
    passed: Bools | None = None  # so does a challenge of it: see `PolicyRows`

    @property
    def any(self) -> Bools:
        named: Bools = self.customer.astype(bool) | self.device.astype(bool)
        return named

    def under(self, ruling: Labels) -> Self:
        """For a replay under another ruling, which has the guards' say in it already."""
        return replace(self, customer=np.full(len(ruling), None), allowed=ruling == MUST_APPROVE)


class Guarding(BaseModel, frozen=True):
    """What comes with guards: who a returning customer is, and what is remembered of them."""

    payer: tuple[Key, ...]
    usual_device: Key | None  # the payer's columns and the device's
    most_returning: int = FEWEST_RETURNING  # that guards may decline within a day
    days: int = 7  # for which a confident decline is remembered
    confidence: float = 0.5  # the probability from which a decline is one

    @classmethod
    def of(cls, schema: Schema) -> Self | None:
        entities = Entities.of(schema)
        return (
            cls(payer=entities.payer, usual_device=entities.usual_device)
            if entities.payer
            else None
        )

    @cached_property
    def features(self) -> dict[str, AttemptFeature]:
        """Days known for each of the payer's keys; then for the device, and its attempts."""
        read: list[AttemptFeature] = [DaysKnown(per=key, window=KNOWN_WITHIN) for key in self.payer]
        if usual := self.usual_device:
            read += [DaysKnown(per=usual, window=KNOWN_WITHIN)]
            read += [Attempts(per=usual, window=f"{self.days}d")]
        return {feature.name: feature for feature in read}

    def returning(self, inputs: Inputs) -> Bools:
        known = inputs.columns(list(self.features)[: len(self.payer)]).x
        return np.asarray((known >= ESTABLISHED).any(axis=1))

    def on_usual_device(self, inputs: Inputs) -> Bools:
        if self.usual_device is None:
            return np.zeros(len(inputs), bool)
        return inputs.columns(list(self.features)[-2:-1]).x[:, 0] >= ESTABLISHED

    def marks(
        self,
        inputs: Inputs,
        rows: PolicyRows,
        probability: Floats | None,
        ruling: Labels,
        guarded: Bools,
    ) -> Marks:
        """`guarded` are the returning customers' rows that only guards decline, and `ruling` is
        without those guards."""
        customer, device = np.full((2, len(rows)), None, object)
        confident = np.zeros(len(rows), bool)
        for key in reversed(self.payer) if guarded.any() else ():
            _name(customer, rows, key, guarded)
        if self.usual_device and probability is not None:
            days, attempts = inputs.columns(list(self.features)[-2:]).x.T
            confident = (probability >= self.confidence) & (days < ESTABLISHED)
            # Our own declines make a device look known, but not for longer than they are kept.
            recent = (attempts > 1) & (days <= self.days + ESTABLISHED)
            _name(device, rows, self.usual_device, confident | recent)
        return Marks(customer, device, confident, ruling == MUST_APPROVE, rows.passed)

    def lift(self, memory: MemoryOfDeclines, event: Event, clock: Clock, at: int | None) -> None:
        """This transaction is legitimate, as is known `at` some time or else already."""
        key = self.usual_device
        devices = [name for name in Arrivals([event], clock).entities(key) if name] if key else []
        for device, during in memory.remembered(devices).items():
            end = during.start if at is None else min(during.stop, at + 1)
            memory.remember(device, range(during.start, end))


def _name(names: Names, rows: PolicyRows, key: Key, wanted: Bools) -> None:
    if len(some := np.flatnonzero(wanted)):
        for row, name in zip(some.tolist(), rows.entities(key, some), strict=True):
            names[row] = name or names[row]


class Recall:
    """Settles some rows' marks against the ledger, one row after another."""

    def __init__(
        self, guarding: Guarding | None, marks: Marks | None, time: Ints, ledger: MemoryOfDeclines
    ) -> None:
        self._guarding, self._marks, self._time, self._ledger = guarding, marks, time, ledger
        devices: set[Any] = set(marks.device.tolist()) - {None} if marks else set()
        self._during = ledger.remembered(devices) if devices else {}
        self.remembered, self.stood_down = np.zeros((2, len(time)), bool)

    def overrules(self, row: int, *, may_challenge: bool) -> Action | None:
        """What is done with the row, whatever else was proposed for it. A challenge is the way
        out of a remembered decline for a customer who has only changed their device."""
        marks, time, guarded = self._marks, self._time.item(row), False
        if not marks or not self._guarding:
            return None
        if customer := marks.customer[row]:
            alarm = self._ledger.guards_hit(customer, time, self._guarding.most_returning)
            self.stood_down[row], guarded = alarm, not alarm
        if time in (during := self._during.get(device := marks.device[row], range(0))):
            if marks.allowed[row]:
                self._remember(device, range(during.start, time))
            else:
                self.remembered[row] = True
        if guarded or self.remembered[row]:
            return Action.CHALLENGE if may_challenge and not guarded else Action.DECLINE
        return None

    def stopped(self, row: int, *, challenged: bool) -> None:
        """Note a decline or a challenge. One that the memory itself made renews nothing."""
        marks, time = self._marks, self._time.item(row)
        if not marks or not self._guarding or not (device := marks.device[row]):
            return
        if challenged and marks.passed is not None and marks.passed[row]:
            self._remember(device, range(time, time))
        elif marks.confident[row] and not self.remembered[row]:
            self._remember(device, range(time, time + self._guarding.days * DAY + 1))

    def _remember(self, device: str, during: range) -> None:
        self._during[device] = during
        self._ledger.remember(device, during)
