"""The policy, and the first step of a decision: what it proposes for each row on its own."""

import hashlib
import hmac
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.config import Costs
from frauddesk.config.policy import Weekday
from frauddesk.models.calibration import Scores
from frauddesk.policy.actions import (
    APPROVE,
    DECLINE,
    MUST_APPROVE,
    MUST_DECLINE,
    MUST_REVIEW,
    NO_RULE,
    Prices,
    is_alert,
)
from frauddesk.policy.rows import PolicyRows
from frauddesk.policy.rules import RuleSet
from frauddesk.policy.week import week_of, weekday_of

HUNDREDTHS = 100  # money is added up as whole numbers, so that the order of adding can't matter
_LEARNT: Mapping[str, Any] = {
    "review_threshold": True, "unusual_threshold": True, "decline_threshold": True,
    "let_through": {"key"},
}  # fmt: skip


@dataclass(frozen=True)
class Proposal:
    """What the policy wants for each of some transactions, whatever is left of the day's capacity.

    Review it if `review` and the main pool has a place; else if `explore` and the reserved pool
    has one; else let it through if it is `drawn` and the day can afford its `stake`; else decide
    `fallback`.
    """

    time: Ints
    day: Ints
    review: Bools
    explore: Bools
    fallback: Labels  # the action that needs no analyst
    # Only where the policy lets declines through:
    stake: Floats | None = None  # hundredths at risk; NaN outside the draw, infinite over its limit
    drawn: Bools | None = None

    @classmethod
    def fixed(cls, rows: PolicyRows, review: Bools, decline: Bools) -> Self:
        """What another system decided."""
        fallback = np.where(decline, DECLINE, APPROVE).astype(np.int8)
        return cls(rows.time, rows.day, review, np.zeros(len(rows), bool), fallback)

    @property
    def claims(self) -> Bools:
        """The rows that are not simply approved."""
        return self.review | self.explore | is_alert(self.fallback)


class LetThrough(BaseModel, frozen=True):
    """Lets a random share of the model's declines through, to learn what declining hides."""

    share: float
    to: Literal["review", "approve"]
    most: float  # that one transaction may lose
    daily: float  # that a day's may lose together
    key: str = Field(repr=False)  # without it, nobody can tell which transactions are drawn

    def draw(self, entered: Bools, rows: PolicyRows, loss: Floats) -> tuple[Floats, Bools]:
        """Each row's stake, and whether it is drawn. Both follow from that row alone."""
        stake, drawn = np.where(entered, np.inf, np.nan), np.zeros(len(rows), bool)
        within = entered & (loss <= self.most)
        if rows.amount is not None:
            within &= ~np.isnan(rows.amount)  # an unknown amount could be any amount
        some = np.flatnonzero(within)
        ids: Sequence[str | None] = rows.ids(some) if rows.ids else [""] * len(some)
        for row, id_ in zip(some.tolist(), ids, strict=True):
            stake[row] = hundredths = math.ceil(round(loss[row] * HUNDREDTHS, 4))
            name = f"{rows.time[row]} {hundredths} {id_}"
            digest = hmac.digest(self.key.encode(), name.encode(), "sha256")
            drawn[row] = int.from_bytes(digest[:8]) < self.share * 2**64
        return stake, drawn


class Policy(BaseModel, frozen=True):
    """What to do about a probability: costs, capacity, rules and lists, and learnt thresholds."""

    costs: Costs
    capacity: int  # reviews on a usual day
    weekdays: dict[Weekday, int] = {}  # and on the days that differ
    reserved: int = 0  # the part of the capacity kept for unusual rows that look safe
    rules: RuleSet = RuleSet()
    let_through: LetThrough | None = None

    # A row is reviewed above this expected saving or, with no probability, this anomaly score.
    review_threshold: float = 0
    unusual_threshold: float = 0  # the anomaly score above which a row may take a reserved place
    decline_threshold: float | None = None  # the best single cut-off, for comparison only

    @property
    def version(self) -> str:
        """A checksum of what the team chose. What was learnt belongs to the model."""
        return hashlib.sha256(self.model_dump_json(exclude=_LEARNT).encode()).hexdigest()[:12]

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def capacity_on(self, day: int) -> int:
        return int(week_of(self.capacity, self.weekdays)[weekday_of(day)])

    def pools(self) -> tuple[Ints, Ints]:
        """The reviews that the model and the rules share, and the reserved ones, from Monday to
        Sunday. Each day reserves the same share."""
        week = week_of(self.capacity, self.weekdays)
        reserved = week * self.reserved // max(self.capacity, 1)
        return week - reserved, reserved

    def propose(self, scores: Scores, rows: PolicyRows, ruling: Labels) -> Proposal:
        prices = Prices.of(rows.amount, len(rows), self.costs)
        if scores.probability is None:
            # The model declines nothing: unusual is not the same as fraud.
            fallback, merit = np.full(len(rows), APPROVE, np.int8), scores.score
        else:
            fallback, merit = prices.without_review(scores.probability)
        unruled = ruling == NO_RULE
        fallback[ruling == MUST_APPROVE] = APPROVE
        fallback[ruling == MUST_DECLINE] = DECLINE
        explore = np.zeros(len(rows), bool)
        if self.reserved and scores.unusualness is not None:
            explore = (
                unruled & (fallback == APPROVE) & (scores.unusualness > self.unusual_threshold)
            )
        review, stake, drawn = wants_review(merit, self.review_threshold, ruling), None, None
        if self.let_through:
            stake, drawn = self.let_through.draw(unruled & (fallback == DECLINE), rows, prices.loss)
        return Proposal(rows.time, rows.day, review, explore, fallback, stake, drawn)


def reserved_of(capacity: int, share: float) -> int:
    """The reviews that are kept for unusual rows."""
    return min(max(round(share * capacity), 1), capacity) if share else 0


def wants_review(merit: Floats, threshold: float, ruling: Labels) -> Bools:
    wanted: Bools = (ruling == MUST_REVIEW) | ((ruling == NO_RULE) & (merit > threshold))
    return wanted
