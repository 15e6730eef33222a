"""Lets a random share of the model's declines through, to learn what declining hides."""

import hmac
import math
from typing import Literal, Protocol

import numpy as np
from pydantic import BaseModel, Field

from frauddesk.arrays import Bools, Floats, Labels
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.policy.actions import NO_RULE
from frauddesk.policy.decide import Policy, Wishes
from frauddesk.policy.prices import APPROVE, DECLINE, REVIEW, Prices

_HUNDREDTHS = 100  # money is added up as integers, so that the order of adding can't matter


class LetThrough(BaseModel, frozen=True):
    share: float
    to: Literal["review", "approve"]
    most: float  # that one transaction may lose
    daily: float  # that a day's may lose together
    key: str = Field(repr=False)  # without it, nobody can tell which transactions are drawn

    def draws(self, name: str) -> bool:
        digest = hmac.digest(self.key.encode(), name.encode(), "sha256")
        return int.from_bytes(digest[:8]) < self.share * 2**64


class Allowance(Protocol):
    """What each day has used of its reviews and of its money."""

    def claim(self, day: int, pool: Literal["main"], limit: int) -> bool: ...

    def release(self, day: int, pool: Literal["main"]) -> None: ...

    def staked(self, day: int) -> int: ...

    def stake(self, day: int, hundredths: int) -> None: ...


class Draw:
    """The draw among some transactions. Settle each that gets no review, in order of arrival."""

    def __init__(
        self,
        terms: LetThrough,
        policy: Policy,
        wishes: Wishes,
        ruling: Labels,
        arrivals: Arrivals,
        *,
        ids: bool,
        amounts: bool,
    ) -> None:
        """`ids` and `amounts` say whether the user's data has them."""
        self._terms, self._policy, self._events, self._ids = terms, policy, arrivals.events, ids
        amount = arrivals.amount if amounts else None
        loss = Prices.of(amount, len(ruling), policy.costs).loss
        # An unknown amount could be any amount.
        self._loss = loss if amount is None else np.where(np.isnan(amount), np.inf, loss)
        self._entered: Bools = (wishes.fallback == DECLINE) & (ruling == NO_RULE)
        self.chance: Floats = np.full(len(ruling), np.nan)  # stays so unless it is settled

    def settle(self, row: int, day: int, allowance: Allowance) -> int | None:
        """The decision, if the row is let through. Its chance is 0 where a limit stops it."""
        if not self._entered[row]:
            return None
        self.chance[row], terms = 0, self._terms
        if self._loss[row] > terms.most:
            return None
        stake = math.ceil(round(self._loss[row] * _HUNDREDTHS, 4))
        if allowance.staked(day) + stake > terms.daily * _HUNDREDTHS:
            return None
        reviews = terms.to == "review"
        if reviews and not allowance.claim(day, "main", self._policy.pools_on(day)[0]):
            return None
        self.chance[row] = terms.share
        event = self._events[row]
        if terms.draws(f"{event.time} {stake} {event.id if self._ids else ''}"):
            allowance.stake(day, stake)
            return REVIEW if reviews else APPROVE
        if reviews:
            allowance.release(day, "main")
        return None

    def chance_of(self, row: int) -> float | None:
        return None if np.isnan(self.chance[row]) else self.chance.item(row)
